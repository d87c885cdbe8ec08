"""The field that suspends a job of each kind."""

from muster.api.resources import MPI_JOBS, PYTORCH_JOBS, Resource
from muster.api.wire import Json
from muster.integrations.paths import at


def suspend_path(resource: Resource) -> tuple[str, ...]:
    return ("spec", "runPolicy", "suspend") if resource in (PYTORCH_JOBS, MPI_JOBS) else ("spec", "suspend")


def is_suspended(resource: Resource, job: Json) -> bool:
    return at(job, suspend_path(resource)) is True


def set_suspended(resource: Resource, job: Json, suspended: bool) -> None:
    *holders, field = suspend_path(resource)
    for holder in holders:
        job[holder] = job.get(holder) or {}
        job = job[holder]
    job[field] = suspended
