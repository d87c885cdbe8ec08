"""Whose turn is next: among the bands of one line, and among lines."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from muster.api.wire import Key
from muster.scheduler.attempt import Attempts
from muster.scheduler.config import ClusterQueueInfo, PreemptionScope
from muster.scheduler.queue.past_use import PastUses
from muster.scheduler.queue.pending import EquivalenceClass, PendingQueue, Position, Precedence
from muster.scheduler.reasons import Behind
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo

CrossQueueRank = tuple[tuple[float, ...], float, float, Key]


class QueueOrder:
    def __init__(self, state: SchedulerState, attempts: Attempts, past_uses: PastUses) -> None:
        self._state, self._pending, self._attempts, self._past_uses = state, state.pending, attempts, past_uses

    def attempt_active(self) -> None:
        """Gives a turn to every band that is awake, while turns last. Bands that this wakes are for the next call."""
        pending_queues = sorted(self._pending.active, key=lambda pending_queue: pending_queue.queue)
        walks = [self._walk(pending_queue) for pending_queue in pending_queues]
        self._pending.active = set()
        if len(walks) == 1:
            for _ in walks[0]:
                if self._attempts.are_spent:
                    self._pending.active.update(pending_queues)
                    break
            return
        prefilters = self._attempts.prefilters
        heads = ((index, eq_class) for index, walk in enumerate(walks) if (eq_class := next(walk, None)))
        heap = [(self._cross_queue_rank(eq_class), index, eq_class, prefilters.version) for index, eq_class in heads]
        heapify(heap)
        while heap and not self._attempts.are_spent:
            rank, index, eq_class, version = heappop(heap)
            # Claims only weaken as others are admitted, so a stale one is put back, never skipped.
            if (
                heap
                and version != prefilters.version
                and self._is_due(eq_class)
                and (fresh := self._cross_queue_rank(eq_class)) > rank
            ):
                heappush(heap, (fresh, index, eq_class, prefilters.version))
            elif following := next(walks[index], None):
                heappush(heap, (self._cross_queue_rank(following), index, following, prefilters.version))
        self._pending.active.update(pending_queues[index] for _, index, _, _ in heap)

    def _walk(self, pending_queue: PendingQueue) -> Iterator[EquivalenceClass]:
        """Yields each band just before its turn, which it takes when the walk is resumed."""
        queue = self._state.catalog.queues.get(pending_queue.queue)
        strict = bool(queue and queue.strict)
        # The ticket decides only for a stale entry, which takes no turn.
        tickets, position = count(), self.position
        entering = pending_queue.active
        if strict:
            entering = entering | {
                eq_class for eq_class in pending_queue.classes if not (eq_class.waiting and eq_class.waiting.rejected)
            }
        heap = [(position(eq_class), next(tickets), eq_class) for eq_class in entering]
        heapify(heap)

        def enter(eq_class: EquivalenceClass) -> None:
            heappush(heap, (position(eq_class), next(tickets), eq_class))

        barrier: Precedence | None = None
        while True:
            passing = self._first_passing(pending_queue) if pending_queue.by_prefilter and not strict else None
            if passing and (not heap or position(passing) < heap[0][0]):
                enter(passing)
            if not heap:
                return
            (ordinary, _, precedence), _, eq_class = heappop(heap)
            if not eq_class.members or not (strict or self._is_due(eq_class)):
                continue
            if position(eq_class)[2] > precedence:
                enter(eq_class)
            elif ordinary and barrier and precedence > barrier:
                if eq_class in pending_queue.active or not eq_class.waiting or eq_class.waiting.code != Behind.code:
                    self._attempts.hold_behind(eq_class)
            else:
                yield eq_class
                if not eq_class.members:  # another line has preempted its run, which woke this line anew
                    return
                if not (strict or self._is_due(eq_class)):  # another line has taken what had opened its gate
                    continue
                key = eq_class.first
                if self._attempts.run(eq_class) and strict:
                    barrier = min(precedence, barrier or precedence)
                for moved in dict.fromkeys([eq_class, self._pending.class_of(key)]):
                    if moved and moved in pending_queue.active:
                        enter(moved)

    def _first_passing(self, pending_queue: PendingQueue) -> EquivalenceClass | None:
        firsts: dict[Key, tuple[Position, EquivalenceClass]] = {}  # Past use is the same for all bands of a LocalQueue.
        for prefilter in filter(self._attempts.prefilters.passes, pending_queue.by_prefilter):
            for eq_class in pending_queue.by_prefilter[prefilter]:
                position, first = (
                    eq_class.position or self._settled_position(eq_class),
                    firsts.get(eq_class.local_queue),
                )
                if not first or position < first[0]:
                    firsts[eq_class.local_queue] = position, eq_class
        classes = [eq_class for _, eq_class in firsts.values()]
        return classes[0] if len(classes) == 1 else min(classes, key=self.position, default=None)

    def _is_due(self, eq_class: EquivalenceClass) -> bool:
        if eq_class.prefilters:
            return self._attempts.prefilters.any_passes(eq_class.prefilters)
        queue = self._state.catalog.queues.get(eq_class.pending_queue.queue)
        return eq_class in eq_class.pending_queue.active or bool(eq_class.members and queue and queue.strict)

    def position(self, eq_class: EquivalenceClass) -> Position:
        """What a line is sorted by: kept room; the LocalQueue that has used least, where that counts; priority, age."""
        position, catalog = eq_class.position or self._settled_position(eq_class), self._state.catalog
        queue = catalog.queues.get(eq_class.pending_queue.queue)
        if not (queue and queue.orders_by_past_use):
            return position
        ordinary, priority, (_, rank) = position
        share = self._past_uses.share(eq_class.local_queue, catalog.accounts[queue.name].pool(), self._state.now)
        weight = catalog.local_queues[eq_class.local_queue].weight
        return ordinary, priority, (share / weight if weight else inf, rank)

    def _settled_position(self, eq_class: EquivalenceClass) -> Position:
        """The part that changes only with the band's first member."""
        queue, waiter = (
            self._state.catalog.queues.get(eq_class.pending_queue.queue),
            self._pending.waiters[eq_class.first],
        )
        # Whoever passed a higher priority here, by aging or by having used less, would be evicted by it at once.
        priority_first = bool(queue and not queue.strict and queue.preemption.within_queue is not PreemptionScope.NEVER)
        is_nominated = waiter.nomination and (waiter.nomination.preempting or not priority_first)
        eq_class.position = (
            not is_nominated,
            -waiter.priority if priority_first else 0,
            (0.0, self._pending.rank(eq_class)),
        )
        return eq_class.position

    def _cross_queue_rank(self, eq_class: EquivalenceClass) -> CrossQueueRank:
        """Between lines: who stays within quota, or has the smallest share; then priority and age."""
        waiter = self._pending.waiters[eq_class.first]
        queue = self._attempts.queue_for(eq_class, waiter) if eq_class.pending_queue.queue else None
        if not isinstance(queue, ClusterQueueInfo):
            return (), 0.0, 0.0, waiter.key
        earned = queue.priority_per_hour * (self._state.now - waiter.submitted) / 3600
        return self._borrowing(eq_class, waiter, queue), -(waiter.priority + earned), waiter.submitted, waiter.key

    def _borrowing(
        self, eq_class: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo
    ) -> tuple[float, ...]:
        account = self._state.catalog.accounts[queue.name]
        if not account.parent:
            return ()
        self._attempts.flavor_options(eq_class, waiter, queue)
        charges = eq_class.least_charges
        charge = next(filter(account.admits, charges), charges[0] if charges else None)
        if not charge or not (levels := account.levels_borrowed(charge)):
            return ()
        if not self._state.catalog.shares_fairly(account):
            return (levels,)
        account.charge_all(charge)
        shares = tuple(step.share() for step in account.lineage())[-2::-1]
        account.charge_all(charge, -1)
        return shares
