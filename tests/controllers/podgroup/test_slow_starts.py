"""A Pod that has its node and does not start says why, in its kubelet's words."""

from muster.api import labels
from muster.api.resources import EVENTS
from muster.sandbox.pod_script import REFUSED, STUCK
from tests.harness.builders import gang, manifest, nodes, queue
from tests.harness.waiting import eventually

GAUGE = 'muster_workloads_not_started{cluster_queue="research"}'


async def waiting_pod(cluster, stuck):
    await cluster.add(nodes(2), queue(gpus=16))
    job = await cluster.submit(gang("train", 1, annotations={STUCK: stuck}))

    async def is_reported():
        return next((pod for pod in await job.pods() if pod["status"].get("containerStatuses")), None)

    return job, await eventually(is_reported)


async def test_containers_error_shows_until_it_is_mended(cluster):
    job, pod = await waiting_pod(cluster, "misspelt")
    words = f"cannot start container main (CreateContainerConfigError: annotation {STUCK}: expected"
    await job.condition("PodsNotStarted", reason="CannotStart", containing=words)
    await job.event("CannotStart", containing=words)
    assert "CreateContainerConfigError" in (await cluster.muster("explain", "train")).stdout
    assert (await cluster.operator.metrics())[GAUGE] == 1

    await cluster.patch(pod, {"metadata": {"annotations": {STUCK: None}}})
    await job.condition("PodsNotStarted", "False")
    await cluster.operator.shows(GAUGE, 0)


async def test_volume_that_only_an_event_tells_of_shows_until_the_pod_gets_further(cluster):
    job, pod = await waiting_pod(cluster, "ContainerCreating")
    about = {"kind": "Pod"} | {field: pod["metadata"][field] for field in ("namespace", "name", "uid")}

    async def post(type, reason, message, second):
        fields = {"type": type, "reason": reason, "message": message, "lastTimestamp": f"2020-01-01T00:00:0{second}Z"}
        await cluster.add(manifest(EVENTS, reason.lower(), involvedObject=about, **fields))

    await post("Normal", "SuccessfulAttachVolume", "attached", 0)
    await post("Warning", "FailedMount", 'secret "token"\nnot found', 1)
    await job.condition("PodsNotStarted", containing='has not started (FailedMount: secret "token" not found)')
    await post("Normal", "Pulling", "pulling an image", 2)
    await job.condition("PodsNotStarted", "False")


async def test_kubelets_refusal_keeps_its_message(cluster):
    job, pod = await waiting_pod(cluster, "ContainerCreating")
    cluster.control_plane.controller_manager.pause()  # a replacement would end the condition
    unknown = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}}
    refusal = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": "no healthy devices",
        "containerStatuses": [pod["status"]["containerStatuses"][0] | {"state": unknown}],
    }
    await cluster.patch(pod, {"status": refusal}, status=True)
    words = "failed (UnexpectedAdmissionError: no healthy devices)"
    await job.condition("PodsNotStarted", containing=words)
    await job.event("MemberFailed", containing=words)


async def test_a_refusal_is_explained_although_the_operators_clock_is_behind_the_api_servers(cluster):
    job, pod = await waiting_pod(cluster, "ContainerCreating")
    cluster.control_plane.controller_manager.pause()  # a replacement would end the condition
    marks = {labels.PINNED_AT: "2000-01-01T00:00:00Z", REFUSED: "the GPU does not answer"}
    await cluster.unchecked.patch(pod, {"metadata": {"annotations": marks}})
    await job.condition("PodsNotStarted", containing="the GPU does not answer")
