"""Ends a gang for good at its deadline or when its PodGroup is deleted."""

from muster.api.conditions import find
from muster.api.duration import format_duration, format_time
from muster.api.workload import Is
from muster.cache.eviction import end
from muster.cache.view import Case
from muster.controllers.podgroup.failures import vigil_of
from muster.controllers.podgroup.members import Members
from muster.integrations.generic_job import JobState
from muster.kube.writes import EventNote, Step, step

DEADLINE_EXCEEDED = "DeadlineExceeded"
GROUP_DELETED = "PodGroupDeleted"
CANCELLATIONS = (DEADLINE_EXCEEDED, GROUP_DELETED)


def watch_deadline(case: Case) -> None:
    """A gang that has once been Running has met its deadline, whatever happens to it later."""
    if not case.owner or case.owner.deadline is None or case.status.running_at:
        return
    if case.admission and Members(case).is_running:
        case.update(running_at=format_time(case.now))
    elif missed := missed_deadline(case):
        end(case, DEADLINE_EXCEEDED, missed)


def missed_deadline(case: Case) -> str:
    deadline = case.owner.deadline if case.owner and not case.status.running_at else None
    if deadline is None or not case.due(case.submitted + deadline):
        return ""
    return f"it was not running within its deadline, {format_duration(deadline)}"


def watch_group(case: Case) -> None:
    """A PodGroup that this process has never seen may just be late in its cache, and is made again."""
    if not (vigil := vigil_of(case)):
        return
    if case.group:
        vigil.has_had_group = True
    elif vigil.has_had_group:
        end(case, GROUP_DELETED, f"its PodGroup {case.group_name} was deleted")


def note_deletion(case: Case) -> None:
    """The Event outlives the objects."""
    if case.is_abandoned and case.admission and not case.is_(Is.FINISHED) and not case.memory.deletion_noted:
        case.memory.deletion_noted = True
        case.sightings.append(
            EventNote("Deleted", f"Run {case.status.generation} is cancelled: its job or Workload was deleted")
        )


def fail_job(case: Case) -> Step | None:
    """Tells the job of an end that Muster has decided, once its Pods have been taken away uncounted."""
    owner, finished = case.owner, find(case.status.conditions, Is.FINISHED)
    if not owner or owner.outcome or not finished or finished.status != "True":
        return None
    is_stopped = owner.state in (JobState.HELD, JobState.PAUSED) and owner.is_quiet
    return step(owner.end(finished.reason, finished.message, case.now)) if is_stopped else None
