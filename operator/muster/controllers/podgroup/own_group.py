"""A user's own PodGroup exists before any run, and may lose the Pods that its run was admitted for."""

from muster.api.duration import format_duration, format_time
from muster.api.pod_group import MAX_TRANSITIONS, Phase, Transition
from muster.cache.changes import evict, roll_back
from muster.cache.members import Members
from muster.cache.view import WorkloadView
from muster.controllers.podgroup.controller import DEADLINE_EXCEEDED, missed_deadline
from muster.controllers.podgroup.failures import is_in_doubt, observed_run
from muster.controllers.podgroup.timeouts import NO_REPLACEMENT
from muster.integrations.plain_pods import PlainGroup
from muster.kube.writes import EventNote

AWAITING_MEMBERS = "AwaitingMembers"


def record_successes(view: WorkloadView) -> None:
    if isinstance(view.job, PlainGroup):
        view.update(succeeded_pods=view.job.successes_to_store or None)


def await_members(view: WorkloadView) -> None:
    """Nothing of the run is left, and too few Pods wait for another to start."""
    if view.job and view.job.lacks and not is_in_doubt(view):
        evict(view, AWAITING_MEMBERS, view.job.lacks)


def await_replacements(view: WorkloadView) -> None:
    """No controller is known to replace a lost member, so the others and its place wait only so long."""
    owner, gang = view.job, view.group.spec.scheduling_policy.gang if view.group else None
    if (
        not isinstance(owner, PlainGroup)
        or not gang
        or not (run := observed_run(view))
        or not Members(view).has_started
    ):
        return
    left = owner.succeeded + sum(member.is_active and not member.gated for member in view.members)
    run.short_since = (run.short_since or view.now) if left < gang.min_count else None
    if run.short_since and view.due(run.short_since + view.ready_timeout):
        waited = format_duration(view.ready_timeout)
        roll_back(view, NO_REPLACEMENT, f"it has had only {left} of its {gang.min_count} members for {waited}")


def note_wait(view: WorkloadView) -> bool:
    """Notes the phase of the run to come. Returns whether that is the one to speak of."""
    owner, group = view.job, view.group
    if not owner or not owner.own_group or not group or view.admission or view.is_over:
        return False
    if owner.is_queued and (missed := missed_deadline(view)):  # without a Pod, no Workload is there to say so
        phase, reason, message = Phase.CANCELLED, DEADLINE_EXCEEDED, missed
    elif owner.lacks:
        phase, reason, message = Phase.PENDING_GROUP, AWAITING_MEMBERS, owner.lacks
    elif owner.is_queued:
        phase, reason, message = Phase.WAITING_CAPACITY, "Queued", f"the Workload {view.key.name} says why it waits"
    else:
        phase, reason, message = Phase.PENDING_GROUP, "NotQueued", "it has no queue label"
    trail, generation = view.local.trail or group.status.transitions, view.status.generation + 1
    entered = Transition(phase=phase, generation=generation, reason=reason, message=message, time=format_time(view.now))
    if trail and (trail[-1].phase, trail[-1].generation) == (phase, generation):
        trail, entered = trail[:-1], entered.model_copy(update={"time": trail[-1].time})
    elif phase is Phase.CANCELLED and not view.workload:
        view.sightings.append(EventNote(reason, f"It has ended for good: {message}", warning=True))
    view.local.trail = (*trail, entered)[-MAX_TRANSITIONS:]
    return True
