"""Converts Kueue's own kinds. Muster's have the fields of v1beta2, so older versions are first brought up to that."""

from collections.abc import Mapping
from dataclasses import replace

from pydantic import BaseModel

from muster.api import labels, resources
from muster.api.crds import KINDS, UNIMPLEMENTED
from muster.api.wire import BadInputError, Json
from muster.cli.importing.objects import ImportedObject, block
from muster.integrations.kueue_labels import PREFIX as KUEUE_PREFIX

CARRIED = (  # in the order in which they refer to each other
    resources.TOPOLOGIES,
    resources.FLAVORS,
    resources.WORKLOAD_PRIORITY_CLASSES,
    resources.ADMISSION_CHECKS,
    resources.COHORTS,
    resources.CLUSTER_QUEUES,
    resources.LOCAL_QUEUES,
)
VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")
PROVISIONING_CONFIG = "ProvisioningRequestConfig"
_PROVISIONING = KUEUE_PREFIX + "provisioning-request"
_ONE_CLUSTER = "Muster runs jobs in its own cluster only"
_NO_EQUAL = {
    "Workload": "Muster makes a Workload for each queued job. Let this one finish under Kueue",
    "MultiKueueCluster": _ONE_CLUSTER,
    "MultiKueueConfig": _ONE_CLUSTER,
}
_BY_KIND = {resource.kind: resource for resource in CARRIED}

Known = Mapping[tuple[str, str], Json]  # Kueue's cluster-scoped objects by kind and name, as they were read


def convert_kueue_kind(draft: ImportedObject, known: Known) -> list[Json]:
    obj, kind = draft.obj, draft.manifest.kind
    version = obj["apiVersion"].rpartition("/")[2]
    if version not in VERSIONS:
        raise BadInputError(f"apiVersion: {version} is not one of {', '.join(VERSIONS)}")
    if kind == PROVISIONING_CONFIG or (kind == "AdmissionCheck" and _asks_for_nodes(obj)):
        if draft.manifest.key.name not in _provisioning_in_use(known)[kind]:
            raise BadInputError("it would become spec.autoscaling, but no ClusterQueue here leads to it")
        return []
    if not (resource := _BY_KIND.get(kind)):
        raise BadInputError(_NO_EQUAL.get(kind, "Muster has no such kind"))
    obj["apiVersion"] = resource.api_version
    if not resource.namespaced:
        obj["metadata"].pop("namespace", None)
    spec = block(obj, "spec")
    if version != "v1beta2":
        _upgrade(draft, spec)
    for field in ("cohortName", "parentName", "topologyName"):
        if spec.get(field) == "":
            del spec[field]
    for unimplemented in UNIMPLEMENTED:
        if unimplemented.kind == kind and spec.pop(unimplemented.path.removeprefix("spec."), None) is not None:
            draft.dropped(unimplemented.path, unimplemented.instead.removeprefix("remove it; "))
    if kind == "ClusterQueue":
        _convert_checks(draft, spec, known)
    elif kind == "AdmissionCheck":
        _convert_controller(draft, spec)
    elif kind == "LocalQueue" and draft.manifest.key.name == "default":
        # A Namespace in the output would come to be owned, and perhaps pruned, by whatever applies that.
        namespace = obj["metadata"].get("namespace", "NAMESPACE")
        draft.check(
            "in Kueue it takes whatever names no queue. Once Kueue is out of the namespace, run "
            f"`kubectl label namespace {namespace} {labels.DEFAULT_QUEUE}=default`. That takes jobs; "
            "Pods, Deployments, StatefulSets and LeaderWorkerSets need the queue label"
        )
    try:
        bare = replace(draft.manifest, obj=obj | {"metadata": {"name": draft.manifest.key.name}})
        _unquote(obj, bare.parse(KINDS[resource]))
    except BadInputError as error:
        raise BadInputError(str(error).removeprefix(f"{draft.manifest}: ")) from None
    return [obj]


def check_names(queue: Json) -> list[str]:
    """Of any version, and whatever is in the field."""
    spec = queue.get("spec")
    strategy = spec.get("admissionChecksStrategy") if isinstance(spec, dict) else None
    lists = (holder.get("admissionChecks") for holder in (spec, strategy) if isinstance(holder, dict))
    entries = (entry for listed in lists if isinstance(listed, list) for entry in listed)
    return [str(entry.get("name") if isinstance(entry, dict) else entry) for entry in entries]


def config_name(check: Json) -> str:
    spec = check.get("spec")
    parameters = spec.get("parameters") if isinstance(spec, dict) else None
    return str(parameters.get("name")) if isinstance(parameters, dict) else ""


