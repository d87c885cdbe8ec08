"""Starts a run: its PodGroup, then the job's release, then, once enough members exist, their pins."""

from collections.abc import Iterator

from muster.api import labels
from muster.api.duration import format_duration
from muster.api.resources import POD_GROUPS, WORKLOADS
from muster.api.wire import Json, Key
from muster.cache.view import Case
from muster.controllers.checks.machine import unready
from muster.controllers.dra.conversion import make_claims, replaced_resource
from muster.controllers.dra.narrowing import narrow
from muster.controllers.podgroup.failures import is_in_doubt, stranded
from muster.controllers.podgroup.members import Members
from muster.controllers.podgroup.native import is_native, make_native, noting_strays
from muster.controllers.podgroup.pins import pins
from muster.controllers.podgroup.real_shapes import learn_real_shapes
from muster.controllers.podgroup.stops import removal
from muster.controllers.podgroup.timeouts import BIND_TIMEOUT, unbindable
from muster.integrations.generic_job import GenericJob, JobState, Release
from muster.kube.writes import Step, Verb, Write, step
from muster.parse.member_pods import MemberPod
from muster.parse.workloads import StoredWorkload
from muster.scheduler.reasons import Preempted


def advance(case: Case) -> Step | None:
    owner, workload, admission = case.owner, case.workload, case.admission
    if not owner or not workload or not admission or not case.may_run or owner.state is JobState.PAUSED:
        return None
    if not case.group:
        return step(create_group(case, owner, workload))
    if native := make_native(case):
        return native
    roll = Members(case)
    if len({part.pod_set.name for part in roll.pod_sets}) != len(owner.spec.pod_sets):
        return None
    release = Release(
        case.status.generation,
        case.group_name,
        tuple(admission.count_of(pod_set.name) for pod_set in case.ask.pod_sets),
        is_native(case),
        replaced_resource(case),
    )
    if owner.state is not JobState.RELEASED:
        return step(owner.release(release)) if _still_holds(case, roll) and not unready(case) else None
    return (
        step(*_unwanted(case, roll))
        or step(owner.release(release))
        or learn_real_shapes(case, roll, workload)
        or narrow(case, tiers := roll.tiers)
        or make_claims(case, tiers)
        or noting_strays(case, _ungate(case, roll))
    )


def create_group(case: Case, owner: GenericJob, workload: StoredWorkload) -> Write:
    least = max(1, sum(pod_set.min_count for pod_set in case.ask.pod_sets))
    reference = {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "name": case.key.name,
        "uid": workload.uid,
    }
    metadata = {
        "namespace": case.key.namespace,
        "name": case.group_name,
        "labels": {labels.JOB_UID: owner.uid, labels.GENERATION: str(case.status.generation)},
        "annotations": {labels.WORKLOAD: case.key.name},
        "ownerReferences": [reference | {"controller": True}],
    }
    spec: Json = {
        "schedulingPolicy": {"basic": {}} if case.ask.spec.basic else {"gang": {"minCount": least}},
        "disruptionMode": "Pod" if case.ask.spec.divisible else "PodGroup",
        "onMemberFailure": owner.on_member_failure.value,
    }
    if owner.deadline is not None:
        spec["deadline"] = format_duration(owner.deadline)
    if owner.retry_limit is not None:
        spec["retryLimit"] = owner.retry_limit
    body = {"apiVersion": POD_GROUPS.api_version, "kind": POD_GROUPS.kind, "metadata": metadata, "spec": spec}
    return Write(Verb.CREATE, POD_GROUPS, Key(case.key.namespace, case.group_name), body)


def _still_holds(case: Case, roll: Members) -> bool:
    """The plan is for what is asked now, and the scheduler has not changed its mind since."""
    is_current = bool(case.admission and case.admission.ask == case.ask.digest and not case.memory.commitments)
    return is_current and all(part.assignment.planned >= part.needed for part in roll.pod_sets)


def _unwanted(case: Case, roll: Members) -> list[Write]:
    """Removes single members while the run goes on."""
    reusing_names = case.owner.reusing_names if case.owner else ()
    older = (m for m in case.members if m.generation != case.status.generation and not m.is_terminating)
    causes = [
        *((m, "EarlierRun", "its run is over") for m in older if not m.has_ended or m.pod_set in reusing_names),
        *((m, Preempted.code, "another Workload has been given its place") for m in _displaced(roll)),
        *((m, BIND_TIMEOUT, f"it was not bound to node {m.node}") for m in unbindable(case, roll)),
    ]
    removals = {member.uid: removal(member, code, why, case.now) for member, code, why in causes}
    for member, cause in stranded(case):
        is_own_fault = cause.stops_run or cause.is_terminal  # Its job must count that, or would try for ever.
        why = f"it has failed on node {member.node}"
        removals[member.uid] = removal(member, cause.code, why, case.now, is_counted=is_own_fault)
    return list(removals.values())


def _displaced(roll: Members) -> Iterator[MemberPod]:
    """On each node, those that are stopping anyway give up their places first, then the last to have come."""
    for part in roll.pod_sets:
        if nodes := part.surplus:
            placed = part.placed
            placed.sort(key=lambda m: (m.is_terminating, m.stopped_at is not None, m.moved_at, m.order), reverse=True)
            for node in nodes:
                placed.remove(member := next(member for member in placed if member.node == node))
                if member.is_active:
                    yield member


def _ungate(case: Case, roll: Members) -> Step | None:
    if not any(part.waiting for part in roll.pod_sets) or not case.admission:
        return None
    if case.memory.commitments or case.admission.ask != case.ask.digest or is_in_doubt(case):
        return None
    if not roll.has_started and (not roll.is_feasible or unready(case)):
        return None
    return step(*(write for part in roll.pod_sets for write in pins(case, part)))
