"""Nominations: quota and nodes reserved for a Workload that has preempted, is overdue, or awaits a scale-up.

They are not in the ledger. They are assumed for a moment, and only against a waiter that would otherwise fit.
A nomination binds a waiter that may not use its capacity.
"""

from collections.abc import Iterable
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from math import inf

from msgspec import Struct

from muster.api.wire import Key
from muster.scheduler.config import VictimPriorities
from muster.scheduler.placement.allocatable import Load
from muster.scheduler.placement.node_table import Mask
from muster.scheduler.placement.values import Occupant, OccupantState
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.ledger import Ledger
from muster.scheduler.quota.runs import Holding
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.workloads import FlavorResource, NominationInfo, WorkloadInfo


@dataclass(frozen=True, slots=True)
class Nominee:
    """A waiting Workload with a nomination, and the quota and nodes that this reserves."""

    waiter: WorkloadInfo
    nomination: NominationInfo
    holding: Holding
    nodes: frozenset[str]
    has_inter_pod_rules: bool
    terms: tuple[float, float]  # as `_bounds` has them


class WaiterProfile(Struct, frozen=True, cache_hash=True):
    """What nominations look at in a group of waiters. One that binds the profile binds each of them, now and later."""

    shortest_run: float
    overdue_since: float  # no later than any of them that has a nomination was submitted
    lender_in: str = ""  # a queue of their tree, if they may not be borrowing
    home: str = ""  # their queue, whose nominee is judged by rules of its own
    evicts_below: float = -inf  # the priority under which they may evict there


