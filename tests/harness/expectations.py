"""Waits for what an example's annotations say must hold. examples/README.md describes them."""

import functools

from muster.api.labels import QUEUE_NAME
from muster.api.resources import JOBS
from muster.api.wire import key_of
from muster.sandbox.job_view import condition_of, workload_of
from muster.sandbox.pod_script import is_running
from tests.harness.job_kinds import STAND_INS, members_of
from tests.harness.waiting import eventually

EXPECT = "example.muster.dev/expect"
EXPECT_FINALLY = "example.muster.dev/expect-finally"


async def require(cluster, objects, annotation):
    for obj in objects:
        default = usual_state(obj) if annotation == EXPECT_FINALLY else None
        if wanted := obj["metadata"].get("annotations", {}).get(annotation, default):
            check = functools.partial(is_in_state, cluster, obj, wanted)
            await eventually(check, f"{obj['kind']} {obj['metadata']['name']} to show {wanted!r}")


def usual_state(obj):
    """What must hold in the end of an object that states nothing."""
    if EXPECT in obj["metadata"].get("annotations", {}):
        return None
    if obj["kind"] == "Job" and QUEUE_NAME in obj["metadata"].get("labels", {}):
        return "Decided"
    return "Active" if obj["kind"] in ("ClusterQueue", "LocalQueue") else None


async def is_in_state(cluster, obj, wanted):
    if obj["kind"] == "Job":
        states = await states_of_job(cluster.client, await cluster.client.get(JOBS, key_of(obj)))
    elif obj["kind"] in ("Deployment", "StatefulSet", "LeaderWorkerSet"):
        stored = await cluster.get(obj)
        states = states_of(stored) | {f"{stored.get('status', {}).get('readyReplicas', 0)} ready"}
    elif obj["kind"] in STAND_INS:
        states = await states_of_job(cluster.client, await cluster.get(obj))
    else:
        states = states_of(await cluster.get(obj))
    assert wanted in states, sorted(states)
    return True


def states_of(obj):
    status = obj.get("status", {})
    conditions = status.get("conditions", ())
    types = [condition["type"] for condition in conditions if condition["status"] == "True"]
    return set(filter(None, [status.get("phase"), *types, *(condition.get("reason") for condition in conditions)]))


async def states_of_job(client, job):
    workload = await workload_of(client, job) or {}
    states = (states_of(job) | states_of(workload)) - {"Running"}  # Only the Pods can show that.
    if condition_of(workload, "QuotaReserved") or condition_of(workload, "QuotaReserved", "False"):
        states.add("Decided")
    if admission := workload.get("status", {}).get("admission"):
        granted = admission["podSetAssignments"]
        if sum(map(is_running, await members_of(client, workload))) == sum(pod_set["count"] for pod_set in granted):
            flavors = {flavor for pod_set in granted for flavor in pod_set.get("flavors", {}).values()}
            states |= {"Running", *(f"Running on {flavor}" for flavor in flavors)}
    return states
