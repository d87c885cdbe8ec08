"""The agent as a process: its watches, the loop that wakes the keeper, and what happens when it is told to stop."""

import asyncio
import contextlib
import logging
import signal

from prometheus_client import REGISTRY

from muster.agent.incidents import Notice
from muster.agent.keeper import AgentSettings, Keeper, restore
from muster.agent.metrics import PodUse
from muster.agent.orders import OrderBook
from muster.agent.publisher import Publisher
from muster.agent.tree import NodeProblem
from muster.api.resources import NODES, PODS, Resource
from muster.api.wire import Key
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, KubeError, NotFoundError
from muster.kube.events import EventRecorder

log = logging.getLogger(__name__)

DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet", True)
GAP_SECONDS = 0.1  # between turns: a busy cgroup would wake the agent a hundred times a second
FAREWELL_SECONDS = 15.0


class Agent:
    def __init__(self, client: Client, node: str, settings: AgentSettings, daemon_set: Key | None) -> None:
        self._client = client
        self._node = node
        self._settings = settings
        self._daemon_set = daemon_set
        self._wake = asyncio.Event()
        self._is_stopping = False
        self._keeper = Keeper(settings)
        self._book = OrderBook(client, node, settings.state_folder, self._wake)
        self._publisher = Publisher(client, node, settings.interval)
        self._events = EventRecorder(client)
        self.watches = [*self._book.watches, self._publisher.watch]

    async def run(self) -> None:
        """Until SIGTERM or SIGINT. The values stay in the kernel, unless the agent is being uninstalled."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)
        REGISTRY.register(PodUse(self._keeper.cgroups, self._keeper.tracks))
        chores = [self._keep(), self._book.run(), self._publisher.run(), self._events.run()]
        tasks = [asyncio.create_task(chore) for chore in (*chores, *(watch.run() for watch in self.watches))]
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
            if troubles := [result] if isinstance(result, NodeProblem) else list(result.faults.values()):
                log.warning("Uninstalled, but cannot restore all values", extra={"error": troubles[0].message})
            else:
                log.info("Uninstalled: the saved values are restored")

    def _stop(self) -> None:
        self._is_stopping = True
        self._wake.set()

    async def _keep(self) -> None:
        loop, kernel = asyncio.get_running_loop(), self._keeper.notifier.descriptor
        while not self._is_stopping:
            self._wake.clear()
            if orders := self._book.orders():
                for notice in await asyncio.to_thread(self._keeper.turn, orders):
                    self._post(notice)
                self._publisher.offer(self._keeper.status, orders.host.uid)
                await asyncio.sleep(GAP_SECONDS)
            if orders and kernel >= 0:
                loop.add_reader(kernel, self._wake.set)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.interval):
                    await self._wake.wait()
            if kernel >= 0:
                loop.remove_reader(kernel)

    def _post(self, notice: Notice) -> None:
        about = {"apiVersion": "v1", "kind": NODES.kind, "name": self._node, "uid": self._node}  # as the kubelet does
        if pod := notice.pod:
            about |= {"kind": PODS.kind, "namespace": pod.namespace, "name": pod.name, "uid": pod.uid}
        self._events.emit(about, notice.reason, notice.message, warning=True)

    async def _is_uninstalled(self) -> bool:
        """An upgrade leaves the DaemonSet there. An uninstall may take the agent's account and role first."""
        if self._daemon_set is None:
            return False
        try:
            async with asyncio.timeout(FAREWELL_SECONDS):
                daemon_set = await self._client.get(DAEMON_SETS, self._daemon_set)
        except (NotFoundError, ForbiddenError):
            return True
        except (KubeError, TimeoutError):
            log.warning("Cannot tell whether this is an uninstall, so the values stay")
            return False
        return "deletionTimestamp" in daemon_set["metadata"]
