"""Upper bounds on what a waiter could get by evicting, for `gatekeeper`. They follow the rules of `victims`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from msgspec import Struct

from muster.scheduler.config import PreemptionScope
from muster.scheduler.memo import Memo
from muster.scheduler.placement.values import Occupant
from muster.scheduler.quota.runs import Run
from muster.scheduler.quota.tree import Charge, QuotaAccount
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import FlavorResource

Meters = tuple[FlavorResource, ...]


class Claimant(Struct, frozen=True, cache_hash=True):
    """Waiters that want a meter. If `reclaiming`, by a right against another queue that borrows one of those."""

    queue: str
    meter: FlavorResource
    priority: int
    reclaiming: Meters = ()


class Rights:
    """Answers hold until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.most_quota: Memo[Claimant, float] = Memo(self._most_quota)
        self._evictable: dict[str, dict[int, Charge | None]] = {}  # by queue, then by the waiter's priority
        self._claimable: dict[tuple[str, FlavorResource], tuple[int, float]] = {}
        self._asked: dict[tuple[QuotaAccount, FlavorResource], str] = {}
        self._shares: dict[QuotaAccount, dict[QuotaAccount, float]] = {}
        self._borrowers: dict[tuple[QuotaAccount, Meters], list[QuotaAccount]] = {}

    def forget(self, changed_queues: Iterable[str]) -> None:
        """What follows from a queue's own runs is kept for the other queues."""
        for answers in (self.most_quota, self._claimable, self._asked, self._shares, self._borrowers):
            answers.clear()
        for queue in changed_queues:
            self._evictable.pop(queue, None)

    def soon_free(self, queue: str, meter: FlavorResource) -> int:
        return (self._claimable.get((queue, meter)) or self._claimable_for(queue, meter))[0]

    def has_own_runs(self, queue: str, priority: int) -> bool:
        return self._own_charge(queue, priority) is not None

    def _most_quota(self, claimant: Claimant) -> float:
        queue, meter = claimant.queue, claimant.meter
        if claimant.reclaiming and not self._others_borrow(queue, claimant.reclaiming):
            return -inf
        own = self._own_charge(queue, claimant.priority)
        free, by_right = self._claimable.get((queue, meter)) or self._claimable_for(queue, meter)
        return (own.get(meter, 0) if own else 0) + (by_right if claimant.reclaiming or by_right > free else free)

    def _others_borrow(self, queue: str, meters: Meters) -> bool:
        account = self._state.catalog.accounts[queue]
        key = account.root, meters
        if (borrowers := self._borrowers.get(key)) is None:
            tree = self._state.catalog.accounts_beside(account).values()
            borrowers = self._borrowers[key] = list(islice((a for a in tree if any(map(a.borrowed, meters))), 2))
        return bool(borrowers) and borrowers != [account]

    def _own_charge(self, queue: str, priority: int) -> Charge | None:
        known = self._evictable.get(queue) or self._evictable.setdefault(queue, {})
        if priority not in known:
            runs = list(self._own_runs(queue, priority))
            total: dict[FlavorResource, int] = {}
            for run in runs:
                for meter, amount in run.holding.charge.items():
                    total[meter] = total.get(meter, 0) + amount
            known[priority] = total if runs else None
        return known[priority]

    def own_occupants(self, queue: str, priority: int) -> list[Occupant]:
        return [occupant for run in self._own_runs(queue, priority) for occupant in run.holding.occupants]

    def _own_runs(self, queue: str, priority: int) -> Iterator[Run]:
        """At least those that a waiter may evict in its own queue."""
        reach = self._state.catalog.queues[queue].preemption.within_queue
        below = {
            PreemptionScope.NEVER: -inf,
            PreemptionScope.LOWER: priority,
            PreemptionScope.LOWER_OR_NEWER: priority + 1,
        }.get(reach, inf)
        runs = self._state.ledger.runs_by_queue.get(queue, {}).values()
        return (run for run in runs if run.workload and run.workload.priority < below and not run.workload.evicting)

    def _claimable_for(self, queue: str, meter: FlavorResource) -> tuple[int, float]:
        """What is free, and what it has a right to, on the books that preemption sees."""
        catalog = self._state.catalog
        root = catalog.accounts[queue].root
        tree = catalog.accounts_beside(root)
        with self._state.foresight.books(root):
            if root not in self._shares:
                self._shares[root] = _largest_shares(tree.values() if catalog.shares_fairly(tree[queue]) else [])
            # A turn asks about one queue, and an event about all. For those, the books are turned over only once.
            is_survey = self._asked.setdefault((root, meter), queue) != queue
            for name in tree if is_survey else [queue]:
                self._claimable[name, meter] = tree[name].free(meter), self._by_right(name, meter, self._shares[root])
        return self._claimable[queue, meter]

    def _by_right(self, queue: str, meter: FlavorResource, largest_shares: dict[QuotaAccount, float]) -> float:
        """Another queue loses a run only to a side within quota, or with a smaller share."""
        account, policy = self._state.catalog.accounts[queue], self._state.catalog.queues[queue].preemption
        most = -inf
        if policy.reclaim is PreemptionScope.NEVER:
            return most
        if policy.while_borrowing is not PreemptionScope.NEVER and not largest_shares:
            return inf
        leaf, unlent = account, 0  # What is kept back further down never reaches a cohort.
        while parent := account.parent:
            may_borrow = 0.0
            if share := largest_shares.get(parent):
                pool = parent.pool().get(meter[1])
                may_borrow = share * account.weight * pool + 1 if pool and share < inf else inf
            most = max(most, unlent + account.nominal.get(meter, 0) - account.used.get(meter, 0) + may_borrow)
            unlent = leaf.unlent(meter) if parent.parent else 0
            account = parent
        return most


def _largest_shares(queues: Iterable[QuotaAccount]) -> dict[QuotaAccount, float]:
    """For each cohort above the queues, the largest share that any of its children has."""
    largest: dict[QuotaAccount, float] = {}
    for account in {account for queue in queues for account in queue.lineage()}:
        if account.parent:
            largest[account.parent] = max(largest.get(account.parent, 0.0), account.share())
    return largest
