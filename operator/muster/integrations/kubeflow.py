"""The kinds of Kubeflow's Training Operator, and MPIJob, whose launcher is a child Job. Each role is a PodSet."""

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
TF_JOBS = Resource("kubeflow.org", "v1", "tfjobs", "TFJob", True)
JAX_JOBS = Resource("kubeflow.org", "v1", "jaxjobs", "JAXJob", True)
XGBOOST_JOBS = Resource("kubeflow.org", "v1", "xgboostjobs", "XGBoostJob", True)
PADDLE_JOBS = Resource("kubeflow.org", "v1", "paddlejobs", "PaddleJob", True)
MPI_JOBS = Resource("kubeflow.org", "v2beta1", "mpijobs", "MPIJob", True)
_NAME_LABEL = "training.kubeflow.org/job-name"


class KubeflowJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    def failed_status(self, reason: str, message: str, time: str) -> Json:
        return TemplatedJob.failed_status(self, reason, message, time) | {"completionTime": time}


class KubeflowKind(JobKind):
    controller = "kubeflow.org/training-operator"
    suspend_path = ("spec", "runPolicy", "suspend")
    docs = DocsRow("`master`, `worker`", example="kubeflow")
    spared_if = "Running"

    specs_field: ClassVar[str]
    role_label: ClassVar[str] = "training.kubeflow.org/replica-type"

    def __init_subclass__(cls) -> None:
        field = cls.specs_field
        cls.templates_cel = f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"
        cls.nested_metadata = (f"spec.{field}{{}}.template.metadata",)

    def read(self, obj: Json, reader: JobReader, children: Children) -> KubeflowJob:
        specs = at(obj, ("spec", self.specs_field)) or {}
        roles = [self.role(obj, name, specs) for name in sorted(specs)]
        has_pods = any(status.get("active") for status in (at(obj, ("status", "replicaStatuses")) or {}).values())
        progress = progress_by_conditions(obj, "Succeeded", has_pods=has_pods)
        return KubeflowJob(**templated_fields(self, obj, reader, roles, progress), leaves_pods=True)

    def role(self, job: Json, name: str, specs: Json) -> PodRole:
        spec, path = specs[name], ("spec", self.specs_field, name, "template")
        pod_labels = {_NAME_LABEL: job["metadata"]["name"], self.role_label: name.lower()}
        return PodRole(name, path, spec.get("template") or {}, spec.get("replicas", 1), pod_labels)


class PyTorchJobKind(KubeflowKind):
    resource, specs_field = PYTORCH_JOBS, "pytorchReplicaSpecs"
    docs = DocsRow("`master`, `worker`")
    spared_if = ""


class TFJobKind(KubeflowKind):
    resource, specs_field = TF_JOBS, "tfReplicaSpecs"
    docs = DocsRow("`chief` or `master`, `ps`, `worker`, `evaluator`", example="kubeflow")

    def role(self, job: Json, name: str, specs: Json) -> PodRole:
        is_dynamic = name.lower() == "worker" and job["spec"].get("enableDynamicWorker")
        return replace(super().role(job, name, specs), step=1 if is_dynamic else 0)


class JAXJobKind(KubeflowKind):
    resource, specs_field = JAX_JOBS, "jaxReplicaSpecs"
    docs = DocsRow("`worker`", example="kubeflow")


class XGBoostJobKind(KubeflowKind):
    resource, specs_field = XGBOOST_JOBS, "xgbReplicaSpecs"


class PaddleJobKind(KubeflowKind):
    resource, specs_field = PADDLE_JOBS, "paddleReplicaSpecs"


class MPIJobKind(KubeflowKind):
    resource, specs_field = MPI_JOBS, "mpiReplicaSpecs"
    controller = "kubeflow.org/mpi-operator"
    role_label = "training.kubeflow.org/job-role"
    docs = DocsRow("`launcher`, `worker`", late="`launcher`")
    on_member_failure = OnMemberFailure.RESTART_GROUP  # MPI Operator replaces no worker that has failed
    makes_jobs = True
    spared_if = ""

    def role(self, job: Json, name: str, specs: Json) -> PodRole:
        """The launcher may come last: WaitForWorkersReady holds it, though only if MPI Operator saw no suspension."""
        role = super().role(job, name, specs)
        if name == "Worker":  # With cleanPodPolicy: Running, a suspension leaves ended ones, whose names are reused.
            return replace(role, count=specs[name].get("replicas", 0), reuses_names=True)
        return replace(role, is_late=name == "Launcher" and len(specs) > 1)
