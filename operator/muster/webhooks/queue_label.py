"""The admission policies that refuse a queue label that is misspelt, misplaced, or on a kind that is not queued.

Only a key that is being added is refused, so what is stored stays editable. Nor is an object refused for what it has
from its controller: that one was checked when it was created.
"""

from muster.api import labels
from muster.api.admission_policy import bound_policy, rule
from muster.api.resources import ADMISSION_POLICIES, GROUP, POD_GROUPS
from muster.api.wire import Json
from muster.integrations.queue_label import HOW_TO_QUEUE_A_POD, QUEUE_KEY
from muster.integrations.registry import JOB_KINDS
from muster.webhooks.installation import Installation, metadata

_QUEUED = [*JOB_KINDS, POD_GROUPS]
# What makes Pods and is not queued. In these and in the queued kinds, misspelt keys and templates are looked at too.
_OTHER_WORKLOADS = {
    "": ["pods", "replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["cronjobs"],
    "batch.volcano.sh": ["jobs"],
    "kubeflow.org": ["*"],
    "leaderworkerset.x-k8s.io": ["leaderworkersets"],
    "ray.io": ["*"],
}
# Where those have labels and annotations, written as `JobKind.nested_metadata` is.
_OTHER_PLACES = (
    "spec.template.metadata",
    "spec.jobTemplate.metadata",
    "spec.jobTemplate.spec.template.metadata",
    "spec.tasks[].template.metadata",
    *(f"spec.leaderWorkerTemplate.{role}Template.metadata" for role in ("leader", "worker")),
    *(f"spec.{kind}ReplicaSpecs{{}}.template.metadata" for kind in ("jax", "paddle", "tf", "xgb")),
    *(
        f"{cluster}.{group}.template.metadata"
        for cluster in ("spec", "spec.rayClusterConfig")
        for group in ("headGroupSpec", "workerGroupSpecs[]")
    ),
)
_QUEUED_PLACES = tuple(place for kind in JOB_KINDS.values() for place in kind.nested_metadata)
_PLACES = tuple(dict.fromkeys(("metadata", *_QUEUED_PLACES, *_OTHER_PLACES)))
_ADVICE = (
    f"variables.isJob ? 'to queue a ' + request.kind.kind + ', put {labels.QUEUE_NAME} in its metadata.labels'"
    f" : variables.kind == 'batch/CronJob' ? 'to queue its Jobs, put {labels.QUEUE_NAME} in"
    " spec.jobTemplate.metadata.labels'"
    f" : variables.kind == '/Pod' ? 'to queue a Pod, {HOW_TO_QUEUE_A_POD}'"
    f" : 'Muster does not queue the kind ' + request.kind.kind + '. Remove this, or put {labels.QUEUE_NAME} in the"
    f" metadata.labels of one of these: {', '.join(resource.kind for resource in _QUEUED)}'"
)


def queue_label_policies(installation: Installation) -> list[Json]:
    workloads = dict(_OTHER_WORKLOADS)
    for resource in _QUEUED:
        if (plurals := workloads.get(resource.group, [])) != ["*"]:
            workloads[resource.group] = sorted({*plurals, resource.plural})
    known = [rule(group, plurals, "CREATE", "UPDATE") for group, plurals in sorted(workloads.items())]
    # A tool may put one label on all that it applies, so Services, ConfigMaps and the like are left alone.
    group = "request.kind.group"
    is_custom = f"{group}.contains('.') && !{group}.endsWith('.k8s.io') && {group} != '{GROUP}'"
    others = _policy(installation, "other-kinds", [rule("*", ["*"], "CREATE", "UPDATE")], ("metadata",), is_custom)
    selector = {"matchExpressions": [{"key": labels.QUEUE_NAME, "operator": "Exists"}]}
    others[0]["spec"]["matchConstraints"]["objectSelector"] = selector
    return [*_policy(installation, "queue-label", known, _PLACES), *others]


def _policy(
    installation: Installation, name: str, rules: list[Json], places: tuple[str, ...], *only: str
) -> list[Json]:
    def has(path: str, label: str) -> str:
        return f"{_optional('object', path)}.?labels[?'{label}'].hasValue()"

    def fields(obj: str) -> str:
        every = " + ".join(_keys(obj, place, place.replace("{}", "[]")) for place in places)
        return f"({every}).split(' ').filter(field, field.matches(r'\\[{QUEUE_KEY}\\]$'))"

    # A Job with no labels gets those of its Pod template.
    job, pod = "spec.jobTemplate.metadata", "spec.jobTemplate.spec.template.metadata"
    by_template = f"size({_optional('object', job)}.?labels.orValue({{}})) == 0 && {has(pod, labels.QUEUE_NAME)}"
    variables = {
        "kind": "request.kind.group + '/' + request.kind.kind",
        "isJob": f"variables.kind in {[f'{resource.group}/{resource.kind}' for resource in _QUEUED]}",
        "queued": f"variables.isJob && {has('metadata', labels.QUEUE_NAME)}"
        f" || variables.kind == 'batch/CronJob' && ({has(job, labels.QUEUE_NAME)} || {by_template})"
        f" || variables.kind == '/Pod' && {has('metadata', labels.POD_GROUP)}"
        f" || {has('spec.template.metadata', labels.POD_GROUP)}",
        "before": f"request.operation == 'CREATE' ? [] : {fields('oldObject')}",
        "added": f"{fields('object')}.filter(field, !(field in variables.before))",
    }
    is_own = "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
    made = bound_policy(
        metadata(f"{name}.{GROUP}"),
        rules,
        {"variables.queued || size(variables.added) == 0": f"only the label {labels.QUEUE_NAME} on a job queues it"},
        matchConditions=[
            installation.is_not_operator,
            {"name": "concerns-muster", "expression": " && ".join((*only, is_own))},
        ],
        variables=[{"name": key, "expression": value} for key, value in variables.items()],
    )
    policy = made[ADMISSION_POLICIES]["spec"]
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
