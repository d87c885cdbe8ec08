"""Looks up a Job's Pods, Workload and conditions on the API server, for the demo and the tests."""

from collections.abc import Container

from muster.api.resources import PODS, WORKLOADS
from muster.api.wire import Json
from muster.kube.client import Client

JOB_UID_LABEL = "batch.kubernetes.io/controller-uid"


async def pods_of(client: Client, job: Json) -> list[Json]:
    metadata = job["metadata"]
    return await client.list(PODS, metadata["namespace"], labels=f"{JOB_UID_LABEL}={metadata['uid']}")


async def workload_of(client: Client, job: Json) -> Json | None:
    workloads = await client.list(WORKLOADS, job["metadata"]["namespace"])
    return next((workload for workload in workloads if is_owned(workload, {job["metadata"]["uid"]})), None)


def is_owned(obj: Json, owner_uids: Container[str]) -> bool:
    return any(owner["uid"] in owner_uids for owner in obj["metadata"].get("ownerReferences", ()))


def condition_of(obj: Json, kind: str, status: str = "True") -> Json | None:
    conditions: list[Json] = obj.get("status", {}).get("conditions", [])
    return next((found for found in conditions if (found["type"], found["status"]) == (kind, status)), None)
