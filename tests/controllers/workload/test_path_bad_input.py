"""Each mistake is named in a condition and an Event, holds up nobody else, and heals when it is put right."""

import orjson
import pytest

from muster.api import labels
from muster.api.resources import CLUSTER_QUEUES, EVENTS, NODES, WORKLOAD_PRIORITY_CLASSES
from tests.harness.builders import cluster_queue, flavor, gang, local_queue, manifest, nodes, queue, stranger
from tests.harness.waiting import eventually


async def is_told(job, cause):
    condition = await job.condition("QuotaReserved", False, containing=cause)

    await job.event("Misconfigured" if condition["reason"] == "Misconfigured" else "Rejected", containing=cause)
    assert await job.ever_created() == []


async def test_mistakes_are_named_block_nobody_and_heal(cluster):
    await cluster.add(nodes(1), queue(queueingStrategy="StrictFIFO"))
    await cluster.add(cluster_queue("spare", {"absent": 8}), local_queue("spare"))
    with_cpu = gang("uncovered", 1, 1)
    with_cpu["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["example.com/fpga"] = "1"
    mistakes = {
        "nowhere": gang("no-queue", 1, 1, queue="nowhere"),
        "absent": gang("no-flavor", 1, 1, queue="spare"),
        "example.com/fpga": with_cpu,
        "job-min-parallelism]: 'many'": gang("malformed", 1, 1, annotations={labels.MIN_PARALLELISM: "many"}),
        "WorkloadPriorityClass vip": gang("no-class", 1, 1, labels={labels.PRIORITY_CLASS: "vip"}),
        "queue-name]: ''": gang("blank", 1, 1, queue=""),
    }
    jobs = {cause: await cluster.unchecked.submit(job) for cause, job in mistakes.items()}
    await (await cluster.submit(gang("sound", 1, 1))).running()
    for cause, job in jobs.items():
        await is_told(job, cause)
    assert "absent" in (await cluster.queue_active("spare", False))["message"]

    async def queue_has_event():
        events = await cluster.client.list(EVENTS, fields="involvedObject.name=spare,involvedObject.kind=ClusterQueue")
        return any("absent" in event["message"] for event in events)

    await eventually(queue_has_event)

    await cluster.add(
        local_queue("nowhere", "research"),
        flavor("absent", "h100"),
        manifest(WORKLOAD_PRIORITY_CLASSES, "vip", value=1),
    )
    await jobs["job-min-parallelism]: 'many'"].patch({"metadata": {"annotations": {labels.MIN_PARALLELISM: None}}})
    await jobs["queue-name]: ''"].patch({"metadata": {"labels": {labels.QUEUE_NAME: "research"}}})
    await cluster.patch(NODES, "n0", {"status": {"allocatable": {"example.com/fpga": "1"}}}, status=True)
    [group] = (await cluster.get(CLUSTER_QUEUES, "research"))["spec"]["resourceGroups"]
    group["coveredResources"].append("example.com/fpga")
    group["flavors"][0]["resources"].append({"name": "example.com/fpga", "nominalQuota": 1})
    await cluster.patch(CLUSTER_QUEUES, "research", {"spec": {"resourceGroups": [group]}})
    for job in jobs.values():
        await job.running()


@pytest.mark.without_webhooks("they would refuse or correct these objects")
async def test_odd_jobs_pods_and_nodes_stop_nobody(cluster):
    await cluster.add(nodes(2), queue(), nodes(1, prefix="vast"))
    await cluster.patch(NODES, "vast0", {"status": {"allocatable": {"memory": "1e400", "cpu": "1n"}}}, status=True)
    marks = {labels.WORKLOAD: "none such", labels.CHARGE: "{[", labels.PINNED_AT: "9999-99-99T00:00:00Z"}
    glutton = stranger("vast0", gpus=0)
    glutton["spec"]["containers"][0]["resources"] = {"requests": {"memory": "1e400"}}
    await cluster.add(stranger("n0", annotations=marks, labels={labels.GENERATION: "x"}), stranger("vast0"), glutton)
    await cluster.queue_active()

    empty = await cluster.submit(gang("empty", pods=1, job_spec={"parallelism": 0}))
    fixed = await cluster.submit(gang("fixed", 1, 1, nodeName="n1"))
    eager = await cluster.submit(gang("eager", 1, 1, job_spec={"suspend": False, "backoffLimit": 0}))
    long = await cluster.submit(gang("a." * 31 + "a", 1, 1))

    assert await long.nodes() == ["n1"]
    await is_told(fixed, "nodeName")
    await eager.condition("Admitted")

    async def runs_under_muster():
        return all(labels.CHARGE in pod["metadata"].get("annotations", {}) for pod in await eager.running())

    await eventually(runs_under_muster)
    await empty.workload()
    await empty.patch({"spec": {"parallelism": 1}})
    await long.finish()
    await eager.finish()
    assert await empty.nodes(1) == ["n1"]
    complaints = [line for line in cluster.operator.log_lines() if "Cannot read an object" in line]
    assert [orjson.loads(line)["kind"] for line in complaints].count("Node") == 1
