"""Writes the status of queues and cohorts. `queue_status` works out what it should be."""

import asyncio
import time
from contextlib import suppress

from muster.api.resources import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES
from muster.api.wire import Key
from muster.cache.cycles import Passes
from muster.cache.desk import Desk
from muster.controllers.queues.status import Subject, status_step
from muster.controllers.workload.notices import Notices
from muster.controllers.workload.writer import Writer
from muster.kube.queue import WorkQueue
from muster.scheduler.quota.tree import Charge

STATUS_INTERVAL = 0.5


class QueueReconciler:
    def __init__(
        self, desk: Desk, queue: WorkQueue[Key | Subject], passes: Passes, writer: Writer, notices: Notices
    ) -> None:
        self._desk, self._queue, self._passes, self._writer, self._notices = desk, queue, passes, writer, notices
        self._reconfigured = asyncio.Event()
        self._reported: dict[Subject, Charge] = {}  # the use that each status was last worked out from

    def note_reconfiguration(self) -> None:
        self._reconfigured.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(STATUS_INTERVAL):
                    await self._reconfigured.wait()
            if self._reconfigured.is_set():
                self._reconfigured.clear()
                await self._passes.run_one()
                self._look_at_all()
            else:
                self._look_at_changed()

    async def reconcile(self, subject: Subject, lazy: bool) -> None:
        self._passes.catch_up()
        self._reported.pop(subject, None)
        if used := self._use_of(subject):
            self._reported[subject] = dict(used)
        if not (step := status_step(self._desk, subject, time.time())):
            return
        if step.lazy and not lazy:
            self._queue.add_lazy(subject)
            return
        await self._writer.send_all(step.writes)
        if step.notes and (uid := self._uid_of(subject)):
            self._notices.post(subject.resource, subject.key, uid, step.notes)

    def _look_at_all(self) -> None:
        directory = self._desk.cache.directory
        for resource, names in ((CLUSTER_QUEUES, directory.cluster_queues), (COHORTS, directory.cohorts)):
            for name in names:
                self._queue.add_first(Subject(resource, Key("", name)))
        for key in directory.local_queues:
            self._queue.add(Subject(LOCAL_QUEUES, key))

    def _look_at_changed(self) -> None:
        """Counts and use change with every Workload, so they are gathered and written now and then."""
        state = self._desk.scheduler.state
        counted, self._desk.tally.changed = self._desk.tally.changed, set()
        for key in counted:
            self._queue.add_lazy(Subject(LOCAL_QUEUES if key.namespace else CLUSTER_QUEUES, key))
        in_use = (
            *(Subject(CLUSTER_QUEUES, Key("", name)) for name in state.ledger.used),
            *(Subject(LOCAL_QUEUES, key) for key in state.ledger.used_locally),
            *(Subject(COHORTS, Key("", name)) for name in state.catalog.cohort_accounts),
        )
        for subject in {*in_use, *self._reported}:
            if self._use_of(subject) != self._reported.get(subject, {}):
                self._queue.add_lazy(subject)

    def _use_of(self, subject: Subject) -> Charge:
        state = self._desk.scheduler.state
        if subject.resource is COHORTS:
            account = state.catalog.cohort_accounts.get(subject.key.name)
            return account.used if account else {}
        if subject.resource is CLUSTER_QUEUES:
            return state.ledger.used.get(subject.key.name, {})
        return state.ledger.used_locally.get(subject.key, {})

    def _uid_of(self, subject: Subject) -> str | None:
        directory, name = self._desk.cache.directory, subject.key.name
        if subject.resource is LOCAL_QUEUES:
            return local.metadata.uid if (local := directory.local_queues.get(subject.key)) else None
        stored = (directory.cluster_queues if subject.resource is CLUSTER_QUEUES else directory.cohorts).get(name)
        return stored.metadata.uid if stored else None
