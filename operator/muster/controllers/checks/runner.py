"""Reconciles built-in AdmissionChecks: writes their status, and starts their watches and background work."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from muster.api.admission_check import AdmissionCheck
from muster.api.conditions import with_condition
from muster.api.resources import ADMISSION_CHECKS, Resource
from muster.api.wire import Json, Key
from muster.controllers.checks.builtin.check import BuiltinCheck
from muster.controllers.checks.registry import CheckRegistry
from muster.kube.client import Client
from muster.kube.feed import Feed, OnServed
from muster.kube.queue import WorkQueue
from muster.kube.store import OnChange


@dataclass(eq=False)
class CheckRunner:
    _client: Client
    _registry: CheckRegistry
    _checks: Mapping[str, AdmissionCheck]
    _stored: Callable[[Json], None]  # shows the cache a check that has been written
    _recheck_queues: Callable[[], None]  # since faults may have changed
    _make_feed: Callable[[Resource, OnChange, OnServed], Feed]

    def __post_init__(self) -> None:
        self._queue: WorkQueue[str] = WorkQueue("checks", self._reconcile, workers=2)
        self._tasks = asyncio.TaskGroup()
        self._started: set[BuiltinCheck] = set()

    async def run(self) -> None:
        self._registry.on_report = self._queue.add
        for name in self._registry.by_name:
            self._queue.add(name)
        async with self._tasks:
            await self._queue.run()

    async def _reconcile(self, name: str, _lazy: bool) -> None:
        builtin, check = self._registry.by_name.get(name), self._checks.get(name)
        if not builtin or not check:
            return
        if builtin not in self._started:
            self._start(builtin)
        self._recheck_queues()
        if not self._registry.has_synced(builtin):
            return
        now, fault = time.time(), builtin.fault(check)
        status, reason = builtin.status(check, now), "Misconfigured" if fault else "Active"
        conditions = with_condition(status.conditions, "Active", not fault, reason, fault or "Muster answers it", now)
        status = status.model_copy(update={"conditions": conditions, "observed_generation": check.metadata.generation})
        if status != check.status:
            version = check.metadata.resource_version or ""
            self._stored(await self._client.replace_status(ADMISSION_CHECKS, Key("", name), version, status.to_json()))

    def _start(self, builtin: BuiltinCheck) -> None:
        self._started.add(builtin)
        self._tasks.create_task(builtin.run(self._client))
        for resource in builtin.watches:
            on_served = partial(self._note_served, builtin, resource)
            feed = self._make_feed(resource, partial(builtin.on_event, resource), on_served)
            self._tasks.create_task(feed.run())

    def _note_served(self, builtin: BuiltinCheck, resource: Resource, is_served: bool) -> None:
        self._registry.listed[resource] = is_served
        for name in [name for name, each in self._registry.by_name.items() if each is builtin]:
            self._queue.add(name)
            self._registry.context.requeue_all(name)
