"""The prefilter's test of quota: which rows of one cohort tree could have enough, now or by evicting.

Every figure here is an upper bound. The rules that they follow are in `candidate.py`, `preemption/policy.py` and
`preemption/nominations.py`.
"""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np

from muster.scheduler.config import VictimPriorities
from muster.scheduler.placement.node_table import Ints, Mask
from muster.scheduler.preemption.nominations import Nominee
from muster.scheduler.queue.inactive import CohortTree, Floats, InactiveClasses, Rows
from muster.scheduler.quota.tree import Charge, QuotaAccount
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import FlavorResource

_PRIORITIES = 2.0**34  # wider than their range


def waiter_terms(rows: Rows, chosen: Ints, now: float) -> Floats:
    """What `binding` looks at in the chosen rows, with a line for each term."""
    columns = rows.queue, rows.tree, rows.borrows, rows.evicts_own_below, rows.nominated_since
    return np.array([*(column[chosen] for column in columns), now + rows.shortest_run[chosen]])


def binding(waiters: Floats, nominations: Floats) -> Mask:
    """Whether a waiter may surely not use what is nominated. Both have a line for each term, and are broadcast."""
    queue, tree, borrows, evicts_below, since, ends = waiters
    their_queue, their_tree, they_borrow, priority, submitted, start_by, is_owed = nominations
    in_tree = tree == their_tree
    at_home = in_tree & (queue == their_queue)
    spared = at_home & ((is_owed > 0) | (priority < evicts_below)) | in_tree & ~at_home & (they_borrow > borrows)
    binds: Mask = (start_by < ends) & (submitted < since) & ~spared
    return binds


