"""Converts what users submit: the labels and annotations of jobs, Pods, and what keeps Pods running."""

import copy

from muster.api import labels
from muster.api.resources import JOBS, PODS, Resource
from muster.api.wire import BadInputError, Json
from muster.cli.importing.objects import ImportedObject, block, blocks
from muster.integrations import kueue_labels as kueue
from muster.integrations.registry import JOB_KINDS, SERVING_KINDS, declared_job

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
_QUEUE = kueue.QUEUE_NAME


def queue_named(obj: Json) -> str | None:
    """The LocalQueue that the object, or a template inside it, names."""
    named = (found["labels"].get(_QUEUE) for _, found in blocks(obj) if isinstance(found.get("labels"), dict))
    return next((str(name) for name in named if name is not None), None)


def convert_job(draft: ImportedObject) -> list[Json]:
    manifest, obj = draft.manifest, draft.obj
    is_cron = (manifest.group, manifest.kind) == ("batch", "CronJob")
    resource = JOBS if is_cron else next(filter(manifest.is_a, (PODS, *JOB_KINDS, *SERVING_KINDS)), None)
    job = block(obj, "spec.jobTemplate") if is_cron else obj
    is_labelled = kueue.has_label(job, _QUEUE)
    if resource is None and is_labelled:
        raise BadInputError(f"Muster does not queue the kind {manifest.kind}. Put the label on its Pods instead")
    if resource is None:
        convert_labels(draft)
        draft.check(
            f"Muster does not queue the kind {manifest.kind}, only the Pods and jobs that get the label from it"
        )
        return [obj]
    if not is_labelled and resource not in SERVING_KINDS:
        raise BadInputError(f"{_QUEUE} must be a label of the {resource.kind} itself")
    if not (spec := block(job, "spec")):
        raise BadInputError("spec: it is missing")
    if resource in SERVING_KINDS and kueue.PREFIX in str(spec.get("selector")):
        raise BadInputError("spec.selector: it names a label of Kueue's, and cannot be changed. Use --kueue-labels")
    if resource is PODS and spec.get("nodeName"):
        raise BadInputError("it is bound to a node already. Let it finish under Kueue")
    for holder in (spec, block(job, "spec.runPolicy")):
        if str(holder.get("managedBy", "")).startswith(kueue.PREFIX):
            draft.dropped(f"managedBy: {holder.pop('managedBy')}", "the job will run in the cluster that it is sent to")
    if draft.was_stored and not is_cron and resource not in SERVING_KINDS:
        draft.check("it was read from a cluster. Remove any nodeSelector and tolerations that Kueue's flavor added")
        if resource is JOBS and not spec.get("manualSelector"):
            spec.pop("selector", None)
            for path in ("metadata.labels", "spec.template.metadata.labels"):
                for key in _JOB_CONTROLLERS_OWN:
                    block(job, path).pop(key, None)
    try:
        kueue.copy_keys(resource.kind, job)
        convert_labels(draft, are_copied=True)
        fault = _hold(resource, job)
    except BadInputError:
        raise
    except (KeyError, TypeError, AttributeError, ValueError):  # the readers count on the API server's validation
        raise BadInputError(
            f"it is not a valid {resource.kind}: see why with `kubectl apply --dry-run=server`"
        ) from None
    if fault:
        draft.check(f"Muster will hold it until this is corrected: {fault}")
    return [obj]


def _hold(resource: Resource, job: Json) -> str:
    """Does what the webhook would, which a cluster may not have. Returns what is wrong with the job."""
    if kind := JOB_KINDS.get(resource):
        kind.set_suspended(job, True)
    elif resource is PODS:
        job["spec"].setdefault("schedulingGates", []).append({"name": labels.GATE})
    else:
        SERVING_KINDS[resource].label_templates(job, None)
    stored: Json = copy.deepcopy(job) | {"apiVersion": resource.api_version, "kind": resource.kind}
    declared = declared_job(resource, stored | {"metadata": _AS_STORED | stored["metadata"]})
    return declared.spec.fault if declared and not (kind and kind.wraps) else ""  # its size is not in its manifest


def convert_labels(draft: ImportedObject, *, are_copied: bool = False) -> None:
    """Removes Kueue's keys and gates. The keys that Muster has too are renamed, unless they have been copied."""
    for path, found in blocks(draft.obj):
        if path.endswith(("labels", "annotations")):
            for key in list(filter(kueue.is_kueues, found)):
                value = found.pop(key)
                if key == kueue.GATED_BY and are_copied:
                    draft.check(f"{path}[{key}] is now {labels.PAUSED}, which {value} must remove in its place")
                elif key not in kueue.SAME and key not in kueue.BOOKKEEPING:
                    draft.dropped(f"{path}[{key}]", "Muster has no equal")
                elif key in kueue.SAME and not are_copied:
                    found[kueue.SAME[key]] = value
        elif isinstance(gates := found.get("schedulingGates"), list):
            gates[:] = [gate for gate in gates if kueue.PREFIX not in str(gate)]
