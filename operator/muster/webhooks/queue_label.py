"""The admission policies that refuse a queue label that is misspelt, misplaced, or on a kind that is not queued.

Only a key that is being added is refused, so what is stored stays editable. Nor is an object refused for what it has
from its controller: that one was checked when it was created.

The API server converts the object anew for each policy that its rules and selectors match, up to four times, and that
costs more than the CEL does. So there is a policy for each selector, and what is rightly labelled matches none.
"""

from collections.abc import Iterable

from muster.api import labels
from muster.api.admission_policy import bound_policy, rule
from muster.api.resources import ADMISSION_POLICIES, GROUP, POD_GROUPS, PODS
from muster.api.wire import Json
from muster.integrations.queue_label import QUEUE_KEY
from muster.integrations.registry import JOB_KINDS, SERVING_KINDS
from muster.webhooks.installation import Installation, metadata

_QUEUED = [*JOB_KINDS, *SERVING_KINDS, POD_GROUPS]
# Their Pods are queued by a label in their template, so the label counts there too.
_BY_TEMPLATE = [*(f"{each.group}/{each.kind}" for each in SERVING_KINDS), "apps/ReplicaSet", "/ReplicationController"]
_SERVING_PLACES = tuple(
    dict.fromkeys(".".join((*map(str, path), "metadata")) for kind in SERVING_KINDS.values() for path in kind.templates)
)
# What makes Pods and is not queued. In these, in Pods and in the queued kinds, misspelt keys are looked for too.
_OTHER_WORKLOADS = {
    "": ["replicationcontrollers"],
    "apps": ["daemonsets", "replicasets"],
    "batch": ["cronjobs"],
    "batch.volcano.sh": ["jobs"],
    "kubeflow.org": ["*"],
    "ray.io": ["*"],
}
# Their controllers copy their labels to their Pods. Dask's also copies the workers' labels to a DaskWorkerGroup.
_PASSING_LABELS_ON = {"kubernetes.dask.org": ["daskclusters", "daskjobs", "daskworkergroups"]}
# Where the other workloads have labels and annotations, written as `JobKind.nested_metadata` is.
_OTHER_PLACES = (
    "spec.template.metadata",
    "spec.jobTemplate.metadata",
    "spec.jobTemplate.spec.template.metadata",
    "spec.tasks[].template.metadata",
    *(f"spec.rayClusterConfig.{group}.template.metadata" for group in ("headGroupSpec", "workerGroupSpecs[]")),
)
_QUEUED_PLACES = tuple(
    dict.fromkeys((*(place for kind in JOB_KINDS.values() for place in kind.nested_metadata), *_SERVING_PLACES))
)
_ADVICE = (
    f"variables.isJob ? 'to queue a ' + request.kind.kind + ', put {labels.QUEUE_NAME} in its metadata.labels'"
    f" : variables.kind == 'batch/CronJob' ? 'to queue its Jobs, put {labels.QUEUE_NAME} in"
    " spec.jobTemplate.metadata.labels'"
    f" : 'Muster does not queue the kind ' + request.kind.kind + '. Remove this, or put {labels.QUEUE_NAME} in the"
    f" metadata.labels of one of these: {', '.join(resource.kind for resource in (PODS, *_QUEUED))}'"
)


def queue_label_policies(installation: Installation) -> list[Json]:
    queued = _rules((resource.group, [resource.plural]) for resource in _QUEUED)
    jobs = {"resourceRules": queued, "objectSelector": _label("DoesNotExist", labels.QUEUE_NAME)}
    unqueued = _label("DoesNotExist", labels.POD_GROUP, labels.QUEUE_NAME)
    pods = {"resourceRules": _rules([("", ["pods"])]), "objectSelector": unqueued}
    workloads = {"resourceRules": _rules(_OTHER_WORKLOADS.items()), "excludeResourceRules": queued}
    # A tool may put one label on all that it applies, so Services, ConfigMaps and the like are left alone.
    group = "request.kind.group"
    is_custom = f"{group}.contains('.') && !{group}.endsWith('.k8s.io') && {group} != '{GROUP}'"
    others = {
        "resourceRules": _rules([("*", ["*"])]),
        "excludeResourceRules": [*queued, *pods["resourceRules"], *_rules(_PASSING_LABELS_ON.items())],
        "objectSelector": _label("Exists", labels.QUEUE_NAME),
    }
    return [
        *_policy(installation, "queue-label", jobs, _QUEUED_PLACES),
        *_policy(installation, "pod-queue-label", pods, ()),
        *_policy(installation, "other-workloads", workloads, _OTHER_PLACES),
        *_policy(installation, "other-kinds", others, (), is_custom),
    ]


