"""Room kept for waiters, and whom each keep holds back.

Keeps are not in the ledger. They are supposed for a moment, and only for a waiter that would otherwise fit.
"""

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from math import inf

from msgspec import Struct

from muster.api.wire import Key
from muster.scheduler.config import PreemptionScope
from muster.scheduler.placement.arrays import Mask
from muster.scheduler.placement.room import Load
from muster.scheduler.placement.values import Occupant, OccupantState
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.ledger import Ledger
from muster.scheduler.quota.runs import Holding
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.workloads import FlavorResource, NominationInfo, WorkloadInfo


@dataclass(frozen=True, slots=True)
class Keep:
    waiter: WorkloadInfo
    nomination: NominationInfo
    holding: Holding
    nodes: frozenset[str]
    is_social: bool
    terms: tuple[float, float]  # as `_terms` has them


class Stance(Struct, frozen=True, cache_hash=True):
    """Waiters, as keeps see them. A keep that binds the stance binds each of them, now and later."""

    shortest_run: float
    overdue_since: float  # no later than any was submitted for whom room is kept
    lender_in: str = ""  # a queue of their tree, if they may not be borrowing
    home: str = ""  # their queue, where its keep is judged by rules of its own
    evicts_below: float = -inf  # the priority under which they may evict there


class Keeps:
    """What depends on the accounts is remembered until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, catalog: Catalog, ledger: Ledger) -> None:
        self._catalog, self._ledger = catalog, ledger
        self._keeps: dict[Key, Keep] = {}
        self._promised: dict[Key, Keep] = {}
        self._aged: dict[str, set[Key]] = {}
        self.room = ledger.fleet.layer(marks=2)  # with the bounds of `_terms`
        self._trees: dict[QuotaAccount, list[Keep]] = {}
        self._borrowers: dict[QuotaAccount, set[Key]] = {}
        self._claims: dict[tuple[QuotaAccount, FlavorResource], list[tuple[int, float, float, Keep]]] = {}

    def __len__(self) -> int:
        return len(self._keeps)

    def forget(self) -> None:
        self._trees.clear()
        self._borrowers.clear()
        self._claims.clear()

    def set(self, key: Key, waiter: WorkloadInfo | None) -> Keep | None:
        """Follows the waiter's nomination. Returns the keep that this ends or changes, if any."""
        before = self._keeps.pop(key, None)
        if before:
            self.forget()
            self._promised.pop(key, None)
            self._ledger.unforeseen_queues.add(before.holding.queue)
            self.room.set(key, ())
            self._aged.get(before.holding.queue, set()).discard(key)
        if waiter and (nomination := waiter.nomination):
            self.forget()
            keep = self._keeps[key] = _keep(waiter, nomination)
            self.room.set(key, keep.holding.occupants, *keep.terms)
            if nomination.preempting:
                self._promised[key] = keep
                self._ledger.unforeseen_queues.add(keep.holding.queue)
            elif not nomination.scale_up:
                self._aged.setdefault(nomination.admission.queue, set()).add(key)
        return before if before and before.waiter != waiter else None

    def has_aged(self, queue: str) -> bool:
        """A queue keeps room for one overdue waiter at a time."""
        return bool(self._aged.get(queue))

    def has_lesser(self, queue: str, priority: float) -> bool:
        return any(self._keeps[key].waiter.priority < priority for key in self._aged.get(queue, ()))

    def dates(self) -> list[float]:
        """When each keep that can be backfilled needs its room."""
        return [date for keep in self._keeps.values() if (date := keep.nomination.start_by) is not None]

    def after_preemption(self, but: Key | None) -> list[Keep]:
        return [keep for key, keep in self._promised.items() if key != but]

    def promised_in(self, queue: str) -> list[Holding]:
        return [keep.holding for keep in self._promised.values() if keep.holding.queue == queue]

    def promised_to(self, key: Key) -> list[Holding]:
        return [keep.holding] if (keep := self._promised.get(key)) else []

    def all(self) -> list[Keep]:
        return list(self._keeps.values())

    def in_tree(self, root: QuotaAccount) -> list[Keep]:
        if root not in self._trees:
            ours = self._catalog.accounts_beside(root)
            self._trees[root] = [keep for keep in self._keeps.values() if keep.holding.queue in ours]
        return self._trees[root]

    def against(self, keeps: Iterable[Keep], waiter: WorkloadInfo, queue: str, borrows: bool, now: float) -> list[Keep]:
        """Those of the keeps that the waiter must leave alone."""
        return [
            keep
            for keep in keeps
            if keep.waiter.key != waiter.key
            and (keep.nomination.preempting or not self._yields(keep, waiter, queue, borrows, now))
        ]

    def stance(self, waiter: WorkloadInfo, queue: str, borrows: bool, shortest_run: float | None) -> Stance:
        """For a waiter that has neither preempted nor asked for nodes.

        It names the queue only if today's keep there calls for that, since all queues can share one that does not.
        """
        catalog = self._catalog
        preempts = catalog.queues[queue].preemption.within_queue is not PreemptionScope.NEVER
        evicts_below = waiter.priority if preempts else -inf
        spared = () if borrows else self._borrowing(catalog.accounts[queue].root)
        is_home = self.has_lesser(queue, evicts_below) or any(key in spared for key in self._aged.get(queue, ()))
        return Stance(
            inf if shortest_run is None else shortest_run,
            waiter.submitted if waiter.nomination else inf,
            "" if borrows else next(iter(catalog.accounts_beside(catalog.accounts[queue]))),
            queue if is_home else "",
            evicts_below if is_home else -inf,
        )

    def most_quota(self, stance: Stance, account: QuotaAccount, meter: FlavorResource, now: float) -> int:
        """No less than what the account has free beside the keeps that bind the stance."""
        root, done, since = account.root, now + stance.shortest_run, stance.overdue_since
        if (claims := self._claims.get((root, meter))) is None:
            claims = self._claims[root, meter] = [
                (max(0, amount - self._catalog.accounts[keep.holding.queue].unlent(meter)), *keep.terms, keep)
                for keep in self.in_tree(root)
                if (amount := keep.holding.charge.get(meter))
            ]
        free, spared = root.free(meter), self._spared_by(stance)
        for amount, start_by, submitted, keep in claims:
            if free <= 0:
                break
            if start_by < done and submitted < since and keep.waiter.key not in spared:
                free -= amount
        return account.unlent(meter) + max(0, free)

    def rows_binding(self, stance: Stance, now: float) -> Mask:
        """No more of `room` than is kept against the stance."""
        start_by, submitted = self.room.marks
        binding = (start_by < now + stance.shortest_run) & (submitted < stance.overdue_since)
        strays = [key for queue in self._aged.keys() - self._catalog.accounts.keys() for key in self._aged[queue]]
        rows: Mask = binding & ~self.room.rows_of([*self._spared_by(stance), *strays])
        return rows

    def binds_for_overdue(self, stance: Stance, now: float) -> bool:
        """Whether room or quota that is kept for an overdue waiter is sure to bind the stance."""
        spared, done = self._spared_by(stance), now + stance.shortest_run
        for queue, keys in self._aged.items():
            for key in keys if queue in self._catalog.accounts else ():
                start_by, submitted = self._keeps[key].terms
                if start_by < done and submitted < stance.overdue_since and key not in spared:
                    return True
        return False

    def promised_room(self) -> Load:
        return self.room.add_to({}, 1, self.room.marks[1] == -inf) if self._promised else {}

    def _spared_by(self, stance: Stance) -> AbstractSet[Key]:
        spared = self._borrowing(self._catalog.accounts[stance.lender_in].root) if stance.lender_in else frozenset()
        for key in self._aged.get(stance.home, ()):
            if (self._keeps[key].waiter.priority < stance.evicts_below) != (key in spared):
                spared = spared ^ {key}
        return spared

    def _borrowing(self, root: QuotaAccount) -> AbstractSet[Key]:
        """The keeps of a tree that would borrow, but for those of preemptors."""
        if root not in self._borrowers:
            accounts = self._catalog.accounts
            self._borrowers[root] = {
                keep.waiter.key
                for keep in self.in_tree(root)
                if not keep.nomination.preempting and accounts[keep.holding.queue].borrows(keep.holding.charge)
            }
        return self._borrowers[root]

    def _yields(self, keep: Keep, waiter: WorkloadInfo, queue: str, borrows: bool, now: float) -> bool:
        own = waiter.nomination
        # Of two overdue waiters the older goes first, or each would wait for the other.
        is_older = own and (waiter.submitted, waiter.key) < (keep.waiter.submitted, keep.waiter.key)
        if own and (own.preempting or (is_older and (own.scale_up or not keep.nomination.scale_up))):
            return True
        # The quota for a scale-up was found beside all that was kept then, so no later keep stands in its way.
        if own and own.scale_up and not keep.nomination.scale_up and not keep.nodes:
            return True
        start_by = keep.nomination.start_by
        if start_by is not None and waiter.run_time is not None and now + waiter.run_time <= start_by:
            return True
        # Waiting long earns no right against those who could take the room back at once.
        if keep.holding.queue == queue:
            may_preempt = self._catalog.queues[queue].preemption.within_queue is not PreemptionScope.NEVER
            return may_preempt and waiter.may_preempt and waiter.priority > keep.waiter.priority
        accounts = self._catalog.accounts
        if keep.holding.queue not in accounts:
            return True
        return not borrows and keep.waiter.key in self._borrowing(accounts[queue].root)


def _terms(waiter: WorkloadInfo, nomination: NominationInfo) -> tuple[float, float]:
    """A keep binds only a stance whose run would end after the first, and whose wait began after the second."""
    if nomination.preempting:
        return -inf, -inf
    if nomination.scale_up:  # These are few, so bounds do without them.
        return inf, inf
    return -inf if nomination.start_by is None else nomination.start_by, waiter.submitted


def _keep(waiter: WorkloadInfo, nomination: NominationInfo) -> Keep:
    admission = nomination.admission
    pod_sets = {pod_set.name: pod_set for pod_set in waiter.pod_sets}
    occupants = [
        Occupant(node, pod_set.shape, pod_set.labels, count, OccupantState.KEPT, assignment.tier)
        for assignment in admission.assignments
        if (pod_set := pod_sets.get(assignment.pod_set))
        for node, count in assignment.places
    ]
    holding = Holding(admission.queue, admission.usage, occupants)
    is_social = any(pod_set.shape.is_social for pod_set in waiter.pod_sets)
    nodes = frozenset(occupant.node for occupant in occupants)
    return Keep(waiter, nomination, holding, nodes, is_social, _terms(waiter, nomination))
