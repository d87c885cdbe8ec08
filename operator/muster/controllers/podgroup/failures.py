"""Notices members that fail, and applies the gang's policy. `records.failure` classes the causes."""

from muster.api.duration import format_duration
from muster.api.pod_group import OnMemberFailure
from muster.cache.changes import avoid_nodes, block_preemption, end, roll_back
from muster.cache.members import Members
from muster.cache.view import RunObservations, WorkloadView
from muster.controllers.dra.controller import device_trouble
from muster.integrations.generic_job import GenericJob, JobState
from muster.kube.writes import EventNote
from muster.parse.failures import (
    FATAL_DEVICE_FAILURE,
    IMAGE_PULL_FAILED,
    MAIN_CONTAINER_FAILED,
    MEMBER_DELETED,
    NODE_LOST,
    NODE_TAINTED,
    OUT_OF_MEMORY,
    READY_TIMEOUT,
    FailureCause,
    MemberFailure,
    MemberProblem,
    ObservedProblem,
)
from muster.parse.member_pods import MemberPod

RETRIES_EXHAUSTED = "RetriesExhausted"
# A job that shrinks, is suspended or is deleted deletes Pods too, and the news of that may come after theirs.
DELETION_PATIENCE = 2.0

_DELETED = MemberProblem(MEMBER_DELETED, "was deleted")
_NOT_STARTED = MemberProblem(READY_TIMEOUT, "has not started")


def observed_run(view: WorkloadView) -> RunObservations | None:
    """None unless the job is running the run that it was admitted for."""
    owner, generation = view.job, view.status.generation
    if not owner or owner.state is not JobState.RELEASED or owner.generation != generation or not view.may_run:
        return None
    if not view.local.run or view.local.run.generation != generation:
        view.local.run = RunObservations(generation, view.now)
    return view.local.run


def watch_members(view: WorkloadView) -> None:
    if not view.job or not (run := observed_run(view)):
        return
    failures = _failures(view, run)
    if not failures and not _replaces_members(view):
        failures = _missed(view, run)
    if failures:
        respond(view, view.job, failures)


def is_in_doubt(view: WorkloadView) -> bool:
    """Whether a deletion may be about to end the run, so that no replacement should join it."""
    run = observed_run(view)
    if not run or _replaces_members(view):
        return False
    return any(suspicion.cause is MEMBER_DELETED for suspicion in run.suspicions.values())


def stranded(view: WorkloadView) -> list[tuple[MemberPod, FailureCause]]:
    """Members that have failed without ending, as on a lost node. They must go before they can be replaced."""
    run = observed_run(view)
    failed = {uid: each.cause for uid, each in run.suspicions.items() if each.is_reported} if run else {}
    return [(m, failed[m.uid]) for m in view.members if m.uid in failed and m.is_active] if failed else []


def _failures(view: WorkloadView, run: RunObservations) -> list[MemberFailure]:
    present = {m.uid: m for m in view.members if m.generation == run.generation and m.is_bound}
    run.members |= {uid: _keeping_trouble(m, run) for uid, m in present.items() if uid not in run.settled}
    run.settled &= present.keys()
    failures, short = [], None
    for uid, member in list(run.members.items()):
        has_left = uid not in present or not member.is_active
        problem = _trouble(view, member, has_left=has_left)
        if problem is _DELETED:
            short = _short_pod_sets(view) if short is None else short
            problem = problem if member.pod_set in short else None
        if problem:
            if not (failure := _when_due(view, run, member, problem)):
                continue
            if not has_left or not _is_dealt_with(view, failure):
                failures.append(failure)
                continue
        run.suspicions.pop(uid, None)
        if has_left:
            del run.members[uid]
            run.settled.add(uid)
    return failures


def _keeping_trouble(member: MemberPod, run: RunObservations) -> MemberPod:
    """A Pod that has failed keeps its cause when it is then deleted."""
    before = run.members.get(member.uid)
    return before if before and before.problem and not before.is_active else member


def _trouble(view: WorkloadView, member: MemberPod, *, has_left: bool) -> MemberProblem | None:
    if member.stopped_at is not None or (member.phase == "Succeeded" and not member.is_terminating):
        return None
    if has_left:
        problem = (None if member.is_active else member.problem) or _DELETED
        is_lost = problem.cause is NODE_TAINTED and view.nodes.is_lost(member.node)
        return MemberProblem(NODE_LOST, problem.words) if is_lost else problem
    if (eviction := view.nodes.eviction_of(member)) and view.due(eviction[0]):
        return eviction[1]
    if view.nodes.is_lost(member.node):
        return None  # what its kubelet and its drivers last said is out of date
    return device_trouble(view, member) or member.problem or (_NOT_STARTED if member.phase == "Pending" else None)


def _short_pod_sets(view: WorkloadView) -> set[str]:
    """In any other, a deleted member was one too many."""
    return {
        part.pod_set.name
        for part in Members(view).pod_sets
        if sum(member.is_active for member in part.placed) < min(part.assignment.count, part.pod_set.count)
    }


