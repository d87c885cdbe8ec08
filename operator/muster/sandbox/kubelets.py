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
        self._lives: dict[Key, _SimulatedPod] = {}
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
            for life in self._lives.values():
                if life.pod["spec"]["nodeName"] == key.name:
                    life.changed.set()

    def _on_pod(self, key: Key, pod: Json | None) -> None:
        life = self._lives.get(key)
        if life is None:
            if pod is not None:
                self._lives[key] = _SimulatedPod(pod)
                self._background.spawn(self._tend(self._lives[key]))
            return
        if pod is None:
            self._lives.pop(key).gone = True
        else:
            life.pod = pod
        life.changed.set()

    async def _tend(self, life: _SimulatedPod) -> None:
        while not life.gone:
            life.changed.clear()
            try:
                next_look = await self._step(life)
            except (ConflictError, NotFoundError):
                next_look = None  # The newer truth is on its way.
            except KubeError as error:
                log.warning("cannot simulate Pod %s: %s", key_of(life.pod), error)
                next_look = RETRY_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(next_look):
                    await life.changed.wait()

    async def _step(self, life: _SimulatedPod) -> float | None:
        """Does what is due. Returns the seconds until more will be, if that depends only on time."""
        pod = life.pod
        if not self.sees_ready(pod["spec"]["nodeName"]):
            return None
        if has_ended(pod):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                async with self._writes:
                    await self._client.delete(PODS, key_of(pod), uid=pod["metadata"]["uid"], grace_seconds=0)
            return None
        if isinstance(life.reported, Exited):
            await self._report(life, Exited(life.reported.code))
            return None
        script, now = Script.of(pod), time.monotonic()
        endings: list[tuple[float, int]] = []
        is_deleted = "deletionTimestamp" in pod["metadata"]
        if is_deleted:
            life.stopping_since = life.stopping_since or now
            endings.append((life.stopping_since + script.stop_after, script.stop_exit_code))
        elif life.reported != script.state:
            is_new = isinstance(script.state, Running) and "containerStatuses" not in pod["status"]
            await self._report(life, CREATING if is_new else script.state)
            return None
        if life.running_since is not None and script.run_for is not None:
            endings.append((life.running_since + script.run_for, script.exit_code))
        if not endings:
            return None
        due, exit_code = min(endings)
        if due > now:
            return due - now
        await self._report(life, Exited(exit_code, is_torn_down=is_deleted))
        return None

    async def _report(self, life: _SimulatedPod, state: State) -> None:
        pod = life.pod
        patch = {
            "metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]},
            "status": status_for(pod, state, format_time(time.time())),
        }
        async with self._writes:
            written = await self._client.patch(PODS, key_of(pod), patch, status=True, kind="strategic")
        life.reported = state
        if isinstance(state, Running):
            life.running_since = life.running_since or time.monotonic()
        if life.pod is pod:
            life.pod = written
        life.changed.set()
