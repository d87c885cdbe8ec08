"""A PodGroup's status. It only explains, so phases are noted as they pass and written when there is time."""

from collections.abc import Iterable

from muster.api.conditions import find, with_condition
from muster.api.duration import format_time, parse_time
from muster.api.pod_group import MAX_TRANSITIONS, Phase, PodGroup, PodGroupStatus, Transition
from muster.api.resources import POD_GROUPS, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.view import Case
from muster.controllers.podgroup.endings import CANCELLATIONS
from muster.controllers.podgroup.members import Members
from muster.controllers.podgroup.native import native_verdict
from muster.controllers.podgroup.own_group import note_wait
from muster.kube.writes import Step, delete, replace_status, step
from muster.parse.failures import CAUSES

SCHEDULED = "PodGroupScheduled"
_ASCENT = {
    Phase.PENDING_GROUP: "AwaitingMembers",
    Phase.FEASIBLE: "Planned",
    Phase.BOUND: "Bound",
    Phase.RUNNING: "Running",
}
_ENDS = (Phase.SUCCEEDED, Phase.FAILED, Phase.CANCELLED)


def note_phase(case: Case) -> None:
    group, generation = case.group, case.status.generation
    case.memory.gathering = None
    if not group or case.is_abandoned or note_wait(case):
        return
    trail = case.memory.trail or _newest_trail(case)
    if trail and case.is_over:  # a user's own group may end while it waits for its next run
        generation = max(generation, trail[-1].generation)
    last = trail[-1].phase if trail and trail[-1].generation == generation else None
    phase, reason, message = _observe(case)
    if last in _ENDS or phase == last:
        return
    ascent = list(_ASCENT)
    climbed = [entry.phase for entry in trail if entry.generation == generation and entry.phase in _ASCENT]
    reached = ascent.index(climbed[-1]) + 1 if climbed else int(last is Phase.WAITING_CAPACITY)
    goal = len(ascent) if phase is Phase.SUCCEEDED else ascent.index(phase) if phase in _ASCENT else reached
    if goal < reached:
        return
    passed = [(skipped, _ASCENT[skipped], "") for skipped in ascent[reached:goal]]
    time = format_time(case.now)
    if last:
        case.phases_left.append((last, max(0.0, case.now // 1 - parse_time(trail[-1].time))))
    case.phases_left += [(skipped, 0.0) for skipped, _, _ in passed]
    entered = (
        Transition(phase=phase, generation=generation, reason=reason, message=message, time=time)
        for phase, reason, message in [*passed, (phase, reason, message)]
    )
    case.memory.trail = (*trail, *entered)[-MAX_TRANSITIONS:]


def _newest_trail(case: Case) -> tuple[Transition, ...]:
    """Each run's PodGroup carries on the history of the one before."""
    return max(case.groups, key=lambda group: group.status.generation).status.transitions


def _observe(case: Case) -> tuple[Phase, str, str]:
    finished = find(case.status.conditions, Is.FINISHED)
    if finished and finished.status == "True" and finished.reason != "Succeeded":
        return Phase.CANCELLED if finished.reason in CANCELLATIONS else Phase.FAILED, finished.reason, finished.message
    if case.owner and (outcome := case.owner.outcome):
        return (
            (Phase.SUCCEEDED, "Succeeded", outcome.message)
            if outcome.succeeded
            else (Phase.FAILED, "Failed", outcome.message)
        )
    if (evicted := find(case.status.conditions, Is.EVICTED)) and evicted.status == "True":
        return Phase.FAILED if evicted.reason in CAUSES else Phase.CANCELLED, evicted.reason, evicted.message
    roll = Members(case)
    if roll.has_started:
        phase = Phase.RUNNING if roll.is_running else Phase.BOUND
    else:
        case.memory.gathering = sum(min(part.feasible, part.needed) for part in roll.pod_sets), roll.needed
        if any(part.assignment.planned < part.needed for part in roll.pod_sets):
            return Phase.WAITING_CAPACITY, "AwaitingPlaces", "waiting for places for all of its members"
        phase = Phase.FEASIBLE if roll.needed and roll.is_feasible else Phase.PENDING_GROUP
    waits = f"waiting for its members to exist ({roll.needed} needed)" if phase is Phase.PENDING_GROUP else ""
    return phase, _ASCENT[phase], waits


def report_phase(case: Case) -> Step | None:
    group, trail = case.group, case.memory.trail
    if case.is_abandoned:
        return None
    if not group:
        return _remove(other for other in case.groups if _is_left_over(case, other))
    if (
        trail
        and trail[-1].generation >= case.status.generation
        and (status := _status(case, group, trail)) != group.status
    ):
        return step(replace_status(POD_GROUPS, _key(group), group.metadata.resource_version or "", status), lazy=True)
    return _remove(other for other in case.groups if other is not group)


def _is_left_over(case: Case, group: PodGroup) -> bool:
    """Whether no run will take over its history. The garbage collector can miss a Workload that is made anew."""
    if case.is_over and group.status.phase not in _ENDS:
        return True
    owners = (owner for owner in group.metadata.owner_references if owner.kind == WORKLOADS.kind)
    return bool(case.workload and any(owner.uid != case.workload.uid for owner in owners))


def _remove(groups: Iterable[PodGroup]) -> Step | None:
    return step(*(delete(POD_GROUPS, _key(group), group.metadata.uid or "") for group in groups), lazy=True)


def _status(case: Case, group: PodGroup, trail: tuple[Transition, ...]) -> PodGroupStatus:
    last = trail[-1]
    scheduled = any(entry.phase is Phase.BOUND and entry.generation == last.generation for entry in trail)
    reason, message = ("Scheduled", "") if scheduled else (last.reason, last.message)
    if last.phase not in _ENDS or scheduled:
        scheduled, reason, message = native_verdict(case) or (scheduled, reason, message)
    return PodGroupStatus(
        observed_generation=group.metadata.generation,
        conditions=with_condition(group.status.conditions, SCHEDULED, scheduled, reason, message, case.now),
        phase=last.phase,
        generation=last.generation,
        transitions=trail,
        memory_kills=case.status.memory_kills,
    )


def _key(group: PodGroup) -> Key:
    return Key(group.metadata.namespace or "", group.metadata.name)
