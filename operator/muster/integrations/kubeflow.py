"""What Kubeflow's PyTorchJob and MPIJob have in common: a map of replica specs, a `runPolicy` and one status layout."""

from muster.api.wire import Json
from muster.integrations.kind import JobKind
from muster.integrations.paths import at
from muster.integrations.reader import JobReader
from muster.integrations.templated import PodRole, TemplatedJob, progress_by_conditions, templated_fields

JOB_NAME_LABEL = "training.kubeflow.org/job-name"


class KubeflowJob(TemplatedJob, frozen=True, gc=False, kw_only=True):
    def failed_status(self, reason: str, message: str, time: str) -> Json:
        return TemplatedJob.failed_status(self, reason, message, time) | {"completionTime": time}


class KubeflowKind(JobKind):
    suspend_path = ("spec", "runPolicy", "suspend")

    def job_with_roles(self, obj: Json, reader: JobReader, roles: list[PodRole]) -> KubeflowJob:
        has_pods = any(status.get("active") for status in (at(obj, ("status", "replicaStatuses")) or {}).values())
        progress = progress_by_conditions(obj, "Succeeded", has_pods=has_pods)
        return KubeflowJob(**templated_fields(self, obj, reader, roles, progress), leaves_pods=True)


def replica_templates_cel(field: str) -> str:
    return f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"
