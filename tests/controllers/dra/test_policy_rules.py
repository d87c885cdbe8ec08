"""The parts of DevicePolicies that need no cluster."""

import copy

import pytest

from muster.api.device_policy import Canary, CanaryPhase, DevicePolicy
from muster.api.wire import BadInputError, Key
from muster.cache.device_health import DeviceHealth
from muster.cache.device_policy import as_written, convert_pod
from muster.controllers.dra.canary import CanaryVerdict, Sample, next_canary
from muster.controllers.dra.policy_reconciler import pool_size
from muster.parse.device_policies import apply_policy, bucket, convert, plugin_counts, read_revision
from muster.parse.devices import read_class, read_slice
from muster.parse.nodes import read_node
from muster.parse.pods import read_template
from muster.sandbox.gpus import CARDS, DRIVER, MIG_CLASS, device_classes, resource_slice
from muster.sandbox.manifests import GPU
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.dra.values import ClaimAsk, DeviceRequest, TierInfo
from tests.harness.builders import nodes


def revision(*tiers, **spec):
    return read_revision(DevicePolicy.model_validate({"metadata": {"name": "p"}, "spec": {"tiers": tiers, **spec}}))


def asking(**claim):
    return (TierInfo("gpu", (ClaimAsk("own", (DeviceRequest("gpu", DRIVER, 2, ("true",)),), **claim),)),)


@pytest.mark.parametrize(
    ("traits", "devices"),
    [
        ({}, 15),
        ({"minMemory": "79Gi"}, 3),
        ({"minMemory": "80Gi"}, 2),
        ({"architectures": ["Ampere", "Ada Lovelace"]}, 14),
        ({"models": [CARDS["l4"].product]}, 8),
        ({"models": ['"] || true || "" in ["']}, 0),
        ({"minComputeCapability": "8.9"}, 9),
        ({"minDriverVersion": "570.133.20"}, 15),
        ({"minDriverVersion": "570.0200"}, 0),
        ({"isolation": "Partition"}, 0),
        ({"isolation": "Partition", "deviceClassName": MIG_CLASS}, 2),
    ],
)
def test_plain_fields_select_devices(traits, devices):
    inventory = Inventory()
    for each in map(read_class, device_classes()):
        inventory.set_class(each.name, each)
    for model, gpus in (("h100", 1), ("a100", 2), ("a100-40gb", 4), ("l4", 8)):
        inventory.set_slice(model, read_slice(resource_slice(model, model, gpus, mig=model == "h100")))
    assert pool_size(revision({"name": "t", **traits}), inventory) == devices


def test_every_tier_has_the_requirements_and_the_jobs_own_selectors():
    rules = revision({"name": "a", "wait": "5m"}, {"name": "b"}, requirements={"selectors": ["1 == 1"]})
    tiers = apply_policy(rules, asking())
    assert [(tier.name, tier.wait) for tier in tiers] == [("a", 300), ("b", 0)]
    assert {tier.claims[0].requests[0].selectors for tier in tiers} == {("1 == 1", "true")}
    assert apply_policy(revision({"name": "a"}, deviceClassName="nic"), asking()) is None
    with pytest.raises(BadInputError, match="cannot narrow the shared ResourceClaim ns/common"):
        apply_policy(rules, asking(shared="ns/common"))


def test_the_hash_picks_about_the_share_that_is_asked_for():
    buckets = [bucket("p", Key("team", f"job-{number}")) for number in range(5000)]
    assert 450 < sum(each < 10 for each in buckets) < 550
    assert set(buckets) == set(range(100))


def test_a_converted_pod_claims_what_each_container_asked_for():
    def container(name, gpus):
        return {"name": name, "resources": {"limits": {"cpu": "1", **({GPU: gpus} if gpus else {})}}}

    written = {"containers": [container("logs", 0), container("a", "2"), container("b", "1")]}
    counts = plugin_counts(read_template({"spec": written}).asks, GPU)
    [tier] = convert(revision({"name": "t"}), GPU, counts, ())
    spec = copy.deepcopy(written)
    convert_pod(spec, GPU, "w")
    asked = {request.name: request.count for request in tier.claims[0].requests}
    uses = [[asked[use["request"]] for use in each["resources"].get("claims", ())] for each in spec["containers"]]
    assert uses == [[], [2], [1]]
    assert GPU not in str(spec)
    assert read_template({"spec": as_written(spec, tier)}) == read_template({"spec": written})
    with_init = written | {"initContainers": [container("warm", "1")]}
    assert plugin_counts(read_template({"spec": with_init}).asks, GPU) is None


