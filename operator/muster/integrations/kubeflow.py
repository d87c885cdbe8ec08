"""The adapters for Kubeflow's PyTorchJob and MPIJob, which have the same layout."""

from muster.api.resources import MPI_JOBS, PYTORCH_JOBS, Resource
from muster.api.wire import Json
from muster.integrations.paths import at
from muster.integrations.reader import JobReader, is_managed
from muster.integrations.templated import PodRole, TemplatedJob, progress_by_conditions, templated_fields

_JOB_NAME = "training.kubeflow.org/job-name"
_JOB_ROLE = "training.kubeflow.org/job-role"
_REPLICA_TYPE = "training.kubeflow.org/replica-type"


class KubeflowJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    def failed_status(self, reason: str, message: str, time: str) -> Json:
        return TemplatedJob.failed_status(self, reason, message, time) | {"completionTime": time}


def read_pytorch_job(obj: Json) -> TemplatedJob | None:
    if not is_managed(obj):
        return None
    roles = [
        PodRole(
            name,
            ("spec", "pytorchReplicaSpecs", name, "template"),
            spec.get("template") or {},
            count=spec.get("replicas", 1),
            pod_labels={_JOB_NAME: obj["metadata"]["name"], _REPLICA_TYPE: name.lower()},
        )
        for name, spec in sorted((at(obj, ("spec", "pytorchReplicaSpecs")) or {}).items())
    ]
    return _read(PYTORCH_JOBS, obj, roles)


def read_mpi_job(obj: Json) -> TemplatedJob | None:
    """The launcher may come last: WaitForWorkersReady holds it, though only if MPI Operator saw no suspension."""
    if not is_managed(obj):
        return None
    specs = at(obj, ("spec", "mpiReplicaSpecs")) or {}
    roles = [
        PodRole(
            name,
            ("spec", "mpiReplicaSpecs", name, "template"),
            spec.get("template") or {},
            count=spec.get("replicas", 0 if name == "Worker" else 1),
            pod_labels={_JOB_NAME: obj["metadata"]["name"], _JOB_ROLE: name.lower()},
            is_late=name == "Launcher" and len(specs) > 1,
            reuses_names=name == "Worker",  # with cleanPodPolicy: Running, a suspension leaves ended ones
        )
        for name, spec in sorted(specs.items())
    ]
    return _read(MPI_JOBS, obj, roles)


def _read(resource: Resource, obj: Json, roles: list[PodRole]) -> TemplatedJob:
    has_pods = any(status.get("active") for status in (at(obj, ("status", "replicaStatuses")) or {}).values())
    progress = progress_by_conditions(obj, "Succeeded", has_pods=has_pods)
    return KubeflowJob(**templated_fields(JobReader(resource, obj), obj, roles, progress), leaves_pods=True)
