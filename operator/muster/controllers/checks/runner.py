"""Does the I/O of built-in checks: writes their status, and runs a judge's watches once it has a check to answer."""

import asyncio
import time
from collections.abc import Callable, Mapping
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


class CheckRunner:
    """`stored` shows the cache a check that has been written, and `recheck_queues` that faults may have changed."""

    def __init__(
        self,
        client: Client,
        registry: CheckRegistry,
        checks: Mapping[str, AdmissionCheck],
        stored: Callable[[Json], None],
        recheck_queues: Callable[[], None],
        make_feed: Callable[[Resource, OnChange, OnServed], Feed],
    ) -> None:
        self._client, self._registry, self._checks = client, registry, checks
        self._stored, self._recheck_queues, self._make_feed = stored, recheck_queues, make_feed
        self._queue: WorkQueue[str] = WorkQueue("checks", self._reconcile, workers=2)
        self._tasks = asyncio.TaskGroup()
        self._started: set[BuiltinCheck] = set()

    async def run(self) -> None:
        self._registry.on_report = self._queue.add
        for name in self._registry.seated:
            self._queue.add(name)
        async with self._tasks:
            await self._queue.run()

    async def _reconcile(self, name: str, _lazy: bool) -> None:
        judge, check = self._registry.seated.get(name), self._checks.get(name)
        if not judge or not check:
            return
        if judge not in self._started:
            self._start(judge)
        self._recheck_queues()
        if not self._registry.is_informed(judge):
            return
        now, fault = time.time(), judge.fault(check)
        status, reason = judge.status(check, now), "Misconfigured" if fault else "Active"
        conditions = with_condition(status.conditions, "Active", not fault, reason, fault or "Muster answers it", now)
        status = status.model_copy(update={"conditions": conditions, "observed_generation": check.metadata.generation})
        if status != check.status:
            version = check.metadata.resource_version or ""
            self._stored(await self._client.replace_status(ADMISSION_CHECKS, Key("", name), version, status.to_json()))

    def _start(self, judge: BuiltinCheck) -> None:
        self._started.add(judge)
        self._tasks.create_task(judge.run(self._client))
        for resource in judge.watches:
            on_served = partial(self._note_served, judge, resource)
            feed = self._make_feed(resource, partial(judge.on_event, resource), on_served)
            self._tasks.create_task(feed.run())

    def _note_served(self, judge: BuiltinCheck, resource: Resource, is_served: bool) -> None:
        self._registry.followed[resource] = is_served
        for name in [name for name, seated in self._registry.seated.items() if seated is judge]:
            self._queue.add(name)
            self._registry.context.requeue_all(name)
