"""What a user can see of Pods that are queued by themselves, or by a Deployment or a StatefulSet."""

from muster.api import labels
from muster.api.resources import CLUSTER_QUEUES, EVENTS, PODS, WORKLOAD_PRIORITY_CLASSES, WORKLOADS
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import is_running
from tests.harness.builders import manifest
from tests.harness.waiting import eventually

PRIORITIES = [manifest(WORKLOAD_PRIORITY_CLASSES, name, value=value) for name, value in (("low", 1), ("high", 100))]
HIGH = {labels.PRIORITY_CLASS: "high"}
PREEMPTS = {"withinClusterQueue": "LowerPriority"}


async def running(cluster, prefix, count, where=lambda pod: True):
    """Waits until exactly `count` Pods with such a name run, and returns them by name."""

    async def check():
        pods = {name: pod for pod in await cluster.list(PODS) if (name := pod["metadata"]["name"]).startswith(prefix)}
        found = {name: pod for name, pod in pods.items() if is_running(pod) and where(pod)}
        assert len(found) == count, {name: pod["status"]["phase"] for name, pod in pods.items()}
        return [found]

    return (await eventually(check, f"{count} running Pods of {prefix}"))[0]


async def has_condition(cluster, prefix, type, status, containing="", count=1):
    """Waits until `count` Workloads with such a name have the condition, and returns those."""

    async def check():
        workloads = [each for each in await cluster.list(WORKLOADS) if each["metadata"]["name"].startswith(prefix)]
        found = [
            each
            for each in workloads
            if (has := condition_of(each, type, status)) and containing in f"{has['reason']} {has['message']}"
        ]
        assert len(found) == count, [each.get("status", {}).get("conditions") for each in workloads]
        return found

    return await eventually(check, f"{type}={status} on {count} of {prefix}")


async def waits(cluster, prefix, containing, count=1):
    return await has_condition(cluster, prefix, "QuotaReserved", "False", containing, count)


async def told(cluster, name, reason):
    """Waits for an Event, and returns its message."""
    events = await eventually(lambda: cluster.list(EVENTS, fields=f"involvedObject.name={name},reason={reason}"))
    return events[-1]["message"]


async def none_left(cluster, *resources):
    async def check():
        assert not [each["metadata"]["name"] for resource in resources for each in await cluster.list(resource)]
        return True

    await eventually(check)


async def set_quota(cluster, gpus):
    path = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
    await cluster.patch(CLUSTER_QUEUES, "research", [{"op": "replace", "path": path, "value": gpus}], kind="json")


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods.values()}


def with_image(image):
    return lambda pod: pod["spec"]["containers"][0]["image"] == image


async def edit_container(cluster, owner, **fields):
    [container] = owner["spec"]["template"]["spec"]["containers"]
    await cluster.patch(owner, {"spec": {"template": {"spec": {"containers": [container | fields]}}}})
