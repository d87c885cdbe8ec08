"""The job kinds that Muster queues."""

from collections.abc import Callable

from muster.api.resources import JOB_SETS, JOBS, MPI_JOBS, PYTORCH_JOBS, RAY_JOBS, TRAIN_JOBS, Resource
from muster.api.wire import Json
from muster.integrations import kubeflow
from muster.integrations.batch import read_job
from muster.integrations.generic_job import GenericJob
from muster.integrations.jobset import read_job_set
from muster.integrations.rayjob import read_ray_job
from muster.integrations.trainjob import read_train_job

READERS: dict[Resource, Callable[[Json], GenericJob | None]] = {
    JOBS: read_job,
    JOB_SETS: read_job_set,
    PYTORCH_JOBS: kubeflow.read_pytorch_job,
    TRAIN_JOBS: read_train_job,
    MPI_JOBS: kubeflow.read_mpi_job,
    RAY_JOBS: read_ray_job,
}
OPTIONAL = frozenset(READERS) - {JOBS}  # their CRDs may come and go
