"""Bounds the waits for others: for a release to be taken, for a job's controller to act, for members to be bound."""

from muster.api.duration import format_duration, parse_time
from muster.api.workload import Is
from muster.cache.changes import avoid_nodes, block_preemption, roll_back
from muster.cache.member_claims import stray_claims
from muster.cache.members import AssignmentMembers, Members
from muster.cache.view import WorkloadView
from muster.controllers.dra.controller import devices_of
from muster.controllers.podgroup.failures import observed_run
from muster.integrations.generic_job import JobState
from muster.parse.member_pods import MemberPod

BIND_TIMEOUT = "BindTimeout"
NO_REPLACEMENT = "NoReplacement"
WRITE_REFUSED = "WriteRefused"
CONTROLLER_SLOW = "ControllerSlow"
LONGEST_PREBIND = 600.0  # for which kube-scheduler waits for a Pod's volumes and devices


def awaits_start(view: WorkloadView) -> bool:
    return view.may_run and bool(view.job) and not Members(view).has_started


def watch_release(view: WorkloadView) -> None:
    """No clock runs while the next write is Muster's, so a refused one would hold its quota and nodes for ever."""
    if view.local.start_refused and awaits_start(view):
        generation, message = view.local.start_refused
        if generation == view.status.generation:
            roll_back(view, WRITE_REFUSED, message)
            block_preemption(view, WRITE_REFUSED, message)


def watch_controller(view: WorkloadView) -> None:
    """The clock of `watch_binding` starts only once the job's controller has taken up the release."""
    if not view.job or view.job.started or not (run := observed_run(view)):
        return
    roll, patience = Members(view), view.timeouts.controller_timeout
    if roll.needed and not roll.created and not roll.has_started and _is_due(view, run.since, patience, in_line=True):
        message = f"its controller did not take up the release within {format_duration(patience)}"
        roll_back(view, BIND_TIMEOUT, message)
        block_preemption(view, CONTROLLER_SLOW, message)


def has_stopped(view: WorkloadView) -> bool:
    """Whether an evicted run holds no room. A silent controller can only add gated Pods, which are never let go."""
    if not view.has_pods:
        return True
    if view.has_live_members or not view.job or view.job.state not in (JobState.HELD, JobState.PAUSED):
        return False
    return view.due(max(view.since(Is.EVICTED) or 0.0, view.timeouts.leading_since) + view.timeouts.controller_timeout)


def watch_binding(view: WorkloadView) -> None:
    if not (roll := _released(view)):
        return
    within = f"within {format_duration(view.timeouts.bind_timeout)}"
    if not roll.has_started:
        if _has_stalled(view, roll):
            message = f"{_what_is_missing(roll)} {within}"
            if view.local.pods_refused and roll.created < roll.needed:
                message += f": {view.local.pods_refused}"
            roll_back(view, BIND_TIMEOUT, message, avoid={member.node for member in roll.unbound})
            if _is_refused(view, roll):
                block_preemption(view, BIND_TIMEOUT, message)
            elif not roll.unbound:  # A silent kube-scheduler is not the job's fault.
                block_preemption(view, CONTROLLER_SLOW, message)
    elif nodes := {member.node for member in unbindable(view, roll)}:
        is_whole = all(part.present >= part.needed for part in roll.pod_sets)
        if any(part.present for part in roll.pod_sets) and (is_whole or view.request.spec.basic):
            avoid_nodes(view, nodes - set(view.status.avoid_nodes))  # The run goes on without them.
        else:
            roll_back(view, BIND_TIMEOUT, f"a new member was not bound {within}", avoid=nodes)
    elif not view.local.commitments:
        homeless = (member for part in roll.pod_sets if _has_holes(part) for member in part.waiting[:1])
        starts = [*(member.created for member in homeless), *filter(None, [_emptied_at(view, roll)])]
        if any(_is_due(view, since, view.timeouts.bind_timeout, in_line=False) for since in starts):
            roll_back(
                view, NO_REPLACEMENT, "no node has room for a new member on the gang's flavor and in its topology"
            )


