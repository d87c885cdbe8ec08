"""Makes the ProvisioningRequest that `status.scaleUp` names, with its PodTemplates, and deletes any other."""

import orjson

from muster.api.resources import POD_TEMPLATES, PROVISIONING_REQUESTS, WORKLOADS, Resource
from muster.api.wire import Json, Key
from muster.api.workload import ScaleUpRequest
from muster.cache.owned_objects import FOR_SCALE_UP, owned_object
from muster.cache.view import WorkloadView
from muster.controllers.provisioning.controller import settings_of, wanted_admission
from muster.kube.writes import Step, Verb, Write, delete, step
from muster.scheduler.workloads import Assignment


def sync_request(view: WorkloadView) -> Step | None:
    if not view.status.scale_up or not view.workload:
        return None
    request = None if view.is_over else view.scale_up_request
    return _withdraw(view, request) or (_make(view, request) if request and not request.run else None)


def _withdraw(view: WorkloadView, request: ScaleUpRequest | None) -> Step | None:
    assert view.workload
    for resource in (PROVISIONING_REQUESTS, POD_TEMPLATES):
        unwanted = [
            delete(resource, stored.key, stored.uid)
            for name, stored in view.config.owned.of(view.key, resource).items()
            if not stored.deleting
            and not (request and stored.workload_uid == view.workload.uid and f"{name}-".startswith(f"{request.name}-"))
        ]
        if unwanted:
            return step(*unwanted)
    return None


def _make(view: WorkloadView, request: ScaleUpRequest) -> Step | None:
    """The templates come first: the autoscaler looks them up as soon as it sees the request."""
    wanted, settings, owned = wanted_admission(view), settings_of(view), view.config.owned
    if not wanted or not settings or owned.lack(FOR_SCALE_UP):
        return None
    if request.name in owned.of(view.key, PROVISIONING_REQUESTS):
        return None
    templates = {part.get("name", "main"): part["template"] for part in orjson.loads(view.spec_json)["podSets"]}
    parts = {f"{request.name}-{index}": part for index, part in enumerate(wanted.assignments) if part.count}
    missing = (
        _create(view, POD_TEMPLATES, name, template=_on_flavors(view, templates[part.pod_set], part))
        for name, part in parts.items()
        if name not in owned.of(view.key, POD_TEMPLATES)
    )
    spec = {
        "provisioningClassName": request.provisioning_class_name,
        "parameters": settings.parameters,
        "podSets": [{"podTemplateRef": {"name": name}, "count": part.count} for name, part in parts.items()],
    }
    return step(*missing) or step(_create(view, PROVISIONING_REQUESTS, request.name, spec=spec))


def _on_flavors(view: WorkloadView, template: Json, part: Assignment) -> Json:
    """The Pod as it will be once it is ungated, but for its node."""
    spec = {field: value for field, value in template["spec"].items() if field != "schedulingGates"}
    selector, tolerations = spec.get("nodeSelector") or {}, list(spec.get("tolerations") or ())
    for name in dict.fromkeys(flavor for flavor, _, _ in part.per_pod):
        if flavor := view.config.flavors.get(name):
            selector = flavor.spec.node_labels | selector
            tolerations += (toleration.to_json() for toleration in flavor.spec.tolerations)
    return template | {"spec": spec | {"nodeSelector": selector, "tolerations": tolerations}}


def _create(view: WorkloadView, resource: Resource, name: str, **content: Json) -> Write:
    assert view.workload
    uid = view.workload.uid
    owner = {"apiVersion": WORKLOADS.api_version, "kind": WORKLOADS.kind, "name": view.key.name, "uid": uid}
    body = owned_object(resource, name, view.key, uid, owner) | content
    return Write(Verb.CREATE, resource, Key(view.key.namespace, name), body)
