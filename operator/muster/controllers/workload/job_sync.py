"""Keeps a Workload in step with its job, and a job from running without an admission."""

import orjson

from muster.api import labels
from muster.api.resources import GROUP, WORKLOADS
from muster.api.wire import Json
from muster.cache.eviction import is_deactivated
from muster.cache.view import Case
from muster.integrations.generic_job import GenericJob
from muster.kube.writes import Step, Verb, Write, delete, step

_OPTIONAL_FIELDS = (
    "queueName",
    "maximumExecutionTimeSeconds",
    "disruptionMode",
    "schedulingPolicy",
    "priorityClassRef",
    "devicePolicyName",
)


def sync_workload(case: Case) -> Step | None:
    owner, workload = case.owner, case.workload
    if not owner or (workload and workload.deleting):
        return None
    if not workload:
        return step(_create(case, owner)) if owner.is_queued and owner.spec.pod_sets and not owner.outcome else None
    metadata: Json = {"resourceVersion": workload.version}
    if workload.spec.active and is_deactivated(case):
        return step(Write(Verb.MERGE, WORKLOADS, case.key, {"metadata": metadata, "spec": {"active": False}}))
    if workload.source == case.ask.source or case.is_over or not owner.is_queued or not owner.spec.pod_sets:
        return None
    metadata["annotations"] = {labels.SOURCE: case.ask.source, labels.OBSERVED_IN_RUN: None}
    spec = dict.fromkeys(_OPTIONAL_FIELDS) | _spec(case, owner)
    return step(Write(Verb.MERGE, WORKLOADS, case.key, {"metadata": metadata, "spec": spec}))


def _create(case: Case, owner: GenericJob) -> Write:
    metadata = {
        "namespace": case.key.namespace,
        "name": case.key.name,
        "labels": {labels.JOB_UID: owner.uid},
        "annotations": {labels.SOURCE: case.ask.source, labels.SUBMITTED_AT: f"{case.submitted:.6f}"},
        "ownerReferences": [owner.reference | {"controller": True}],
    }
    body = {
        "apiVersion": WORKLOADS.api_version,
        "kind": WORKLOADS.kind,
        "metadata": metadata,
        "spec": _spec(case, owner),
    }
    return Write(Verb.CREATE, WORKLOADS, case.key, body)


def _spec(case: Case, owner: GenericJob) -> Json:
    spec: Json = orjson.loads(owner.spec_json) | {"priority": case.ask.spec.priority}
    if name := case.ask.spec.priority_class:
        kind = owner.priority_class_kind
        group = GROUP if kind == "WorkloadPriorityClass" else "scheduling.k8s.io"
        spec["priorityClassRef"] = {"group": group, "kind": kind, "name": name}
    return spec


def let_go(case: Case) -> Step | None:
    """Removes the Workload of a job that is gone or has left its queue, and Muster's marks from the latter."""
    owner, workload = case.owner, case.workload
    has_left = bool(owner and not owner.is_queued and not owner.outcome and not case.admission and not case.has_pods)
    if owner and has_left and (write := owner.disown()):
        return step(write)
    if workload and not workload.deleting and (has_left or case.is_abandoned):
        return step(delete(WORKLOADS, case.key, workload.uid), lazy=True)
    return None
