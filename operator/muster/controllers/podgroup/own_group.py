"""A user's own PodGroup exists before any run, and may lose the Pods that its run was admitted for."""

from muster.api.duration import format_duration, format_time
from muster.api.pod_group import MAX_TRANSITIONS, Phase, Transition
from muster.cache.eviction import evict, roll_back
from muster.cache.view import Case
from muster.controllers.podgroup.endings import DEADLINE_EXCEEDED, missed_deadline
from muster.controllers.podgroup.failures import is_in_doubt, vigil_of
from muster.controllers.podgroup.members import Members
from muster.controllers.podgroup.timeouts import NO_REPLACEMENT
from muster.integrations.plain import PlainGroup
from muster.kube.writes import EventNote

AWAITING_MEMBERS = "AwaitingMembers"


def record_successes(case: Case) -> None:
    if isinstance(case.owner, PlainGroup):
        case.update(succeeded_pods=case.owner.successes_to_store or None)


def await_members(case: Case) -> None:
    """Nothing of the run is left, and too few Pods wait for another to start."""
    if case.owner and case.owner.lacks and not is_in_doubt(case):
        evict(case, AWAITING_MEMBERS, case.owner.lacks)


def await_replacements(case: Case) -> None:
    """No controller is known to replace a lost member, so the others and its place wait only so long."""
    owner, gang = case.owner, case.group.spec.scheduling_policy.gang if case.group else None
    if not isinstance(owner, PlainGroup) or not gang or not (vigil := vigil_of(case)) or not Members(case).has_started:
        return
    left = owner.succeeded + sum(member.is_active and not member.gated for member in case.members)
    vigil.short_since = (vigil.short_since or case.now) if left < gang.min_count else None
    if vigil.short_since and case.due(vigil.short_since + case.ready_timeout):
        waited = format_duration(case.ready_timeout)
        roll_back(case, NO_REPLACEMENT, f"it has had only {left} of its {gang.min_count} members for {waited}")


def note_wait(case: Case) -> bool:
    """Notes the phase of the run to come. Returns whether that is the one to speak of."""
    owner, group = case.owner, case.group
    if not owner or not owner.own_group or not group or case.admission or case.is_over:
        return False
    if owner.is_queued and (missed := missed_deadline(case)):  # without a Pod, no Workload is there to say so
        phase, reason, message = Phase.CANCELLED, DEADLINE_EXCEEDED, missed
    elif owner.lacks:
        phase, reason, message = Phase.PENDING_GROUP, AWAITING_MEMBERS, owner.lacks
    elif owner.is_queued:
        phase, reason, message = Phase.WAITING_CAPACITY, "Queued", f"the Workload {case.key.name} says why it waits"
    else:
        phase, reason, message = Phase.PENDING_GROUP, "NotQueued", "it has no queue label"
    trail, generation = case.memory.trail or group.status.transitions, case.status.generation + 1
    entered = Transition(phase=phase, generation=generation, reason=reason, message=message, time=format_time(case.now))
    if trail and (trail[-1].phase, trail[-1].generation) == (phase, generation):
        trail, entered = trail[:-1], entered.model_copy(update={"time": trail[-1].time})
    elif phase is Phase.CANCELLED and not case.workload:
        case.sightings.append(EventNote(reason, f"It has ended for good: {message}", warning=True))
    case.memory.trail = (*trail, entered)[-MAX_TRANSITIONS:]
    return True
