"""The rules that change who holds quota. Each edits the case's status, which is then written once."""

from muster.api.conditions import find
from muster.api.workload import Is, ReclaimablePod
from muster.cache.eviction import evict, is_deactivated, rest_after_false_starts, roll_back
from muster.cache.view import Case
from muster.controllers.checks import machine
from muster.controllers.dra.receipt import note_passed_tiers
from muster.controllers.podgroup.native import choose_backend
from muster.controllers.podgroup.timeouts import has_stopped
from muster.controllers.workload.holds import hold_on
from muster.kube.writes import EventNote
from muster.parse.admissions import write_admission, write_nomination
from muster.scheduler.decisions import Admit, Commitment, Evict, Nominate, Replan
from muster.scheduler.reasons import PlaceLost, Preempted, stop_code
from muster.scheduler.workloads import AdmissionInfo


def commit(case: Case, commitment: Commitment) -> None:
    """Writes a decision even if the Workload has changed meanwhile: the rules after it, or the scheduler, undo it."""
    match commitment:
        case Admit() if not case.admission:
            _admit(case, commitment)
        case Replan(admission=admission, preempted=preempted) if case.admission and not case.is_evicting:
            _set_admission(case, admission)
            if preempted:
                message = f"It shrinks to {admission.count} Pods: {preempted.words()}"
                case.notes.append(EventNote(preempted.code, message, warning=True))
        case Nominate(nomination=nomination):
            case.update(nomination=write_nomination(nomination) if nomination else None)
        case Evict(reason=PlaceLost() as reason):
            roll_back(case, reason.code, reason.words())
        case Evict(reason=reason) if case.admission and not case.is_evicting:
            evict(case, stop_code(reason), reason.words())
            if isinstance(reason, Preempted):
                case.set(Is.PREEMPTED, True, reason.grounds.value, reason.words())


def _admit(case: Case, decision: Admit) -> None:
    admission = decision.admission
    case.memory.taken_back = ""
    _set_admission(case, admission)
    note_passed_tiers(case, decision)
    case.update(nomination=None, generation=max(case.status.generation, case.owner.generation if case.owner else 0) + 1)
    case.update(maximum_execution_time_seconds=case.memory.limit_in_line)
    choose_backend(case)
    flavors = " + ".join(dict.fromkeys(flavor for flavor, _ in admission.usage))
    message = f"quota is reserved in queue {admission.queue}" + (f", on flavor {flavors}" if flavors else "")
    if decision.passed_over:
        message += f". Passed over: {decision.passed_over.words()}"
    case.set(Is.QUOTA_RESERVED, True, "QuotaReserved", message)
    for type in (Is.EVICTED, Is.PREEMPTED, Is.REJECTED, Is.WAITING_TOO_LONG):
        case.unset(type, "QuotaReserved", _previously(case, type))


def _previously(case: Case, type: Is) -> str:
    condition = find(case.status.conditions, type)
    return f"Previously: {condition.message}" if condition else ""


def _set_admission(case: Case, admission: AdmissionInfo | None) -> None:
    case.admission = admission
    stored, before = write_admission(admission) if admission else None, case.status.admission
    if stored and before and (before.passed_tiers or before.devices):
        stored = stored.model_copy(update={"passed_tiers": before.passed_tiers, "devices": before.devices})
    case.update(admission=stored)
    if case.owner:
        parts = zip(case.owner.spec.pod_sets, case.owner.done, strict=True)
        case.update(reclaimable_pods=tuple(ReclaimablePod(name=part.name, count=done) for part, done in parts if done))


def pass_checks(case: Case) -> None:
    if not case.admission or case.is_evicting or case.is_(Is.ADMITTED):
        return
    if unready := machine.explain_unready(case):
        case.set(Is.ADMITTED, False, "UnsatisfiedAdmissionChecks", unready)
    else:
        case.set(Is.ADMITTED, True, "Admitted")


def give_back(case: Case) -> None:
    """Returns the quota of an evicted run once its Pods are really gone, and what was kept for a held waiter."""
    if not case.admission:
        if case.status.nomination and hold_on(case):
            case.update(nomination=None)
        return
    evicted = find(case.status.conditions, Is.EVICTED)
    if not evicted or not case.is_evicting or not has_stopped(case):
        return
    if case.is_(Is.ADMITTED) and case.time_limit:
        ran = int(max(0.0, (case.since(Is.EVICTED) or case.now) - (case.since(Is.ADMITTED) or case.now)))
        case.update(
            accumulated_past_execution_time_seconds=(case.status.accumulated_past_execution_time_seconds or 0) + ran
        )
    _set_admission(case, None)
    case.update(nomination=None)
    rest_after_false_starts(case)
    case.set(Is.QUOTA_RESERVED, False, "Pending", evicted.message)
    case.set(Is.ADMITTED, False, "NoReservation", evicted.message)
    if case.ask.spec.active and not is_deactivated(case):
        case.set(Is.REQUEUED, True, evicted.reason, evicted.message)


def take_back(case: Case) -> None:
    """An admission that a check has undone before it was stored is no run, and leaves no eviction behind."""
    assert case.workload
    stored, evicted = case.workload.status, find(case.status.conditions, Is.EVICTED)
    is_undone = case.status.generation != stored.generation and not case.admission and not case.is_over
    if not is_undone or not evicted or evicted.reason != machine.REASON:
        return
    case.status = stored.model_copy(update={"nomination": None, "requeue_state": case.status.requeue_state})
    case.memory.taken_back = evicted.message
    case.notes.clear()
