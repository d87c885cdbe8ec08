"""Stands in for the kubelets of simulated nodes. No container runs: `pod_script` says what each Pod pretends."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass, field

from muster.api.duration import format_time
from muster.api.resources import NODES, PODS
from muster.api.wire import Json, Key, key_of
from muster.kube.client import Client
from muster.kube.errors import ConflictError, KubeError, NotFoundError
from muster.kube.watch import Watch
from muster.sandbox.background import Background
from muster.sandbox.fleet import SIMULATED_LABEL
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import CREATING, Exited, Running, Script, State, has_ended, status_for

log = logging.getLogger(__name__)

RETRY_SECONDS = 1.0
CONCURRENT_WRITES = 32


@dataclass(slots=True)
class _SimulatedPod:
    """One bound Pod, from when it is first seen until it is gone."""

    pod: Json
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    gone: bool = False
    reported: State | None = None
    running_since: float | None = None
    stopping_since: float | None = None


class Kubelets:
    def __init__(self, client: Client, background: Background) -> None:
        self._client = client
        self._background = background
        self._ready_nodes: set[str] = set()
        self._pods: dict[Key, _SimulatedPod] = {}
        self._writes = asyncio.Semaphore(CONCURRENT_WRITES)

    async def start(self) -> None:
        await self._background.follow(Watch(self._client, NODES, self._on_node, labels=f"{SIMULATED_LABEL}=true"))
        await self._background.follow(Watch(self._client, PODS, self._on_pod, fields="spec.nodeName!="))

    def sees_ready(self, node: str) -> bool:
        return node in self._ready_nodes

    def _on_node(self, key: Key, node: Json | None) -> None:
        if node is None or not condition_of(node, "Ready"):
            self._ready_nodes.discard(key.name)
        elif key.name not in self._ready_nodes:
            self._ready_nodes.add(key.name)
            for sim in self._pods.values():
                if sim.pod["spec"]["nodeName"] == key.name:
                    sim.changed.set()

    def _on_pod(self, key: Key, pod: Json | None) -> None:
        sim = self._pods.get(key)
        if sim is None:
            if pod is not None:
                self._pods[key] = _SimulatedPod(pod)
                self._background.spawn(self._run_pod(self._pods[key]))
            return
        if pod is None:
            self._pods.pop(key).gone = True
        else:
            sim.pod = pod
        sim.changed.set()

    async def _run_pod(self, sim: _SimulatedPod) -> None:
        while not sim.gone:
            sim.changed.clear()
            try:
                next_look = await self._step(sim)
            except (ConflictError, NotFoundError):
                next_look = None  # The watch will deliver the newer state.
            except KubeError as error:
                log.warning("cannot simulate Pod %s: %s", key_of(sim.pod), error)
                next_look = RETRY_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(next_look):
                    await sim.changed.wait()

    async def _step(self, sim: _SimulatedPod) -> float | None:
        """Does what is due. Returns the seconds until more will be, if that depends only on time."""
        pod = sim.pod
        if not self.sees_ready(pod["spec"]["nodeName"]):
            return None
        if has_ended(pod):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                async with self._writes:
                    await self._client.delete(PODS, key_of(pod), uid=pod["metadata"]["uid"], grace_seconds=0)
            return None
        if isinstance(sim.reported, Exited):
            await self._report(sim, Exited(sim.reported.code))
            return None
        script, now = Script.of(pod), time.monotonic()
        endings: list[tuple[float, int]] = []
        is_deleted = "deletionTimestamp" in pod["metadata"]
        if is_deleted:
            sim.stopping_since = sim.stopping_since or now
            endings.append((sim.stopping_since + script.stop_after, script.stop_exit_code))
        elif sim.reported != script.state:
            is_new = isinstance(script.state, Running) and "containerStatuses" not in pod["status"]
            await self._report(sim, CREATING if is_new else script.state)
            return None
        if sim.running_since is not None and script.run_for is not None:
            endings.append((sim.running_since + script.run_for, script.exit_code))
        if not endings:
            return None
        due, exit_code = min(endings)
        if due > now:
            return due - now
        await self._report(sim, Exited(exit_code, is_torn_down=is_deleted))
        return None

    async def _report(self, sim: _SimulatedPod, state: State) -> None:
        pod = sim.pod
        patch = {
            "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
            "status": status_for(pod, state, format_time(time.time())),
        }
        async with self._writes:
            written = await self._client.patch(PODS, key_of(pod), patch, status=True, kind="strategic")
        sim.reported = state
        if isinstance(state, Running):
            sim.running_since = sim.running_since or time.monotonic()
        if sim.pod is pod:
            sim.pod = written
        sim.changed.set()
