"""Starts a run: its PodGroup, then the job's release, then, once enough members exist, their pins."""

from collections.abc import Iterator

import orjson

from muster.api import labels
from muster.api.duration import format_duration
from muster.api.resources import POD_GROUPS, WORKLOADS
from muster.api.wire import Json, Key
from muster.cache.members import Members
from muster.cache.view import WorkloadView
from muster.controllers.checks.controller import unready
from muster.controllers.dra.claims import narrow
from muster.controllers.dra.conversion import as_written, make_claims, replaced_resource
from muster.controllers.podgroup.failures import is_in_doubt, stranded
from muster.controllers.podgroup.native import is_native, make_native, noting_strays
from muster.controllers.podgroup.stops import removal
from muster.controllers.podgroup.timeouts import BIND_TIMEOUT, unbindable
from muster.controllers.podgroup.ungate import pins
from muster.integrations.generic_job import GenericJob, JobState, Release
from muster.integrations.metadata import without_run_metadata
from muster.kube.writes import EventNote, Step, Verb, Write, step
from muster.parse.member_pods import MemberPod
from muster.parse.workloads import StoredWorkload
from muster.scheduler.reasons import Preempted


def advance(view: WorkloadView) -> Step | None:
    owner, workload, admission = view.job, view.workload, view.admission
    if not owner or not workload or not admission or not view.may_run or owner.state is JobState.PAUSED:
        return None
    if not view.group:
        return step(create_group(view, owner, workload))
    if native := make_native(view):
        return native
    roll = Members(view)
    if len({part.pod_set.name for part in roll.pod_sets}) != len(owner.spec.pod_sets):
        return None
    release = Release(
        view.status.generation,
        view.group_name,
        tuple(admission.count_of(pod_set.name) for pod_set in view.request.pod_sets),
        is_native(view),
        replaced_resource(view),
    )
    if owner.state is not JobState.RELEASED:
        return step(owner.release(release)) if _still_holds(view, roll) and not unready(view) else None
    return (
        step(*_unwanted(view, roll))
        or step(owner.release(release))
        or learn_real_shapes(view, roll, workload)
        or narrow(view, tiers := roll.tiers)
        or make_claims(view, tiers)
        or noting_strays(view, _ungate(view, roll))
    )


def create_group(view: WorkloadView, owner: GenericJob, workload: StoredWorkload) -> Write:
    least = max(1, sum(pod_set.min_count for pod_set in view.request.pod_sets))
    reference = {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "name": view.key.name,
        "uid": workload.uid,
    }
    metadata = {
        "namespace": view.key.namespace,
        "name": view.group_name,
        "labels": {labels.JOB_UID: owner.uid, labels.GENERATION: str(view.status.generation)},
        "annotations": {labels.WORKLOAD: view.key.name},
        "ownerReferences": [reference | {"controller": True}],
    }
    spec: Json = {
        "schedulingPolicy": {"basic": {}} if view.request.spec.basic else {"gang": {"minCount": least}},
        "disruptionMode": "Pod" if view.request.spec.divisible else "PodGroup",
        "onMemberFailure": owner.on_member_failure.value,
    }
    if owner.deadline is not None:
        spec["deadline"] = format_duration(owner.deadline)
    if owner.retry_limit is not None:
        spec["retryLimit"] = owner.retry_limit
    body = {"apiVersion": POD_GROUPS.api_version, "kind": POD_GROUPS.kind, "metadata": metadata, "spec": spec}
    return Write(Verb.CREATE, POD_GROUPS, Key(view.key.namespace, view.group_name), body)


def _still_holds(view: WorkloadView, roll: Members) -> bool:
    """The plan is for what is asked now, and the scheduler has not changed its mind since."""
    is_current = bool(view.admission and view.admission.ask == view.request.digest and not view.local.commitments)
    return is_current and all(part.assignment.planned >= part.needed for part in roll.pod_sets)


def _unwanted(view: WorkloadView, roll: Members) -> list[Write]:
    """Removes single members while the run goes on."""
    reusing_names = view.job.reusing_names if view.job else ()
    older = (m for m in view.members if m.generation != view.status.generation and not m.is_terminating)
    causes = [
        *((m, "EarlierRun", "its run is over") for m in older if not m.has_ended or m.pod_set in reusing_names),
        *((m, Preempted.code, "another Workload has been given its place") for m in _displaced(roll)),
        *((m, BIND_TIMEOUT, f"it was not bound to node {m.node}") for m in unbindable(view, roll)),
    ]
    removals = {member.uid: removal(member, code, why, view.now) for member, code, why in causes}
    for member, cause in stranded(view):
        is_own_fault = cause.stops_run or cause.is_terminal  # Its job must count that, or would try for ever.
        why = f"it has failed on node {member.node}"
        removals[member.uid] = removal(member, cause.code, why, view.now, is_counted=is_own_fault)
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


def _ungate(view: WorkloadView, roll: Members) -> Step | None:
    if not any(part.waiting for part in roll.pod_sets) or not view.admission:
        return None
    if view.local.commitments or view.admission.ask != view.request.digest or is_in_doubt(view):
        return None
    if not roll.has_started and (not roll.is_feasible or unready(view)):
        return None
    return step(*(write for part in roll.pod_sets for write in pins(view, part)))


# Per PodSet and run. Members that differ from each other would otherwise take turns for ever.
MOST_LESSONS = 3


def learn_real_shapes(view: WorkloadView, roll: Members, workload: StoredWorkload) -> Step | None:
    """The changed spec makes the scheduler plan again: in place if it can, else from the start."""
    run = f"{view.status.generation}/"
    lessons = [entry for entry in workload.observed_in_run.split() if entry.startswith(run)]
    for part in roll.pod_sets:
        lesson, index = run + part.pod_set.name, view.request.pod_sets.index(part.pod_set)
        member = next((m for m in part.members if m.is_active and not part.is_planned(m)), None)
        if not member or not member.gated or view.request.fault or lessons.count(lesson) >= MOST_LESSONS:
            continue
        annotation = labels.OBSERVED_IN_RUN.replace("/", "~1")
        spec = without_run_metadata({"spec": as_written(orjson.loads(member.gated.spec), part.assignment.tier)})["spec"]
        operations = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": workload.version},
            {"op": "add", "path": f"/metadata/annotations/{annotation}", "value": " ".join([*lessons, lesson])},
            {"op": "replace", "path": f"/spec/podSets/{index}/template/spec", "value": spec},
        ]
        note = EventNote(
            "PodsDiffer", f"Pod {member.key.name} asks for more than its template, and is planned as it is"
        )
        return Step((Write(Verb.JSON, WORKLOADS, view.key, {"operations": operations}),), (note,))
    return None
