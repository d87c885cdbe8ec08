"""A sweep's trials do not share a fate."""

from collections import Counter

import pytest

from muster.api import labels
from muster.jobs.batch import read_job
from muster.sandbox.pod_script import OOM_KILLED, RUN_FOR, STOP_AFTER
from tests.gangs.runs import AS_URGENT, preempting, stop_mark, terminating, uids
from tests.harness.builders import gang, nodes, queue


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
    assert read_job(job).spec.basic == is_basic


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
