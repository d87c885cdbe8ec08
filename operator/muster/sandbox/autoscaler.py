"""Stands in for the cluster autoscaler: a ProvisioningRequest gets all its nodes from pools that may grow, or none."""

import asyncio
import logging
import time

from muster.api.duration import format_time
from muster.api.resources import NODES, POD_TEMPLATES, PROVISIONING_REQUESTS, Resource
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFoundError
from muster.kube.watch import Watch
from muster.parse.nodes import read_node
from muster.parse.pod_dependencies import PodDependencies
from muster.parse.pods import read_template, shape_of
from muster.sandbox.background import Background
from muster.sandbox.definitions import install_crds
from muster.sandbox.fleet import Fleet
from muster.scheduler.placement import node_cache as placement
from muster.scheduler.placement.values import NoRoom, PlacementRequest

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0


def fields(*required: str, **properties: Json) -> Json:
    return {"type": "object", "properties": properties} | ({"required": list(required)} if required else {})


def many(items: Json, most: int) -> Json:
    return {"type": "array", "items": items, "maxItems": most}


def small_crd(resource: Resource, spec: Json) -> Json:
    """Defines another project's kind, with only the fields in `spec` and a status of conditions."""
    text = {"type": "string"}
    condition = fields("type", "status", type=text, status=text, reason=text, message=text, lastTransitionTime=text)
    schema = fields("spec", spec=spec, status=fields(conditions=many(condition, 16)))
    version = {"name": resource.version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(resource), "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"}},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"plural": resource.plural, "kind": resource.kind},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def request_crd() -> Json:
    text, count = {"type": "string"}, {"type": "integer", "minimum": 1}
    pod_set = fields("podTemplateRef", "count", podTemplateRef=fields("name", name=text), count=count)
    spec = fields(
        "podSets",
        "provisioningClassName",
        podSets=many(pod_set, 32) | {"minItems": 1},
        provisioningClassName=text,
        parameters={"type": "object", "additionalProperties": text},
    )
    return small_crd(PROVISIONING_REQUESTS, spec)


class Autoscaler:
    """It counts no room on the nodes that exist, and never removes one."""

    def __init__(self, client: Client, background: Background, fleet: Fleet) -> None:
        self._client, self._background = client, background
        self._possible = {node["metadata"]["name"]: node for node in fleet.nodes(grown=True)}
        self._unanswered: asyncio.Queue[Key] = asyncio.Queue()

    async def start(self) -> None:
        await install_crds(self._client, [request_crd()])
        await self._background.follow(Watch(self._client, PROVISIONING_REQUESTS, self._on_request))
        self._background.spawn(self._serve())

    def _on_request(self, key: Key, request: Json | None) -> None:
        if request and not request.get("status"):
            self._unanswered.put_nowait(key)

    async def _serve(self) -> None:
        while True:
            key = await self._unanswered.get()
            try:
                request = await self._client.get(PROVISIONING_REQUESTS, key)
                if not request.get("status"):
                    await self._answer(request)
            except NotFoundError:
                continue  # it was withdrawn
            except KubeError as error:
                log.warning("cannot answer the ProvisioningRequest %s: %s", key, error)
                await asyncio.sleep(RETRY_SECONDS)
                self._unanswered.put_nowait(key)

    async def _answer(self, request: Json) -> None:
        try:
            names = await self._choose(request)
        except (BadInputError, NotFoundError) as error:
            await self._report(request, "Failed", "InvalidPodTemplate", str(error))
            return
        if not names:
            await self._report(request, "Failed", "CapacityIsNotFound", "no pool can grow enough for these Pods")
            return
        for name in names:
            await self._client.create(NODES, self._possible[name])
        await self._report(request, "Provisioned", "CapacityIsProvisioned", f"added {len(names)} nodes")

    async def _choose(self, request: Json) -> list[str]:
        spare, namespace = placement.NodeCache(), request["metadata"]["namespace"]
        for name in self._possible.keys() - {node["metadata"]["name"] for node in await self._client.list(NODES)}:
            spare.set_node(read_node(self._possible[name]))
        asked = []
        for pod_set in request["spec"]["podSets"]:
            stored = await self._client.get(POD_TEMPLATES, Key(namespace, pod_set["podTemplateRef"]["name"]))
            shape = shape_of(read_template(stored["template"]), namespace, (), PodDependencies())
            asked.append(PlacementRequest(shape, (), pod_set["count"]))
        plan = spare.place(asked)
        return [] if isinstance(plan, NoRoom) else sorted({node for places in plan for node, _ in places})

    async def _report(self, request: Json, type: str, reason: str, message: str) -> None:
        holds = {"status": "True", "lastTransitionTime": format_time(time.time())}
        conditions = [
            holds | {"type": "Accepted", "reason": "Accepted", "message": ""},
            holds | {"type": type, "reason": reason, "message": message},
        ]
        body = {"status": {"conditions": conditions}}
        await self._client.patch(PROVISIONING_REQUESTS, key_of(request), body, status=True)
