"""A fresh control plane with one system under test, and the meters on it. `loads` says what is run.

Two things differ from a cluster as it comes. The Job controller's and the scheduler's request rates are lifted, or a
burst would measure their 20 and 50 requests a second. Only one load has webhooks, as Kueue runs without its own.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from muster.api.crds import crds as own_crds
from muster.api.resources import (
    CLUSTER_QUEUES,
    FLAVORS,
    GROUP,
    JOBS,
    LOCAL_QUEUES,
    NAMESPACES,
    NODES,
    TOPOLOGIES,
    VERSION,
    Resource,
)
from muster.api.wire import Json, Key
from muster.kube.client import Client
from muster.kube.watch import Watch
from muster.sandbox import manifests
from muster.sandbox.background import Background
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.errors import SandboxError
from muster.sandbox.fleet import HOSTNAME_LABEL, RACK_LABEL, Fleet
from muster.sandbox.job_view import condition_of
from muster.sandbox.operator_process import OperatorProcess, register_webhooks, wait_for_webhooks
from muster.sandbox.processes import Component
from tests.harness.control_plane import HarnessControlPlane

QUEUES = 10
SUBMITTERS = 16
QUIET_SECONDS = 3
LIFTED_QPS = 2000
RACK_SIZE = 32


@dataclass(frozen=True)
class System:
    """This checkout of Muster. Kueue is given the same objects, under its own `group`."""

    name: str = "Muster"

    group: str = GROUP
    version: str = VERSION
    crds: tuple[Json, ...] = ()

    async def install(self, plane: ControlPlane, client: Client) -> Component:
        """Returns its operator, not yet started."""
        return OperatorProcess(plane.group, plane.operator_kubeconfig)


class Rig:
    def __init__(
        self, system: System, operator: Component, plane: HarnessControlPlane, client: Client, background: Background
    ) -> None:
        self.system, self.plane, self.client, self.background = system, plane, client, background
        self.released: dict[Key, float] = {}  # when each Job was first seen unsuspended
        self.preempted: set[Key] = set()  # suspended again after that
        self.complete: set[Key] = set()
        self.operator = operator

    async def furnish(
        self,
        nodes: int,
        quota: int,
        tenants: Iterable[str] = (),
        *,
        webhooks: bool = False,
        topology: bool = False,
        **queue_spec: object,
    ) -> None:
        """Nodes of eight GPUs, and ten queues of `quota` GPUs that every tenant may use. Then the operator starts."""
        await self.create_all(NODES, Fleet.from_flags([f"h100={nodes}x8"], RACK_SIZE).nodes())
        await self.create_all(NAMESPACES, [manifests.manifest(NAMESPACES, name) for name in tenants])
        names = [f"q{index}" for index in range(QUEUES)]
        levels = [{"nodeLabel": label} for label in (RACK_LABEL, HOSTNAME_LABEL)]
        await self.create_own(TOPOLOGIES, [manifests.manifest(TOPOLOGIES, "racks", spec={"levels": levels})])
        await self.create_own(FLAVORS, [manifests.flavor("h100", **({"topologyName": "racks"} if topology else {}))])
        queues = [manifests.cluster_queue(name, {"h100": quota}, **queue_spec) for name in names]
        await self.create_own(CLUSTER_QUEUES, queues)
        local_queues = [
            manifests.local_queue(name) | {"metadata": {"name": name, "namespace": tenant}}
            for name in names
            for tenant in ("default", *tenants)
        ]
        await self.create_own(LOCAL_QUEUES, local_queues)
        await self.operator.start(*(await register_webhooks(self.client) if webhooks else ()))
        if webhooks:
            await wait_for_webhooks(self.client)
        await self.until(self._has_written_status, "the operator has not written the queues' status")
        await self.settle()
        await self.background.follow(Watch(self.client, JOBS, self._note_job))

    def jobs(self, count: int, *, pods: int = 1, gpus: int = 1, stem: str = "j", tenant: str = "default") -> list[Json]:
        template, label = {"spec": manifests.gpu_pod_spec(gpus)}, f"{self.system.group}/queue-name"
        return [
            manifests.queued_job("", "", pods, template)
            | {"metadata": {"name": f"{stem}{index}", "namespace": tenant, "labels": {label: f"q{index % QUEUES}"}}}
            for index in range(count)
        ]

    async def create_all(self, resource: Resource, objects: Iterable[Json]) -> None:
        remaining = iter(objects)

        async def submit() -> None:
            for obj in remaining:
                await self.client.create(resource, obj)

        await asyncio.gather(*(submit() for _ in range(SUBMITTERS)))

    async def until(self, holds: Callable[[], object], otherwise: str, patience: float = 600) -> None:
        deadline = time.monotonic() + patience
        while not holds():
            self.operator.require_alive()
            self.background.raise_failure()
            if time.monotonic() > deadline:
                raise SandboxError(f"after {patience:g} s {otherwise}:\n{self.operator.log_tail()}")
            await asyncio.sleep(0.02)

    async def settle(self) -> None:
        """Returns once the operator has stopped writing."""
        while True:
            offset = self.audit_offset()
            await asyncio.sleep(QUIET_SECONDS)
            self.operator.require_alive()
            if not self.writes(offset):
                return

    def audit_offset(self) -> int:
        return self.plane.audit_log.stat().st_size

    def writes(self, since: int = 0) -> int:
        return len(self.plane.operator_writes(since))

    @contextmanager
    def probing(self) -> Iterator[list[float]]:
        """The seconds that each call of Muster's /healthz takes. It answers from the loop that does all the work."""
        times: list[float] = []
        done = threading.Event()

        def probe() -> None:
            while isinstance(self.operator, OperatorProcess) and not done.wait(0.05):
                connection, began = HTTPConnection(self.operator.address), time.monotonic()
                with suppress(OSError):  # it is being restarted
                    connection.request("GET", "/healthz")
                    connection.getresponse().read()
                    times.append(time.monotonic() - began)
                connection.close()

        thread = threading.Thread(target=probe, daemon=True)
        thread.start()
        try:
            yield times
        finally:
            done.set()

    async def create_own(self, kind: Resource, objects: Iterable[Json]) -> None:
        """Creates objects of one of Muster's kinds as the system's own."""
        resource = Resource(self.system.group, self.system.version, kind.plural, kind.kind, kind.namespaced)
        await self.create_all(resource, (obj | {"apiVersion": resource.api_version} for obj in objects))

    def _has_written_status(self) -> bool:
        return any(write["objectRef"]["resource"] == CLUSTER_QUEUES.plural for write in self.plane.operator_writes())

    def _note_job(self, key: Key, job: Json | None) -> None:
        if job and not job["spec"]["suspend"]:
            self.released.setdefault(key, time.monotonic())
        elif job and key in self.released:
            self.preempted.add(key)
        if job and condition_of(job, "Complete"):
            self.complete.add(key)


