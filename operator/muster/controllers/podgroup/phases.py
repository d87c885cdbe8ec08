"""A PodGroup's status. It only explains, so phases are noted as they pass and written when there is time."""

from collections.abc import Iterable

from muster.api.conditions import find, with_condition
from muster.api.duration import format_time, parse_time
from muster.api.pod_group import MAX_TRANSITIONS, Phase, PodGroup, PodGroupStatus, Transition
from muster.api.resources import POD_GROUPS, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.members import Members
from muster.cache.view import WorkloadView
from muster.controllers.podgroup.controller import CANCELLATIONS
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


def note_phase(view: WorkloadView) -> None:
    group, generation = view.group, view.status.generation
    view.local.gathering = None
    if not group or view.is_abandoned or note_wait(view):
        return
    trail = view.local.trail or _newest_trail(view)
    if trail and view.is_over:  # a user's own group may end while it waits for its next run
        generation = max(generation, trail[-1].generation)
    last = trail[-1].phase if trail and trail[-1].generation == generation else None
    phase, reason, message = _observe(view)
    if last in _ENDS or phase == last:
        return
    ascent = list(_ASCENT)
    climbed = [entry.phase for entry in trail if entry.generation == generation and entry.phase in _ASCENT]
    reached = ascent.index(climbed[-1]) + 1 if climbed else int(last is Phase.WAITING_CAPACITY)
    goal = len(ascent) if phase is Phase.SUCCEEDED else ascent.index(phase) if phase in _ASCENT else reached
    if goal < reached:
        return
    passed = [(skipped, _ASCENT[skipped], "") for skipped in ascent[reached:goal]]
    time = format_time(view.now)
    if last:
        view.phases_left.append((last, max(0.0, view.now // 1 - parse_time(trail[-1].time))))
    view.phases_left += [(skipped, 0.0) for skipped, _, _ in passed]
    entered = (
        Transition(phase=phase, generation=generation, reason=reason, message=message, time=time)
        for phase, reason, message in [*passed, (phase, reason, message)]
    )
    view.local.trail = (*trail, *entered)[-MAX_TRANSITIONS:]


def _newest_trail(view: WorkloadView) -> tuple[Transition, ...]:
    """Each run's PodGroup carries on the history of the one before."""
    return max(view.groups, key=lambda group: group.status.generation).status.transitions


def _observe(view: WorkloadView) -> tuple[Phase, str, str]:
    finished = find(view.status.conditions, Is.FINISHED)
    if finished and finished.status == "True" and finished.reason != "Succeeded":
        return Phase.CANCELLED if finished.reason in CANCELLATIONS else Phase.FAILED, finished.reason, finished.message
    if view.job and (outcome := view.job.outcome):
        return (
            (Phase.SUCCEEDED, "Succeeded", outcome.message)
            if outcome.succeeded
            else (Phase.FAILED, "Failed", outcome.message)
        )
    if (evicted := find(view.status.conditions, Is.EVICTED)) and evicted.status == "True":
        return Phase.FAILED if evicted.reason in CAUSES else Phase.CANCELLED, evicted.reason, evicted.message
    roll = Members(view)
    if roll.has_started:
        phase = Phase.RUNNING if roll.is_running else Phase.BOUND
    else:
        view.local.gathering = sum(min(part.feasible, part.needed) for part in roll.pod_sets), roll.needed
        if any(part.assignment.planned < part.needed for part in roll.pod_sets):
            return Phase.WAITING_CAPACITY, "AwaitingPlaces", "waiting for places for all of its members"
        phase = Phase.FEASIBLE if roll.needed and roll.is_feasible else Phase.PENDING_GROUP
    waits = f"waiting for its members to exist ({roll.needed} needed)" if phase is Phase.PENDING_GROUP else ""
    return phase, _ASCENT[phase], waits


def report_phase(view: WorkloadView) -> Step | None:
    group, trail = view.group, view.local.trail
    if view.is_abandoned:
        return None
    if not group:
        return _remove(other for other in view.groups if _is_left_over(view, other))
    if (
        trail
        and trail[-1].generation >= view.status.generation
        and (status := _status(view, group, trail)) != group.status
    ):
        return step(replace_status(POD_GROUPS, _key(group), group.metadata.resource_version or "", status), lazy=True)
    return _remove(other for other in view.groups if other is not group)


def _is_left_over(view: WorkloadView, group: PodGroup) -> bool:
    """Whether no run will take over its history. The garbage collector can miss a Workload that is made anew."""
    if view.is_over and group.status.phase not in _ENDS:
        return True
    owners = (owner for owner in group.metadata.owner_references if owner.kind == WORKLOADS.kind)
    return bool(view.workload and any(owner.uid != view.workload.uid for owner in owners))


def _remove(groups: Iterable[PodGroup]) -> Step | None:
    return step(*(delete(POD_GROUPS, _key(group), group.metadata.uid or "") for group in groups), lazy=True)


def _status(view: WorkloadView, group: PodGroup, trail: tuple[Transition, ...]) -> PodGroupStatus:
    last = trail[-1]
    scheduled = any(entry.phase is Phase.BOUND and entry.generation == last.generation for entry in trail)
    reason, message = ("Scheduled", "") if scheduled else (last.reason, last.message)
    if last.phase not in _ENDS or scheduled:
        scheduled, reason, message = native_verdict(view) or (scheduled, reason, message)
    return PodGroupStatus(
        observed_generation=group.metadata.generation,
        conditions=with_condition(group.status.conditions, SCHEDULED, scheduled, reason, message, view.now),
        phase=last.phase,
        generation=last.generation,
        transitions=trail,
        memory_kills=view.status.memory_kills,
    )


def _key(group: PodGroup) -> Key:
    return Key(group.metadata.namespace or "", group.metadata.name)
