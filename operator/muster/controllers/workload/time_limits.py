"""Which time limit stands for a run, and what becomes of a job that reaches it.

Budgets and other jobs' start dates rest on the limit that was admitted, so a higher one must pass the same tests.
"""

from math import ceil, inf

from msgspec.structs import replace

from muster.api.conditions import find
from muster.api.duration import format_duration, format_time
from muster.api.workload import Is
from muster.cache.eviction import deactivate, end, evict
from muster.cache.view import Case
from muster.controllers.checks import machine
from muster.integrations.generic_job import OnTimeLimit
from muster.kube.writes import EventNote
from muster.scheduler.cycle import Scheduler

EXCEEDED = "MaximumExecutionTimeExceeded"
KEPT_ROOM_RECHECK = 5.0  # nothing tells a run that room is no longer kept
COMMIT_LAG = 60.0  # allowed between the scheduler's decision and the time on its QuotaReserved


def admit_time_limit(case: Case) -> None:
    """Of a case that has been reviewed, so that its verdicts are about the limit that it asks for."""
    if not case.admission:
        case.update(maximum_execution_time_seconds=None)
        case.unset(Is.TIME_LIMIT_PENDING, "NoReservation")
        return
    if case.is_evicting:
        return
    asked = case.ask.spec.max_seconds
    if case.asks_for_more_time and (obstacle := _obstacle(case)):
        reason, words = obstacle
        message = f"{_words(case.time_limit)} stands, and {_words(asked)} is not admitted: {words}"
        before = case.status
        case.set(Is.TIME_LIMIT_PENDING, True, reason, message)
        if case.status is not before:
            case.notes.append(EventNote("TimeLimitPending", message, warning=True))
        return
    if case.asks_for_more_time:
        case.notes.append(EventNote("TimeLimitRaised", f"It now runs with {_words(asked)}"))
    case.update(maximum_execution_time_seconds=asked)
    case.unset(Is.TIME_LIMIT_PENDING, "Admitted", f"it runs with {_words(asked)}")


def _obstacle(case: Case) -> tuple[str, str] | None:
    if unready := machine.explain_unready(case):
        return "WaitingForChecks", unready
    if (date := case.overrun_date(case)) is not None:
        case.due(case.now + KEPT_ROOM_RECHECK)
        return "RoomKeptForOther", f"its room is kept for another job from {format_time(date)}"
    return None


def _words(limit: int | None) -> str:
    return f"a time limit of {format_duration(limit)}" if limit else "no time limit"


def overrun_date(scheduler: Scheduler, case: Case) -> float | None:
    """The first start date of a waiter that the run would hold up with the time that it asks for."""
    state, admission, workload = scheduler.state, case.admission, scheduler.workloads.get(case.key)
    if not admission or not workload or case.time_left is None:
        return None
    nodes = {node for assignment in admission.assignments for node, _ in assignment.places}
    account = state.catalog.accounts.get(admission.queue)
    tree = state.catalog.accounts_beside(account) if account else {}
    promised_end = (case.since(Is.QUOTA_RESERVED) or case.now) + case.time_left - COMMIT_LAG
    keeps = []
    for keep in state.keeps.all():
        date, charge, theirs = keep.nomination.start_by, keep.holding.charge, tree.get(keep.holding.queue)
        needs_quota = theirs and charge.keys() & admission.usage.keys() and not theirs.admits(charge)
        if date is not None and (keep.nodes & nodes or (needs_quota and promised_end <= date)):
            keeps.append(keep)
    started = case.since(Is.ADMITTED) if case.is_(Is.ADMITTED) else None
    rest = inf if case.time_asked is None else (started or case.now) + case.time_asked - case.now
    if account:
        borrows = any(account.borrowed(meter) for meter in admission.usage)
        waiter = replace(workload, run_time=rest, nomination=None)
        keeps = state.keeps.against(keeps, waiter, admission.queue, borrows, case.now)
    dates = (keep.nomination.start_by for keep in keeps)
    return min((date for date in dates if date is not None and date < case.now + rest), default=None)


def enforce_time_limit(case: Case) -> None:
    """A Workload without a job has nothing to fail, and is held."""
    policy = case.owner.on_time_limit if case.owner else OnTimeLimit.HOLD
    evicted = find(case.status.conditions, Is.EVICTED)
    is_requeued = evicted and evicted.reason == EXCEEDED and case.status.accumulated_past_execution_time_seconds
    if not case.admission and (is_requeued or (policy is OnTimeLimit.REQUEUE and _is_out_of_time(case))):
        # With its old place in line it would start again at once, ahead of all who have waited for it.
        case.update(accumulated_past_execution_time_seconds=None, requeued_at=format_time(ceil(case.now)))
    if not _is_out_of_time(case):
        return
    message = f"it has run for its time limit, {format_duration(case.time_limit or 0)}"
    if policy is OnTimeLimit.FAIL:
        end(case, EXCEEDED, message)
    elif policy is OnTimeLimit.REQUEUE:
        evict(case, EXCEEDED, message)
    else:
        deactivate(case, EXCEEDED, message)


def _is_out_of_time(case: Case) -> bool:
    if (left := case.time_left) is None or case.is_(Is.DEACTIVATION_TARGET):
        return False
    if not case.admission:
        return not left
    admitted = case.since(Is.ADMITTED)
    return case.may_run and admitted is not None and case.due(admitted + left)