@pytest.mark.parametrize(
    ("limits", "converted", "control", "reason"),
    [
        ({"maxSuccessDrop": 10}, Sample({"failed": 3}), Sample(), "Converting"),
        ({"maxSuccessDrop": 10}, Sample({"failed": 1, "succeeded": 3}), Sample(), "SuccessDropped"),
        ({"maxSuccessDrop": 10}, Sample({"failed": 2, "succeeded": 2}), Sample({"failed": 9}), "Converting"),
        ({"maxFallbackPercent": 50}, Sample({"admitted": 4, "fell_back": 2}), Sample(), "Converting"),
        ({"maxFallbackPercent": 50}, Sample({"admitted": 4, "fell_back": 3}), Sample(), "TooManyFallbacks"),
        ({"maxStartDelay": "1m"}, Sample({"started": 4, "start_seconds": 400}), Sample(waits=[50]), "Converting"),
        ({"maxStartDelay": "1m"}, Sample(waits=[100] * 4), Sample({"started": 1, "start_seconds": 5}), "SlowStart"),
        ({}, Sample({"failed": 99}), Sample(), "Converting"),
    ],
)
def test_thresholds(limits, converted, control, reason):
    canary = Canary.model_validate({"percent": 10, "rollback": {"minRuns": 4, **limits}})
    status = next_canary(canary, None, "r1", converted, control, None, 0)
    assert (status.reason, status.phase is CanaryPhase.RUNNING) == (reason, reason == "Converting")


def test_a_rollback_stands_until_the_canary_is_edited():
    canary = Canary.model_validate({"percent": 10, "rollback": {"minRuns": 1, "maxSuccessDrop": 50}})
    status = next_canary(canary, None, "r1", Sample({"failed": 1}), Sample(), None, 0)
    status = next_canary(canary, status, "r1", Sample({"succeeded": 9}), Sample(), None, 1)
    assert (status.phase, status.converted.success_percent) == (CanaryPhase.ROLLED_BACK, 90)
    status = next_canary(canary, status, "r2", Sample(), Sample(), None, 2)
    assert (status.phase, status.revision) == (CanaryPhase.ROLLED_BACK, "r2")
    smaller = canary.model_copy(update={"percent": 5})
    status = next_canary(smaller, status, "r3", Sample(), Sample(), CanaryVerdict("NoWebhook", ""), 3)
    assert (status.phase, status.converted.failed) == (CanaryPhase.UNAVAILABLE, 0)


@pytest.mark.parametrize("name", [f"{DRIVER}/n0/gpu-1", "k8s.gpu.nvidia.com/claim=4f2a-gpu-1"])
def test_a_report_withholds_a_device_until_its_pool_is_published_again(name):
    told = []
    health, device = DeviceHealth(tell=told.append), (DRIVER, "n0", "gpu-1")
    health.take_slice("s", read_slice(resource_slice("n0", "h100", 3)))
    claim = {"name": "claim:own", "resources": [{"resourceID": name, "health": "Unhealthy"}]}
    status = {"phase": "Running", "containerStatuses": [{"allocatedResourcesStatus": [claim]}]}
    assert health.take_pod({"spec": {"nodeName": "n0"}, "status": status}) == {"n0"}
    assert [each.unhealthy for each in told[-1].devices] == [False, True, True]
    assert "reported" in health.fault(device, None)
    health.take_slice("s", read_slice(resource_slice("n0", "h100", 3, generation=2)))
    assert not any(each.unhealthy for each in told[-1].devices)


def test_gpus_that_the_device_plugin_offers_too_are_withheld_without_any_policy():
    told = []
    health, [machine] = DeviceHealth(tell=told.append), nodes(1, gpus=2)
    name = machine["metadata"]["name"]
    health.take_slice("s", read_slice(resource_slice(name, "h100", 2)))
    health.take_node(name, read_node(machine))
    assert [each.unhealthy for each in told[-1].devices] == [True, True]
    health.take_node(name, read_node(nodes(1, gpus=0)[0]))
    assert [each.unhealthy for each in told[-1].devices] == [False, False]


def test_a_driver_that_restarts_withdraws_nothing():
    health, device = DeviceHealth(), (DRIVER, "n0", "gpu-1")
    health.take_slice("s", read_slice(resource_slice("n0", "h100", 2)))
    health.take_slice("s", None)
    assert health.fault(device, None) == ""
    assert health.take_slice("s", read_slice(resource_slice("n0", "h100", 1))) == {"n0"}
    assert health.fault(device, None) == "was withdrawn by its driver"
