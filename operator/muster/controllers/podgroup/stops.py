"""Suspends or fails a job, and stops its Pods. Each first gets DisruptionTarget, so that its end is no failure."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from muster.api import labels
from muster.api.duration import format_time
from muster.api.resources import PODS
from muster.api.wire import Json
from muster.api.workload import Is
from muster.cache.changes import Timer
from muster.cache.view import WorkloadView
from muster.integrations.generic_job import JobState
from muster.integrations.plain_pods import PlainGroup
from muster.kube.writes import Step, Verb, Write, delete, step
from muster.parse.member_pods import MemberPod

CONTROLLER_PATIENCE = 30.0  # for the controller of a suspended job to delete its Pods
WAITER_POLL = 5.0  # while a Pod that somebody else has deleted has a long grace period, and holds up nobody
LONGEST_CAUSE = 1024
_TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"


def suspend_job(view: WorkloadView) -> Step | None:
    """Stops a job that is not running the run it was admitted for."""
    job = view.job
    if not job or job.outcome or job.state in (JobState.HELD, JobState.PAUSED):
        return None
    if view.is_released or (not job.is_queued and not job.generation):
        return None
    code, message = "NotAdmitted", "its job has no admission for this run"
    if cause := view.true_condition(Is.FINISHED) or view.true_condition(Is.EVICTED):
        code, message = cause.reason, cause.message
    started = [member for member in view.members if member.is_active and not member.gated]
    if not (hold := job.hold()):
        return remove(started, code, message, view.now)
    marks = (_mark(member, code, message, view.now) for member in started if member.stopped_at is None)
    is_lost = view.is_(Is.FINISHED) and not is_resumable(view)
    return step(*marks) or step(job.end(code, message, view.now) if is_lost else hold)


def fail_job(view: WorkloadView) -> Step | None:
    """Tells the job of an end that Muster has decided, once its Pods have been taken away uncounted."""
    if not (job := view.job) or job.outcome or not (finished := view.true_condition(Is.FINISHED)):
        return None
    is_stopped = job.state in (JobState.HELD, JobState.PAUSED) and job.is_quiet
    return step(job.end(finished.reason, finished.message, view.now)) if is_stopped else None


def is_resumable(view: WorkloadView) -> bool:
    job = view.job
    if not job or not job.work_queues:
        return True
    begun = {pod_set.name for pod_set, done in zip(job.spec.pod_sets, job.done, strict=True) if done}
    begun |= {member.pod_set for member in view.members if member.phase == "Succeeded"}
    return not any(m.is_active and m.pod_set in begun and m.pod_set in job.work_queues for m in view.members)


def stop_leftovers(view: WorkloadView) -> Step | None:
    """Workers that a finished job leaves running would keep their GPUs for ever."""
    if not view.job or not view.job.outcome or not view.job.leaves_pods:
        return None
    left = (member for member in view.members if member.is_active)
    return remove(left, "JobFinished", f"its {view.job.resource.kind} has ended", view.now)


def delete_outdated(view: WorkloadView) -> Step | None:
    """A StatefulSet updates no further while a Pod is not ready, so an edit would never reach one that waits."""
    outdated = view.job.outdated if isinstance(view.job, PlainGroup) else ()
    return step(*(delete(PODS, member.key, member.uid) for member in outdated))


def remove(members: Iterable[MemberPod], code: str, message: str, now: float) -> Step | None:
    return step(*(removal(member, code, message, now) for member in members))


def removal(member: MemberPod, code: str, message: str, now: float, *, is_counted: bool = False) -> Write:
    """The Job controller counts only Pods that carry its finalizer; it drops its own Pods the same way."""
    mark = _mark(member, code, message, now)
    body = mark.body if is_counted else mark.body | _untracking(member)
    return replace(mark, body=body, then=delete(PODS, member.key, member.uid))


def finish_stops(
    members: Iterable[MemberPod], most_grace: int, is_awaited: Callable[[], bool], timer: Timer
) -> Step | None:
    """Deletes marked Pods that nobody else has, and cuts longer grace periods."""
    writes = []
    for member in members:
        if member.is_active and member.stopped_at is not None:
            if timer.due(member.stopped_at + CONTROLLER_PATIENCE):
                deletion = delete(PODS, member.key, member.uid)
                writes.append(Write(Verb.STRATEGIC, PODS, member.key, _untracking(member), then=deletion))
        elif member.grace_seconds > most_grace and not member.has_ended:
            if member.stopped_at is not None or is_awaited():
                writes.append(delete(PODS, member.key, member.uid, grace_seconds=most_grace))
            else:
                timer.due(timer.now + WAITER_POLL)
    return step(*writes)


def _mark(member: MemberPod, code: str, message: str, now: float) -> Write:
    condition = {
        "type": "DisruptionTarget",
        "status": "True",
        "reason": labels.STOP_REASON,
        "message": f"{code}: {message}"[:LONGEST_CAUSE],
        "lastTransitionTime": format_time(now),
    }
    body = {"metadata": {"uid": member.uid}, "status": {"conditions": [condition]}}
    return Write(Verb.STRATEGIC, PODS, member.key, body, status=True)


def _untracking(member: MemberPod) -> Json:
    """It fails if the Pod has changed, as by succeeding."""
    metadata: Json = {"resourceVersion": member.version}
    if _TRACKING_FINALIZER in member.finalizers:
        metadata["$deleteFromPrimitiveList/finalizers"] = [_TRACKING_FINALIZER]
    return {"metadata": metadata}
