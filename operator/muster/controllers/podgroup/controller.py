"""Ends a gang for good at its deadline or when its PodGroup is deleted."""

from muster.api.conditions import find
from muster.api.duration import format_duration, format_time
from muster.api.workload import Is
from muster.cache.changes import end
from muster.cache.members import Members
from muster.cache.view import WorkloadView
from muster.controllers.podgroup.failures import observed_run
from muster.integrations.generic_job import JobState
from muster.kube.writes import EventNote, Step, step

DEADLINE_EXCEEDED = "DeadlineExceeded"
GROUP_DELETED = "PodGroupDeleted"
CANCELLATIONS = (DEADLINE_EXCEEDED, GROUP_DELETED)


def watch_deadline(view: WorkloadView) -> None:
    """A gang that has once been Running has met its deadline, whatever happens to it later."""
    if not view.job or view.job.deadline is None or view.status.running_at:
        return
    if view.admission and Members(view).is_running:
        view.update(running_at=format_time(view.now))
    elif missed := missed_deadline(view):
        end(view, DEADLINE_EXCEEDED, missed)


def missed_deadline(view: WorkloadView) -> str:
    deadline = view.job.deadline if view.job and not view.status.running_at else None
    if deadline is None or not view.due(view.submitted + deadline):
        return ""
    return f"it was not running within its deadline, {format_duration(deadline)}"


def watch_group(view: WorkloadView) -> None:
    """A PodGroup that this process has never seen may just be late in its cache, and is made again."""
    if not (run := observed_run(view)):
        return
    if view.group:
        run.has_had_group = True
    elif run.has_had_group:
        end(view, GROUP_DELETED, f"its PodGroup {view.group_name} was deleted")


def note_deletion(view: WorkloadView) -> None:
    """The Event outlives the objects."""
    if view.is_abandoned and view.admission and not view.is_(Is.FINISHED) and not view.local.deletion_noted:
        view.local.deletion_noted = True
        view.sightings.append(
            EventNote("Deleted", f"Run {view.status.generation} is cancelled: its job or Workload was deleted")
        )


def fail_job(view: WorkloadView) -> Step | None:
    """Tells the job of an end that Muster has decided, once its Pods have been taken away uncounted."""
    owner, finished = view.job, find(view.status.conditions, Is.FINISHED)
    if not owner or owner.outcome or not finished or finished.status != "True":
        return None
    is_stopped = owner.state in (JobState.HELD, JobState.PAUSED) and owner.is_quiet
    return step(owner.end(finished.reason, finished.message, view.now)) if is_stopped else None
