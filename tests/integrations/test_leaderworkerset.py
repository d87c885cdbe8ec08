"""LeaderWorkerSets on a real control plane, with a stand-in for their controller."""

import pytest

from muster.api import labels
from muster.api.resources import DEVICE_POLICIES, LEADER_WORKER_SETS, PODS, TOPOLOGIES, WORKLOADS
from muster.kube.errors import ApiError
from muster.sandbox.fleet import HOSTNAME_LABEL, RACK_LABEL
from muster.sandbox.pod_script import STOP_AFTER, STUCK
from tests.harness.builders import cluster_queue, flavor, gang, local_queue, manifest, nodes, queue, stranger
from tests.harness.devices import claim_template, device_queue, dra_fleet, exactly
from tests.harness.leaderworkerset import EXCLUSIVE, leader_worker_set, leader_worker_sets
from tests.harness.pods import HIGH, PREEMPTS, PRIORITIES, none_left, running, told, uids, waits, with_image

LEADER_READY = {"startupPolicy": "LeaderReady"}
REPLICA = "leaderworkerset-llm"


@pytest.fixture(autouse=True)
async def controller(cluster):
    async with leader_worker_sets(cluster):
        yield


def racks(**sizes):
    """A node's name starts with its rack's."""
    levels = [{"nodeLabel": RACK_LABEL}, {"nodeLabel": HOSTNAME_LABEL}]
    return [
        [nodes(size, rack=rack, prefix=rack) for rack, size in sizes.items()],
        manifest(TOPOLOGIES, "hall", spec={"levels": levels}),
        flavor("h100", topologyName="hall"),
        cluster_queue("research", {"h100": 999}),
        local_queue("research"),
    ]


def racks_of(pods, replica):
    return {pod["spec"]["nodeName"][0] for name, pod in pods.items() if name.startswith(f"llm-{replica}")}


def template_of(obj, role):
    return obj["spec"]["leaderWorkerTemplate"][f"{role}Template"]


async def update(cluster, obj, image, **group):
    for role in ("leader", "worker"):
        template_of(obj, role)["spec"]["containers"][0]["image"] = image
    await cluster.patch(obj, {"spec": {"leaderWorkerTemplate": obj["spec"]["leaderWorkerTemplate"] | group}})


async def runs(cluster):
    """How often each replica has been admitted."""
    workloads = (each for each in await cluster.list(WORKLOADS) if each["metadata"]["name"].startswith(REPLICA))
    return [each["status"].get("generation", 0) for each in workloads]


async def test_replicas_start_whole_within_the_quota_and_follow_the_scale(cluster):
    llm = leader_worker_set(replicas=3, group={"leaderTemplate": None})
    await cluster.add(nodes(9), queue(gpus=64), llm)
    await running(cluster, "llm", 6)
    await waits(cluster, REPLICA, "WaitingForQuota")  # though two of its three Pods would fit
    await cluster.patch(llm, {"spec": {"replicas": 0}})
    await none_left(cluster, PODS, WORKLOADS)
    await cluster.patch(llm, {"spec": {"replicas": 1}})
    await running(cluster, "llm", 3)
    assert await cluster.history.peak_gpus() == 48


async def test_room_of_late_workers_is_kept_while_their_leader_gets_ready(cluster):
    llm = leader_worker_set(spec=LEADER_READY)
    template_of(llm, "leader")["metadata"]["annotations"][STUCK] = "NotReady"
    await cluster.add(nodes(3), queue(gpus=24), llm)
    [leader] = (await running(cluster, "llm", 1)).values()
    rival = await cluster.submit(gang("rival", pods=1))
    await rival.waiting_reason("0 of 24 free")
    await cluster.operator.restart()
    await cluster.patch(leader, {"metadata": {"annotations": {STUCK: None}}})
    assert leader["metadata"]["uid"] in uids(await running(cluster, "llm", 3))
    assert not await rival.ever_created()


async def test_exclusive_leader_goes_to_a_rack_that_holds_its_workers_too(cluster):
    await cluster.add(racks(a=1, b=2, c=3, d=6), leader_worker_set(replicas=3, annotations={EXCLUSIVE: RACK_LABEL}))
    pods = await running(cluster, "llm", 6)
    await waits(cluster, REPLICA, "WaitingForNodes")  # d has room for it, but belongs to another
    assert sorted("".join(racks_of(pods, replica)) for replica in range(3)) == ["", "c", "d"]
    assert sorted(await runs(cluster)) == [0, 1, 1]


async def test_topology_of_the_workers_holds_for_their_leader(cluster):
    llm = leader_worker_set(spec=LEADER_READY)
    template_of(llm, "worker")["metadata"]["annotations"][labels.REQUIRED_TOPOLOGY] = RACK_LABEL
    await cluster.add(racks(a=1, b=2, c=3), llm)
    assert racks_of(await running(cluster, "llm", 3), 0) == {"c"}


