"""How any rule stops a run. The Evicted condition is the commit; taking the Pods away follows from it."""

from collections.abc import Iterable
from math import ceil
from random import Random

from muster.api.conditions import find
from muster.api.duration import format_time, parse_time
from muster.api.labels import PAUSED
from muster.api.workload import MAX_AVOIDED_NODES, Is, RequeueState
from muster.cache.view import Case
from muster.kube.writes import EventNote

FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 300.0
FREE_FALSE_STARTS = 3  # within FALSE_START_WINDOW
FALSE_START_WINDOW = 600.0
LONGEST_REST = 60.0


def evict(case: Case, reason: str, message: str) -> None:
    if case.admission and not case.is_evicting:
        recent = (time for time in case.memory.false_starts if time > case.now - FALSE_START_WINDOW)
        case.memory.false_starts = () if case.is_under_way else (*recent, case.now)
        case.set(Is.EVICTED, True, reason, message)
        case.notes.append(EventNote(reason, f"Run {case.status.generation} is stopped: {message}", warning=True))


def roll_back(case: Case, reason: str, message: str, avoid: Iterable[str] = ()) -> None:
    """Evicts for a fault. The first retry is at once; later ones back off."""
    if not case.admission or case.is_evicting:
        return
    evict(case, reason, message)
    count = case.status.requeue_state.count if case.status.requeue_state else 0
    requeue_after(case, backoff(case, count, FIRST_BACKOFF, LONGEST_BACKOFF) if count else 0)
    avoid_nodes(case, avoid)


def block_preemption(case: Case, reason: str, message: str) -> None:
    """After a run that could not start. The next would evict others only to go the same way."""
    lifted = f"once it is edited, or paused and resumed with the annotation {PAUSED}"
    case.unset(Is.PREEMPTION_BLOCKED, reason)  # so that it counts from now
    case.set(Is.PREEMPTION_BLOCKED, True, reason, f"its last run did not start: {message}. It may again {lifted}")
    _stamp(case, Is.PREEMPTION_BLOCKED)
    case.memory.dry_run, case.memory.blocked_under = None, b""


def _stamp(case: Case, type: Is) -> None:
    """Ties a condition to the Workload's spec as it is now."""
    stamp = {"observed_generation": case.workload.spec_generation if case.workload else None}
    case.update(conditions=tuple(c.model_copy(update=stamp) if c.type == type else c for c in case.status.conditions))


def rest_after_false_starts(case: Case) -> None:
    """Whatever keeps undoing an admission, the Workload does not spin."""
    if (excess := len(case.memory.false_starts) - FREE_FALSE_STARTS) <= 0:
        return
    state = case.status.requeue_state or RequeueState()
    until = ceil(case.now + backoff(case, excess, FIRST_BACKOFF, LONGEST_REST))
    if not state.requeue_at or parse_time(state.requeue_at) < until:
        case.update(requeue_state=state.model_copy(update={"requeue_at": format_time(until)}))


def avoid_nodes(case: Case, nodes: Iterable[str]) -> None:
    newest_first = dict.fromkeys([*sorted(nodes), *case.status.avoid_nodes])
    case.update(avoid_nodes=tuple(newest_first)[:MAX_AVOIDED_NODES])


def end(case: Case, reason: str, message: str) -> None:
    """Ends a Workload for good. The Finished condition is the commit; its job is then held, and failed if it can be."""
    if not case.is_over:
        case.set(Is.FINISHED, True, reason, message)
        case.set(Is.QUOTA_RESERVED, False, reason, message)
        for type in (Is.ADMITTED, Is.REJECTED, Is.WAITING_TOO_LONG, Is.TIME_LIMIT_PENDING):
            case.unset(type, reason)
        case.admission = None  # Pods that are still there stay charged on their own
        case.update(nomination=None, admission=None)
        case.notes.append(EventNote(reason, f"It has ended for good: {message}", warning=True))


def backoff(case: Case, attempt: int, first: float, longest: float) -> float:
    """Doubles with each attempt, from 1. The jitter is seeded, so the same history gives the same delay."""
    return float(min(longest, first * 2 ** min(attempt - 1, 32)) * Random(f"{case.key}/{attempt}").uniform(0.8, 1))


def requeue_after(case: Case, seconds: float) -> None:
    count = case.status.requeue_state.count if case.status.requeue_state else 0
    time = format_time(ceil(case.now + seconds)) if seconds else None
    case.update(requeue_state=RequeueState(count=count + 1, requeue_at=time))


def deactivate(case: Case, reason: str, message: str) -> None:
    """Evicts, and keeps the Workload out of line until somebody edits its spec, as by setting `active` again."""
    if not case.workload or is_deactivated(case):
        return
    case.set(Is.DEACTIVATION_TARGET, True, reason, message)
    _stamp(case, Is.DEACTIVATION_TARGET)
    if case.admission and not case.is_evicting:
        evict(case, f"DeactivatedDueTo{reason}", message)
    else:
        case.notes.append(EventNote(f"DeactivatedDueTo{reason}", message, warning=True))


def is_deactivated(case: Case) -> bool:
    """Whether Muster has deactivated it, and its spec has not changed since."""
    target = find(case.status.conditions, Is.DEACTIVATION_TARGET)
    if not target or not case.workload or target.status != "True":
        return False
    return target.observed_generation == case.workload.spec_generation
