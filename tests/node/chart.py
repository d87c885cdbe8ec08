"""Installs the chart on the node with real Helm: this checkout's, or the last release's."""

import json

from tests.node.images import REPOSITORY
from tools.chart import NAMESPACE, helm

RELEASE = "3d1cbad"
# The node has one processor, and under emulation it is some twenty times slower than the host's.
VALUES = {"operator": {"replicas": 1, "resources": {"requests": {"cpu": "300m"}}, "leaseDuration": "2m"}}


class Chart:
    def __init__(self, plane, sources):
        """`sources` has a checkout for each image tag."""
        self._sources = sources
        self._where = f"--kubeconfig={plane.kubeconfig}", f"--namespace={NAMESPACE}"

    async def installed(self):
        """The image's tag, or None."""
        if json.loads(await helm("list", "--output=json", *self._where)):
            return json.loads(await helm("get", "values", "muster", "--output=json", *self._where))["image"]["tag"]
        return None

    async def install(self, tag):
        await self._helm("install", tag, "--create-namespace", values=VALUES)

    async def upgrade(self, tag):
        await self._helm("upgrade", tag, "--reset-then-reuse-values")

    async def uninstall(self):
        await helm("uninstall", "muster", "--wait", "--timeout=10m", *self._where)

    async def _helm(self, verb, tag, *flags, values=None):
        settings = f"--set=image.repository={REPOSITORY},image.tag={tag}"
        # The release has no startup probes, and beside an agent its operator would not start before it is killed.
        settings += f",agent.enabled={str(tag != 'release').lower()}"
        chart = self._sources[tag] / "charts/muster"
        await helm(verb, "muster", chart, settings, "--wait", "--timeout=15m", *flags, *self._where, values=values)
