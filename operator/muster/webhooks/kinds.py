"""What the API server must be told about each job kind, whether or not that kind is installed."""

from dataclasses import dataclass

from muster.api import resources as r
from muster.api.wire import Json


@dataclass(frozen=True, slots=True)
class JobKind:
    resource: r.Resource
    suspend: tuple[str, ...]  # the path of the field that holds it
    templates: str  # CEL for a list of lists of its Pod templates; SPEC stands for its spec

    def is_suspended(self, obj: Json) -> bool:
        for field in self.suspend[:-1]:
            obj = obj.get(field) or {}
        return obj.get(self.suspend[-1]) is True

    def set_suspended(self, obj: Json, suspended: bool) -> None:
        for field in self.suspend[:-1]:
            obj[field] = obj.get(field) or {}
            obj = obj[field]
        obj[self.suspend[-1]] = suspended


def _replica_specs(field: str) -> str:
    return f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"


_SPEC, _RUN_POLICY = ("spec", "suspend"), ("spec", "runPolicy", "suspend")
_JOBS = "?replicatedJobs.orValue([]).map(job, job.?template.?spec.?template.orValue({}))"
_PATCHES = f"SPEC.?runtimePatches.orValue([]).map(patch, patch.?trainingRuntimeSpec.?template.?spec.{_JOBS})"
_RAY = (
    "[dyn([SPEC.?rayClusterSpec.?headGroupSpec.?template.orValue({})]), dyn([SPEC.?submitterPodTemplate.orValue({})]),"
    " dyn(SPEC.?rayClusterSpec.?workerGroupSpecs.orValue([]).map(group, group.?template.orValue({})))]"
)

BATCH_JOB = JobKind(r.JOBS, _SPEC, "[[SPEC.template]]")
JOB_KINDS = (
    BATCH_JOB,
    JobKind(r.JOB_SETS, _SPEC, f"[SPEC.{_JOBS}]"),
    JobKind(r.PYTORCH_JOBS, _RUN_POLICY, _replica_specs("pytorchReplicaSpecs")),
    JobKind(r.MPI_JOBS, _RUN_POLICY, _replica_specs("mpiReplicaSpecs")),
    JobKind(r.TRAIN_JOBS, _SPEC, _PATCHES),
    JobKind(r.RAY_JOBS, _SPEC, _RAY),
)
# It is never queued, but its templates become Pods as a job's do.
RAY_CLUSTER = JobKind(r.RAY_CLUSTERS, _SPEC, _RAY.replace(".?rayClusterSpec", ""))

# Their templates are guarded.
POD_MAKERS = [f"{kind.resource.group}/{kind.resource.kind}" for kind in (*JOB_KINDS, RAY_CLUSTER)]
