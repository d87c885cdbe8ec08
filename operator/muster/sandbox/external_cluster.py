"""Adds simulated Nodes to the user's own test cluster, tainted to keep real Pods off, and renews their Leases."""

import asyncio
import contextlib
import logging
from datetime import UTC, datetime

from muster.api.resources import LEASES, NODES
from muster.api.wire import Json, key_of
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFoundError
from muster.sandbox.errors import SandboxError
from muster.sandbox.fleet import READY, SIMULATED_LABEL
from muster.sandbox.job_view import condition_of

log = logging.getLogger(__name__)

TAINT = {"key": SIMULATED_LABEL, "value": "true", "effect": "NoSchedule"}
NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
LEASE_NAMESPACE = "kube-node-lease"
LEASE_SECONDS = 40


class ExternalClusterNodes:
    def __init__(self, client: Client, nodes: list[Json]) -> None:
        self._client = client
        self._wanted = nodes
        self._added: list[Json] = []

    async def add(self) -> None:
        """Simulated nodes of the same names, which a killed sandbox leaves behind, are replaced."""
        names = {node["metadata"]["name"] for node in self._wanted}
        same_name = [node for node in await self._client.list(NODES) if node["metadata"]["name"] in names]
        for node in same_name:
            if node["metadata"].get("labels", {}).get(SIMULATED_LABEL) != "true":
                raise SandboxError(f"the cluster has a real node named {key_of(node)}: choose another model name")
        await self._delete(same_name)
        for node in self._wanted:
            node["spec"]["taints"].append(TAINT)
            node["metadata"]["labels"][NO_LOAD_BALANCERS] = "true"
            self._added.append(await self._client.create(NODES, node))

    async def remove(self) -> None:
        try:
            await self._delete(self._added)
        except KubeError as error:
            raise SandboxError(f"{error}. Remove the nodes with: kubectl delete nodes -l {SIMULATED_LABEL}") from error

    async def keep_alive(self) -> None:
        """Renews each node's Lease, or the cluster would declare the node lost."""
        uids = {node["metadata"]["uid"] for node in self._added}
        while True:
            try:
                for node in await self._client.list(NODES, labels=SIMULATED_LABEL):
                    if node["metadata"]["uid"] in uids:
                        await self._renew_lease(node)
            except KubeError as error:
                log.warning("cannot renew the simulated nodes' Leases: %s", error)
            await asyncio.sleep(LEASE_SECONDS / 4)

    async def _renew_lease(self, node: Json) -> None:
        name = node["metadata"]["name"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": node["metadata"]["uid"]}
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = {
            "metadata": {"name": name, "namespace": LEASE_NAMESPACE, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now},
        }
        await self._client.apply(LEASES, lease)
        if condition_of(node, "Ready", "Unknown"):  # Renewals were missed, as when a laptop sleeps.
            await self._client.patch(NODES, key_of(node), {"status": {"conditions": [READY]}}, status=True)

    async def _delete(self, nodes: list[Json]) -> None:
        for node in nodes:
            with contextlib.suppress(NotFoundError):
                await self._client.delete(NODES, key_of(node), uid=node["metadata"]["uid"])
