"""Preemption and kept room on a real control plane."""

import orjson

from muster.api import labels
from muster.api.resources import EVENTS, JOBS, LOCAL_QUEUES, POD_GROUPS, PODS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS
from muster.sandbox.job_view import condition_of
from tests.controllers.podgroup.runs import terminating
from tests.harness.builders import cluster_queue, flavor, gang, local_queue, manifest, nodes, queue
from tests.harness.waiting import eventually

URGENT = manifest(WORKLOAD_PRIORITY_CLASSES, "urgent", value=100)
AS_URGENT = {labels.PRIORITY_CLASS: "urgent"}
SLOW_TO_STOP = {"sandbox.muster.dev/stop-after": "1h"}


async def test_reclaimed_room_is_kept_across_a_kill_and_the_victim_learns_no_foreign_name(cluster):
    lender_namespace = await cluster.add_namespace()
    await cluster.add(
        nodes(3),
        flavor("h100"),
        cluster_queue("lender", {"h100": 24}, cohortName="all", preemption={"reclaimWithinCohort": "Any"}),
        cluster_queue("guest", {"h100": 0}, cohortName="all"),
        local_queue("guest"),
        URGENT,
    )
    await cluster.add(local_queue("secret-queue", "lender"), namespace=lender_namespace)
    victim = await cluster.submit(
        gang("victim", 2, queue="guest", annotations=SLOW_TO_STOP, terminationGracePeriodSeconds=77)
    )
    await victim.running()
    owner = await cluster.submit(gang("secret-project", 3, queue="secret-queue"), lender_namespace)
    await victim.condition("Preempted", reason="InCohortReclamation", containing="another namespace")
    leaving = await terminating(victim, 2)
    assert [pod["metadata"]["deletionGracePeriodSeconds"] for pod in leaving] == [77, 77]

    cluster.operator.kill()
    thief = await cluster.unchecked.submit(gang("thief", 1, queue="guest", labels=AS_URGENT))
    await cluster.operator.start()
    await thief.waiting_reason("kept for a Workload that has preempted others")
    await owner.waiting_reason("room is kept for it")
    assert await owner.ever_created() == []
    for pod in leaving:
        await cluster.delete(pod, grace_seconds=0)
    await owner.running()
    assert await thief.ever_created() == []

    await victim.condition("Requeued")
    visible = orjson.dumps([await cluster.list(kind) for kind in (JOBS, WORKLOADS, POD_GROUPS, LOCAL_QUEUES, EVENTS)])
    assert b"displaced by" in visible
    assert b"secret" not in visible
    assert lender_namespace.encode() not in visible


async def test_only_the_needed_victim_goes_and_it_keeps_its_place_in_line(cluster):
    await cluster.add(nodes(2), queue("ranked", 16, preemption={"withinClusterQueue": "LowerPriority"}), URGENT)
    spared = await cluster.submit(gang("spared", 1, queue="ranked"))
    await spared.running()
    victim = await cluster.submit(gang("victim", 1, queue="ranked", job_spec={"backoffLimit": 0}))
    await victim.running()
    later = await cluster.submit(gang("later", 1, queue="ranked"))
    await later.waiting_reason()

    urgent = await cluster.submit(gang("urgent", 1, queue="ranked", labels=AS_URGENT))
    await urgent.running()
    await victim.event("Preempted", containing=(await urgent.workload())["metadata"]["name"])
    await urgent.finish()
    await victim.running()
    assert await later.ever_created() == []
    assert len(await spared.ever_created()) == 1
    assert await cluster.history.peak_gpus() == 16
    metrics = await cluster.operator.metrics()
    assert metrics['muster_preemptions_total{cluster_queue="ranked",reason="InClusterQueue"}'] == 1


async def test_single_pods_are_taken_where_the_job_allows_it_and_come_back(cluster):
    await cluster.add(nodes(3), queue("sweeps", 24, preemption={"withinClusterQueue": "LowerPriority"}), URGENT)
    divisible = {labels.DISRUPTION_MODE: "Pod"}
    sweep = await cluster.submit(gang("sweep", 3, queue="sweeps", annotations=divisible, job_spec={"backoffLimit": 0}))
    before = {pod["metadata"]["uid"] for pod in await sweep.running()}
    urgent = await cluster.submit(gang("urgent", 1, queue="sweeps", labels=AS_URGENT))
    await urgent.running()
    assert {pod["metadata"]["uid"] for pod in await sweep.running(2)} < before
    await sweep.event("Preempted", containing="shrinks to 2 Pods")
    metrics = await cluster.operator.metrics()
    assert metrics['muster_preemptions_total{cluster_queue="sweeps",reason="InClusterQueue"}'] == 1

    await urgent.finish()
    assert len({pod["metadata"]["uid"] for pod in await sweep.running(3)} & before) == 2
    assert not condition_of(await sweep.workload(), "Evicted")


async def test_a_queue_below_its_fair_share_takes_it_from_one_above(cluster):
    fair = {"cohortName": "all", "fairSharing": {"weight": 1}, "preemption": {"reclaimWithinCohort": "Any"}}
    await cluster.add(nodes(2), flavor("h100"), cluster_queue("pool", {"h100": 16}, cohortName="all"))
    await cluster.add([cluster_queue(name, {"h100": 0}, **fair), local_queue(name)] for name in ("left", "right"))
    older = await cluster.submit(gang("older", 1, queue="left"))
    await older.running()
    newer = await cluster.submit(gang("newer", 1, queue="left"))
    await newer.running()
    claimant = await cluster.submit(gang("claimant", 1, queue="right"))
    await claimant.running()
    await newer.condition("Preempted", reason="InCohortFairSharing")
    await newer.waiting_reason("queue left has 0 of 16 free")
    assert len(await cluster.list(PODS)) == 2
    assert len(await older.ever_created()) == len(await claimant.ever_created()) == 1


async def test_room_is_kept_for_a_long_waiter_and_only_a_short_run_fills_the_gap(cluster):
    await cluster.add(nodes(2), queue(gpus=16, aging={"reserveAfter": "1s"}))
    running = await cluster.submit(gang("running", 1, labels={labels.MAX_EXEC_TIME: "3600"}))
    await running.running()
    large = await cluster.submit(gang("large", 2))

    async def has_room_kept():
        return (await large.workload()).get("status", {}).get("nomination", {}).get("startBy")

    await eventually(has_room_kept)
    endless = await cluster.submit(gang("endless", 1))
    await endless.waiting_reason("waited past reserveAfter")
    short = await cluster.submit(gang("short", 1, labels={labels.MAX_EXEC_TIME: "600"}))
    await short.finish()
    await running.finish()
    await large.running()
    assert await endless.ever_created() == []


async def test_kept_room_goes_back_to_the_victim_when_the_newcomer_is_withdrawn(cluster):
    await cluster.add(nodes(2), queue(gpus=16, preemption={"withinClusterQueue": "LowerPriority"}), URGENT)
    victim = await cluster.submit(gang("victim", 1, annotations=SLOW_TO_STOP))
    await victim.running()
    urgent = await cluster.submit(gang("urgent", 2, labels=AS_URGENT))
    [leaving] = await terminating(victim, 1)
    bystander = await cluster.submit(gang("bystander", 1))
    await bystander.waiting_reason("kept for a Workload that has preempted others")
    await urgent.patch({"metadata": {"labels": {labels.PRIORITY_CLASS: None, labels.QUEUE_NAME: "elsewhere"}}})
    await bystander.running()
    await cluster.delete(leaving, grace_seconds=0)
    await victim.condition("Evicted", "False")
    await victim.running()
