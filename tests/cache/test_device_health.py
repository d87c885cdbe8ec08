"""DeviceTaintRules, by which an administrator keeps work off devices."""

import pytest

from muster.api.resources import TAINT_RULES, WORKLOADS
from muster.cache.device_health import DeviceHealth, DeviceState
from muster.parse.devices import read_slice, read_taint_rule
from muster.sandbox.gpus import DRIVER, resource_slice
from muster.scheduler.dra.values import DeviceClass, DeviceSlice
from tests.harness.builders import manifest
from tests.harness.devices import claim_template, claiming, device_queue, dra_fleet, exactly, is_model


def rule(effect="NoSchedule", **selector):
    spec = {"deviceSelector": selector, "taint": {"key": "example.com/repair", "effect": effect}}
    return manifest(TAINT_RULES[-1], "repair", spec=spec)


class Fleet:
    """Two nodes of two devices, and what the scheduler has been told of them."""

    def __init__(self):
        self._told = []
        self.health = DeviceHealth(tell=self._told.append)
        for model in ("a100", "h100"):
            self.publish(model)

    def publish(self, model):
        self.health.take_slice(model, read_slice(resource_slice(model, model, 2)))

    def tainted(self):
        latest = {each.pool: each for each in self._told if isinstance(each, DeviceSlice)}
        return [f"{pool}/{device.name}" for pool, each in latest.items() for device in each.devices if device.taints]


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        ({}, ["a100/gpu-0", "a100/gpu-1", "h100/gpu-0", "h100/gpu-1"]),
        ({"driver": "other.example.com"}, []),
        ({"driver": DRIVER, "pool": "h100", "device": "gpu-1"}, ["h100/gpu-1"]),
        ({"device": "gpu-0", "selectors": [{"cel": {"expression": is_model("a100")}}]}, ["a100/gpu-0"]),
        ({"selectors": [{"cel": {"expression": f'device.attributes["{DRIVER}"].colour == "red"'}}]}, []),
    ],
)
def test_a_rule_taints_what_it_selects_for_as_long_as_it_exists(selector, expected):
    fleet = Fleet()
    fleet.health.take_rule("repair", "v1", read_taint_rule(rule(**selector)))
    assert fleet.tainted() == expected
    fleet.publish("h100")
    assert fleet.tainted() == expected
    fleet.health.take_rule("repair", "v1", None)
    assert fleet.tainted() == []


def test_a_rule_follows_its_class():
    fleet = Fleet()
    fleet.health.take_rule("repair", "v1alpha3", read_taint_rule(rule(deviceClassName="old")))
    assert fleet.tainted() == []
    fleet.health.take_class("old", DeviceClass("old", (is_model("a100"),)))
    assert fleet.tainted() == ["a100/gpu-0", "a100/gpu-1"]


@pytest.mark.parametrize(("effect", "fault"), [("NoSchedule", ""), ("NoExecute", "has the taint example.com/repair")])
def test_only_no_execute_fails_a_device_that_is_in_use(effect, fault):
    health, held = Fleet().health, (DRIVER, "h100", "gpu-0")
    assert health.take_rule("repair", "v1", read_taint_rule(rule(effect, pool="h100"))) == {"h100"}
    assert health.fault(held, None) == fault
    assert health.count_by_state([held])[health.model(held), DeviceState.WITHHELD] == 1


async def test_a_gang_is_planned_around_a_rule_and_another_waits_for_its_removal(cluster):
    await cluster.add(rule(pool="h100-0", device="gpu-1"), dra_fleet("h100=2x2"), device_queue())
    await cluster.add(claim_template("pair", exactly(count=2)))
    first = await cluster.submit(claiming("first", "pair", 1))
    assert await first.nodes() == ["h100-1"]
    second = await cluster.submit(claiming("second", "pair", 1))
    await second.waiting_reason()
    await cluster.delete(TAINT_RULES[-1], "repair")
    assert await second.nodes() == ["h100-0"]
    assert [workload["status"]["generation"] for workload in await cluster.list(WORKLOADS)] == [1, 1]
