"""The order in which waiting Workloads are tried: within one ClusterQueue, and across ClusterQueues."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from muster.api.wire import Key
from muster.scheduler.attempt import Attempts
from muster.scheduler.config import ClusterQueueInfo, VictimPriorities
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
        """Attempts every active class, while the budget lasts. Classes that this activates are for the next call."""
        pending_queues = sorted(self._pending.active, key=lambda pending_queue: pending_queue.queue)
        iterators = [self._in_order(pending_queue) for pending_queue in pending_queues]
        self._pending.active = set()
        if len(iterators) == 1:
            for _ in iterators[0]:
                if self._attempts.are_spent:
                    self._pending.active.update(pending_queues)
                    break
            return
        prefilters = self._attempts.prefilters
        heads = ((index, eq_class) for index, iterator in enumerate(iterators) if (eq_class := next(iterator, None)))
        heap = [(self._rank(eq_class), index, eq_class, prefilters.version) for index, eq_class in heads]
        heapify(heap)
        while heap and not self._attempts.are_spent:
            rank, index, eq_class, version = heappop(heap)
            # Ranks only get worse as others are admitted, so a stale one is put back, never skipped.
            is_stale = version != prefilters.version
            if heap and is_stale and self._is_due(eq_class) and (fresh := self._rank(eq_class)) > rank:
                heappush(heap, (fresh, index, eq_class, prefilters.version))
            elif following := next(iterators[index], None):
                heappush(heap, (self._rank(following), index, following, prefilters.version))
        self._pending.active.update(pending_queues[index] for _, index, _, _ in heap)

    def _in_order(self, pending_queue: PendingQueue) -> Iterator[EquivalenceClass]:
        """Yields each class just before its attempt, which is made when the iterator is resumed."""
        queue = self._state.catalog.queues.get(pending_queue.queue)
        strict = bool(queue and queue.strict)
        # The ticket decides only for a stale entry, which is not attempted.
        tickets, position = count(), self.position
        entering = pending_queue.active
        if strict:
            entering = entering | {c for c in pending_queue.classes if not (c.waiting and c.waiting.rejected)}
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
                if not eq_class.members:  # another queue preempted its run, which activated this queue anew
                    return
                if not (strict or self._is_due(eq_class)):  # another queue took what its prefilter passed on
                    continue
                key = eq_class.first
                if self._attempts.run(eq_class) and strict:
                    barrier = min(precedence, barrier or precedence)
                for moved in dict.fromkeys([eq_class, self._pending.class_of(key)]):
                    if moved and moved in pending_queue.active:
                        enter(moved)

    def _first_passing(self, pending_queue: PendingQueue) -> EquivalenceClass | None:
        firsts: dict[Key, tuple[Position, EquivalenceClass]] = {}  # A LocalQueue's classes share one past use.
        for prefilter in filter(self._attempts.prefilters.passes, pending_queue.by_prefilter):
            for eq_class in pending_queue.by_prefilter[prefilter]:
                position = eq_class.position or self._settled_position(eq_class)
                first = firsts.get(eq_class.local_queue)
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
        """Within a queue: nominees; the LocalQueue that has used least, where that counts; then priority and age."""
        position, catalog = eq_class.position or self._settled_position(eq_class), self._state.catalog
        queue = catalog.queues.get(eq_class.pending_queue.queue)
        if not (queue and queue.orders_by_past_use):
            return position
        ordinary, priority, (_, rank) = position
        share = self._past_uses.share(eq_class.local_queue, catalog.accounts[queue.name].pool(), self._state.now)
        weight = catalog.local_queues[eq_class.local_queue].weight
        return ordinary, priority, (share / weight if weight else inf, rank)

    def _settled_position(self, eq_class: EquivalenceClass) -> Position:
        """The part that changes only with the class's first member."""
        queue = self._state.catalog.queues.get(eq_class.pending_queue.queue)
        waiter = self._pending.waiters[eq_class.first]
        # Whoever passed a higher priority here, by aging or by having used less, would be evicted by it at once.
        priority_first = bool(
            queue and not queue.strict and queue.preemption.within_queue is not VictimPriorities.NEVER
        )
        is_nominated = waiter.nomination and (waiter.nomination.preempting or not priority_first)
        priority = -waiter.priority if priority_first else 0
        eq_class.position = not is_nominated, priority, (0.0, self._pending.rank(eq_class))
        return eq_class.position

    def _rank(self, eq_class: EquivalenceClass) -> CrossQueueRank:
        """Across queues: who stays within quota, or has the smallest share; then priority and age."""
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
        self._attempts.options_for(eq_class, waiter, queue)
        charges = eq_class.least_charges
        charge = next(filter(account.admits, charges), charges[0] if charges else None)
        if not charge or not (levels := account.levels_borrowed(charge)):
            return ()
        if not self._state.catalog.shares_fairly(account):
            return (levels,)
        account.charge_all(charge)
        shares = tuple(step.share() for step in account.lineage)[-2::-1]
        account.charge_all(charge, -1)
        return shares
