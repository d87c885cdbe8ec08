"""Makes the ProvisioningRequest that `status.scaleUp` names, with its PodTemplates, and deletes any other."""

import orjson

from muster.api.resources import POD_TEMPLATES, PROVISIONING_REQUESTS, WORKLOADS, Resource
from muster.api.wire import Json, Key
from muster.api.workload import ScaleUpRequest
from muster.cache.companions import FOR_SCALE_UP, companion
from muster.cache.view import Case
from muster.controllers.provisioning.attempts import open_request, settings_of, wanted_admission
from muster.kube.writes import Step, Verb, Write, delete, step
from muster.scheduler.workloads import Assignment

CONSUME = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS_NAME = "autoscaling.x-k8s.io/provisioning-class-name"


def sync_request(case: Case) -> Step | None:
    if not case.status.scale_up or not case.workload:
        return None
    request = None if case.is_over else open_request(case)
    return _withdraw(case, request) or (_make(case, request) if request and not request.run else None)


def consume_annotations(case: Case) -> dict[str, str]:
    """They tell the autoscaler that a Pod is one of those that it has made room for."""
    request = open_request(case)
    if not request or request.run != case.status.generation:
        return {}
    return {CONSUME: request.name, CLASS_NAME: request.provisioning_class_name}


def _withdraw(case: Case, request: ScaleUpRequest | None) -> Step | None:
    assert case.workload
    for resource in (PROVISIONING_REQUESTS, POD_TEMPLATES):
        unwanted = [
            delete(resource, stored.key, stored.uid)
            for name, stored in case.directory.companions.of(case.key, resource).items()
            if not stored.deleting
            and not (request and stored.workload_uid == case.workload.uid and f"{name}-".startswith(f"{request.name}-"))
        ]
        if unwanted:
            return step(*unwanted)
    return None


def _make(case: Case, request: ScaleUpRequest) -> Step | None:
    """The templates come first: the autoscaler looks them up as soon as it sees the request."""
    wanted, settings, companions = wanted_admission(case), settings_of(case), case.directory.companions
    if not wanted or not settings or companions.lack(FOR_SCALE_UP):
        return None
    if request.name in companions.of(case.key, PROVISIONING_REQUESTS):
        return None
    templates = {part.get("name", "main"): part["template"] for part in orjson.loads(case.spec_json)["podSets"]}
    parts = {f"{request.name}-{index}": part for index, part in enumerate(wanted.assignments) if part.count}
    missing = (
        _create(case, POD_TEMPLATES, name, template=_on_flavors(case, templates[part.pod_set], part))
        for name, part in parts.items()
        if name not in companions.of(case.key, POD_TEMPLATES)
    )
    spec = {
        "provisioningClassName": request.provisioning_class_name,
        "parameters": settings.parameters,
        "podSets": [{"podTemplateRef": {"name": name}, "count": part.count} for name, part in parts.items()],
    }
    return step(*missing) or step(_create(case, PROVISIONING_REQUESTS, request.name, spec=spec))


def _on_flavors(case: Case, template: Json, part: Assignment) -> Json:
    """The Pod as it will be once it is let go, but for its node."""
    spec = {field: value for field, value in template["spec"].items() if field != "schedulingGates"}
    selector, tolerations = spec.get("nodeSelector") or {}, list(spec.get("tolerations") or ())
    for name in dict.fromkeys(flavor for flavor, _, _ in part.per_pod):
        if flavor := case.directory.flavors.get(name):
            selector = flavor.spec.node_labels | selector
            tolerations += (toleration.to_json() for toleration in flavor.spec.tolerations)
    return template | {"spec": spec | {"nodeSelector": selector, "tolerations": tolerations}}


def _create(case: Case, resource: Resource, name: str, **content: Json) -> Write:
    assert case.workload
    uid = case.workload.uid
    owner = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind, "name": case.key.name, "uid": uid}
    body = companion(resource, name, case.key, uid, owner) | content
    return Write(Verb.CREATE, resource, Key(case.key.namespace, name), body)
