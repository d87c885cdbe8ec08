"""A stop is not a result, and nothing that is charged can outlast one."""

import pytest

from muster.api.resources import JOBS, POD_GROUPS, PODS
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import STOP_AFTER, STOP_EXIT_CODE, ending_now
from tests.controllers.podgroup.runs import AS_URGENT, preempting, runs_as, stop_mark, terminating, uids
from tests.harness.builders import gang
from tests.harness.waiting import eventually
from tests.integrations.test_plain import group, in_phase, member, running

MONTH = 30 * 86400


async def test_preemption_does_not_trip_the_recommended_pod_failure_policy(cluster):
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}},
    ]
    await preempting(cluster, 2)
    job = await cluster.submit(gang(pods=2, job_spec={"podFailurePolicy": {"rules": rules}}))
    await job.running()
    urgent = await cluster.submit(gang("urgent", 1, labels=AS_URGENT))
    await urgent.finish()
    await runs_as(job, generation=2)
    stopped = [pod for pod in await job.ever_bound() if "deletionTimestamp" in pod["metadata"]]
    assert [stop_mark(pod).partition(":")[0] for pod in stopped] == ["Preempted"] * 2


@pytest.mark.parametrize("is_preempted", [True, False])
async def test_plain_pods_that_exit_0_when_stopped_have_not_succeeded(cluster, is_preempted):
    def saving(name):
        built = member(name)
        built["metadata"] |= {"annotations": {STOP_EXIT_CODE: "0"}, "finalizers": ["example.com/keep"]}
        return built

    await preempting(cluster, 2)
    await cluster.add(group(2), saving("a"), saving("b"))
    for pod in () if is_preempted else (await running(cluster, "a", "b")).values():
        await cluster.delete(pod)
    await running(cluster, *("ab" if is_preempted else ""))
    await (await cluster.submit(gang("urgent", 2, labels=AS_URGENT))).finish()
    assert (await cluster.get(PODS, "a"))["status"]["phase"] == "Succeeded"
    await in_phase(cluster, "PendingGroup", saying="0 of the 2 Pods")
    await cluster.add(member("c"), member("d"))
    await running(cluster, "c", "d")
    assert (await cluster.get(POD_GROUPS, "ring"))["status"]["phase"] != "Succeeded"


async def test_job_without_completions_is_spared_while_another_will_do_and_then_fails_openly(cluster):
    await preempting(cluster, 3)
    workers = await cluster.submit(gang("workers", 3, job_spec={"completions": None}))
    first, *others = await workers.running()
    await cluster.patch(first, ending_now())
    other = await cluster.submit(gang("other", 1))
    await other.running()

    await (await cluster.submit(gang("urgent", 1, labels=AS_URGENT))).running()
    await other.condition("Preempted")
    assert uids(await workers.running(2)) == uids(others)

    await (await cluster.submit(gang("more", 1, labels=AS_URGENT))).running()
    ended = await workers.ended("Failed")
    assert condition_of(ended, "Failed")["reason"] == "Preempted"
    assert not condition_of(ended, "Complete")


@pytest.mark.parametrize("how", ["orphan", "finalizer"])
async def test_pods_that_outlive_their_job_stay_charged_and_are_the_first_victims(cluster, how):
    await preempting(cluster, 2)
    manifest = gang("left", 1)
    manifest["metadata"]["finalizers"] = ["example.com/keep"] if how == "finalizer" else []
    left, other = await cluster.submit(manifest), await cluster.submit(gang("other", 1))
    [orphan], spared = await left.running(), await other.running()
    cascade = "orphan" if how == "orphan" else "background"
    assert not (await cluster.kubectl("delete", "job/left", f"--cascade={cascade}", "--wait=false")).returncode

    await cluster.operator.restart()
    await (await cluster.submit(gang("urgent", 1, labels=AS_URGENT))).running()
    assert uids(await other.running()) == uids(spared)
    [stopped] = [pod for pod in await cluster.history.pods() if uids([pod]) == uids([orphan])]
    assert stop_mark(stopped).startswith("Preempted")
    assert await cluster.history.peak_gpus() == 16
    if how == "finalizer":
        await cluster.patch(JOBS, "left", {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("is_deleted", [False, True])
async def test_long_grace_is_cut_by_a_stop_or_once_another_job_waits(cluster, is_deleted):
    await preempting(cluster, 1, maxGracePeriod="10m")
    slow = await cluster.submit(gang("slow", 1, annotations={STOP_AFTER: "1h"}, terminationGracePeriodSeconds=MONTH))
    [pod] = await slow.running()
    if is_deleted:
        await slow.delete()
        assert (await terminating(slow, 1))[0]["metadata"]["deletionGracePeriodSeconds"] == MONTH
    await cluster.submit(gang("next", 1, labels={} if is_deleted else AS_URGENT))

    async def is_cut():
        return (await cluster.get(pod))["metadata"].get("deletionGracePeriodSeconds") == 600

    await eventually(is_cut)
