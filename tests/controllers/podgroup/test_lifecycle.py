"""A gang from its first phase to its last: deadlines, deletion, and an operator that dies on the way."""

from muster.api import labels
from muster.api.resources import EVENTS, POD_GROUPS, PODS, WORKLOADS
from muster.api.wire import key_of
from muster.sandbox.job_view import condition_of
from tests.controllers.podgroup.runs import crash, generation_of, on_failure, phases, runs_as, uids
from tests.harness.builders import gang, nodes, queue
from tests.harness.waiting import eventually


async def test_a_deadline_and_a_deletion_each_free_everything(cluster):
    await cluster.add(nodes(2), queue(gpus=16))
    punctual = await cluster.submit(gang("punctual", 1, annotations={labels.DEADLINE: "1h"}))
    await punctual.running()
    gated = await cluster.submit(
        gang("gated", 1, annotations={labels.DEADLINE: "2s"}, schedulingGates=[{"name": "example.com/never"}])
    )
    waiter = await cluster.submit(gang("waiter", 2, annotations={labels.DEADLINE: "1s"}))
    typo = await cluster.unchecked.submit(gang("typo", 1, annotations={labels.DEADLINE: "2 days"}))
    await typo.waiting_reason("metadata.annotations[muster.dev/deadline]: '2 days' is not a duration")
    await typo.delete()

    async def has_met_it():
        return (await punctual.workload())["status"].get("runningAt")

    await eventually(has_met_it)
    await punctual.patch({"metadata": {"annotations": {labels.DEADLINE: "1ms"}}})
    for job in (gated, waiter):
        assert condition_of(await job.ended("Failed"), "Failed")["reason"] == "DeadlineExceeded"
        assert not await job.ever_bound()

    [group] = await punctual.pod_groups()
    await cluster.delete(group)
    assert condition_of(await punctual.ended("Failed"), "Failed")["reason"] == "PodGroupDeleted"

    heir = await cluster.submit(gang("heir", 2))
    await heir.running()
    for job in (heir, punctual, gated, waiter):
        await job.delete()

    async def only_events_remain():
        assert [await cluster.list(resource) for resource in (PODS, POD_GROUPS, WORKLOADS)] == [[], [], []]
        told = {(event["involvedObject"]["name"], event["reason"]) for event in await cluster.list(EVENTS)}
        assert {("waiter", "DeadlineExceeded"), ("punctual", "PodGroupDeleted")} <= told
        assert any(name.startswith("job-heir-") and reason == "Deleted" for name, reason in told)
        return True

    await eventually(only_events_remain)


async def test_the_operator_is_killed_in_every_phase(cluster):
    """One gang is brought to each phase, so that a single kill meets them all."""
    await cluster.add(nodes(8), queue(gpus=64))

    def submit(name, annotations=None, pods=1, **options):
        return cluster.submit(gang(name, pods, annotations=on_failure("RestartGroup") | (annotations or {}), **options))

    running, bereft, succeeded = await submit("running"), await submit("bereft", pods=2), await submit("succeeded")
    bound = await submit("bound", {"sandbox.muster.dev/stuck": "ImagePullBackOff"})
    failed = await submit("failed", {"sandbox.muster.dev/stop-after": "1h"}, pods=2)
    pending = await submit("pending", schedulingGates=[{"name": "example.com/hold"}])
    steady = await running.running()
    await succeeded.finish()
    await phases(bereft, "Running", 1)
    await phases(bound, "Bound", 1)
    await phases(pending, "PendingGroup", 1)
    await failed.running()
    cluster.control_plane.scheduler.pause()
    feasible = await submit("feasible")
    await phases(feasible, "Feasible", 1)
    waiting, cancelled = await submit("waiting"), await submit("cancelled", {labels.DEADLINE: "1ms"})
    await waiting.waiting_reason()
    await cancelled.condition("Finished", reason="DeadlineExceeded")
    await crash(cluster, failed)
    await phases(failed, "Failed", 1)

    cluster.operator.kill()
    victim = key_of((await bereft.pods())[0])
    await cluster.client.patch(PODS, victim, {"metadata": {"finalizers": None}})
    await cluster.client.delete(PODS, victim, grace_seconds=0)
    cluster.control_plane.scheduler.resume()
    await cluster.operator.start()
    for job, key in ((bound, "stuck"), (failed, "stop-after")):
        for pod in await job.pods():
            if generation_of(pod) == 1 and "nodeName" in pod["spec"] and pod["status"]["phase"] != "Failed":
                await cluster.patch(pod, {"metadata": {"annotations": {f"sandbox.muster.dev/{key}": None}}})
    await cluster.patch((await pending.pods())[0], {"spec": {"schedulingGates": [{"name": labels.GATE}]}})

    assert uids(await running.running()) == uids(steady)
    await running.finish()
    for job in (pending, feasible, bound, waiting):
        await runs_as(job, 1)
        assert len(await job.ever_created()) == 1
    for job in (failed, bereft):
        await runs_as(job, 2)
        assert (await job.workload())["status"]["retries"] == 1
    assert [phase for phase, _, _ in await phases(succeeded, "Succeeded", 1)] == [
        *("PendingGroup", "Feasible", "Bound", "Running", "Succeeded")
    ]
    await cancelled.ended("Failed")
    assert not await cancelled.ever_created()


async def test_two_gangs_that_each_need_most_of_the_cluster_take_turns_even_through_a_failure(cluster):
    await cluster.add(nodes(3), queue(gpus=999))
    first, second = [await cluster.submit(gang(name, 2, annotations=on_failure("RestartGroup"))) for name in "ab"]
    await first.running()
    await second.condition("QuotaReserved", "False", reason="WaitingForNodes")
    await crash(cluster, first)
    await first.event("MemberFailed", containing="Run 1 is stopped")

    async def one_runs_whole():
        for job in (first, second):
            pods = [pod for pod in await job.pods() if pod["status"]["phase"] == "Running"]
            if len(pods) == 2:
                return job
        return None

    ahead = await eventually(one_runs_whole)
    await ahead.finish()
    await (second if ahead is first else first).finish()
    assert len(await first.ever_bound() + await second.ever_bound()) == 6
