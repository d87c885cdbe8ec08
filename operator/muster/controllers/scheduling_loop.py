"""Runs a scheduling cycle after a change or when a timer is due, and puts what it decides in the work queue."""

import asyncio
import time

from prometheus_client import Histogram

from muster.api.wire import Key
from muster.cache.pending_decisions import preemptor_of
from muster.controllers.queues.status import QueueKey
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.kube.queue import WorkQueue
from muster.scheduler.decisions import Admit, Explain
from muster.scheduler.reasons import AwaitingDryRun

FEED_SLICE = 500  # Workloads read between two turns of the event loop
PASS_DURATION = Histogram(
    "muster_pass_duration_seconds",
    "Time that one scheduling cycle takes.",
    buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 2, 10),
)


class SchedulingLoop:
    def __init__(self, feed: SchedulerFeed, queue: WorkQueue[Key | QueueKey]) -> None:
        self._feed, self._queue = feed, queue
        self._due = asyncio.Event()
        self._victims: dict[Key, set[Key]] = {}

    def ask(self) -> None:
        self._due.set()

    def feed_again(self, key: Key) -> None:
        self._feed.unfed[key] = None
        self.ask()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            alarm = self._feed.next_alarm()
            timer = None if alarm is None else loop.call_later(max(alarm - time.time(), 0.001), self.ask)
            await self._due.wait()
            if timer:
                timer.cancel()
            await self.run_one()
            await asyncio.sleep(0)

    async def run_one(self) -> None:
        while len(self._feed.unfed) > FEED_SLICE:
            self._feed.update(time.time(), FEED_SLICE)
            await asyncio.sleep(0)
        self._decide()

    def catch_up(self) -> None:
        """No step is taken on a plan that the scheduler would already change."""
        if self._due.is_set() and len(self._feed.unfed) <= FEED_SLICE:
            self._decide()

    def wake_followers(self, key: Key) -> None:
        """Requeues the victims that waited for this Workload's nomination, and those that waited for its shrink."""
        if not self._feed.decisions.has_nomination(key):
            for victim in self._victims.pop(key, ()):
                self._queue.add_first(victim)
        for waiter in self._feed.decisions.shrinks.released_by(key):
            self._queue.add_first(waiter)

    def _decide(self) -> None:
        self._due.clear()
        with PASS_DURATION.time():
            decisions = self._feed.decide(time.time())
        for decision in decisions:
            if isinstance(decision, Explain):
                for key in decision.keys:
                    self._queue.add_lazy(key)
                if decision.waiting.code == AwaitingDryRun.code:
                    for key in filter(self._feed.scheduler.pending.is_first, decision.keys):
                        self._queue.add_first(key)
                continue
            if preemptor := preemptor_of(decision):
                self._victims.setdefault(preemptor, set()).add(decision.key)
            # A Workload that has waited is not made to wait again, behind the bookkeeping of newer ones.
            is_new = isinstance(decision, Admit) and decision.key not in self._feed.cache.workloads
            (self._queue.add if is_new else self._queue.add_first)(decision.key)