def _rules(plurals_by_group: Iterable[tuple[str, list[str]]]) -> list[Json]:
    return [rule(group, plurals, "CREATE", "UPDATE") for group, plurals in plurals_by_group]


def _label(operator: str, *keys: str) -> Json:
    """An update matches if the old object or the new one does."""
    return {"matchExpressions": [{"key": key, "operator": operator} for key in keys]}


def _policy(installation: Installation, name: str, match: Json, nested: tuple[str, ...], *only: str) -> list[Json]:
    def has(path: str, label: str) -> str:
        return f"{_optional('object', path)}.?labels[?'{label}'].hasValue()"

    def fields(obj: str) -> str:
        every = " + ".join(_keys(obj, place, place.replace("{}", "[]")) for place in ("metadata", *nested))
        return f"({every}).split(' ').filter(field, field.matches(r'\\[{QUEUE_KEY}\\]$'))"

    # A Job with no labels gets those of its Pod template.
    job, pod = "spec.jobTemplate.metadata", "spec.jobTemplate.spec.template.metadata"
    by_template = f"size({_optional('object', job)}.?labels.orValue({{}})) == 0 && {has(pod, labels.QUEUE_NAME)}"
    variables = {
        "kind": "request.kind.group + '/' + request.kind.kind",
        "isJob": f"variables.kind in {[f'{resource.group}/{resource.kind}' for resource in (PODS, *_QUEUED)]}",
        "queued": f"variables.isJob && {has('metadata', labels.QUEUE_NAME)}"
        f" || variables.kind == 'batch/CronJob' && ({has(job, labels.QUEUE_NAME)} || {by_template})"
        f" || variables.kind == '/Pod' && {has('metadata', labels.POD_GROUP)}"
        f" || variables.kind in {_BY_TEMPLATE} && ({' || '.join(has(at, labels.QUEUE_NAME) for at in _SERVING_PLACES)})"
        f" || {has('spec.template.metadata', labels.POD_GROUP)}",
        "before": f"request.operation == 'CREATE' ? [] : {fields('oldObject')}",
        "added": f"{fields('object')}.filter(field, !(field in variables.before))",
    }
    is_own = "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
    made = bound_policy(
        metadata(f"{name}.{GROUP}"),
        match["resourceRules"],
        {"variables.queued || size(variables.added) == 0": f"only the label {labels.QUEUE_NAME} on a job queues it"},
        matchConditions=[
            installation.is_not_operator,
            {"name": "concerns-muster", "expression": " && ".join((*only, is_own))},
        ],
        variables=[{"name": key, "expression": value} for key, value in variables.items()],
    )
    policy = made[ADMISSION_POLICIES]["spec"]
    policy["matchConstraints"] |= match
    policy["validations"][0]["messageExpression"] = f"variables.added[0] + ' would not queue it: ' + ({_ADVICE})"
    policy["failurePolicy"] = "Ignore"  # an object of a layout that nobody foresaw is none of Muster's business
    return list(made.values())


def _keys(obj: str, path: str, place: str) -> str:
    """CEL for one string, with a word like `metadata.labels[app]` for each key at the path."""
    for mark, entry in (("[]", "each"), ("{}", "{all}[each]")):
        head, found, rest = path.partition(f"{mark}.")
        if found:
            entries = f"{_optional(obj, head)}.orValue({mark})"
            return f"{entries}.map(each, {_keys(entry.format(all=entries), rest, place)}).join('')"
    return " + ".join(
        f"{_optional(obj, path)}.?{field}.orValue({{}}).map(key, '{place}.{field}[' + key + '] ').join('')"
        for field in ("labels", "annotations")
    )


def _optional(obj: str, path: str) -> str:
    return f"{obj}.?{path.replace('.', '.?')}"
