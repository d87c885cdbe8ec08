"""The agent as a process: its watches, the loop that runs its reconciler, and its shutdown."""

import asyncio
import contextlib
import logging
import signal

from prometheus_client import REGISTRY

from muster.agent.cache import AgentCache
from muster.agent.incidents import IncidentEvent
from muster.agent.metrics import PodMemoryCollector
from muster.agent.reconciler import AgentSettings, NodeReconciler, restore
from muster.agent.status import NodeMemoryWriter
from muster.agent.tree import NodeProblem
from muster.api.resources import NODES, PODS, Resource
from muster.api.wire import Key
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, KubeError, NotFoundError
from muster.kube.events import EventRecorder

log = logging.getLogger(__name__)

DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet", True)
GAP_SECONDS = 0.1  # between reconciles: a busy cgroup would wake the agent a hundred times a second
UNINSTALL_CHECK_SECONDS = 15.0


class Agent:
    def __init__(self, client: Client, node: str, settings: AgentSettings, daemon_set: Key | None) -> None:
        self._client = client
        self._node = node
        self._settings = settings
        self._daemon_set = daemon_set
        self._wake = asyncio.Event()
        self._is_stopping = False
        self._reconciler = NodeReconciler(settings)
        self._cache = AgentCache(client, node, settings.state_folder, self._wake)
        self._writer = NodeMemoryWriter(client, node, settings.interval)
        self._events = EventRecorder(client)
        self.watches = [*self._cache.watches, self._writer.watch]

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. The values stay in the kernel, unless the agent is being uninstalled."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        REGISTRY.register(PodMemoryCollector(self._reconciler.cgroups, self._reconciler.tracks))
        loops = [self._reconcile_forever(), self._cache.run(), self._writer.run(), self._events.run()]
        tasks = [asyncio.create_task(loop) for loop in (*loops, *(watch.run() for watch in self.watches))]
        log.info("Started", extra={"node": self._node})
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        for task in done:
            task.result()
        if await self._is_uninstalled():
            result = await asyncio.to_thread(restore, self._settings)
            if problems := [result] if isinstance(result, NodeProblem) else list(result.faults.values()):
                log.warning("Uninstalled, but cannot restore all values", extra={"error": problems[0].message})
            else:
                log.info("Uninstalled: the saved values are restored")

    def _stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    async def _reconcile_forever(self) -> None:
        loop, kernel = asyncio.get_running_loop(), self._reconciler.watcher.descriptor
        while not self._is_stopping:
            self._wake.clear()
            if inputs := self._cache.inputs():
                for event in await asyncio.to_thread(self._reconciler.reconcile, inputs):
                    self._post(event)
                self._writer.offer(self._reconciler.status, inputs.host.uid)
                await asyncio.sleep(GAP_SECONDS)
            if inputs and kernel >= 0:
                loop.add_reader(kernel, self._wake.set)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.interval):
                    await self._wake.wait()
            if kernel >= 0:
                loop.remove_reader(kernel)

    def _post(self, event: IncidentEvent) -> None:
        about = {"apiVersion": "v1", "kind": NODES.kind, "name": self._node, "uid": self._node}  # as the kubelet does
        if pod := event.pod:
            about |= {"kind": PODS.kind, "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._events.emit(about, event.reason, event.message, warning=True)

    async def _is_uninstalled(self) -> bool:
        """An upgrade leaves the DaemonSet there. An uninstall may take the agent's account and role first."""
        if self._daemon_set is None:
            return False
        try:
            async with asyncio.timeout(UNINSTALL_CHECK_SECONDS):
                daemon_set = await self._client.get(DAEMON_SETS, self._daemon_set)
        except (NotFoundError, ForbiddenError):
            return True
        except (KubeError, TimeoutError):
            log.warning("Cannot tell whether this is an uninstall, so the values stay")
            return False
        return "deletionTimestamp" in daemon_set["metadata"]
