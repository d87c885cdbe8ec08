"""Kubeflow's PyTorchJob and MPIJob. Each replica spec is a PodSet, and an MPIJob's launcher runs as a child Job."""

from dataclasses import replace
from typing import ClassVar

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

    specs_field: ClassVar[str]
    role_label: ClassVar[str]

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        specs = at(obj, ("spec", self.specs_field)) or {}
        roles = [self.role(reader.key.name, name, specs) for name in sorted(specs)]
        has_pods = any(status.get("active") for status in (at(obj, ("status", "replicaStatuses")) or {}).values())
        progress = progress_by_conditions(obj, "Succeeded", has_pods=has_pods)
        return KubeflowJob(**templated_fields(self, obj, reader, roles, progress), leaves_pods=True)

    def role(self, job: str, name: str, specs: Json) -> PodRole:
        spec, path = specs[name], ("spec", self.specs_field, name, "template")
        pod_labels = {_NAME_LABEL: job, self.role_label: name.lower()}
        return PodRole(name, path, spec.get("template") or {}, spec.get("replicas", 1), pod_labels)


def _templates_cel(field: str) -> str:
    return f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"


class PyTorchJobKind(KubeflowKind):
    resource = PYTORCH_JOBS
    controller = "kubeflow.org/training-operator"
    specs_field, role_label = "pytorchReplicaSpecs", "training.kubeflow.org/replica-type"
    templates_cel = _templates_cel(specs_field)
    nested_metadata = ("spec.pytorchReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`master`, `worker`")


class MPIJobKind(KubeflowKind):
    resource = MPI_JOBS
    controller = "kubeflow.org/mpi-operator"
    specs_field, role_label = "mpiReplicaSpecs", "training.kubeflow.org/job-role"
    templates_cel = _templates_cel(specs_field)
    nested_metadata = ("spec.mpiReplicaSpecs{}.template.metadata",)
    docs = DocsRow("`launcher`, `worker`", late="`launcher`")
    on_member_failure = OnMemberFailure.RESTART_GROUP  # MPI Operator replaces no worker that has failed
    makes_jobs = True

    def role(self, job: str, name: str, specs: Json) -> PodRole:
        """The launcher may come last: WaitForWorkersReady holds it, though only if MPI Operator saw no suspension."""
        role = super().role(job, name, specs)
        if name == "Worker":  # With cleanPodPolicy: Running, a suspension leaves ended ones, whose names are reused.
            return replace(role, count=specs[name].get("replicas", 0), reuses_names=True)
        return replace(role, is_late=name == "Launcher" and len(specs) > 1)
