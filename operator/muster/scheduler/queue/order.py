"""Whose turn is next: among the bands of one line, and among lines."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from itertools import count
from math import inf

from muster.api.wire import Key
from muster.scheduler.attempt import Turns
from muster.scheduler.config import ClusterQueueInfo, PreemptionScope
from muster.scheduler.queue.past_use import PastUses
from muster.scheduler.queue.pending import EquivalenceClass, PendingQueue, Position, Precedence
from muster.scheduler.reasons import Behind
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo

Claim = tuple[tuple[float, ...], float, float, Key]


class Order:
    def __init__(self, state: SchedulerState, turns: Turns, past_uses: PastUses) -> None:
        self._state, self._lines, self._turns, self._past_uses = state, state.lines, turns, past_uses

    def serve(self) -> None:
        """Gives a turn to every band that is awake, while turns last. Bands that this wakes are for the next call."""
        lines = sorted(self._lines.awake, key=lambda line: line.queue)
        walks = [self._walk(line) for line in lines]
        self._lines.awake = set()
        if len(walks) == 1:
            for _ in walks[0]:
                if self._turns.are_spent:
                    self._lines.awake.update(lines)
                    break
            return
        gates = self._turns.gates
        heads = ((index, band) for index, walk in enumerate(walks) if (band := next(walk, None)))
        heap = [(self._claim(band), index, band, gates.version) for index, band in heads]
        heapify(heap)
        while heap and not self._turns.are_spent:
            claim, index, band, version = heappop(heap)
            # Claims only weaken as others are admitted, so a stale one is put back, never skipped.
            if heap and version != gates.version and self._is_due(band) and (fresh := self._claim(band)) > claim:
                heappush(heap, (fresh, index, band, gates.version))
            elif following := next(walks[index], None):
                heappush(heap, (self._claim(following), index, following, gates.version))
        self._lines.awake.update(lines[index] for _, index, _, _ in heap)

    def _walk(self, line: PendingQueue) -> Iterator[EquivalenceClass]:
        """Yields each band just before its turn, which it takes when the walk is resumed."""
        queue = self._state.catalog.queues.get(line.queue)
        strict = bool(queue and queue.strict)
        # The ticket decides only for a stale entry, which takes no turn.
        tickets, position = count(), self.position
        entering = line.awake
        if strict:
            entering = entering | {band for band in line.bands if not (band.waiting and band.waiting.rejected)}
        heap = [(position(band), next(tickets), band) for band in entering]
        heapify(heap)

        def enter(band: EquivalenceClass) -> None:
            heappush(heap, (position(band), next(tickets), band))

        barrier: Precedence | None = None
        while True:
            let_in = self._first_let_in(line) if line.behind and not strict else None
            if let_in and (not heap or position(let_in) < heap[0][0]):
                enter(let_in)
            if not heap:
                return
            (ordinary, _, precedence), _, band = heappop(heap)
            if not band.members or not (strict or self._is_due(band)):
                continue
            if position(band)[2] > precedence:
                enter(band)
            elif ordinary and barrier and precedence > barrier:
                if band in line.awake or not band.waiting or band.waiting.code != Behind.code:
                    self._turns.hold_behind(band)
            else:
                yield band
                if not band.members:  # another line has preempted its run, which woke this line anew
                    return
                if not (strict or self._is_due(band)):  # another line has taken what had opened its gate
                    continue
                key = band.first
                if self._turns.take(band) and strict:
                    barrier = min(precedence, barrier or precedence)
                for moved in dict.fromkeys([band, self._lines.band_of(key)]):
                    if moved and moved in line.awake:
                        enter(moved)

    def _first_let_in(self, line: PendingQueue) -> EquivalenceClass | None:
        firsts: dict[Key, tuple[Position, EquivalenceClass]] = {}  # Past use is the same for all bands of a LocalQueue.
        for gate in filter(self._turns.gates.is_open, line.behind):
            for band in line.behind[gate]:
                position, first = band.position or self._settled_position(band), firsts.get(band.local_queue)
                if not first or position < first[0]:
                    firsts[band.local_queue] = position, band
        bands = [band for _, band in firsts.values()]
        return bands[0] if len(bands) == 1 else min(bands, key=self.position, default=None)

    def _is_due(self, band: EquivalenceClass) -> bool:
        if band.gates:
            return self._turns.gates.is_any_open(band.gates)
        queue = self._state.catalog.queues.get(band.line.queue)
        return band in band.line.awake or bool(band.members and queue and queue.strict)

    def position(self, band: EquivalenceClass) -> Position:
        """What a line is sorted by: kept room; the LocalQueue that has used least, where that counts; priority, age."""
        position, catalog = band.position or self._settled_position(band), self._state.catalog
        queue = catalog.queues.get(band.line.queue)
        if not (queue and queue.orders_by_past_use):
            return position
        ordinary, priority, (_, rank) = position
        share = self._past_uses.share(band.local_queue, catalog.accounts[queue.name].pool(), self._state.now)
        weight = catalog.local_queues[band.local_queue].weight
        return ordinary, priority, (share / weight if weight else inf, rank)

    def _settled_position(self, band: EquivalenceClass) -> Position:
        """The part that changes only with the band's first member."""
        queue, waiter = self._state.catalog.queues.get(band.line.queue), self._lines.waiters[band.first]
        # Whoever passed a higher priority here, by aging or by having used less, would be evicted by it at once.
        priority_first = bool(queue and not queue.strict and queue.preemption.within_queue is not PreemptionScope.NEVER)
        keeps_room = waiter.nomination and (waiter.nomination.preempting or not priority_first)
        band.position = not keeps_room, -waiter.priority if priority_first else 0, (0.0, self._lines.rank(band))
        return band.position

    def _claim(self, band: EquivalenceClass) -> Claim:
        """Between lines: who stays within quota, or has the smallest share; then priority and age."""
        waiter = self._lines.waiters[band.first]
        queue = self._turns.queue_for(band, waiter) if band.line.queue else None
        if not isinstance(queue, ClusterQueueInfo):
            return (), 0.0, 0.0, waiter.key
        earned = queue.priority_per_hour * (self._state.now - waiter.submitted) / 3600
        return self._borrowing(band, waiter, queue), -(waiter.priority + earned), waiter.submitted, waiter.key

    def _borrowing(self, band: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> tuple[float, ...]:
        account = self._state.catalog.accounts[queue.name]
        if not account.parent:
            return ()
        self._turns.menu(band, waiter, queue)
        charges = band.least_charges
        charge = next(filter(account.admits, charges), charges[0] if charges else None)
        if not charge or not (levels := account.levels_borrowed(charge)):
            return ()
        if not self._state.catalog.shares_fairly(account):
            return (levels,)
        account.charge_all(charge)
        shares = tuple(step.share() for step in account.lineage())[-2::-1]
        account.charge_all(charge, -1)
        return shares