async def test_a_replica_has_one_device_tier(cluster):
    tiers = [{"name": name.lower(), "architectures": [name]} for name in ("Hopper", "Ampere")]
    claims = [{"name": "own", "resourceClaimTemplateName": "one"}]
    await cluster.add(
        dra_fleet("h100=4x1", "a100=3x1"),
        device_queue(),
        claim_template("one", exactly()),
        manifest(DEVICE_POLICIES, "best", spec={"tiers": tiers}),
        leader_worker_set(
            replicas=2, gpus=0, spec=LEADER_READY, labels={labels.DEVICE_POLICY: "best"}, resourceClaims=claims
        ),
    )
    pods = await running(cluster, "llm", 6)
    assert sorted("".join(racks_of(pods, replica)) for replica in range(2)) == ["a", "h"]


@pytest.mark.parametrize("annotations", [{}, {EXCLUSIVE: RACK_LABEL}], ids=["at once", "late"])
async def test_a_replica_keeps_its_room_through_an_update_and_a_restart(cluster, annotations):
    llm = leader_worker_set(replicas=2, size=2, annotations=annotations)
    await cluster.add(racks(a=2, b=2), PRIORITIES, llm)
    await running(cluster, "llm", 4)
    rival = await cluster.submit(gang("rival", pods=1, labels=HIGH))
    await rival.waiting_reason()
    await update(cluster, llm, "second")
    before = uids(await running(cluster, "llm", 4, with_image("second")))
    await cluster.delete(PODS, "llm-0-1")
    await running(cluster, "llm-0", 2, lambda pod: pod["metadata"]["uid"] not in before)
    assert uids(await running(cluster, "llm-1", 2)) < before
    assert await runs(cluster) == [1, 1]
    assert not await rival.ever_created()


async def test_a_new_leader_waits_for_the_old_workers_so_an_update_can_move_the_whole_replica(cluster):
    llm = leader_worker_set(spec=LEADER_READY)
    template_of(llm, "worker")["metadata"]["annotations"][STOP_AFTER] = "1s"
    await cluster.add(racks(a=1, b=2), llm)
    await running(cluster, "llm", 3)
    await update(cluster, llm, "second")
    await running(cluster, "llm", 3, with_image("second"))
    assert [moment.what for moment in await cluster.history.moments()] == 3 * ["bound"] + 3 * ["ended"] + 3 * ["bound"]
    await cluster.add(nodes(3, rack="c", prefix="c"))
    template_of(llm, "worker")["metadata"]["annotations"][labels.REQUIRED_TOPOLOGY] = RACK_LABEL
    await update(cluster, llm, "third")
    assert racks_of(await running(cluster, "llm", 3, with_image("third")), 0) == {"c"}
    assert await runs(cluster) == [1]


async def test_a_changed_size_is_admitted_anew_even_under_a_leader_of_the_old_one(cluster):
    llm = leader_worker_set(replicas=2, size=2)
    await cluster.add(nodes(6), queue(gpus=48), stranger("n5", name="stranger"), llm)
    await running(cluster, "llm", 4)
    template_of(llm, "leader")["spec"]["nodeSelector"] = {HOSTNAME_LABEL: "n5"}
    await update(cluster, llm, "second", size=3)
    assert "replica 1, which has no room" in await told(cluster, "llm", "RolloutWaiting")

    await cluster.delete(PODS, "llm-0")  # The update has not reached it, but its new workers are two.
    await running(cluster, "llm-0", 3, with_image("simulated"))
    await cluster.delete(PODS, "stranger")
    await running(cluster, "llm-1", 3, with_image("second"))
    assert await runs(cluster) == [2, 2]


async def test_preemption_takes_one_replica_and_it_returns(cluster):
    await cluster.add(nodes(4), queue(preemption=PREEMPTS), PRIORITIES, leader_worker_set(replicas=2, size=2))
    before = uids(await running(cluster, "llm", 4))
    urgent = await cluster.submit(gang("urgent", pods=1, labels=HIGH))
    await urgent.running()
    await waits(cluster, REPLICA, "WaitingForQuota")
    left = await running(cluster, "llm", 2)
    assert uids(left) < before
    assert len({name[: len("llm-0")] for name in left}) == 1
    await urgent.finish()
    await running(cluster, "llm", 4)
    assert sorted(await runs(cluster)) == [1, 2]


async def test_what_muster_cannot_honour_is_refused(cluster):
    slices = {labels.SLICE_TOPOLOGY: RACK_LABEL, labels.SLICE_SIZE: "2"}
    subgroups = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"
    for options, cause in (
        ({"annotations": {subgroups: RACK_LABEL}}, "cannot plan for it"),
        ({"annotations": {labels.ON_MEMBER_FAILURE: "Fail"}}, "restartPolicy"),
        ({"size": 10**6}, "size: a gang can have"),
        ({"pod_annotations": slices, "group": {"leaderTemplate": None}}, "slices are of workers"),
    ):
        with pytest.raises(ApiError, match=cause):
            await cluster.add(leader_worker_set(**options))
    assert not await cluster.list(LEADER_WORKER_SETS)
