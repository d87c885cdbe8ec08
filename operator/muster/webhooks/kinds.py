"""What the API server must be told about each job kind, whether or not that kind is installed."""

from dataclasses import dataclass

from muster.api import resources as r


@dataclass(frozen=True, slots=True)
class JobKind:
    resource: r.Resource
    templates: str  # CEL for a list of lists of its Pod templates; SPEC stands for its spec


def _replica_specs(field: str) -> str:
    return f"SPEC.?{field}.orValue({{}}).map(role, [SPEC.{field}[role].?template.orValue({{}})])"


_JOBS = "?replicatedJobs.orValue([]).map(job, job.?template.?spec.?template.orValue({}))"
_PATCHES = f"SPEC.?runtimePatches.orValue([]).map(patch, patch.?trainingRuntimeSpec.?template.?spec.{_JOBS})"
_RAY = (
    "[dyn([SPEC.?rayClusterSpec.?headGroupSpec.?template.orValue({})]), dyn([SPEC.?submitterPodTemplate.orValue({})]),"
    " dyn(SPEC.?rayClusterSpec.?workerGroupSpecs.orValue([]).map(group, group.?template.orValue({})))]"
)

BATCH_JOB = JobKind(r.JOBS, "[[SPEC.template]]")
JOB_KINDS = (
    BATCH_JOB,
    JobKind(r.JOB_SETS, f"[SPEC.{_JOBS}]"),
    JobKind(r.PYTORCH_JOBS, _replica_specs("pytorchReplicaSpecs")),
    JobKind(r.MPI_JOBS, _replica_specs("mpiReplicaSpecs")),
    JobKind(r.TRAIN_JOBS, _PATCHES),
    JobKind(r.RAY_JOBS, _RAY),
)
# Their controllers do not pass a new size on to what already runs.
FIXED_SIZE = (r.RAY_JOBS, r.TRAIN_JOBS)
# It is never queued, but its templates become Pods as a job's do.
RAY_CLUSTER = JobKind(r.RAY_CLUSTERS, _RAY.replace(".?rayClusterSpec", ""))

# Their templates are guarded.
POD_MAKERS = [f"{kind.resource.group}/{kind.resource.kind}" for kind in (*JOB_KINDS, RAY_CLUSTER)]