class Meter:
    """What has been spent since it was made."""

    def __init__(self, rig: Rig) -> None:
        self._rig, self._began, self._offset = rig, time.monotonic(), rig.audit_offset()
        self._before = self._cpu_seconds()

    def per_job(self, jobs: int) -> dict[str, float]:
        return {
            "jobs_per_s": jobs / (time.monotonic() - self._began),
            **{f"{part}_ms_per_job": 1000 * seconds / jobs for part, seconds in self._spent().items()},
            "writes_per_job": self._rig.writes(self._offset) / jobs,
            "memory_mb": memory_mb(self._rig.operator),
        }

    def at_rest(self) -> dict[str, float]:
        share = self._spent()["operator"] / (time.monotonic() - self._began)
        return {"rest_cpu_percent": 100 * share, "rest_writes": self._rig.writes(self._offset)}

    def _spent(self) -> dict[str, float]:
        return {part: seconds - self._before[part] for part, seconds in self._cpu_seconds().items()}

    def _cpu_seconds(self) -> dict[str, float]:
        plane = self._rig.plane
        parts = {
            "operator": [self._rig.operator],
            "server": [plane.apiserver, plane.etcd],
            "controllers": [each for each in (plane.controller_manager, plane.scheduler) if each.running],
        }
        return {part: sum(map(cpu_seconds, processes)) for part, processes in parts.items() if processes}


def cpu_seconds(process: Component) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def memory_mb(process: Component) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@asynccontextmanager
async def open_rig(system: System, *, pods: bool = False) -> AsyncIterator[Rig]:
    """Without `pods` no Job controller or scheduler runs, so a released Job costs nothing more."""
    async with (
        HarnessControlPlane.running(system.crds or own_crds(), qps=LIFTED_QPS) as plane,
        await Client.connect(plane.kubeconfig) as client,
        Background() as background,
    ):
        if not pods:
            plane.controller_manager.kill()
            plane.scheduler.kill()
        yield Rig(system, await system.install(plane, client), plane, client, background)
