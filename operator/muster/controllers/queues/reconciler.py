"""Writes the status of queues and cohorts. `queue_status` works out what it should be."""

import asyncio
import time
from contextlib import suppress

from muster.api.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES
from muster.api.wire import Key
from muster.controllers.queues.status import QueueKey, status_step
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.controllers.scheduling_loop import SchedulingLoop
from muster.controllers.writer import EventPoster, Writer
from muster.kube.queue import WorkQueue
from muster.scheduler.quota.tree import Charge

STATUS_INTERVAL = 0.5


class QueueReconciler:
    def __init__(
        self,
        feed: SchedulerFeed,
        queue: WorkQueue[Key | QueueKey],
        loop: SchedulingLoop,
        writer: Writer,
        poster: EventPoster,
    ) -> None:
        self._feed, self._queue, self._loop, self._writer, self._poster = feed, queue, loop, writer, poster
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
                await self._loop.run_one()
                self._look_at_all()
            else:
                self._look_at_changed()

    async def reconcile(self, subject: QueueKey, lazy: bool) -> None:
        self._loop.catch_up()
        self._reported.pop(subject, None)
        if used := self._use_of(subject):
            self._reported[subject] = dict(used)
        if not (step := status_step(self._feed, subject, time.time())):
            return
        if step.lazy and not lazy:
            self._queue.add_lazy(subject)
            return
        await self._writer.send_all(step.writes)
        if step.notes and (uid := self._uid_of(subject)):
            self._poster.post(subject.resource, subject.key, uid, step.notes)

    def _look_at_all(self) -> None:
        directory = self._feed.cache.config
        for resource, names in ((CLUSTER_QUEUES, directory.cluster_queues), (COHORTS, directory.cohorts)):
            for name in names:
                self._queue.add_first(QueueKey(resource, Key("", name)))
        for key in directory.local_queues:
            self._queue.add(QueueKey(LOCAL_QUEUES, key))

    def _look_at_changed(self) -> None:
        """Counts and use change with every Workload, so they are gathered and written now and then."""
        state = self._feed.scheduler.state
        counted, self._feed.tally.changed = self._feed.tally.changed, set()
        for key in counted:
            self._queue.add_lazy(QueueKey(LOCAL_QUEUES if key.namespace else CLUSTER_QUEUES, key))
        in_use = (
            *(QueueKey(CLUSTER_QUEUES, Key("", name)) for name in state.ledger.used),
            *(QueueKey(LOCAL_QUEUES, key) for key in state.ledger.used_locally),
            *(QueueKey(COHORTS, Key("", name)) for name in state.catalog.cohort_accounts),
        )
        for subject in {*in_use, *self._reported}:
            if self._use_of(subject) != self._reported.get(subject, {}):
                self._queue.add_lazy(subject)

    def _use_of(self, subject: QueueKey) -> Charge:
        state = self._feed.scheduler.state
        if subject.resource is COHORTS:
            account = state.catalog.cohort_accounts.get(subject.key.name)
            return account.used if account else {}
        if subject.resource is CLUSTER_QUEUES:
            return state.ledger.used.get(subject.key.name, {})
        return state.ledger.used_locally.get(subject.key, {})

    def _uid_of(self, subject: QueueKey) -> str | None:
        directory, name = self._feed.cache.config, subject.key.name
        if subject.resource is LOCAL_QUEUES:
            return local.metadata.uid if (local := directory.local_queues.get(subject.key)) else None
        stored = (directory.cluster_queues if subject.resource is CLUSTER_QUEUES else directory.cohorts).get(name)
        return stored.metadata.uid if stored else None
