"""A sweep's trials do not share a fate."""

from collections import Counter

import pytest

from muster.api import labels
from muster.api.resources import JOBS
from muster.integrations.registry import read_job
from muster.parse.failures import OUT_OF_MEMORY, read_problem
from muster.sandbox.pod_script import OOM_KILLED, RUN_FOR, STOP_AFTER, STUCK, ending_now, for_index
from tests.controllers.podgroup.runs import AS_URGENT, preempting, stop_mark, terminating, uids
from tests.harness.builders import gang, nodes, queue
from tests.harness.waiting import eventually


def index_of(pod):
    return pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]


def sweep(at_once, trials=40, **more):
    spec = {"completions": trials, "completionMode": "Indexed", "backoffLimitPerIndex": 0}
    return gang("sweep", at_once, gpus=1, job_spec=spec, **more)


@pytest.mark.parametrize(
    ("spec", "annotations", "is_basic"),
    [
        ({}, {}, False),
        ({"completions": None}, {}, False),
        ({"completions": 9}, {}, True),
        ({"backoffLimitPerIndex": 1}, {}, True),
        ({}, {labels.SCHEDULING_POLICY: "basic"}, True),
        ({"completions": 9}, {labels.SCHEDULING_POLICY: "gang"}, False),
        ({"completions": 9}, {labels.ON_MEMBER_FAILURE: "RestartGroup"}, False),
        ({"completions": 9}, {labels.DISRUPTION_MODE: "PodGroup"}, False),
    ],
)
def test_which_jobs_are_basic(spec, annotations, is_basic):
    job = gang(pods=3, job_spec=spec, annotations=annotations)
    job["metadata"] |= {
        "namespace": "a",
        "uid": "1",
        "resourceVersion": "1",
        "creationTimestamp": "2027-01-01T00:00:00Z",
    }
    assert read_job(JOBS, job).spec.basic == is_basic


async def test_it_runs_on_both_flavors_through_a_restart_and_loses_only_the_trial_that_is_killed(cluster):
    await cluster.add(nodes(1, prefix="h"), nodes(1, model="a100", prefix="a"), queue(gpus={"h100": 2, "a100": 2}))
    job = await cluster.submit(sweep(6, trials=7))
    killed, *others = trials = await job.running(4)
    assert Counter(pod["spec"]["nodeName"] for pod in trials) == {"h0": 2, "a0": 2}
    await job.condition("Admitted", containing="4 of 6 Pods have a place; the next waits: needs 1 nvidia.com/gpu")

    await cluster.operator.restart()
    await cluster.patch(killed, {"metadata": {"annotations": {OOM_KILLED: "true", RUN_FOR: "0s"}}})
    await job.event("OutOfMemory")
    assert uids(others) < uids(await job.running(4))
    assert (await job.workload())["status"]["generation"] == 1
    assert await cluster.history.peak_gpus() == 4


async def test_an_oom_kill_of_its_only_running_trial_costs_no_run(cluster):
    await cluster.add(nodes(1), queue())
    job = await cluster.submit(sweep(1, trials=2, annotations={RUN_FOR: "1s", for_index(OOM_KILLED, 0): "true"}))
    status = (await job.ended("Failed"))["status"]
    assert (status["failedIndexes"], status["completedIndexes"]) == ("0", "1")
    assert (await job.workload())["status"]["generation"] == 1


@pytest.mark.parametrize(("helper", "cause"), [("terminated", None), ("running", OUT_OF_MEMORY)])
def test_a_kill_counts_before_the_pods_end_only_if_another_container_keeps_the_pod_running(helper, cause):
    states = {"main": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, "helper": {helper: {"exitCode": 0}}}
    spec = {"restartPolicy": "Never", "containers": [{"name": name} for name in states]}
    statuses = [{"name": name, "state": state} for name, state in states.items()]
    problem = read_problem(
        {"metadata": {}, "spec": spec, "status": {"phase": "Running", "containerStatuses": statuses}}
    )
    assert (problem and problem.cause) is cause


async def test_it_yields_one_gpu_and_has_it_back_with_no_trial_counted_as_failed(cluster):
    await preempting(cluster, 1)
    job = await cluster.submit(sweep(8, annotations={STOP_AFTER: "1h"}, terminationGracePeriodSeconds=3600))
    trials = await job.running()
    urgent = await cluster.submit(gang("urgent", 1, gpus=1, labels=AS_URGENT))
    [victim] = await terminating(job, 1)
    assert stop_mark(victim).startswith("Preempted")

    await cluster.delete(victim, grace_seconds=0)
    await urgent.running()
    assert uids(await job.running(7)) == uids(trials) - uids([victim])
    await urgent.finish()
    await job.running(8)
    stored = await job.get()
    assert (stored["spec"]["parallelism"], stored["status"].get("failed", 0)) == (8, 0)


async def test_it_stays_a_sweep_when_all_its_trials_may_run_at_once(cluster):
    await cluster.add(nodes(1), queue(gpus=3))
    job = await cluster.submit(gang("sweep", 2, gpus=1, job_spec={"completions": 4}))
    trials = await job.running()
    await job.patch({"spec": {"parallelism": 4}})
    assert uids(trials) < uids(await job.running(3))


async def test_index_does_not_run_again_while_its_last_pod_is_stopping(cluster):
    await cluster.add(nodes(1), queue(gpus=2))
    slow = {"annotations": {STOP_AFTER: "1h"}, "terminationGracePeriodSeconds": 3600}
    job = await cluster.submit(
        gang("sweep", 2, gpus=1, job_spec={"completions": 9, "completionMode": "Indexed"}, **slow)
    )
    first, second = sorted(await job.running(), key=index_of)
    await job.patch({"spec": {"parallelism": 3}})
    await cluster.delete(first)

    async def has_successor():
        return sorted(map(index_of, await job.pods())) == ["0", "0", "1", "2"]

    await eventually(has_successor)
    await cluster.patch(second, ending_now())

    async def runs_next():
        return [index_of(pod) for pod in await job.ever_bound() if not uids([pod]) <= uids([first, second])]

    assert await eventually(runs_next) == ["2"]


async def test_trial_that_never_starts_is_counted_by_its_job_and_stops_no_other(cluster):
    await cluster.add(nodes(1), queue())
    await cluster.operator.start("--image-pull-timeout=1s")
    job = await cluster.submit(sweep(3, trials=3, annotations={for_index(STUCK, 1): "ImagePullBackOff"}))
    healthy = await job.running(2)

    async def has_failed():
        return (await job.get())["status"].get("failedIndexes") == "1"

    await eventually(has_failed)
    assert uids(await job.running(2)) == uids(healthy)
