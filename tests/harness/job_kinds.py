"""Small CRDs for the custom job kinds, and a stand-in for each one's controller.

A stand-in honours `suspend`, makes its Pods in the real controller's order, and reports in its status fields.
"""

import asyncio
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from muster.api import labels
from muster.api.duration import format_time
from muster.api.resources import JOBS, PODS, Resource
from muster.api.wire import Key, key_of
from muster.integrations.jobset import JOB_SETS
from muster.integrations.kubeflow import MPI_JOBS, PYTORCH_JOBS
from muster.integrations.rayjob import RAY_JOBS
from muster.integrations.trainjob import TRAIN_JOBS
from muster.kube.errors import ConflictError, NotFoundError
from muster.sandbox.definitions import install_crds
from muster.sandbox.job_view import condition_of, is_owned
from muster.sandbox.pod_script import is_running

RUNTIMES = Resource(TRAIN_JOBS.group, TRAIN_JOBS.version, "trainingruntimes", "TrainingRuntime", True)
_AWAIT_MASTER = {"name": "init-pytorch", "image": "none", "resources": {"requests": {"cpu": "50m", "memory": "10Mi"}}}


def crd(resource):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": resource.version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(resource)},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": resource.kind, "plural": resource.plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


async def members_of(client, workload):
    pods = await client.list(PODS, workload["metadata"]["namespace"])
    return [
        p for p in pods if p["metadata"].get("annotations", {}).get(labels.WORKLOAD) == workload["metadata"]["name"]
    ]


@dataclass
class Child:
    """One Pod, or with `job` a Job of that spec. A late one is made once all the others run."""

    name: str
    template: dict
    job: dict | None = None
    is_late: bool = False


@dataclass
class Seen:
    active: set
    succeeded: set


async def _keep(client, owner, children, suspended, *, leaves_failed=False):
    """Makes or removes the children. A child Job inherits the owner's labels, the queue's among them."""
    namespace, uid = owner["metadata"]["namespace"], owner["metadata"]["uid"]
    pods, jobs = await client.list(PODS, namespace), await client.list(JOBS, namespace)
    there = {obj["metadata"]["name"]: obj for obj in (*pods, *jobs) if is_owned(obj, {uid})}
    seen, running = Seen(set(), set()), set()
    for child in sorted(children, key=lambda child: child.is_late):
        resource, key = PODS if child.job is None else JOBS, Key(namespace, f"{owner['metadata']['name']}-{child.name}")
        if obj := there.get(key.name):
            status = obj.get("status", {})
            is_done = condition_of(obj, "Complete") or status.get("phase") == "Succeeded"
            if leaves_failed and status.get("phase") == "Failed":
                continue
            (seen.succeeded if is_done else seen.active).add(child.name)
            if is_done or (status.get("ready") == obj["spec"]["parallelism"] if resource is JOBS else is_running(obj)):
                running.add(child.name)
            if suspended:
                await client.delete(resource, key)
        elif not suspended and (not child.is_late or all(c.is_late or c.name in running for c in children)):
            metadata = _child_of(owner, key.name)
            if resource is JOBS:
                body = {"metadata": metadata, "spec": child.job | {"template": child.template}}
            else:
                body = {"metadata": metadata | child.template.get("metadata", {}), "spec": child.template["spec"]}
            await client.create(resource, body)
    return seen


def _child_of(owner, name):
    metadata = owner["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return {
        "namespace": metadata["namespace"],
        "name": name,
        "labels": metadata.get("labels", {}),
        "ownerReferences": [reference | {"name": metadata["name"], "uid": metadata["uid"]}],
    }


def _conditions(obj, **holding):
    def condition(type, holds):
        fresh = {"type": type, "status": str(bool(holds)), "lastTransitionTime": format_time(time.time())}
        return condition_of(obj, type, fresh["status"]) or fresh

    return [condition(type, holds) for type, holds in holding.items()]


def _has_failed(obj):
    return condition_of(obj, "Failed") or obj.get("status", {}).get("jobDeploymentStatus") == "Failed"


def _replicas(name, count, template, **options):
    return [Child(f"{name}-{index}", template, **options) for index in range(count)]


async def _job_set(client, obj):
    children, suspended = [], obj["spec"].get("suspend")
    for replicated in obj["spec"]["replicatedJobs"]:
        job, is_late = replicated["template"]["spec"], "dependsOn" in replicated
        for index, child in enumerate(
            _replicas(replicated["name"], replicated.get("replicas", 1), {}, is_late=is_late)
        ):
            metadata = job["template"].get("metadata", {})
            own = {"labels": metadata.get("labels", {}) | {"jobset.sigs.k8s.io/job-index": str(index)}}
            child.template = job["template"] | {"metadata": metadata | own}
            child.job = {"parallelism": 1, "completions": 1, "completionMode": "Indexed"} | job
            children.append(child)
    seen = await _keep(client, obj, children, suspended)

    def count(names, replicated):
        return sum(name.rpartition("-")[0] == replicated["name"] for name in names)

    return {
        "conditions": _conditions(obj, Suspended=suspended, Completed=len(seen.succeeded) == len(children)),
        "replicatedJobsStatus": [
            {"name": r["name"], "active": count(seen.active, r), "succeeded": count(seen.succeeded, r)}
            for r in obj["spec"]["replicatedJobs"]
        ],
    }