class QuotaBounds:
    """Arrays of amounts are by the tree's column, then by account, row or nomination."""

    def __init__(self, state: SchedulerState, tree: CohortTree) -> None:
        self._state, self._tree = state, tree
        self._nominal = self._amounts([account.nominal for account in tree.accounts])
        self._parent = np.array([tree.index[each.parent or each] for each in tree.accounts])
        self._root = tree.index[tree.root]
        self._cohorts = sorted({each.parent for each in tree.accounts if each.parent}, key=lambda each: each.height)
        self._children = [np.flatnonzero([a.parent is cohort for a in tree.accounts]) for cohort in self._cohorts]
        policies = [state.catalog.queues[queue.name].preemption for queue in tree.queues]
        self._preempts = any(policy.is_allowed for policy in policies)
        self._while_borrowing = np.array([each.while_borrowing is not VictimPriorities.NEVER for each in policies])
        self._reads_priorities = self._while_borrowing.any() or any(
            policy.reclaim is VictimPriorities.LOWER for policy in policies
        )
        self._is_fair = state.catalog.shares_fairly(tree.queues[0])
        self._most_of_own = self._by_queue(QuotaAccount.most_of_own)
        resources = sorted({resource for _, resource in tree.columns})
        self._of_resource = np.array([[fr[1] == name for fr in tree.columns] for name in resources], np.float64)
        pools = [[(a.parent or a).pool().get(name) or inf for a in tree.accounts] for name in resources]
        self._share_per_unit = 1 / np.array(pools, np.float64) / [account.weight for account in tree.accounts]
        self._runs: dict[str, Floats] = {}  # by queue: a line for each priority, with what its runs are charged
        self.nominees: list[Nominee] = []
        self.terms: Floats = np.zeros((7, 0))  # for `binding`: the nominees', then those of StrictFIFO queues

    def forget(self, queue: str) -> None:
        self._runs.pop(queue, None)

    def judge(self, table: InactiveClasses) -> None:
        """Writes its findings into the tree's rows."""
        tree, rows = self._tree, table.rows
        ours = np.flatnonzero(rows.tree == tree.number)
        queue, need = rows.queue[ours], table.charge[: len(tree.columns)].take(ours, 1)
        claims, (free, unlent) = self._read_nominations(), self._free()
        at_root = np.maximum(claims - unlent.take(self.terms[0].astype(int), 1), 0)
        rows.lacks_nominee[ours] = np.array([not self._state.nominations.has_overdue(q.name) for q in tree.queues])[
            queue
        ]
        rows.has_quota[ours] = rows.has_quota_beside[ours] = has_quota = _all(need <= free.take(queue, 1))
        if claims.size and self._cohorts:
            unused = self._nominal[:, : len(tree.queues)] - self._amounts([each.used for each in tree.queues])
            rows.borrows[ours] = ~_all(need <= np.maximum(unused, 0).take(queue, 1))
        if claims.size and len(some := np.flatnonzero(has_quota)):
            most = self._beside(rows, ours[some], free, unlent, at_root, claims)
            rows.has_quota_beside[ours[some]] = _all(need.take(some, 1) <= most)
        if self._preempts:
            with self._state.future_quota.applied(tree.root):  # That has the preemptors' claims in it.
                self._judge_victims(rows, ours, need, at_root * (self.terms[3] < inf))

    def _beside(
        self, rows: Rows, chosen: Ints, free: Floats, unlent: Floats, at_root: Floats, at_home: Floats
    ) -> Floats:
        """What each row's queue has free, less what the nominations that bind it claim of the tree or of that queue."""
        waiters, terms, queue = waiter_terms(rows, chosen, self._state.now), self.terms, rows.queue[chosen]
        # As if no nominee were of its own queue, rows differ in few ways. Each of those is worked out once.
        foreign = np.concatenate([np.full((1, len(chosen)), -1), waiters[1:]])
        older, earlier = (np.sort(terms[line]).searchsorted(waiters[line]) for line in (4, 5))
        _, first, alike = np.unique((older * 2**20 + earlier) * 2 + waiters[2], return_index=True, return_inverse=True)
        as_foreign = binding(foreign.take(first, 1)[:, :, None], terms)
        of_tree = np.einsum("cn,rn->cr", at_root, as_foreign).take(alike, 1)
        of_queue = np.zeros_like(of_tree)
        own = [(int(of), number) for number, of in enumerate(terms[0].tolist())]
        while own:  # One nomination of each queue at a time.
            one_each, numbers = dict(own), np.full(len(self._tree.queues), -1)
            numbers[list(one_each)] = list(one_each.values())
            own, number = [(of, each) for of, each in own if one_each[of] != each], numbers[queue]
            binds = binding(waiters, terms.take(number, 1)) & (number >= 0)
            of_tree += at_root.take(number, 1) * (1.0 * binds - (as_foreign[alike, number] & (number >= 0)))
            of_queue += at_home.take(number, 1) * binds
        root_free = np.array([[self._tree.root.free(fr)] for fr in self._tree.columns], np.float64)
        most = np.minimum(unlent.take(queue, 1) + np.maximum(root_free - of_tree, 0), free.take(queue, 1) - of_queue)
        return np.asarray(np.maximum(most, 0))

    def _judge_victims(self, rows: Rows, ours: Ints, need: Floats, kept: Floats) -> None:
        queue, (free, unlent) = rows.queue[ours], self._free()
        (own, has_own), has = self._own_victims(queue, rows.evicts_own_below[ours]), free.take(queue, 1)
        evicts_own = has_own & _all(need <= has + own)
        evicts_others = self._may_evict_others(rows, ours, need, own + unlent.take(queue, 1), is_short=need > has)
        if len(some := np.flatnonzero(evicts_own | evicts_others)):
            need, queue = need.take(some, 1), queue[some]
            has = self._beside(rows, ours[some], free, unlent, kept, 0 * kept) if kept.any() else has.take(some, 1)
            may_preempt = _all(need <= np.maximum(has, self._most_of_own.take(queue, 1)))
            may_preempt |= self._is_fair | self._while_borrowing[queue]
            evicts_own[some] &= may_preempt & _all(need <= has + own.take(some, 1))
            evicts_others[some] &= may_preempt
        rows.has_own_victims[ours], rows.has_other_victims[ours] = evicts_own, evicts_others

    def _own_victims(self, queue: Ints, below: Floats) -> tuple[Floats, Mask]:
        """What the runs of each queue below each priority are charged, and whether there are any."""
        if below.max(initial=-inf) == -inf:
            return np.zeros((len(self._tree.columns), len(queue))), np.zeros(len(queue), np.bool_)
        runs = np.concatenate([self._runs_of(each) for each in self._tree.queues])
        keys, totals = runs[:, 0].copy(), np.concatenate([np.zeros((1, runs.shape[1] - 1)), runs[:, 1:].cumsum(0)]).T
        first = keys.searchsorted((np.arange(len(self._tree.queues)) - 0.5) * _PRIORITIES)[queue]
        last = keys.searchsorted(queue * _PRIORITIES + below.clip(-_PRIORITIES / 2, _PRIORITIES / 2))
        return (totals * (1 + 1e-12)).take(last, 1) - totals.take(first, 1), last > first

    def _runs_of(self, queue: QuotaAccount) -> Floats:
        """The first column sorts by queue and priority."""
        if queue.name not in self._runs:
            columns, by_priority = self._tree.columns, dict[int, list[float]]()
            for run in self._state.ledger.runs_by_queue.get(queue.name, {}).values():
                if run.workload and not run.workload.evicting:
                    line = by_priority.setdefault(run.workload.priority, [0.0] * len(columns))
                    for fr in run.holding.charge.keys() & columns.keys():
                        line[columns[fr]] += run.holding.charge[fr]
            start = self._tree.index[queue] * _PRIORITIES
            lines = [[start + priority, *line] for priority, line in sorted(by_priority.items())]
            self._runs[queue.name] = np.array(lines).reshape(-1, 1 + len(columns))
        return self._runs[queue.name]

    def _may_evict_others(self, rows: Rows, ours: Ints, need: Floats, unfelt: Floats, is_short: Mask) -> Mask:
        """Walks up the tree, and asks at each account whether a sibling's run could go. `unfelt` never gets there."""
        may, below = np.zeros(len(ours), np.bool_), rows.evicts_others_below[ours]
        borrowed = self._amounts([account.used for account in self._tree.accounts]) - self._nominal
        if not self._cohorts or not (borrowed > 0).any():
            return may
        lowest, largest = self._borrowers_beside(borrowed > 0)
        account, wanted, felt = rows.queue[ours], need > 0, need - unfelt
        owns, has_had_turn = np.zeros_like(wanted), rows.has_had_turn[ours]  # `owns` is what it may reclaim
        is_higher_than = np.where(self._while_borrowing[account], rows.priority[ours], -inf)
        for _ in range(self._tree.root.height):  # The root has no siblings, so those that get there early find none.
            over, lowest_here = borrowed.take(account, 1) + felt, lowest.take(account, 1)
            exceeds = (over > 0) & wanted
            if self._is_fair:
                owns |= ~exceeds & _all(~(exceeds & (is_short | has_had_turn)))
                by_resource = np.einsum("xc,cr->xr", self._of_resource, np.maximum(over, 0))
                share = (by_resource * self._share_per_unit.take(account, 1)).max(0, initial=0)
                has_right = owns | (share < largest.take(account, 1)) & ~has_had_turn
            else:
                owns |= _all(~exceeds)
                has_right = owns | (lowest_here < is_higher_than)
            may |= (wanted & has_right & (lowest_here < below)).any(0)
            account = self._parent[account]
        return may

    def _borrowers_beside(self, borrows: Mask) -> tuple[Floats, Floats]:
        """Of each account's siblings that borrow: the lowest priority that runs there, and the largest share."""
        tree = self._tree
        lowest = np.full(borrows.shape, -inf)
        if self._reads_priorities:
            runs = np.concatenate([self._runs_of(queue) for queue in tree.queues]).T
            queue = np.rint(runs[0] / _PRIORITIES).astype(int)
            lowest[:, : len(tree.queues)] = inf
            np.minimum.at(lowest.T, queue, np.where(runs[1:] > 0, runs[0] - queue * _PRIORITIES, inf).T)
        lowest[~borrows] = inf
        shares = np.array([account.share() if self._is_fair else 0.0 for account in tree.accounts])
        lowest_beside, largest_beside = np.full(borrows.shape, inf), np.zeros(borrows.shape)
        for cohort, children in zip(self._cohorts, self._children, strict=True):
            among = lowest[:, children]
            lowest[:, tree.index[cohort]] = np.maximum(lowest[:, tree.index[cohort]], among.min(1))
            lowest_beside[:, children] = _least_of_the_others(among)
            if self._is_fair:
                largest_beside[:, children] = -_least_of_the_others(np.where(among < inf, -shares[children], 0))
        return lowest_beside, largest_beside

    def _read_nominations(self) -> Floats:
        """Returns the quota of each. Those for a scale-up are few, so the bounds do without them."""
        tree, state = self._tree, self._state
        self.nominees = [each for each in state.nominations.in_tree(tree.root) if not each.nomination.scale_up]
        holdings = [nominee.holding for nominee in self.nominees] + state.owed_in(tree.root)
        borrowing = state.nominations.borrowing(tree.root)
        terms = [
            (False, inf, -inf, -inf, False)
            if nomination.preempting
            else (waiter.key in borrowing, waiter.priority, waiter.submitted, nomination.start_by or -inf, False)
            for waiter, nomination in ((each.waiter, each.nomination) for each in self.nominees)
        ]
        terms += [(True, 0, -inf, -inf, True)] * (len(holdings) - len(terms))
        queues = (tree.index[state.catalog.accounts[holding.queue]] for holding in holdings)
        lines = [(queue, tree.number, *rest) for queue, rest in zip(queues, terms, strict=True)]
        self.terms = np.array(lines, np.float64).reshape(-1, 7).T.copy()
        return self._amounts([holding.charge for holding in holdings])

    def _free(self) -> tuple[Floats, Floats]:
        """What each queue has free, and how much of it no other could take."""
        tree = self._tree
        limiters = {queue.limiter for queue in tree.queues}
        free = {each: [max(0, each.free(fr)) for fr in tree.columns] for each in limiters}
        by_queue = np.array([free[queue.limiter] for queue in tree.queues], np.float64).T.copy()
        return by_queue, np.zeros_like(by_queue) if limiters == {tree.root} else self._by_queue(QuotaAccount.unlent)

    def _by_queue(self, amount: Callable[[QuotaAccount, FlavorResource], int]) -> Floats:
        queues = self._tree.queues
        return np.array([[amount(queue, fr) for fr in self._tree.columns] for queue in queues], np.float64).T

    def _amounts(self, charges: Sequence[Charge]) -> Floats:
        columns = self._tree.columns
        amounts = [charge.get(fr, 0) for fr in columns for charge in charges]
        return np.array(amounts, np.float64).reshape(len(columns), len(charges))


def _all(by_column: Mask) -> Mask:
    return np.asarray(by_column.all(0))


def _least_of_the_others(values: Floats) -> Floats:
    """For each entry, the least of the other entries in its line."""
    in_order = np.sort(values, 1)
    second = in_order[:, 1:2] if values.shape[1] > 1 else inf
    return np.where(values == in_order[:, :1], second, in_order[:, :1])