def _unquote(written: object, parsed: object) -> None:
    """The models take "100" for a whole number, and the API server does not. A quantity may be text, and stays so."""
    if isinstance(written, list) and isinstance(parsed, tuple):
        for pair in zip(written, parsed, strict=False):
            _unquote(*pair)
    elif isinstance(written, dict) and isinstance(parsed, BaseModel):
        for name, field in type(parsed).model_fields.items():
            key, value = field.alias or name, getattr(parsed, name)
            if isinstance(written.get(key), str) and type(value) in (int, bool) and _is_plain(parsed, key):
                written[key] = value
            else:
                _unquote(written.get(key), value)


def _is_plain(parsed: BaseModel, key: str) -> bool:
    """Whether it is stored as a number or a boolean, unlike a duration."""
    return isinstance(parsed.model_dump(mode="json", by_alias=True).get(key), int)


def _upgrade(draft: ImportedObject, spec: Json) -> None:
    for old, new in (("cohort", "cohortName"), ("parent", "parentName")):
        if old in spec and new not in spec:
            spec[new] = spec.pop(old)
    if names := spec.pop("admissionChecks", None):
        if not isinstance(names, list):
            raise BadInputError("spec.admissionChecks: expected a list of names")
        if block(draft.obj, "spec.admissionChecksStrategy").get("admissionChecks"):
            raise BadInputError("spec.admissionChecks: it cannot be given with spec.admissionChecksStrategy")
        spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": name} for name in names]}
    fungibility = block(draft.obj, "spec.flavorFungibility")
    for field, old in (("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")):
        if fungibility.get(field) == old:
            fungibility[field] = "MayStopSearch"
    if spec.pop("retryDelayMinutes", 15) != 15:  # Kueue's CRD filled in 15
        draft.dropped("spec.retryDelayMinutes", "v1beta2 has no such field. Set spec.retry.backoff for a delay")


def _asks_for_nodes(check: Json) -> bool:
    spec = check.get("spec")
    return isinstance(spec, dict) and spec.get("controllerName") == _PROVISIONING


def _provisioning_in_use(known: Known) -> dict[str, set[str]]:
    checks = {name for (kind, _), obj in known.items() if kind == "ClusterQueue" for name in check_names(obj)}
    configs = {config_name(known.get(("AdmissionCheck", name), {})) for name in checks}
    return {"AdmissionCheck": checks, PROVISIONING_CONFIG: configs}


def _convert_controller(draft: ImportedObject, spec: Json) -> None:
    controller = str(spec.get("controllerName", ""))
    if controller.startswith(KUEUE_PREFIX):
        raise BadInputError(f"{controller} is a part of Kueue, and {_ONE_CLUSTER}")
    draft.check(f"{controller} must answer Muster's Workloads too. Until it does, this check's queues are inactive")


def _convert_checks(draft: ImportedObject, spec: Json, known: Known) -> None:
    """A check that is not carried over stays named, so that the queue admits nothing that Kueue would have held."""
    strategy = block(draft.obj, "spec.admissionChecksStrategy")
    rules = strategy.get("admissionChecks", [])
    if not isinstance(rules, list) or not all(isinstance(rule, dict) for rule in rules):
        raise BadInputError("spec.admissionChecksStrategy.admissionChecks: expected a list of entries with a name")
    for rule in list(rules):
        name = str(rule.get("name"))
        check = known.get(("AdmissionCheck", name))
        config = known.get((PROVISIONING_CONFIG, config_name(check or {})))
        if check and config and _asks_for_nodes(check) and "autoscaling" not in spec:
            spec["autoscaling"] = _autoscaling(draft, config)
            rules.remove(rule)
            if rule.get("onFlavors"):
                draft.dropped(f"onFlavors of the check {name}", "spec.autoscaling holds for every flavor of the queue")
        elif not check:
            draft.check(f"its AdmissionCheck {name} is not in the input. The queue is inactive until Muster has it")
        elif str(block(check, "spec").get("controllerName")).startswith(KUEUE_PREFIX):
            cause = f"its {PROVISIONING_CONFIG} is not in the input" if _asks_for_nodes(check) and not config else ""
            draft.check(
                f"its AdmissionCheck {name} is not carried over{cause and f', since {cause}'}. "
                "The queue is inactive until you remove that entry"
            )
    if not rules:
        spec.pop("admissionChecksStrategy", None)


def _autoscaling(draft: ImportedObject, config: Json) -> Json:
    given = dict(block(config, "spec"))
    autoscaling: Json = {key: given.pop(key) for key in ("provisioningClassName", "parameters") if key in given}
    retry = dict(block(config, "spec.retryStrategy"))
    given.pop("retryStrategy", None)
    if seconds := retry.pop("backoffBaseSeconds", None):
        autoscaling["backoff"] = f"{seconds}s"
    if lost := [*given, *(f"retryStrategy.{field}" for field in retry)]:
        where = f"{', '.join(lost)} of the {PROVISIONING_CONFIG} {config['metadata'].get('name')}"
        draft.dropped(where, "spec.autoscaling has no such setting")
    draft.check("its provisioning check is now spec.autoscaling, which asks for nodes only when a gang has no room")
    return autoscaling
