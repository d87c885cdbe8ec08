"""Converts what users submit: the labels and annotations of jobs, and groups of plain Pods."""

import copy

from muster.api import labels
from muster.api.resources import JOBS, POD_GROUPS, PODS, Resource
from muster.api.wire import BadInputError, Json
from muster.cli.importing.objects import KUEUE, KUEUE_PREFIX, ImportedObject, block, blocks
from muster.integrations.registry import JOB_KINDS, read_job

_SAME = {
    KUEUE_PREFIX + key.removeprefix(labels.PREFIX): key
    for key in (
        labels.QUEUE_NAME,
        labels.PRIORITY_CLASS,
        labels.MAX_EXEC_TIME,
        labels.MIN_PARALLELISM,
        labels.COMPLETIONS_EQUAL_PARALLELISM,
        labels.REQUIRED_TOPOLOGY,
        labels.PREFERRED_TOPOLOGY,
        labels.UNCONSTRAINED_TOPOLOGY,
        labels.SLICE_TOPOLOGY,
        labels.SLICE_SIZE,
        labels.SLICE_CONSTRAINTS,
        labels.POD_SET_GROUP,
    )
}
_KUEUES_OWN = {  # written by Kueue at admission, and so no loss
    KUEUE_PREFIX + name
    for name in ("cluster-queue-name", "local-queue-name", "managed", "podset", "role-hash", "stopping", "workload")
}
_JOB_CONTROLLERS_OWN = (
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
)
_AS_STORED = {
    "name": "job",
    "namespace": "default",
    "uid": "0",
    "resourceVersion": "1",
    "generation": 1,
    "creationTimestamp": "2000-01-01T00:00:00Z",
}
_QUEUE = KUEUE_PREFIX + "queue-name"
_GROUP = KUEUE_PREFIX + "pod-group-name"
_GROUP_SIZE = KUEUE_PREFIX + "pod-group-total-count"


def queue_named(obj: Json) -> str | None:
    """The LocalQueue that the object, or a template inside it, names."""
    named = (found["labels"].get(_QUEUE) for _, found in blocks(obj) if isinstance(found.get("labels"), dict))
    return next((str(name) for name in named if name is not None), None)


def convert_job(draft: ImportedObject) -> list[Json]:
    manifest, obj = draft.manifest, draft.obj
    if manifest.is_a(PODS):
        return _convert_pod(draft)
    is_cron = (manifest.group, manifest.kind) == ("batch", "CronJob")
    resource = JOBS if is_cron else next(filter(manifest.is_a, JOB_KINDS), None)
    if resource is None:
        raise BadInputError(
            f"Muster does not queue the kind {manifest.kind}. Keep it under Kueue, or run it with no queue"
        )
    job = block(obj, "spec.jobTemplate") if is_cron else obj
    if _QUEUE not in block(job, "metadata.labels"):
        raise BadInputError(f"{_QUEUE} must be a label of the {resource.kind} itself")
    if not (spec := block(job, "spec")):
        raise BadInputError("spec: it is missing")
    for holder in (spec, block(job, "spec.runPolicy")):
        if str(holder.get("managedBy", "")).startswith(KUEUE_PREFIX):
            draft.dropped(f"managedBy: {holder.pop('managedBy')}", "the job will run in the cluster that it is sent to")
    if draft.was_stored and not is_cron:
        draft.check("it was read from a cluster. Remove any nodeSelector and tolerations that Kueue's flavor added")
        if resource is JOBS and not spec.get("manualSelector"):
            spec.pop("selector", None)
            for path in ("metadata.labels", "spec.template.metadata.labels"):
                for key in _JOB_CONTROLLERS_OWN:
                    block(job, path).pop(key, None)
    convert_labels(draft)
    JOB_KINDS[resource].set_suspended(job, True)
    if fault := _fault_of(resource, job):
        draft.check(f"Muster will hold it until this is corrected: {fault}")
    return [obj]


def _fault_of(resource: Resource, job: Json) -> str:
    stored: Json = copy.deepcopy(job) | {"apiVersion": resource.api_version, "kind": resource.kind}
    stored["metadata"] = _AS_STORED | stored["metadata"]
    try:
        owner = read_job(resource, stored)
    except (KeyError, TypeError, AttributeError, ValueError):  # the readers count on the API server's validation
        raise BadInputError(
            f"it is not a valid {resource.kind}: see why with `kubectl apply --dry-run=server`"
        ) from None
    return owner.spec.fault if owner and not JOB_KINDS[resource].wraps else ""  # its size is not in its manifest


def convert_labels(draft: ImportedObject) -> None:
    for path, found in blocks(draft.obj):
        if path.endswith(("labels", "annotations")):
            for key in [key for key in found if key.partition("/")[0].endswith(KUEUE)]:
                value = found.pop(key)
                if key in _SAME:
                    found[_SAME[key]] = value
                elif key not in _KUEUES_OWN:
                    draft.dropped(f"{path}[{key}]", "Muster has no equal")
        elif isinstance(gates := found.get("schedulingGates"), list):
            gates[:] = [gate for gate in gates if KUEUE_PREFIX not in str(gate)]


def _convert_pod(draft: ImportedObject) -> list[Json]:
    """What Kueue reads from each Pod, Muster reads from their PodGroup."""
    pod, metadata = draft.obj, draft.obj["metadata"]
    marks, annotations, spec = block(pod, "metadata.labels"), block(pod, "metadata.annotations"), block(pod, "spec")
    if spec.get("nodeName"):
        raise BadInputError("it is bound to a node already. Let it finish under Kueue")
    if _QUEUE not in marks or not isinstance(spec.setdefault("schedulingGates", []), list):
        raise BadInputError(f"it needs the label {_QUEUE} and a valid spec")
    name, size = marks.pop(_GROUP, None) or annotations.pop(_GROUP, None), annotations.pop(_GROUP_SIZE, "")
    if not name and not (name := metadata.get("name")):
        raise BadInputError("a Pod outside a group needs a name, for its PodGroup. Submit it as a Job")
    if _GROUP not in str(draft.manifest.obj["metadata"]):
        size = "1"
    if not (size.isascii() and size.isdigit() and len(size) < 10 and int(size)):
        raise BadInputError(f"metadata.annotations[{_GROUP_SIZE}]: expected a number above zero")
    convert_labels(draft)
    of_group = {
        key: marks.pop(key) for key in (labels.QUEUE_NAME, labels.PRIORITY_CLASS, labels.MAX_EXEC_TIME) if key in marks
    }
    marks[labels.POD_GROUP] = name
    spec["schedulingGates"].append({"name": labels.GATE})
    if not annotations:
        metadata.pop("annotations", None)
    place = {"namespace": metadata["namespace"]} if "namespace" in metadata else {}
    group = {
        "apiVersion": POD_GROUPS.api_version,
        "kind": POD_GROUPS.kind,
        "metadata": {"name": name, **place, "labels": of_group},
        "spec": {"schedulingPolicy": {"gang": {"minCount": int(size)}}},
    }
    return [group, pod]
