"""A test's namespace on the real node."""

from contextlib import asynccontextmanager

from muster.api.resources import PODS
from muster.api.wire import key_of
from muster.sandbox.background import Background
from tests.harness.cluster import Cluster
from tests.harness.waiting import eventually


@asynccontextmanager
async def new_namespace(machine):
    """The usual `Cluster`, with no simulated kubelet. Its Deployments, Jobs and Pods are gone afterwards."""
    client = machine.client
    async with Background() as background:
        cluster = Cluster(machine.plane, client, None, background)
        cluster.namespace = await cluster.add_namespace()
        await background.follow(cluster.history.watch)
        await cluster.kubectl("wait", "--for=create", "serviceaccount/default")
        yield cluster
        await cluster.kubectl("delete", "deployments,replicasets,jobs,pods", "--all", "--wait=false")

        async def is_empty():
            return not await cluster.list(PODS)

        await eventually(is_empty, "the test's Pods to go")


async def logs(cluster, pod):
    return (
        await cluster.kubectl("logs", pod["metadata"]["name"], f"--namespace={pod['metadata']['namespace']}")
    ).stdout


async def logged(cluster, pod, text):
    """Waits until the Pod has printed this, and returns all that it has."""

    async def check():
        printed = await logs(cluster, pod)
        assert text in printed, printed
        return printed

    return await eventually(check, f"{key_of(pod)} to print {text!r}")


def identities(pods):
    """Equal for as long as the same containers run."""
    return {status["containerID"] for pod in pods for status in pod["status"]["containerStatuses"]}