async def _train_job(client, obj):
    spec, key = obj["spec"], key_of(obj)
    runtime = await client.get(RUNTIMES, Key(key.namespace, spec["runtimeRef"]["name"]))
    job_set = runtime["spec"]["template"]["spec"] | {"suspend": spec.get("suspend", False)}
    jobs = {replicated["name"]: replicated["template"]["spec"] for replicated in job_set["replicatedJobs"]}
    jobs["node"] |= dict.fromkeys(("parallelism", "completions"), spec["trainer"]["numNodes"])
    jobs["node"]["template"]["spec"]["containers"][0]["resources"] = spec["trainer"]["resourcesPerNode"]
    for patch in spec.get("runtimePatches", ()):
        for replicated in patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]:
            template = jobs[replicated["name"]]["template"]
            for field, values in replicated["template"]["spec"]["template"].items():
                template[field] = template.get(field, {}) | values
    body = {"apiVersion": JOB_SETS.api_version, "kind": "JobSet", "metadata": _child_of(obj, key.name), "spec": job_set}
    stored = await client.apply(JOB_SETS, body)
    return {"conditions": _conditions(obj, Suspended=spec.get("suspend"), Complete=condition_of(stored, "Completed"))}


async def _kubeflow(client, obj):
    spec, children = obj["spec"], []
    for role, replica in (spec.get("pytorchReplicaSpecs") or spec["mpiReplicaSpecs"]).items():
        is_late = spec.get("launcherCreationPolicy") == "WaitForWorkersReady"
        options = {"job": {}, "is_late": is_late} if role == "Launcher" else {}
        template = replica["template"]
        if obj["kind"] == "PyTorchJob" and role == "Worker":
            template = template | {"spec": template["spec"] | {"initContainers": [_AWAIT_MASTER]}}
        children += _replicas(role.lower(), replica["replicas"], template, **options)
    if condition_of(obj, "Succeeded"):
        return obj["status"]
    suspended = spec["runPolicy"].get("suspend")
    leaves_failed = obj["kind"] == "MPIJob" and spec["runPolicy"].get("cleanPodPolicy") == "Running"
    seen = await _keep(client, obj, children, suspended, leaves_failed=leaves_failed)
    return {
        "conditions": _conditions(obj, Suspended=suspended, Succeeded=seen.succeeded & {"master-0", "launcher-0"}),
        "replicaStatuses": {"Worker": {"active": len(seen.active)}},
    }


async def _ray_job(client, obj):
    spec, cluster = obj["spec"], obj["spec"]["rayClusterSpec"]
    children = [Child("head", cluster["headGroupSpec"]["template"])]
    for group in cluster["workerGroupSpecs"]:
        children += _replicas(group["groupName"], group["replicas"], group["template"])
    children.append(Child("submitter", spec.get("submitterPodTemplate"), job={}, is_late=True))
    seen = await _keep(client, obj, children, spec.get("suspend"))
    if spec.get("suspend"):
        return {"jobDeploymentStatus": "Suspending" if seen.active else "Suspended", "startTime": None}
    if "submitter" in seen.succeeded:
        return {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}
    started = obj.get("status", {}).get("startTime") or format_time(time.time())
    return {"jobDeploymentStatus": "Running", "startTime": started}


STAND_INS = {
    "JobSet": (JOB_SETS, _job_set),
    "TrainJob": (TRAIN_JOBS, _train_job),
    "PyTorchJob": (PYTORCH_JOBS, _kubeflow),
    "MPIJob": (MPI_JOBS, _kubeflow),
    "RayJob": (RAY_JOBS, _ray_job),
}


@asynccontextmanager
async def job_controllers(cluster, kinds):
    """Runs the stand-ins of those `kinds` that have one. Their CRDs stay, so later tests need not wait for them."""
    client, kinds = cluster.client, {*kinds, *(["JobSet"] if "TrainJob" in kinds else [])}
    stand_ins = [stand_in for kind, stand_in in STAND_INS.items() if kind in kinds]
    if stand_ins:
        await install_crds(client, [crd(RUNTIMES), *(crd(resource) for resource, _ in STAND_INS.values())])

    async def run():
        while stand_ins:
            for resource, reconcile in stand_ins:
                with suppress(ConflictError, NotFoundError):
                    for obj in await client.list(resource, cluster.namespace):
                        if _has_failed(obj):
                            continue
                        status = await reconcile(client, obj)
                        if any(obj.get("status", {}).get(field) != value for field, value in status.items()):
                            body = {
                                "metadata": {"resourceVersion": obj["metadata"]["resourceVersion"]},
                                "status": status,
                            }
                            await client.patch(resource, key_of(obj), body, status=True)
            await asyncio.sleep(0.15)

    task = asyncio.create_task(run())
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        for resource, _ in reversed(stand_ins):
            with suppress(NotFoundError):
                for obj in await client.list(resource, cluster.namespace):
                    with suppress(NotFoundError):
                        await client.delete(resource, key_of(obj))
