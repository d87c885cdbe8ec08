"""Stops and deletes the Pods that no job's controller will. It needs no Workload, so it also serves deleted jobs."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from muster.api.duration import parse_duration
from muster.api.queues import ClusterQueueSpec
from muster.api.wire import Key
from muster.cache.changes import Timer
from muster.cache.notices import Notice, notices
from muster.cache.objects import Cache
from muster.controllers.podgroup.lost_nodes import force_delete, removal_times
from muster.controllers.podgroup.phases import GROUP_DELETED
from muster.controllers.podgroup.stops import finish_stops, remove
from muster.controllers.writer import EventPoster, Writer
from muster.kube.writes import Step
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Evict
from muster.scheduler.reasons import stop_code

log = logging.getLogger(__name__)

_DEFAULTS = ClusterQueueSpec()


@dataclass
class PodCleanup:
    cache: Cache
    scheduler: Scheduler
    writer: Writer
    poster: EventPoster
    requeue: Callable[[Key, Timer], None]
    _told: dict[Key, set[Notice]] = field(default_factory=dict)

    async def evict_ownerless(self, key: Key, eviction: Evict) -> None:
        members = (member for member in self.cache.members_of(key) if member.is_active)
        await self._send(remove(members, stop_code(eviction.reason), eviction.reason.words(), time.time()))

    async def finish_stops(self, key: Key) -> bool:
        """Returns whether it wrote anything."""
        members = self.cache.members_of(key)
        if all(member.is_active and member.stopped_at is None for member in members):
            return False
        timer = Timer(time.time())
        step = finish_stops(members, self._longest_grace(key), partial(self._is_awaited, key), timer)
        self.requeue(key, timer)
        await self._send(step)
        return bool(step)

    async def without_workload(self, key: Key) -> None:
        """The Pods of a deleted job stay charged, even on a lost node. Plain Pods can come before their PodGroup."""
        cache, timer = self.cache, Timer(time.time())
        lost = removal_times(cache.members_of(key), cache.nodes, cache.timeouts)
        step = force_delete([member for due_at, member in lost if timer.due(due_at)])
        self.requeue(key, timer)
        if step:
            await self._send(step)
            log.info(step.notes[0].message, extra={"workload": str(key), "reason": step.notes[0].reason})
        told, current = self._told.pop(key, set()), list(notices(cache, key))
        for notice in current:
            self._told.setdefault(key, set()).add(notice)
            if notice not in told:
                self.poster.post(notice.resource, notice.key, notice.uid, [notice.event])
        await self._send(remove(cache.orphans(key), GROUP_DELETED, "its PodGroup was deleted", time.time()))

    async def _send(self, step: Step | None) -> None:
        if step:
            await self.writer.send_all(step.writes)

    def _is_awaited(self, key: Key) -> bool:
        """Whether anybody waits in the run's cohort tree, or is nominated for its nodes."""
        state = self.scheduler.state
        if not (run := state.ledger.runs.get(key)):
            return False
        account, nodes = state.catalog.accounts.get(run.holding.queue), {each.node for each in run.holding.occupants}
        if account and any(map(state.pending.has_waiters, state.catalog.accounts_beside(account))):
            return True
        return any(nominated.nodes & nodes for nominated in state.nominations.all())

    def _longest_grace(self, key: Key) -> int:
        run = self.scheduler.state.ledger.runs.get(key)
        queue = self.cache.config.cluster_queues.get(run.holding.queue) if run else None
        # With no grace at all, a Pod would be removed while it may still run.
        return max(1, int(parse_duration((queue.spec if queue else _DEFAULTS).max_grace_period)))
