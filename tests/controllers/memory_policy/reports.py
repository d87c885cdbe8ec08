"""Policies, and what an agent would write in a NodeMemory."""

import time

from muster.api.duration import format_time
from muster.api.resources import MEMORY_POLICIES, NODE_MEMORIES, PODS
from muster.sandbox.pod_script import Exited, status_for
from tests.harness.builders import gang, manifest, queue
from tests.harness.waiting import eventually

MIB = 2**20
POLICY = "training"


def policy(rollout, **spec):
    return manifest(MEMORY_POLICIES, POLICY, spec={"rollout": rollout, **spec})


def queue_with_memory(gpus):
    flavor, cluster_queue, local_queue = queue(gpus=gpus)
    [group] = cluster_queue["spec"]["resourceGroups"]
    group["coveredResources"].append("memory")
    group["flavors"][0]["resources"].append({"name": "memory", "nominalQuota": "1Ti"})
    return [flavor, cluster_queue, local_queue]


def limited(name, pods=2, memory="1Gi", **options):
    job = gang(name, pods, 1, **options)
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"] = memory
    return job


def entry(revision, at=None, **fields):
    since = format_time(time.time() if at is None else at)
    return {"name": POLICY, "revision": revision, "mode": "Enforce", "applied": True, "since": since} | fields


def kill(pod=None, cause="OwnLimit", at=None, **fields):
    metadata = pod["metadata"] if pod else {"namespace": "team", "name": "p", "uid": "u"}
    where = {"namespace": metadata["namespace"], "pod": metadata["name"], "podUID": metadata["uid"]}
    return where | {"id": "k", "cause": cause, "time": format_time(time.time() if at is None else at)} | fields


def report(*entries, kills=()):
    supported = {"type": "Supported", "status": "True", "reason": "Supported", "lastTransitionTime": format_time(0)}
    return {"status": {"conditions": [supported], "policies": list(entries), "kills": list(kills)}}


async def tell(cluster, node, *entries, kills=()):
    await cluster.add(manifest(NODE_MEMORIES, node))
    await cluster.patch(NODE_MEMORIES, node, report(*entries, kills=kills), status=True)


async def answer_roll_call(cluster, phase, *nodes):
    async def called():
        return (await rollout_in(cluster, phase))["rollout"].get("rollCall")

    call = await eventually(called)
    revision = (await rollout_in(cluster, phase))["rollout"]["revision"]
    for node in nodes:
        await tell(cluster, node, entry(revision, rollCall=call))


async def restart_in_place(cluster, pod):
    """What a kubelet reports after an OOM kill under restartPolicy OnFailure."""
    [container] = pod["status"]["containerStatuses"]
    killed = {"restartCount": 1, "lastState": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
    await cluster.patch(
        PODS, pod["metadata"]["name"], {"status": {"containerStatuses": [container | killed]}}, status=True
    )


async def rollout_in(cluster, phase, patience=30, **fields):
    """Waits for the policy's rollout to be so, and returns its status."""

    async def check():
        status = (await cluster.get(MEMORY_POLICIES, POLICY)).get("status", {})
        assert status.get("rollout", {}).items() >= (fields | {"phase": phase}).items(), status.get("rollout")
        return status

    return await eventually(check, f"the rollout to be {phase} with {fields}", patience)


async def recorded_kills(job, *causes):
    """Waits until the newest PodGroup has kills with these causes, and returns them."""

    async def check():
        groups = await job.pod_groups()
        kills = groups[-1].get("status", {}).get("memoryKills", []) if groups else []
        assert tuple(kill.get("cause") for kill in kills) == causes, kills
        return kills

    return await eventually(check, f"the kills {causes} of {job.name}")


async def exit_with(cluster, pod, code, reason):
    """Dated long ago: the Job controller makes no Pod until 10 s after a failure."""
    status = status_for(pod, Exited(code), "2000-01-01T00:00:00Z")
    status["containerStatuses"][0]["state"]["terminated"]["reason"] = reason
    await cluster.patch(pod, {"status": status}, status=True)


async def run_out_of_memory(cluster, pod):
    await exit_with(cluster, pod, 137, "OOMKilled")
