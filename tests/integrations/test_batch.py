"""Jobs that are Indexed, or made by a CronJob."""

import pytest

from muster.api import labels
from muster.api.resources import PODS, WORKLOADS
from tests.harness.builders import gang, nodes, pod, queue


@pytest.mark.without_webhooks("the policies refuse the copy")
async def test_indexed_job_of_a_cronjob_is_queued_and_a_copy_of_its_pod_is_left_alone(cluster):
    job = gang(pods=2, job_spec={"completionMode": "Indexed"})
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    spec = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": template}
    nightly = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec}
    await cluster.add(nodes(3), queue(), nightly)
    made = await cluster.kubectl("create", "job", "train", "--from=cronjob/nightly")
    assert made.returncode == 0, made.stderr
    submitted = await cluster.submit({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}})
    await submitted.running(2)

    (workload,) = await cluster.list(WORKLOADS)
    await cluster.add(pod("copy", annotations={labels.WORKLOAD: workload["metadata"]["name"]}))
    await submitted.finish()
    await submitted.condition("Finished")
    assert "deletionTimestamp" not in (await cluster.get(PODS, "copy"))["metadata"]
