"""Upper bounds on the quota that preemption could free, for the prefilters. They follow the rules of `policy.py`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from math import inf

from msgspec import Struct

from muster.api.caching import Memo
from muster.scheduler.config import VictimPriorities
from muster.scheduler.placement.values import Occupant
from muster.scheduler.quota.runs import Run
from muster.scheduler.quota.tree import Charge, QuotaAccount
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import FlavorResource

FlavorResources = tuple[FlavorResource, ...]


class PreemptorKey(Struct, frozen=True, cache_hash=True):
    """Preemptors that need one resource. With `reclaiming`, from another queue that borrows one of those."""

    queue: str
    fr: FlavorResource
    priority: int
    reclaiming: FlavorResources = ()


class PreemptionBounds:
    """Answers hold until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.most_quota: Memo[PreemptorKey, float] = Memo(self._most_quota)
        self._evictable: dict[str, dict[int, Charge | None]] = {}  # by queue, then by the waiter's priority
        self._claimable: dict[tuple[str, FlavorResource], tuple[int, float]] = {}
        self._asked: dict[tuple[QuotaAccount, FlavorResource], str] = {}
        self._shares: dict[QuotaAccount, dict[QuotaAccount, float]] = {}
        self._borrowers: dict[tuple[QuotaAccount, FlavorResources], list[QuotaAccount]] = {}

    def forget(self, changed_queues: Iterable[str]) -> None:
        """What was worked out from a queue's own runs stays valid for the queues that did not change."""
        for answers in (self.most_quota, self._claimable, self._asked, self._shares, self._borrowers):
            answers.clear()
        for queue in changed_queues:
            self._evictable.pop(queue, None)

    def soon_free(self, queue: str, fr: FlavorResource) -> int:
        return (self._claimable.get((queue, fr)) or self._claimable_for(queue, fr))[0]

    def has_own_runs(self, queue: str, priority: int) -> bool:
        return self._own_charge(queue, priority) is not None

    def _most_quota(self, preemptor: PreemptorKey) -> float:
        queue, fr = preemptor.queue, preemptor.fr
        if preemptor.reclaiming and not self._others_borrow(queue, preemptor.reclaiming):
            return -inf
        own = self._own_charge(queue, preemptor.priority)
        free, reclaimable = self._claimable.get((queue, fr)) or self._claimable_for(queue, fr)
        return (own.get(fr, 0) if own else 0) + (reclaimable if preemptor.reclaiming or reclaimable > free else free)

    def _others_borrow(self, queue: str, frs: FlavorResources) -> bool:
        account = self._state.catalog.accounts[queue]
        key = account.root, frs
        if (borrowers := self._borrowers.get(key)) is None:
            tree = self._state.catalog.accounts_beside(account).values()
            borrowers = self._borrowers[key] = list(islice((a for a in tree if any(map(a.borrowed, frs))), 2))
        return bool(borrowers) and borrowers != [account]

    def _own_charge(self, queue: str, priority: int) -> Charge | None:
        known = self._evictable.get(queue) or self._evictable.setdefault(queue, {})
        if priority not in known:
            runs = list(self._own_runs(queue, priority))
            total: dict[FlavorResource, int] = {}
            for run in runs:
                for fr, amount in run.holding.charge.items():
                    total[fr] = total.get(fr, 0) + amount
            known[priority] = total if runs else None
        return known[priority]

    def own_occupants(self, queue: str, priority: int) -> list[Occupant]:
        return [occupant for run in self._own_runs(queue, priority) for occupant in run.holding.occupants]

    def _own_runs(self, queue: str, priority: int) -> Iterator[Run]:
        """At least those that a waiter may evict in its own queue."""
        scope = self._state.catalog.queues[queue].preemption.within_queue
        if scope is VictimPriorities.NEVER:
            return iter(())
        below = {VictimPriorities.LOWER: priority, VictimPriorities.LOWER_OR_NEWER: priority + 1}.get(scope, inf)
        runs = self._state.ledger.runs_by_queue.get(queue, {}).values()
        return (run for run in runs if run.workload and run.workload.priority < below and not run.workload.evicting)

    def _claimable_for(self, queue: str, fr: FlavorResource) -> tuple[int, float]:
        """What the queue has free in `FutureQuota`, and the most that it could reclaim."""
        catalog = self._state.catalog
        root = catalog.accounts[queue].root
        tree = catalog.accounts_beside(root)
        with self._state.future_quota.applied(root):
            if root not in self._shares:
                self._shares[root] = _largest_shares(tree.values() if catalog.shares_fairly(tree[queue]) else [])
            # An attempt asks about one queue, and an event about all. For those, future quota is applied only once.
            is_survey = self._asked.setdefault((root, fr), queue) != queue
            for name in tree if is_survey else [queue]:
                self._claimable[name, fr] = tree[name].free(fr), self._reclaimable(name, fr, self._shares[root])
        return self._claimable[queue, fr]

    def _reclaimable(self, queue: str, fr: FlavorResource, largest_shares: dict[QuotaAccount, float]) -> float:
        """Another queue loses a run only to a side within quota, or with a smaller share."""
        account, policy = self._state.catalog.accounts[queue], self._state.catalog.queues[queue].preemption
        most = -inf
        if policy.reclaim is VictimPriorities.NEVER:
            return most
        if policy.while_borrowing is not VictimPriorities.NEVER and not largest_shares:
            return inf
        leaf, unlent = account, 0  # What is kept back further down never reaches a cohort.
        while parent := account.parent:
            may_borrow = 0.0
            if share := largest_shares.get(parent):
                pool = parent.pool().get(fr[1])
                may_borrow = share * account.weight * pool + 1 if pool and share < inf else inf
            most = max(most, unlent + account.nominal.get(fr, 0) - account.used.get(fr, 0) + may_borrow)
            unlent = leaf.unlent(fr) if parent.parent else 0
            account = parent
        return most


def _largest_shares(queues: Iterable[QuotaAccount]) -> dict[QuotaAccount, float]:
    """For each cohort above the queues, the largest share that any of its children has."""
    largest: dict[QuotaAccount, float] = {}
    for account in {account for queue in queues for account in queue.lineage}:
        if account.parent:
            largest[account.parent] = max(largest.get(account.parent, 0.0), account.share())
    return largest
