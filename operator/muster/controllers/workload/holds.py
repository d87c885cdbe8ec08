"""What keeps a Workload out of line, or ends its run, before the scheduler has any say."""

from dataclasses import dataclass

from muster.api.conditions import find
from muster.api.duration import parse_time
from muster.api.labels import PAUSED
from muster.api.workload import Is
from muster.cache.changes import evict, is_deactivated
from muster.cache.view import WorkloadView
from muster.controllers.checks import controller as machine
from muster.controllers.memory_policy.controller import awaited_backoff, awaited_rollback
from muster.controllers.workload.preemption_guard import PODS_REFUSED, proven_refusal
from muster.integrations.generic_job import JobState

CHECK_REJECTED = "CheckRejected"


@dataclass(frozen=True, slots=True)
class Hold:
    code: str
    message: str
    is_rejection: bool = False


def hold_on(view: WorkloadView) -> Hold | None:
    """Why a Workload without an admission is not in line."""
    if hold := _stopped(view):
        return hold
    if view.is_(Is.DEACTIVATION_TARGET):  # until `obey_holds` has reset its clock and its retries
        return Hold("Reactivated", "it is active again, and about to be queued")
    if view.job and view.job.lacks:
        return Hold("AwaitingMembers", view.job.lacks)
    if view.request.fault:
        return Hold("Misconfigured", view.request.fault)
    if refusal := proven_refusal(view):
        return Hold(PODS_REFUSED, refusal)
    if words := awaited_rollback(view):
        return Hold("WaitingForMemoryRollback", words)
    if words := awaited_backoff(view):
        return Hold("BackingOff", words)
    backoff, evicted = view.status.requeue_state, find(view.status.conditions, Is.EVICTED)
    if backoff and backoff.requeue_at and not view.due(parse_time(backoff.requeue_at)):
        cause = view.local.taken_back or (evicted and evicted.message)
        return Hold("BackingOff", f"it is tried again at {backoff.requeue_at}" + (f": {cause}" if cause else ""))
    if held := machine.holding(view):
        is_rejection, words = held
        return Hold(CHECK_REJECTED if is_rejection else "WaitingForChecks", words, is_rejection)
    if view.has_live_members:
        return Hold("WaitingForOldPods", "it starts again only when the Pods of its last run are gone")
    if view.has_pods:
        return Hold("WaitingForOldPods", "its controller has yet to confirm that it is suspended and has no Pods")
    return None


def _stopped(view: WorkloadView) -> Hold | None:
    if not view.request.spec.active or is_deactivated(view):
        target = find(view.status.conditions, Is.DEACTIVATION_TARGET)
        cause = f"{target.message}; " if target and target.status == "True" else ""
        return Hold("Deactivated", f"{cause}set the Workload's spec.active to true to queue it again")
    if view.job and view.job.is_paused:
        return Hold("SuspendedByOwner", f"its owner paused it; remove the annotation {PAUSED} to queue it again")
    if view.job and view.job.state is JobState.PAUSED:
        return Hold(
            "SuspendedByOwner", f"its owner suspended the {view.job.resource.kind}; resume it to queue it again"
        )
    return None


def obey_holds(view: WorkloadView) -> None:
    """Ends a run that is deactivated or suspended, and starts afresh after a reactivation."""
    if (
        view.is_(Is.DEACTIVATION_TARGET)
        and view.request.spec.active
        and not is_deactivated(view)
        and not view.admission
    ):
        view.unset(Is.DEACTIVATION_TARGET, "Reactivated")
        view.update(requeue_state=None, accumulated_past_execution_time_seconds=None)
        machine.forget(view)
    if not view.admission:
        return
    if hold := _stopped(view):
        evict(view, hold.code, hold.message)
    owner = view.job
    if not owner or owner.state is JobState.RELEASED:
        return
    if view.request.fault:
        evict(view, "Misconfigured", view.request.fault)
    elif not owner.is_queued:
        evict(view, "AskChanged", "its queue label was removed")
    elif owner.state is JobState.LOOSE or owner.generation >= view.status.generation:
        evict(view, "ResumedByOwner", "it was resumed by somebody other than Muster")
