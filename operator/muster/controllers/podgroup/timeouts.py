"""Bounds the waits for others: for a release to be taken, for a job's controller to act, for members to be bound."""

from muster.api.duration import format_duration, parse_time
from muster.api.workload import Is
from muster.cache.eviction import avoid_nodes, block_preemption, roll_back
from muster.cache.view import Case
from muster.controllers.dra.audit import stray_claims
from muster.controllers.dra.condition import devices_of
from muster.controllers.podgroup.failures import vigil_of
from muster.controllers.podgroup.members import AssignmentMembers, Members
from muster.integrations.generic_job import JobState
from muster.parse.member_pods import MemberPod

BIND_TIMEOUT = "BindTimeout"
NO_REPLACEMENT = "NoReplacement"
WRITE_REFUSED = "WriteRefused"
CONTROLLER_SLOW = "ControllerSlow"
LONGEST_PREBIND = 600.0  # for which kube-scheduler waits for a Pod's volumes and devices


def awaits_start(case: Case) -> bool:
    return case.may_run and bool(case.owner) and not Members(case).has_started


def watch_release(case: Case) -> None:
    """No clock runs while the next write is Muster's, so a refused one would hold its quota and nodes for ever."""
    if case.memory.start_refused and awaits_start(case):
        generation, message = case.memory.start_refused
        if generation == case.status.generation:
            roll_back(case, WRITE_REFUSED, message)
            block_preemption(case, WRITE_REFUSED, message)


def watch_controller(case: Case) -> None:
    """The clock of `watch_binding` starts only once the job's controller has taken up the release."""
    if not case.owner or case.owner.started or not (vigil := vigil_of(case)):
        return
    roll, patience = Members(case), case.timing.controller_timeout
    if roll.needed and not roll.created and not roll.has_started and _is_due(case, vigil.since, patience, in_line=True):
        message = f"its controller did not take up the release within {format_duration(patience)}"
        roll_back(case, BIND_TIMEOUT, message)
        block_preemption(case, CONTROLLER_SLOW, message)


def has_stopped(case: Case) -> bool:
    """Whether an evicted run holds no room. A silent controller can only add gated Pods, which are never let go."""
    if not case.has_pods:
        return True
    if case.has_live_members or not case.owner or case.owner.state not in (JobState.HELD, JobState.PAUSED):
        return False
    return case.due(max(case.since(Is.EVICTED) or 0.0, case.timing.leading_since) + case.timing.controller_timeout)


def watch_binding(case: Case) -> None:
    if not (roll := _released(case)):
        return
    within = f"within {format_duration(case.timing.bind_timeout)}"
    if not roll.has_started:
        if _has_stalled(case, roll):
            message = f"{_what_is_missing(roll)} {within}"
            if case.memory.pods_refused and roll.created < roll.needed:
                message += f": {case.memory.pods_refused}"
            roll_back(case, BIND_TIMEOUT, message, avoid={member.node for member in roll.unbound})
            if _is_refused(case, roll):
                block_preemption(case, BIND_TIMEOUT, message)
            elif not roll.unbound:  # A silent kube-scheduler is not the job's fault.
                block_preemption(case, CONTROLLER_SLOW, message)
    elif nodes := {member.node for member in unbindable(case, roll)}:
        is_whole = all(part.present >= part.needed for part in roll.pod_sets)
        if any(part.present for part in roll.pod_sets) and (is_whole or case.ask.spec.basic):
            avoid_nodes(case, nodes - set(case.status.avoid_nodes))  # The run goes on without them.
        else:
            roll_back(case, BIND_TIMEOUT, f"a new member was not bound {within}", avoid=nodes)
    elif not case.memory.commitments:
        homeless = (member for part in roll.pod_sets if _has_holes(part) for member in part.waiting[:1])
        starts = [*(member.created for member in homeless), *filter(None, [_emptied_at(case, roll)])]
        if any(_is_due(case, since, case.timing.bind_timeout, in_line=False) for since in starts):
            roll_back(
                case, NO_REPLACEMENT, "no node has room for a new member on the gang's flavor and in its topology"
            )