def _emptied_at(view: WorkloadView, roll: Members) -> float | None:
    """Since when it has had no Pod, nor room to start again. Its controller may back off for minutes after a drain."""
    if not (run := observed_run(view)):
        return None
    lacks_room = any(part.assignment.planned < min(part.assignment.count, part.needed) for part in roll.pod_sets)
    is_empty = lacks_room and not any(member.is_active for part in roll.pod_sets for member in part.placed)
    run.emptied_at = (run.emptied_at or view.now) if is_empty else None
    return run.emptied_at


def unbindable(view: WorkloadView, roll: Members) -> list[MemberPod]:
    """The members of a started run that kube-scheduler has had for too long."""
    unbound = roll.unbound if roll.has_started else ()
    return [m for m in unbound if _is_due(view, m.moved_at, _patience(view, m), in_line=not m.is_unschedulable)]


def _patience(view: WorkloadView, member: MemberPod) -> float:
    """kube-scheduler says nothing of a Pod whose volumes are being provisioned, or whose devices are being attached."""
    templates = (each.template for each in view.request.spec.pod_sets if each.name == member.pod_set)
    may_be_slow = any(each and each.uses_volumes for each in templates) or devices_of(view, member)
    return max(view.timeouts.bind_timeout, LONGEST_PREBIND if may_be_slow and not member.is_unschedulable else 0.0)


def lacks_members(view: WorkloadView) -> bool:
    """Whether the run's Pods have been awaited so long that it matters if they were refused."""
    roll = _released(view)
    if not roll or roll.has_started or roll.created >= roll.needed or (since := _last_progress(view, roll)) is None:
        return False
    return _is_due(view, since, view.timeouts.bind_timeout, in_line=False)


def _released(view: WorkloadView) -> Members | None:
    owner = view.job
    if (
        not owner
        or owner.state is not JobState.RELEASED
        or owner.generation != view.status.generation
        or not view.may_run
    ):
        return None
    return Members(view)


def _has_stalled(view: WorkloadView, roll: Members) -> bool:
    if roll.is_feasible and any(part.waiting and part.open_places for part in roll.pod_sets):
        return False  # Only Muster's own gate holds them.
    if not roll.needed or (since := _last_progress(view, roll)) is None:
        return False
    timeout = view.timeouts.bind_timeout
    if not _is_due(view, since, timeout, in_line=False):
        return False
    patience = max((_patience(view, member) for member in roll.unbound), default=timeout)
    return _is_refused(view, roll) or _is_due(view, since, patience, in_line=True)


def _last_progress(view: WorkloadView, roll: Members) -> float | None:
    """When its controller took up the release, or a member was last made, let go or bound."""
    signs = [member.moved_at for part in roll.pod_sets for member in part.members]
    if view.job and view.job.started:
        # A job's status may still give the time of an earlier run.
        created = view.group.metadata.creation_timestamp if view.group else None
        signs.append(max(view.job.started, parse_time(created) if created else 0.0))
    return max(signs, default=None)


def _is_refused(view: WorkloadView, roll: Members) -> bool:
    """Whether somebody has said no to one of its Pods, which then does not just wait its turn."""
    if roll.created < roll.needed and view.local.pods_refused:
        return True
    return any(
        m.is_unschedulable or m.other_gates or stray_claims(m, part.assignment.tier, view.claims)
        for part in roll.pod_sets
        for m in part.members
    )


def _is_due(view: WorkloadView, since: float, patience: float, *, in_line: bool) -> bool:
    """Kubernetes makes and binds Pods at a limited rate. One that is `in_line` there waits while others move."""
    if in_line:
        since = max(since, min(view.last_move, since + view.timeouts.ready_timeout))
    # Times on objects are cut to whole seconds.
    return view.due(max(since + 1, view.timeouts.leading_since) + patience)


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
            for claim in stray_claims(member, part.assignment.tier, part.view.claims):
                return f"ResourceClaim {claim.name} asks for more than was admitted, and was not replaced"
    return f"only {sum(part.bound for part in roll.pod_sets)} of {roll.needed} Pods were bound"
