"""Notices members that fail, and applies the gang's policy. `records.failure` classes the causes."""

from muster.api.duration import format_duration
from muster.api.pod_group import OnMemberFailure
from muster.cache.eviction import avoid_nodes, block_preemption, end, roll_back
from muster.cache.view import Case, RunObservations
from muster.controllers.dra.condition import device_trouble
from muster.controllers.podgroup.members import Members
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
    Failure,
    FailureCause,
    MemberProblem,
    Suspicion,
)
from muster.parse.member_pods import MemberPod

RETRIES_EXHAUSTED = "RetriesExhausted"
# A job that shrinks, is suspended or is deleted deletes Pods too, and the news of that may come after theirs.
DELETION_PATIENCE = 2.0

_DELETED = MemberProblem(MEMBER_DELETED, "was deleted")
_NOT_STARTED = MemberProblem(READY_TIMEOUT, "has not started")


def vigil_of(case: Case) -> RunObservations | None:
    """None unless the job is running the run that it was admitted for."""
    owner, generation = case.owner, case.status.generation
    if not owner or owner.state is not JobState.RELEASED or owner.generation != generation or not case.may_run:
        return None
    if not case.memory.vigil or case.memory.vigil.generation != generation:
        case.memory.vigil = RunObservations(generation, case.now)
    return case.memory.vigil


def watch_members(case: Case) -> None:
    if not case.owner or not (vigil := vigil_of(case)):
        return
    failures = _failures(case, vigil)
    if not failures and not _replaces_members(case):
        failures = _missed(case, vigil)
    if failures:
        respond(case, case.owner, failures)


def is_in_doubt(case: Case) -> bool:
    """Whether a deletion may be about to end the run, so that no replacement should join it."""
    vigil = vigil_of(case)
    if not vigil or _replaces_members(case):
        return False
    return any(suspicion.cause is MEMBER_DELETED for suspicion in vigil.suspicions.values())


def stranded(case: Case) -> list[tuple[MemberPod, FailureCause]]:
    """Members that have failed without ending, as on a lost node. They must go before they can be replaced."""
    vigil = vigil_of(case)
    failed = {uid: each.cause for uid, each in vigil.suspicions.items() if each.is_reported} if vigil else {}
    return [(m, failed[m.uid]) for m in case.members if m.uid in failed and m.is_active] if failed else []


def _failures(case: Case, vigil: RunObservations) -> list[Failure]:
    present = {m.uid: m for m in case.members if m.generation == vigil.generation and m.is_bound}
    vigil.members |= {uid: _keeping_trouble(m, vigil) for uid, m in present.items() if uid not in vigil.settled}
    vigil.settled &= present.keys()
    failures, short = [], None
    for uid, member in list(vigil.members.items()):
        has_left = uid not in present or not member.is_active
        trouble = _trouble(case, member, has_left=has_left)
        if trouble is _DELETED:
            short = _short_pod_sets(case) if short is None else short
            trouble = trouble if member.pod_set in short else None
        if trouble:
            if not (failure := _when_due(case, vigil, member, trouble)):
                continue
            if not has_left or not _is_dealt_with(case, failure):
                failures.append(failure)
                continue
        vigil.suspicions.pop(uid, None)
        if has_left:
            del vigil.members[uid]
            vigil.settled.add(uid)
    return failures


def _keeping_trouble(member: MemberPod, vigil: RunObservations) -> MemberPod:
    """A Pod that has failed keeps its cause when it is then deleted."""
    before = vigil.members.get(member.uid)
    return before if before and before.trouble and not before.is_active else member


def _trouble(case: Case, member: MemberPod, *, has_left: bool) -> MemberProblem | None:
    if member.stopped_at is not None or (member.phase == "Succeeded" and not member.is_terminating):
        return None
    if has_left:
        trouble = (None if member.is_active else member.trouble) or _DELETED
        is_lost = trouble.cause is NODE_TAINTED and case.nodes.is_lost(member.node)
        return MemberProblem(NODE_LOST, trouble.words) if is_lost else trouble
    if (eviction := case.nodes.eviction_of(member)) and case.due(eviction[0]):
        return eviction[1]
    if case.nodes.is_lost(member.node):
        return None  # what its kubelet and its drivers last said is out of date
    return device_trouble(case, member) or member.trouble or (_NOT_STARTED if member.phase == "Pending" else None)


def _short_pod_sets(case: Case) -> set[str]:
    """In any other, a deleted member was one too many."""
    return {
        part.pod_set.name
        for part in Members(case).pod_sets
        if sum(member.is_active for member in part.placed) < min(part.assignment.count, part.pod_set.count)
    }