def _when_due(
    view: WorkloadView, run: RunObservations, member: MemberPod, problem: MemberProblem
) -> MemberFailure | None:
    cause, suspicion = problem.cause, run.suspicions.get(member.uid)
    if suspicion and suspicion.is_reported and not member.is_active:
        cause = suspicion.cause  # it fails only once, whatever then removes it
    elif not suspicion or suspicion.cause is not cause:
        suspicion = run.suspicions[member.uid] = ObservedProblem(cause, view.now)
    patience = _patience(view, cause, member) if member.is_active or cause is MEMBER_DELETED else 0.0
    if not suspicion.is_reported and not view.due(suspicion.since + patience):
        return None
    message = f"Pod {member.key.name} on node {member.node} {problem.words}"
    if patience and cause is not MEMBER_DELETED:
        message += f" after {format_duration(patience)}"
    failure = MemberFailure(cause, member.node, message, member.has_ended)
    if not suspicion.is_reported:
        suspicion.is_reported = True
        view.failures.append(failure)
        if _is_mendable(view, failure):
            view.sightings.append(EventNote(cause.code, f"A member is to be replaced: {message}", warning=True))
    return failure


def _patience(view: WorkloadView, cause: FailureCause, member: MemberPod) -> float:
    return {
        MEMBER_DELETED: 0.0 if _replaces_members(view) else DELETION_PATIENCE,
        NODE_LOST: 0.0 if view.nodes.exists(member.node) else view.timeouts.node_loss_timeout,
        IMAGE_PULL_FAILED: view.timeouts.image_pull_timeout,
        READY_TIMEOUT: view.ready_timeout,
        MAIN_CONTAINER_FAILED: view.ready_timeout,
    }.get(cause, 0.0)


def _missed(view: WorkloadView, run: RunObservations) -> list[MemberFailure]:
    """Members that vanished before this process first saw the run."""
    if run.has_counted:
        return []
    roll, gang = Members(view), view.group.spec.scheduling_policy.gang if view.group else None
    seen = sum(member.generation == run.generation and member.is_bound for member in view.members)
    if not gang or not roll.has_started or seen >= (least := min(gang.min_count, roll.needed)):
        run.has_counted = True
        return []
    return [MemberFailure(MEMBER_DELETED, "", f"only {seen} of its {least} members are left")]


def _replaces_members(view: WorkloadView) -> bool:
    return bool(view.job and view.job.on_member_failure is OnMemberFailure.RESTART_MEMBER)


def _is_mendable(view: WorkloadView, failure: MemberFailure) -> bool:
    cause = failure.cause
    if not _replaces_members(view) or cause is FATAL_DEVICE_FAILURE:
        return False
    if not cause.stops_run and not cause.is_terminal:
        return True
    # A Pod that stands alone goes alone. The run is stopped only once that costs no healthy Pod.
    peers = (m for m in view.members if m.is_active and not m.gated and not m.problem)
    has_peers = any(m.phase == "Running" or cause is not READY_TIMEOUT for m in peers)
    return view.request.spec.basic and (failure.has_ended or has_peers)


def _is_dealt_with(view: WorkloadView, failure: MemberFailure) -> bool:
    """Only what is stored counts: a write may be lost."""
    is_avoided = not failure.cause.blames_node or failure.node in view.status.avoid_nodes
    return _is_mendable(view, failure) and is_avoided


def respond(view: WorkloadView, owner: GenericJob, failures: list[MemberFailure]) -> None:
    fatal = [failure for failure in failures if not _is_mendable(view, failure)]
    if not fatal:
        waiting = [failure for failure in failures if not _is_dealt_with(view, failure)]
        # More lost nodes than the list holds would push each other out of it for ever.
        if any(failure in view.failures or not stranded(view) for failure in waiting):
            avoid_nodes(view, {failure.node for failure in waiting})
        return
    # A lost node or a kill explains the others: members exit when they lose a peer.
    first = min(fatal, key=lambda f: (not f.cause.is_terminal, f.cause is not NODE_LOST, f.cause is not OUT_OF_MEMORY))
    retries = view.status.retries or 0
    limit = view.timeouts.retry_limit if owner.retry_limit is None else owner.retry_limit
    if first.cause.is_terminal or owner.on_member_failure is OnMemberFailure.FAIL:
        end(view, first.cause.code, first.message)
    elif retries >= limit:
        end(view, RETRIES_EXHAUSTED, f"all {limit} retries are used up: {first.message}")
    else:
        roll_back(view, first.cause.code, first.message, avoid={f.node for f in failures if f.cause.blames_node})
        view.update(retries=retries + 1)
        if first.cause in (IMAGE_PULL_FAILED, READY_TIMEOUT):
            block_preemption(view, first.cause.code, first.message)
