"""Bounds the waits for others: for a release to be taken, for a job's controller to act, for members to be bound."""

from muster.api.duration import format_duration, parse_time
from muster.api.workload import Is
from muster.devices.audit import stray_claims
from muster.gangs.failures import vigil_of
from muster.gangs.roll import Part, Roll
from muster.records.case import Case
from muster.records.eviction import roll_back
from muster.records.owner import State

BIND_TIMEOUT = "BindTimeout"
NO_REPLACEMENT = "NoReplacement"
WRITE_REFUSED = "WriteRefused"


def awaits_release(case: Case) -> bool:
    return case.may_run and bool(case.owner and case.owner.state is State.HELD)


def watch_release(case: Case) -> None:
    """No clock runs before the release, so a refused one would hold its quota and nodes for ever."""
    if case.memory.start_refused and awaits_release(case):
        generation, message = case.memory.start_refused
        if generation == case.status.generation:
            roll_back(case, WRITE_REFUSED, message)


def watch_controller(case: Case) -> None:
    """The clock of `watch_binding` starts only once the job's controller has taken up the release."""
    if not case.owner or case.owner.started or not (vigil := vigil_of(case)):
        return
    roll, patience = Roll(case), case.timing.controller_timeout
    if roll.needed and not roll.created and not roll.has_started and case.due(vigil.since + patience):
        roll_back(case, BIND_TIMEOUT, f"its controller did not take up the release within {format_duration(patience)}")


def has_stopped(case: Case) -> bool:
    """Whether an evicted run holds no room. A silent controller can only add gated Pods, which are never let go."""
    if not case.has_pods:
        return True
    if case.has_live_members or not case.owner or case.owner.state not in (State.HELD, State.PAUSED):
        return False
    return case.due(max(case.since(Is.EVICTED) or 0.0, case.timing.leading_since) + case.timing.controller_timeout)


def watch_binding(case: Case) -> None:
    if not (roll := _overdue(case)):
        return
    if roll.has_started and not roll.unbound:
        roll_back(case, NO_REPLACEMENT, "no node has room for a new member on the gang's flavor and in its topology")
        return
    message = f"{_what_is_missing(roll)} within {format_duration(case.timing.bind_timeout)}"
    if case.memory.pods_refused and roll.created < roll.needed:
        message += f": {case.memory.pods_refused}"
    roll_back(case, BIND_TIMEOUT, message, avoid={member.node for member in roll.unbound})


def lacks_members(case: Case) -> bool:
    """Whether the run is about to be rolled back because its Pods were never made."""
    roll = _overdue(case)
    return bool(roll and roll.created < roll.needed)


def _overdue(case: Case) -> Roll | None:
    """The clock starts when the job's controller takes up the release, and again with each sign of progress."""
    owner = case.owner
    if not owner or owner.state is not State.RELEASED or owner.generation != case.status.generation or not case.may_run:
        return None
    roll = Roll(case)
    if roll.has_started:
        stuck = [member.pinned_at for member in roll.unbound]
        stuck += [member.created for part in roll.pod_sets if _has_holes(part) for member in part.waiting[:1]]
        since = min(stuck, default=None)
    else:
        signs = [member.pinned_at for part in roll.pod_sets for member in part.members]
        if owner.started:
            signs.append(max(owner.started, _begun(case)))
        since = max(signs, default=None) if roll.needed else None
    # Times on objects are cut to whole seconds.
    is_due = since is not None and case.due(max(since + 1, case.timing.leading_since) + case.timing.bind_timeout)
    return roll if is_due else None


def _begun(case: Case) -> float:
    """A job's status may still give the time of an earlier run."""
    created = case.group.metadata.creation_timestamp if case.group else None
    return parse_time(created) if created else 0.0


def _has_holes(part: Part) -> bool:
    return not part.open_places and len(part.placed) < min(part.assignment.count, part.pod_set.count)


def _what_is_missing(roll: Roll) -> str:
    members = [member for part in roll.pod_sets for member in part.members]
    if roll.has_started:
        return "a new member was not bound"
    if roll.created < roll.needed:
        return f"only {roll.created} of {roll.needed} Pods were created"
    if gates := sorted({gate for member in members if member.gated for gate in member.gated.other_gates}):
        return f"the scheduling gate {gates[0]} was not removed"
    for part in roll.pod_sets:
        for member in part.members:
            for claim in stray_claims(member, part.assignment.tier, part.case.claims):
                return f"ResourceClaim {claim.name} asks for more than was admitted, and was not replaced"
    return f"only {sum(part.bound for part in roll.pod_sets)} of {roll.needed} Pods were bound"