def _when_due(case: Case, vigil: RunObservations, member: MemberPod, trouble: MemberProblem) -> Failure | None:
    cause, suspicion = trouble.cause, vigil.suspicions.get(member.uid)
    if suspicion and suspicion.is_reported and not member.is_active:
        cause = suspicion.cause  # it fails only once, whatever then removes it
    elif not suspicion or suspicion.cause is not cause:
        suspicion = vigil.suspicions[member.uid] = Suspicion(cause, case.now)
    patience = _patience(case, cause, member) if member.is_active or cause is MEMBER_DELETED else 0.0
    if not suspicion.is_reported and not case.due(suspicion.since + patience):
        return None
    message = f"Pod {member.key.name} on node {member.node} {trouble.words}"
    if patience and cause is not MEMBER_DELETED:
        message += f" after {format_duration(patience)}"
    failure = Failure(cause, member.node, message, member.has_ended)
    if not suspicion.is_reported:
        suspicion.is_reported = True
        case.failures.append(failure)
        if _is_mendable(case, failure):
            case.sightings.append(EventNote(cause.code, f"A member is to be replaced: {message}", warning=True))
    return failure


def _patience(case: Case, cause: FailureCause, member: MemberPod) -> float:
    return {
        MEMBER_DELETED: 0.0 if _replaces_members(case) else DELETION_PATIENCE,
        NODE_LOST: 0.0 if case.nodes.exists(member.node) else case.timing.node_loss_timeout,
        IMAGE_PULL_FAILED: case.timing.image_pull_timeout,
        READY_TIMEOUT: case.ready_timeout,
        MAIN_CONTAINER_FAILED: case.ready_timeout,
    }.get(cause, 0.0)


def _missed(case: Case, vigil: RunObservations) -> list[Failure]:
    """Members that vanished before this process first saw the run."""
    if vigil.has_counted:
        return []
    roll, gang = Members(case), case.group.spec.scheduling_policy.gang if case.group else None
    seen = sum(member.generation == vigil.generation and member.is_bound for member in case.members)
    if not gang or not roll.has_started or seen >= (least := min(gang.min_count, roll.needed)):
        vigil.has_counted = True
        return []
    return [Failure(MEMBER_DELETED, "", f"only {seen} of its {least} members are left")]


def _replaces_members(case: Case) -> bool:
    return bool(case.owner and case.owner.on_member_failure is OnMemberFailure.RESTART_MEMBER)


def _is_mendable(case: Case, failure: Failure) -> bool:
    cause = failure.cause
    if not _replaces_members(case) or cause is FATAL_DEVICE_FAILURE:
        return False
    if not cause.stops_run and not cause.is_terminal:
        return True
    # A Pod that stands alone goes alone. The run is stopped only once that costs no healthy Pod.
    peers = (m for m in case.members if m.is_active and not m.gated and not m.trouble)
    has_peers = any(m.phase == "Running" or cause is not READY_TIMEOUT for m in peers)
    return case.ask.spec.basic and (failure.has_ended or has_peers)


def _is_dealt_with(case: Case, failure: Failure) -> bool:
    """Only what is stored counts: a write may be lost."""
    is_avoided = not failure.cause.blames_node or failure.node in case.status.avoid_nodes
    return _is_mendable(case, failure) and is_avoided


def respond(case: Case, owner: GenericJob, failures: list[Failure]) -> None:
    fatal = [failure for failure in failures if not _is_mendable(case, failure)]
    if not fatal:
        waiting = [failure for failure in failures if not _is_dealt_with(case, failure)]
        # More lost nodes than the list holds would push each other out of it for ever.
        if any(failure in case.failures or not stranded(case) for failure in waiting):
            avoid_nodes(case, {failure.node for failure in waiting})
        return
    # A lost node or a kill explains the others: members exit when they lose a peer.
    first = min(fatal, key=lambda f: (not f.cause.is_terminal, f.cause is not NODE_LOST, f.cause is not OUT_OF_MEMORY))
    retries = case.status.retries or 0
    limit = case.timing.retry_limit if owner.retry_limit is None else owner.retry_limit
    if first.cause.is_terminal or owner.on_member_failure is OnMemberFailure.FAIL:
        end(case, first.cause.code, first.message)
    elif retries >= limit:
        end(case, RETRIES_EXHAUSTED, f"all {limit} retries are used up: {first.message}")
    else:
        roll_back(case, first.cause.code, first.message, avoid={f.node for f in failures if f.cause.blames_node})
        case.update(retries=retries + 1)
        if first.cause in (IMAGE_PULL_FAILED, READY_TIMEOUT):
            block_preemption(case, first.cause.code, first.message)
