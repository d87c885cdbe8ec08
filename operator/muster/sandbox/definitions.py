"""Installs CustomResourceDefinitions and the chart's roles."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import yaml

from muster.api.approval import policy
from muster.api.node_memory import guard
from muster.api.resources import APPROVALS, CRDS, NODE_MEMORIES, Resource
from muster.api.wire import Json
from muster.kube.client import Client
from muster.sandbox.errors import SandboxError

TIMEOUT_SECONDS = 60
ROLES = Path(__file__).with_name("roles.yaml")  # Rendered from the chart, so that the sandbox needs no Helm.


def defined_by(crd: Json) -> Resource:
    spec = crd["spec"]
    version = next(version["name"] for version in spec["versions"] if version["storage"])
    names = spec["names"]
    return Resource(spec["group"], version, names["plural"], names["kind"], spec["scope"] == "Namespaced")


async def install_roles(client: Client) -> None:
    for manifest in yaml.safe_load_all(ROLES.read_bytes()):
        await client.apply(await client.resource_for(manifest["apiVersion"], manifest["kind"]), manifest)


async def install_crds(client: Client, crds: Sequence[Json]) -> None:
    for crd in crds:
        await client.apply(CRDS, crd)
    for guarded, objects in ((APPROVALS, policy()), (NODE_MEMORIES, guard())):
        if guarded in map(defined_by, crds):
            for kind, manifest in objects.items():
                await client.apply(kind, manifest)
    for resource in map(defined_by, crds):
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while not await client.serves(resource):  # noqa: ASYNC110 (discovery cannot be watched)
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise SandboxError(f"the cluster took the CRD {resource}, but does not serve it") from None
