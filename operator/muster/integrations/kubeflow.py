"""Kubeflow's PyTorchJob and MPIJob. Each replica spec is a PodSet, and an MPIJob's launcher runs as a child Job."""

from muster.api.pod_group import OnMemberFailure
from muster.api.resources import Resource
from muster.api.wire import Json
from muster.integrations.kind import Children, DocsRow, JobKind
from muster.integrations.paths import at
from muster.integrations.reader import JobReader
from muster.integrations.templated import PodRole, TemplatedJob, progress_by_conditions, templated_fields

PYTORCH_JOBS = Resource("kubeflow.org", "v1", "pytorchjobs", "PyTorchJob", True)
MPI_JOBS = Resource("kubeflow.org", "v2beta1", "mpijobs", "MPIJob", True)
_NAME_LABEL = "training.kubeflow.org/job-name"


class KubeflowJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    def failed_status(self, reason: str, message: str, time: str) -> Json:
        return TemplatedJob.failed_status(self, reason, message, time) | {"completionTime": time}


class KubeflowKind(JobKind):
    suspend_path = ("spec", "runPolicy", "suspend")

    def job_with_roles(self, obj: Json, reader: JobReader, roles: list[PodRole]) -> KubeflowJob:
        has_pods = any(status.get("active") for status in (at(obj, ("status", "replicaStatuses")) or {}).values())
        progress = progress_by_conditions(obj, "Succeeded", has_pods=has_pods)
        return KubeflowJob(**templated_fields(self, obj, reader, roles, progress), leaves_pods=True)


def _templates_cel(field: str) -> str:
    return f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"


class PyTorchJobKind(KubeflowKind):
    resource = PYTORCH_JOBS
    controller = "kubeflow.org/training-operator"
    templates_cel = _templates_cel("pytorchReplicaSpecs")
    nested_metadata = ("spec.pytorchReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`master`, `worker`")

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        roles = [
            PodRole(
                name,
                ("spec", "pytorchReplicaSpecs", name, "template"),
                spec.get("template") or {},
                count=spec.get("replicas", 1),
                pod_labels={_NAME_LABEL: reader.key.name, "training.kubeflow.org/replica-type": name.lower()},
            )
            for name, spec in sorted((at(obj, ("spec", "pytorchReplicaSpecs")) or {}).items())
        ]
        return self.job_with_roles(obj, reader, roles)


class MPIJobKind(KubeflowKind):
    resource = MPI_JOBS
    controller = "kubeflow.org/mpi-operator"
    templates_cel = _templates_cel("mpiReplicaSpecs")
    nested_metadata = ("spec.mpiReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`launcher`, `worker`", late="`launcher`")
    on_member_failure = OnMemberFailure.RESTART_GROUP  # MPI Operator replaces no worker that has failed
    makes_jobs = True

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        """The launcher may come last: WaitForWorkersReady holds it, though only if MPI Operator saw no suspension."""
        specs = at(obj, ("spec", "mpiReplicaSpecs")) or {}
        roles = [
            PodRole(
                name,
                ("spec", "mpiReplicaSpecs", name, "template"),
                spec.get("template") or {},
                count=spec.get("replicas", 0 if name == "Worker" else 1),
                pod_labels={_NAME_LABEL: reader.key.name, "training.kubeflow.org/job-role": name.lower()},
                is_late=name == "Launcher" and len(specs) > 1,
                reuses_names=name == "Worker",  # with cleanPodPolicy: Running, a suspension leaves ended ones
            )
            for name, spec in sorted(specs.items())
        ]
        return self.job_with_roles(obj, reader, roles)
