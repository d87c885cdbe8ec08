"""Writes the status of queues and cohorts. `status.py` works out what it should be."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from muster.api.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES
from muster.api.wire import Key
from muster.controllers.queues.status import QueueKey, QueueSources, status_step
from muster.controllers.writer import EventPoster, Writer
from muster.kube.queue import WorkQueue
from muster.scheduler.quota.tree import Charge

STATUS_INTERVAL = 0.5


class QueueReconciler:
    """`run_cycle` runs a scheduling cycle, and `catch_up` does so only if one is due."""

    def __init__(
        self,
        sources: QueueSources,
        queue: WorkQueue[Key | QueueKey],
        run_cycle: Callable[[], Awaitable[None]],
        catch_up: Callable[[], None],
        writer: Writer,
        poster: EventPoster,
    ) -> None:
        self._sources, self._queue, self._writer, self._poster = sources, queue, writer, poster
        self._run_cycle, self._catch_up = run_cycle, catch_up
        self._reconfigured = asyncio.Event()
        self._reported: dict[QueueKey, Charge] = {}  # the use that each status was last worked out from

    def note_reconfiguration(self) -> None:
        self._reconfigured.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(STATUS_INTERVAL):
                    await self._reconfigured.wait()
            if self._reconfigured.is_set():
                self._reconfigured.clear()
                await self._run_cycle()
                self._look_at_all()
            else:
                self._look_at_changed()

    async def reconcile(self, queue_key: QueueKey, lazy: bool) -> None:
        self._catch_up()
        self._reported.pop(queue_key, None)
        if used := self._use_of(queue_key):
            self._reported[queue_key] = dict(used)
        if not (step := status_step(self._sources, queue_key, time.time())):
            return
        if step.lazy and not lazy:
            self._queue.add_lazy(queue_key)
            return
        await self._writer.send_all(step.writes)
        if step.notes and (uid := self._uid_of(queue_key)):
            self._poster.post(queue_key.resource, queue_key.key, uid, step.notes)

    def _look_at_all(self) -> None:
        config_store = self._sources.config
        for resource, names in ((CLUSTER_QUEUES, config_store.cluster_queues), (COHORTS, config_store.cohorts)):
            for name in names:
                self._queue.add_first(QueueKey(resource, Key("", name)))
        for key in config_store.local_queues:
            self._queue.add(QueueKey(LOCAL_QUEUES, key))

    def _look_at_changed(self) -> None:
        """Counts and use change with every Workload, so they are gathered and written now and then."""
        state = self._sources.scheduler.state
        counted, self._sources.counts.changed = self._sources.counts.changed, set()
        for key in counted:
            self._queue.add_lazy(QueueKey(LOCAL_QUEUES if key.namespace else CLUSTER_QUEUES, key))
        in_use = (
            *(QueueKey(CLUSTER_QUEUES, Key("", name)) for name in state.ledger.used),
            *(QueueKey(LOCAL_QUEUES, key) for key in state.ledger.used_locally),
            *(QueueKey(COHORTS, Key("", name)) for name in state.catalog.cohort_accounts),
        )
        for queue_key in {*in_use, *self._reported}:
            if self._use_of(queue_key) != self._reported.get(queue_key, {}):
                self._queue.add_lazy(queue_key)

    def _use_of(self, queue_key: QueueKey) -> Charge:
        state = self._sources.scheduler.state
        if queue_key.resource is COHORTS:
            account = state.catalog.cohort_accounts.get(queue_key.key.name)
            return account.used if account else {}
        if queue_key.resource is CLUSTER_QUEUES:
            return state.ledger.used.get(queue_key.key.name, {})
        return state.ledger.used_locally.get(queue_key.key, {})

    def _uid_of(self, queue_key: QueueKey) -> str | None:
        config_store, name = self._sources.config, queue_key.key.name
        if queue_key.resource is LOCAL_QUEUES:
            return local.metadata.uid if (local := config_store.local_queues.get(queue_key.key)) else None
        stored = (config_store.cluster_queues if queue_key.resource is CLUSTER_QUEUES else config_store.cohorts).get(
            name
        )
        return stored.metadata.uid if stored else None
