"""Reads why a Pod was not created or has not started, which Kubernetes says only in Events."""

from muster.api.resources import EVENTS
from muster.api.wire import Json
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.parse.failures import quoted


async def why_not_created(client: Client, namespace: str, job_uid: str) -> str:
    event = await _newest(client, namespace, f"involvedObject.uid={job_uid},reason=FailedCreate")
    return str(event.get("message", ""))


async def why_not_started(client: Client, namespace: str, pod_uid: str) -> str:
    """A warning is over once the Pod has got further, as to pulling its image."""
    event = await _newest(client, namespace, f"involvedObject.uid={pod_uid},reason!=FailedScheduling")
    return quoted(event) if event.get("type") == "Warning" else ""


async def _newest(client: Client, namespace: str, fields: str) -> Json:
    try:
        events = await client.list(EVENTS, namespace, fields=fields)
    except KubeError:
        return {}
    return max(events, key=lambda e: (e.get("lastTimestamp") or "", e.get("type") == "Normal"), default={})
