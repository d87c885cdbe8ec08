"""How any rule stops a run. The Evicted condition is the commit; taking the Pods away follows from it."""

from collections.abc import Iterable
from math import ceil
from random import Random

from muster.api.conditions import find
from muster.api.duration import format_time, parse_time
from muster.api.labels import PAUSED
from muster.api.workload import MAX_AVOIDED_NODES, Is, RequeueState
from muster.cache.view import WorkloadView
from muster.kube.writes import EventNote

FIRST_BACKOFF = 1.0
LONGEST_BACKOFF = 300.0
FREE_FALSE_STARTS = 3  # within FALSE_START_WINDOW
FALSE_START_WINDOW = 600.0
LONGEST_REST = 60.0


def evict(view: WorkloadView, reason: str, message: str) -> None:
    if view.admission and not view.is_evicting:
        recent = (time for time in view.local.false_starts if time > view.now - FALSE_START_WINDOW)
        view.local.false_starts = () if view.is_under_way else (*recent, view.now)
        view.set(Is.EVICTED, True, reason, message)
        view.notes.append(EventNote(reason, f"Run {view.status.generation} is stopped: {message}", warning=True))


def roll_back(view: WorkloadView, reason: str, message: str, avoid: Iterable[str] = ()) -> None:
    """Evicts for a fault. The first retry is at once; later ones back off."""
    if not view.admission or view.is_evicting:
        return
    evict(view, reason, message)
    count = view.status.requeue_state.count if view.status.requeue_state else 0
    requeue_after(view, backoff(view, count, FIRST_BACKOFF, LONGEST_BACKOFF) if count else 0)
    avoid_nodes(view, avoid)


def block_preemption(view: WorkloadView, reason: str, message: str) -> None:
    """After a run that could not start. The next would evict others only to go the same way."""
    lifted = f"once it is edited, or paused and resumed with the annotation {PAUSED}"
    view.unset(Is.PREEMPTION_BLOCKED, reason)  # so that it counts from now
    view.set(Is.PREEMPTION_BLOCKED, True, reason, f"its last run did not start: {message}. It may again {lifted}")
    _stamp(view, Is.PREEMPTION_BLOCKED)
    view.local.dry_run, view.local.blocked_under = None, b""


def _stamp(view: WorkloadView, type: Is) -> None:
    """Ties a condition to the Workload's spec as it is now."""
    stamp = {"observed_generation": view.workload.spec_generation if view.workload else None}
    view.update(conditions=tuple(c.model_copy(update=stamp) if c.type == type else c for c in view.status.conditions))


def rest_after_false_starts(view: WorkloadView) -> None:
    """Whatever keeps undoing an admission, the Workload does not spin."""
    if (excess := len(view.local.false_starts) - FREE_FALSE_STARTS) <= 0:
        return
    state = view.status.requeue_state or RequeueState()
    until = ceil(view.now + backoff(view, excess, FIRST_BACKOFF, LONGEST_REST))
    if not state.requeue_at or parse_time(state.requeue_at) < until:
        view.update(requeue_state=state.model_copy(update={"requeue_at": format_time(until)}))


def avoid_nodes(view: WorkloadView, nodes: Iterable[str]) -> None:
    newest_first = dict.fromkeys([*sorted(nodes), *view.status.avoid_nodes])
    view.update(avoid_nodes=tuple(newest_first)[:MAX_AVOIDED_NODES])


def end(view: WorkloadView, reason: str, message: str) -> None:
    """Ends a Workload for good. The Finished condition is the commit; its job is then held, and failed if it can be."""
    if not view.is_over:
        view.set(Is.FINISHED, True, reason, message)
        view.set(Is.QUOTA_RESERVED, False, reason, message)
        for type in (Is.ADMITTED, Is.REJECTED, Is.WAITING_TOO_LONG, Is.TIME_LIMIT_PENDING):
            view.unset(type, reason)
        view.admission = None  # Pods that are still there stay charged on their own
        view.update(nomination=None, admission=None)
        view.notes.append(EventNote(reason, f"It has ended for good: {message}", warning=True))


def backoff(view: WorkloadView, attempt: int, first: float, longest: float) -> float:
    """Doubles with each attempt, from 1. The jitter is seeded, so the same history gives the same delay."""
    return float(min(longest, first * 2 ** min(attempt - 1, 32)) * Random(f"{view.key}/{attempt}").uniform(0.8, 1))


def requeue_after(view: WorkloadView, seconds: float) -> None:
    count = view.status.requeue_state.count if view.status.requeue_state else 0
    time = format_time(ceil(view.now + seconds)) if seconds else None
    view.update(requeue_state=RequeueState(count=count + 1, requeue_at=time))


def deactivate(view: WorkloadView, reason: str, message: str) -> None:
    """Evicts, and keeps the Workload out of line until somebody edits its spec, as by setting `active` again."""
    if not view.workload or is_deactivated(view):
        return
    view.set(Is.DEACTIVATION_TARGET, True, reason, message)
    _stamp(view, Is.DEACTIVATION_TARGET)
    if view.admission and not view.is_evicting:
        evict(view, f"DeactivatedDueTo{reason}", message)
    else:
        view.notes.append(EventNote(f"DeactivatedDueTo{reason}", message, warning=True))


def is_deactivated(view: WorkloadView) -> bool:
    """Whether Muster has deactivated it, and its spec has not changed since."""
    target = find(view.status.conditions, Is.DEACTIVATION_TARGET)
    if not target or not view.workload or target.status != "True":
        return False
    return target.observed_generation == view.workload.spec_generation
