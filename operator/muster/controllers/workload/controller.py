"""The rules that change who holds quota. Each edits the case's status, which is then written once."""

from muster.api.conditions import find
from muster.api.workload import Is, ReclaimablePod
from muster.cache.changes import evict, is_deactivated, rest_after_false_starts, roll_back
from muster.cache.view import WorkloadView
from muster.controllers.checks import controller
from muster.controllers.dra.controller import note_passed_tiers
from muster.controllers.podgroup.native import choose_backend
from muster.controllers.podgroup.timeouts import has_stopped
from muster.controllers.workload.holds import hold_on
from muster.kube.writes import EventNote
from muster.parse.admissions import write_admission, write_nomination
from muster.scheduler.decisions import Admit, Commitment, Evict, Nominate, Replan
from muster.scheduler.reasons import PlaceLost, Preempted, stop_code
from muster.scheduler.workloads import AdmissionInfo


def commit(view: WorkloadView, commitment: Commitment) -> None:
    """Writes a decision even if the Workload has changed meanwhile: the rules after it, or the scheduler, undo it."""
    match commitment:
        case Admit() if not view.admission:
            _admit(view, commitment)
        case Replan(admission=admission, preempted=preempted) if view.admission and not view.is_evicting:
            _set_admission(view, admission)
            if preempted:
                message = f"It shrinks to {admission.count} Pods: {preempted.words()}"
                view.notes.append(EventNote(preempted.code, message, warning=True))
        case Nominate(nomination=nomination):
            view.update(nomination=write_nomination(nomination) if nomination else None)
        case Evict(reason=PlaceLost() as reason):
            roll_back(view, reason.code, reason.words())
        case Evict(reason=reason) if view.admission and not view.is_evicting:
            evict(view, stop_code(reason), reason.words())
            if isinstance(reason, Preempted):
                view.set(Is.PREEMPTED, True, reason.grounds.value, reason.words())


def _admit(view: WorkloadView, decision: Admit) -> None:
    admission = decision.admission
    view.local.taken_back = ""
    _set_admission(view, admission)
    note_passed_tiers(view, decision)
    view.update(nomination=None, generation=max(view.status.generation, view.job.generation if view.job else 0) + 1)
    view.update(maximum_execution_time_seconds=view.local.limit_in_line)
    choose_backend(view)
    flavors = " + ".join(dict.fromkeys(flavor for flavor, _ in admission.usage))
    message = f"quota is reserved in queue {admission.queue}" + (f", on flavor {flavors}" if flavors else "")
    if decision.passed_over:
        message += f". Passed over: {decision.passed_over.words()}"
    view.set(Is.QUOTA_RESERVED, True, "QuotaReserved", message)
    for type in (Is.EVICTED, Is.PREEMPTED, Is.REJECTED, Is.WAITING_TOO_LONG):
        view.unset(type, "QuotaReserved", _previously(view, type))


def _previously(view: WorkloadView, type: Is) -> str:
    condition = find(view.status.conditions, type)
    return f"Previously: {condition.message}" if condition else ""


def _set_admission(view: WorkloadView, admission: AdmissionInfo | None) -> None:
    view.admission = admission
    stored, before = write_admission(admission) if admission else None, view.status.admission
    if stored and before and (before.passed_tiers or before.devices):
        stored = stored.model_copy(update={"passed_tiers": before.passed_tiers, "devices": before.devices})
    view.update(admission=stored)
    if view.job:
        parts = zip(view.job.spec.pod_sets, view.job.done, strict=True)
        view.update(reclaimable_pods=tuple(ReclaimablePod(name=part.name, count=done) for part, done in parts if done))


def pass_checks(view: WorkloadView) -> None:
    if not view.admission or view.is_evicting or view.is_(Is.ADMITTED):
        return
    if unready := controller.explain_unready(view):
        view.set(Is.ADMITTED, False, "UnsatisfiedAdmissionChecks", unready)
    else:
        view.set(Is.ADMITTED, True, "Admitted")


def give_back(view: WorkloadView) -> None:
    """Returns the quota of an evicted run once its Pods are really gone, and what was kept for a held waiter."""
    if not view.admission:
        if view.status.nomination and hold_on(view):
            view.update(nomination=None)
        return
    evicted = find(view.status.conditions, Is.EVICTED)
    if not evicted or not view.is_evicting or not has_stopped(view):
        return
    if view.is_(Is.ADMITTED) and view.time_limit:
        ran = int(max(0.0, (view.since(Is.EVICTED) or view.now) - (view.since(Is.ADMITTED) or view.now)))
        view.update(
            accumulated_past_execution_time_seconds=(view.status.accumulated_past_execution_time_seconds or 0) + ran
        )
    _set_admission(view, None)
    view.update(nomination=None)
    rest_after_false_starts(view)
    view.set(Is.QUOTA_RESERVED, False, "Pending", evicted.message)
    view.set(Is.ADMITTED, False, "NoReservation", evicted.message)
    if view.request.spec.active and not is_deactivated(view):
        view.set(Is.REQUEUED, True, evicted.reason, evicted.message)


def take_back(view: WorkloadView) -> None:
    """An admission that a check has undone before it was stored is no run, and leaves no eviction behind."""
    assert view.workload
    stored, evicted = view.workload.status, find(view.status.conditions, Is.EVICTED)
    is_undone = view.status.generation != stored.generation and not view.admission and not view.is_over
    if not is_undone or not evicted or evicted.reason != controller.REASON:
        return
    view.status = stored.model_copy(update={"nomination": None, "requeue_state": view.status.requeue_state})
    view.local.taken_back = evicted.message
    view.notes.clear()