class Nominations:
    """What depends on the accounts is remembered until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, catalog: Catalog, ledger: Ledger) -> None:
        self._catalog, self._ledger = catalog, ledger
        self._nominees: dict[Key, Nominee] = {}
        self._promised: dict[Key, Nominee] = {}
        self._overdue: dict[str, set[Key]] = {}
        self.occupants = ledger.node_cache.occupant_table(marks=2)  # with the bounds of `_bounds`
        self._trees: dict[QuotaAccount, list[Nominee]] = {}
        self._borrowers: dict[QuotaAccount, set[Key]] = {}
        self._claims: dict[tuple[QuotaAccount, FlavorResource], list[tuple[int, float, float, Nominee]]] = {}

    def __len__(self) -> int:
        return len(self._nominees)

    def forget(self) -> None:
        self._trees.clear()
        self._borrowers.clear()
        self._claims.clear()

    def set(self, key: Key, waiter: WorkloadInfo | None) -> Nominee | None:
        """Follows the waiter's nomination. Returns the nominee that this ends or changes, if any."""
        before = self._nominees.pop(key, None)
        if before:
            self.forget()
            self._promised.pop(key, None)
            self._ledger.stale_future_queues.add(before.holding.queue)
            self.occupants.set(key, ())
            self._overdue.get(before.holding.queue, set()).discard(key)
        if waiter and (nomination := waiter.nomination):
            self.forget()
            nominee = self._nominees[key] = _nominee(waiter, nomination)
            self.occupants.set(key, nominee.holding.occupants, *nominee.terms)
            if nomination.preempting:
                self._promised[key] = nominee
                self._ledger.stale_future_queues.add(nominee.holding.queue)
            elif not nomination.scale_up:
                self._overdue.setdefault(nomination.admission.queue, set()).add(key)
        return before if before and before.waiter != waiter else None

    def has_overdue(self, queue: str) -> bool:
        """A queue nominates one overdue waiter at a time."""
        return bool(self._overdue.get(queue))

    def has_lower_overdue(self, queue: str, priority: float) -> bool:
        return any(self._nominees[key].waiter.priority < priority for key in self._overdue.get(queue, ()))

    def dates(self) -> list[float]:
        """When each nominee whose capacity can be backfilled needs it."""
        return [date for nominee in self._nominees.values() if (date := nominee.nomination.start_by) is not None]

    def preemptors(self, but: Key | None) -> list[Nominee]:
        return [nominee for key, nominee in self._promised.items() if key != but]

    def promised_in(self, queue: str) -> list[Holding]:
        return [nominee.holding for nominee in self._promised.values() if nominee.holding.queue == queue]

    def promised_to(self, key: Key) -> list[Holding]:
        return [nominee.holding] if (nominee := self._promised.get(key)) else []

    def all(self) -> list[Nominee]:
        return list(self._nominees.values())

    def in_tree(self, root: QuotaAccount) -> list[Nominee]:
        if root not in self._trees:
            ours = self._catalog.accounts_beside(root)
            self._trees[root] = [nominee for nominee in self._nominees.values() if nominee.holding.queue in ours]
        return self._trees[root]

    def against(
        self, nominees: Iterable[Nominee], waiter: WorkloadInfo, queue: str, borrows: bool, now: float
    ) -> list[Nominee]:
        """Those of the nominees whose capacity the waiter may not use."""
        return [
            nominee
            for nominee in nominees
            if nominee.waiter.key != waiter.key
            and (nominee.nomination.preempting or not self._yields(nominee, waiter, queue, borrows, now))
        ]

    def profile(self, waiter: WorkloadInfo, queue: str, borrows: bool, shortest_run: float | None) -> WaiterProfile:
        """For a waiter that has neither preempted nor asked for nodes.

        It names the queue only if the current nominee there calls for that, so that most queues share one profile.
        """
        catalog = self._catalog
        preempts = catalog.queues[queue].preemption.within_queue is not VictimPriorities.NEVER
        evicts_below = waiter.priority if preempts else -inf
        spared = () if borrows else self._borrowing(catalog.accounts[queue].root)
        overdue = self._overdue.get(queue, ())
        is_home = self.has_lower_overdue(queue, evicts_below) or any(key in spared for key in overdue)
        return WaiterProfile(
            inf if shortest_run is None else shortest_run,
            waiter.submitted if waiter.nomination else inf,
            "" if borrows else next(iter(catalog.accounts_beside(catalog.accounts[queue]))),
            queue if is_home else "",
            evicts_below if is_home else -inf,
        )

    def most_quota(self, profile: WaiterProfile, account: QuotaAccount, fr: FlavorResource, now: float) -> int:
        """An upper bound on what the account has free beside the nominations that bind the profile."""
        root, done, since = account.root, now + profile.shortest_run, profile.overdue_since
        if (claims := self._claims.get((root, fr))) is None:
            claims = self._claims[root, fr] = [
                (max(0, amount - self._catalog.accounts[nominee.holding.queue].unlent(fr)), *nominee.terms, nominee)
                for nominee in self.in_tree(root)
                if (amount := nominee.holding.charge.get(fr))
            ]
        free, spared = root.free(fr), self._spared_by(profile)
        for amount, start_by, submitted, nominee in claims:
            if free <= 0:
                break
            if start_by < done and submitted < since and nominee.waiter.key not in spared:
                free -= amount
        return account.unlent(fr) + max(0, free)

    def rows_binding(self, profile: WaiterProfile, now: float) -> Mask:
        """Rows of `occupants` that are sure to bind the profile."""
        start_by, submitted = self.occupants.marks
        binding = (start_by < now + profile.shortest_run) & (submitted < profile.overdue_since)
        strays = [key for queue in self._overdue.keys() - self._catalog.accounts.keys() for key in self._overdue[queue]]
        rows: Mask = binding & ~self.occupants.rows_of([*self._spared_by(profile), *strays])
        return rows

    def binds_for_overdue(self, profile: WaiterProfile, now: float) -> bool:
        """Whether an overdue waiter's nomination is sure to bind the profile."""
        spared, done = self._spared_by(profile), now + profile.shortest_run
        for queue, keys in self._overdue.items():
            for key in keys if queue in self._catalog.accounts else ():
                start_by, submitted = self._nominees[key].terms
                if start_by < done and submitted < profile.overdue_since and key not in spared:
                    return True
        return False

    def preemptors_load(self) -> Load:
        return self.occupants.add_to({}, 1, self.occupants.marks[1] == -inf) if self._promised else {}

    def _spared_by(self, profile: WaiterProfile) -> AbstractSet[Key]:
        spared = self._borrowing(self._catalog.accounts[profile.lender_in].root) if profile.lender_in else frozenset()
        for key in self._overdue.get(profile.home, ()):
            if (self._nominees[key].waiter.priority < profile.evicts_below) != (key in spared):
                spared = spared ^ {key}
        return spared

    def _borrowing(self, root: QuotaAccount) -> AbstractSet[Key]:
        """The nominees of a cohort tree that would borrow, except preemptors."""
        if root not in self._borrowers:
            accounts = self._catalog.accounts
            self._borrowers[root] = {
                nominee.waiter.key
                for nominee in self.in_tree(root)
                if not nominee.nomination.preempting and accounts[nominee.holding.queue].borrows(nominee.holding.charge)
            }
        return self._borrowers[root]

    def _yields(self, nominee: Nominee, waiter: WorkloadInfo, queue: str, borrows: bool, now: float) -> bool:
        own = waiter.nomination
        # Of two overdue waiters the older goes first, or each would wait for the other.
        is_older = own and (waiter.submitted, waiter.key) < (nominee.waiter.submitted, nominee.waiter.key)
        if own and (own.preempting or (is_older and (own.scale_up or not nominee.nomination.scale_up))):
            return True
        # The quota for a scale-up was found beside all nominations at the time, so no later one stands in its way.
        if own and own.scale_up and not nominee.nomination.scale_up and not nominee.nodes:
            return True
        start_by = nominee.nomination.start_by
        if start_by is not None and waiter.run_time is not None and now + waiter.run_time <= start_by:
            return True
        # Being overdue is no protection against those who could preempt the nominee as soon as it ran.
        if nominee.holding.queue == queue:
            may_preempt = self._catalog.queues[queue].preemption.within_queue is not VictimPriorities.NEVER
            return may_preempt and waiter.may_preempt and waiter.priority > nominee.waiter.priority
        accounts = self._catalog.accounts
        if nominee.holding.queue not in accounts:
            return True
        return not borrows and nominee.waiter.key in self._borrowing(accounts[queue].root)


def _bounds(waiter: WorkloadInfo, nomination: NominationInfo) -> tuple[float, float]:
    """A nomination binds only a profile whose run ends after the first, and whose wait began after the second."""
    if nomination.preempting:
        return -inf, -inf
    if nomination.scale_up:  # These are few, so bounds do without them.
        return inf, inf
    return -inf if nomination.start_by is None else nomination.start_by, waiter.submitted


def _nominee(waiter: WorkloadInfo, nomination: NominationInfo) -> Nominee:
    admission = nomination.admission
    pod_sets = {pod_set.name: pod_set for pod_set in waiter.pod_sets}
    occupants = [
        Occupant(node, pod_set.shape, pod_set.labels, count, OccupantState.NOMINATED, assignment.tier)
        for assignment in admission.assignments
        if (pod_set := pod_sets.get(assignment.pod_set))
        for node, count in assignment.places
    ]
    holding = Holding(admission.queue, admission.usage, occupants)
    nodes = frozenset(occupant.node for occupant in occupants)
    return Nominee(waiter, nomination, holding, nodes, waiter.has_inter_pod_rules, _bounds(waiter, nomination))
