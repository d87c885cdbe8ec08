"""What keeps a Workload out of line, or ends its run, before the scheduler has any say."""

from dataclasses import dataclass

from muster.api.conditions import find
from muster.api.duration import parse_time
from muster.api.labels import PAUSED
from muster.api.workload import Is
from muster.cache.eviction import evict, is_deactivated
from muster.cache.view import Case
from muster.controllers.checks import machine
from muster.controllers.memory_policy.kills import awaited_backoff, awaited_rollback
from muster.controllers.podgroup.vetting import PODS_REFUSED, proven_refusal
from muster.integrations.generic_job import JobState

CHECK_REJECTED = "CheckRejected"


@dataclass(frozen=True, slots=True)
class Hold:
    code: str
    message: str
    is_rejection: bool = False


def hold_on(case: Case) -> Hold | None:
    """Why a Workload without an admission is not in line."""
    if hold := _stopped(case):
        return hold
    if case.is_(Is.DEACTIVATION_TARGET):  # until `obey_holds` has reset its clock and its retries
        return Hold("Reactivated", "it is active again, and about to be queued")
    if case.owner and case.owner.lacks:
        return Hold("AwaitingMembers", case.owner.lacks)
    if case.ask.fault:
        return Hold("Misconfigured", case.ask.fault)
    if refusal := proven_refusal(case):
        return Hold(PODS_REFUSED, refusal)
    if words := awaited_rollback(case):
        return Hold("WaitingForMemoryRollback", words)
    if words := awaited_backoff(case):
        return Hold("BackingOff", words)
    backoff, evicted = case.status.requeue_state, find(case.status.conditions, Is.EVICTED)
    if backoff and backoff.requeue_at and not case.due(parse_time(backoff.requeue_at)):
        cause = case.memory.taken_back or (evicted and evicted.message)
        return Hold("BackingOff", f"it is tried again at {backoff.requeue_at}" + (f": {cause}" if cause else ""))
    if held := machine.holding(case):
        is_rejection, words = held
        return Hold(CHECK_REJECTED if is_rejection else "WaitingForChecks", words, is_rejection)
    if case.has_live_members:
        return Hold("WaitingForOldPods", "it starts again only when the Pods of its last run are gone")
    if case.has_pods:
        return Hold("WaitingForOldPods", "its controller has yet to confirm that it is suspended and has no Pods")
    return None


def _stopped(case: Case) -> Hold | None:
    if not case.ask.spec.active or is_deactivated(case):
        target = find(case.status.conditions, Is.DEACTIVATION_TARGET)
        cause = f"{target.message}; " if target and target.status == "True" else ""
        return Hold("Deactivated", f"{cause}set the Workload's spec.active to true to queue it again")
    if case.owner and case.owner.is_paused:
        return Hold("SuspendedByOwner", f"its owner paused it; remove the annotation {PAUSED} to queue it again")
    if case.owner and case.owner.state is JobState.PAUSED:
        return Hold(
            "SuspendedByOwner", f"its owner suspended the {case.owner.resource.kind}; resume it to queue it again"
        )
    return None


def obey_holds(case: Case) -> None:
    """Ends a run that is deactivated or suspended, and starts afresh after a reactivation."""
    if case.is_(Is.DEACTIVATION_TARGET) and case.ask.spec.active and not is_deactivated(case) and not case.admission:
        case.unset(Is.DEACTIVATION_TARGET, "Reactivated")
        case.update(requeue_state=None, accumulated_past_execution_time_seconds=None)
        machine.forget(case)
    if not case.admission:
        return
    if hold := _stopped(case):
        evict(case, hold.code, hold.message)
    owner = case.owner
    if not owner or owner.state is JobState.RELEASED:
        return
    if case.ask.fault:
        evict(case, "Misconfigured", case.ask.fault)
    elif not owner.is_queued:
        evict(case, "AskChanged", "its queue label was removed")
    elif owner.state is JobState.LOOSE or owner.generation >= case.status.generation:
        evict(case, "ResumedByOwner", "it was resumed by somebody other than Muster")
