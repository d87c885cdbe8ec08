"""The mutator and the admission policy for Kueue's labels. They are registered only where those are to be read.

The mutator has a webhook entry of its own, before the others, which then find an object with Muster's labels.
"""

from muster.api import labels
from muster.api.admission_policy import bound_policy, rule
from muster.api.resources import ADMISSION_POLICIES, GROUP, PODS
from muster.api.wire import Json
from muster.integrations import kueue_labels as kueue
from muster.integrations.paths import at
from muster.integrations.registry import JOB_KINDS, SERVING_KINDS
from muster.webhooks.installation import Installation, metadata
from muster.webhooks.policies import HAS_PARENT
from muster.webhooks.review import Review

NAME = "kueue-labels"  # of the entry and of the policy, by which the chart leaves them out
_KINDS = (PODS, *JOB_KINDS, *SERVING_KINDS)
RULES = [rule(resource.group, [resource.plural], "CREATE", "UPDATE") for resource in _KINDS]

_IS_CONTROLLED = "object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
_EDITABLE_ON_POD = (
    ("labels", kueue.kueue_key(labels.PRIORITY_CLASS)),
    ("annotations", kueue.kueue_key(labels.SAFE_TO_FORCEFULLY_DELETE)),
    ("annotations", kueue.GATED_BY),
)


def is_registered(configuration: Json) -> bool:
    return any(hook["name"] == f"{NAME}.{GROUP}" for hook in configuration.get("webhooks", ()))


def _has(label: str, obj: str = "object") -> str:
    return f"{obj}.metadata.?labels[?'{label}'].hasValue()"


def condition() -> str:
    """The Pods of a job that Muster or Kueue has started are made, and any Pod is deleted, while Muster is down."""
    is_new = f"!{_has(labels.POD_GROUP)} && !({_IS_CONTROLLED} && {_has(kueue.POD_SET)})"
    is_edited = " || ".join(
        f"object.metadata.?{field}[?'{key}'] != oldObject.metadata.?{field}[?'{key}']"
        for field, key in _EDITABLE_ON_POD
    )
    return (
        f"request.kind.kind != 'Pod' ? !has(object.metadata.deletionTimestamp) && !{HAS_PARENT}"
        f" : request.operation == 'CREATE' ? {is_new} : {_has(labels.QUEUE_NAME, 'oldObject')} && ({is_edited})"
    )


def read_kueue_labels(review: Review) -> None:
    obj, old = review.obj, review.old
    if kueue.QUEUE_NAME not in review.labels or _was_started_without_muster(review):
        return
    was_read = kueue.has_label(old, labels.QUEUE_NAME)
    kueue.copy_keys(review.kind, obj, old if was_read else None)
    if review.job_kind and not was_read:
        kueue.remove_gates(obj)
    known = kueue.unimplemented(old) if old and was_read else ()
    fields = (field for field in kueue.unimplemented(obj) if field not in known)
    review.warnings += (f"{field}: Muster does not implement this, and ignores it" for field in fields)


def _was_started_without_muster(review: Review) -> bool:
    """Muster's label would stop it. An edit that replaces a Deployment's Pods anyway is the time to add that."""
    old = review.old
    if not old or not kueue.has_label(old, kueue.QUEUE_NAME) or kueue.has_label(old, labels.QUEUE_NAME):
        return False
    if serving := review.serving_kind:
        return all(at(old, path) == at(review.obj, path) for path in serving.templates)
    return not (review.job_kind and review.job_kind.is_suspended(old))


def kueue_policy(installation: Installation) -> list[Json]:
    """Refuses a new label of Kueue's that the mutator has not read. Services and the like may have it."""
    group = "request.kind.group"
    is_queued_kind = f"{group} + '/' + request.kind.kind in {[f'{each.group}/{each.kind}' for each in _KINDS]}"
    is_custom = f"{group}.contains('.') && !{group}.endsWith('.k8s.io') && !({group} in {[GROUP, kueue.KUEUE]})"
    is_unread = f"{_has(kueue.QUEUE_NAME)} && !{_has(labels.QUEUE_NAME)} && !{_has(labels.POD_GROUP)}"
    is_new = f"(request.operation == 'CREATE' || !{_has(kueue.QUEUE_NAME, 'oldObject')})"
    field = f"metadata.labels[{kueue.QUEUE_NAME}] would not queue it"
    checks = {
        f"!({is_queued_kind})": f"{field}: Muster reads it on a new Pod or on a job, outside kube-system and its own"
        " namespace",
        f"!({is_custom}) || {is_queued_kind}": f"{field}: Muster does not queue this kind. Put it on its Pods instead",
    }
    unread = {"name": "unread", "expression": f"{is_unread} && {is_new} && !{_IS_CONTROLLED}"}
    rules = [rule("*", ["*"], "CREATE", "UPDATE")]
    made = bound_policy(
        metadata(f"{NAME}.{GROUP}"), rules, checks, matchConditions=[installation.is_not_operator, unread]
    )
    made[ADMISSION_POLICIES]["spec"]["matchConstraints"]["objectSelector"] = {
        "matchExpressions": [
            {"key": kueue.QUEUE_NAME, "operator": "Exists"},
            {"key": labels.QUEUE_NAME, "operator": "DoesNotExist"},
        ]
    }
    return list(made.values())