def _emptied_at(case: Case, roll: Members) -> float | None:
    """Since when it has had no Pod, nor room to start again. Its controller may back off for minutes after a drain."""
    if not (vigil := vigil_of(case)):
        return None
    lacks_room = any(part.assignment.planned < min(part.assignment.count, part.needed) for part in roll.pod_sets)
    is_empty = lacks_room and not any(member.is_active for part in roll.pod_sets for member in part.placed)
    vigil.emptied_at = (vigil.emptied_at or case.now) if is_empty else None
    return vigil.emptied_at


def unbindable(case: Case, roll: Members) -> list[MemberPod]:
    """The members of a started run that kube-scheduler has had for too long."""
    unbound = roll.unbound if roll.has_started else ()
    return [m for m in unbound if _is_due(case, m.moved_at, _patience(case, m), in_line=not m.is_unschedulable)]


def _patience(case: Case, member: MemberPod) -> float:
    """kube-scheduler says nothing of a Pod whose volumes are being provisioned, or whose devices are being attached."""
    templates = (each.template for each in case.ask.spec.pod_sets if each.name == member.pod_set)
    may_be_slow = any(each and each.uses_volumes for each in templates) or devices_of(case, member)
    return max(case.timing.bind_timeout, LONGEST_PREBIND if may_be_slow and not member.is_unschedulable else 0.0)


def lacks_members(case: Case) -> bool:
    """Whether the run's Pods have been awaited so long that it matters if they were refused."""
    roll = _released(case)
    if not roll or roll.has_started or roll.created >= roll.needed or (since := _last_progress(case, roll)) is None:
        return False
    return _is_due(case, since, case.timing.bind_timeout, in_line=False)


def _released(case: Case) -> Members | None:
    owner = case.owner
    if (
        not owner
        or owner.state is not JobState.RELEASED
        or owner.generation != case.status.generation
        or not case.may_run
    ):
        return None
    return Members(case)


def _has_stalled(case: Case, roll: Members) -> bool:
    if roll.is_feasible and any(part.waiting and part.open_places for part in roll.pod_sets):
        return False  # Only Muster's own gate holds them.
    if not roll.needed or (since := _last_progress(case, roll)) is None:
        return False
    timeout = case.timing.bind_timeout
    if not _is_due(case, since, timeout, in_line=False):
        return False
    patience = max((_patience(case, member) for member in roll.unbound), default=timeout)
    return _is_refused(case, roll) or _is_due(case, since, patience, in_line=True)


def _last_progress(case: Case, roll: Members) -> float | None:
    """When its controller took up the release, or a member was last made, let go or bound."""
    signs = [member.moved_at for part in roll.pod_sets for member in part.members]
    if case.owner and case.owner.started:
        # A job's status may still give the time of an earlier run.
        created = case.group.metadata.creation_timestamp if case.group else None
        signs.append(max(case.owner.started, parse_time(created) if created else 0.0))
    return max(signs, default=None)


def _is_refused(case: Case, roll: Members) -> bool:
    """Whether somebody has said no to one of its Pods, which then does not just wait its turn."""
    if roll.created < roll.needed and case.memory.pods_refused:
        return True
    return any(
        m.is_unschedulable or m.other_gates or stray_claims(m, part.assignment.tier, case.claims)
        for part in roll.pod_sets
        for m in part.members
    )


def _is_due(case: Case, since: float, patience: float, *, in_line: bool) -> bool:
    """Kubernetes makes and binds Pods at a limited rate. One that is `in_line` there waits while others move."""
    if in_line:
        since = max(since, min(case.last_move, since + case.timing.ready_timeout))
    # Times on objects are cut to whole seconds.
    return case.due(max(since + 1, case.timing.leading_since) + patience)


def _has_holes(part: AssignmentMembers) -> bool:
    return not part.open_places and len(part.placed) < min(part.assignment.count, part.pod_set.count)


def _what_is_missing(roll: Members) -> str:
    members = [member for part in roll.pod_sets for member in part.members]
    if roll.created < roll.needed:
        return f"only {roll.created} of {roll.needed} Pods were created"
    if gates := sorted({gate for member in members for gate in member.other_gates}):
        return f"the scheduling gate {gates[0]} was not removed"
    for part in roll.pod_sets:
        for member in part.members:
            for claim in stray_claims(member, part.assignment.tier, part.case.claims):
                return f"ResourceClaim {claim.name} asks for more than was admitted, and was not replaced"
    return f"only {sum(part.bound for part in roll.pod_sets)} of {roll.needed} Pods were bound"
