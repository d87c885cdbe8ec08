"""The prefilter: which of the classes that did not fit are worth another attempt.

What comes free could help thousands of classes, and helps one. So all their rows (`inactive.py`) are tested at once,
against upper bounds on the quota (`quota_bounds.py`) and the nodes that are free or could be freed. A row that passes
is promised nothing. For one that fails, an attempt would fail too.
"""

from collections.abc import Iterable

import numpy as np

from muster.scheduler.placement.allocatable import Load
from muster.scheduler.placement.node_table import Ints, Mask
from muster.scheduler.queue.inactive import Floats, InactiveClasses, Needs
from muster.scheduler.queue.pending import EquivalenceClass
from muster.scheduler.queue.quota_bounds import QuotaBounds, binding, waiter_terms
from muster.scheduler.quota.ledger import ClusterEvent
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.state import SchedulerState

_MOST_PAIRS = 2**20  # of shapes and nodes with room. With more, there is room to spare and the test is skipped.


class Prefilter:
    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.table = InactiveClasses(state)
        self._bounds: dict[QuotaAccount, QuotaBounds] = {}
        self._pass = 0

    def passing(self) -> set[EquivalenceClass]:
        """Begins a pass: the classes that an event has woken and that might now start, preempt or be nominated."""
        table, state, found = self.table, self._state, self.table.rows
        self._pass += 1
        if not len(rows := table.woken()):
            return set()
        needs = found.needs[rows]
        helps = self._test(rows) | found.lacks_nominee[rows] & (found.nominable_at[rows] <= state.now)
        helps |= (needs == Needs.QUOTA) & found.has_quota[rows]
        starts = np.flatnonzero(~helps & (needs == Needs.QUOTA_AND_NODES) & found.has_quota_beside[rows])
        helps[starts] = self._could_start(rows[starts])
        found.woken[rows] = passes = (needs == Needs.NOTHING) | helps & (needs != Needs.OTHER_NODES)
        if state.nominations or state.pending.first_in_line:  # Whom those bind depends on who borrows.
            found.awaits[rows[~passes]] |= ClusterEvent.VICTIMS
        return table.classes_of(rows[passes])

    def has_tested(self, eq_class: EquivalenceClass) -> bool:
        return bool(eq_class.rows) and self.table.rows.tested_in[eq_class.rows[0]] == self._pass

    def test(self, classes: Iterable[EquivalenceClass]) -> None:
        """For the sake of `may_evict`."""
        rows: list[int] = []
        for eq_class in classes:
            self.table.enter(eq_class)
            rows += eq_class.rows
        self._test(np.array(rows))

    def may_evict(self, eq_class: EquivalenceClass, assignment: int) -> bool:
        """Whether a search for victims could be of use. If that may have changed, the next pass asks again."""
        found = self.table.rows
        if assignment >= len(eq_class.rows) or found.may_evict[row := eq_class.rows[assignment]]:
            return True
        found.is_doubted[row] = found.tested_version[row] != self.table.version
        return False

    def _test(self, rows: Ints) -> Mask:
        self._judge_quota()
        found = self.table.rows
        found.may_evict[rows] = may_evict = self._could_evict(rows) | (found.tree[rows] < 0)
        found.tested_in[rows], found.tested_version[rows] = self._pass, self.table.version
        return may_evict

    def _judge_quota(self) -> None:
        """Only the trees in which something has changed."""
        accounts, trees, changed = self._state.catalog.accounts, self.table.trees, self._state.ledger.changed_queues
        stale = {}
        for name in changed & accounts.keys():
            if tree := trees.get(root := accounts[name].root):
                stale[root] = self._bounds[root] = self._bounds.get(root) or QuotaBounds(self._state, tree)
                stale[root].forget(name)
        changed.clear()
        for bounds in stale.values():
            bounds.judge(self.table)

    def _could_evict(self, rows: Ints) -> Mask:
        found = self.table.rows
        could: Mask = found.has_own_victims[rows] | found.has_other_victims[rows]
        return could

    def _could_start(self, rows: Ints) -> Mask:
        """Whether its Pods fit on the nodes, beside the nominations that bind it."""
        if not len(rows):
            return np.zeros(0, np.bool_)
        fits, nominations = self._fit(rows, self._left({})), self._state.nominations
        nominees = [nominee for bounds in self._bounds.values() for nominee in bounds.nominees]
        if nominees and len(rest := np.flatnonzero(fits)):
            terms = np.concatenate([bounds.terms[:, : len(bounds.nominees)] for bounds in self._bounds.values()], 1)
            binds = binding(waiter_terms(self.table.rows, rows[rest], self._state.now)[:, :, None], terms)
            binds &= [bool(nominee.nodes) for nominee in nominees]
            alike: dict[bytes, list[int]] = {}
            for index, line in enumerate(np.packbits(binds, 1)):
                alike.setdefault(line.tobytes(), []).append(index)
            for group in alike.values():
                if load := nominations.load_of([nominees[each] for each in np.flatnonzero(binds[group[0]])]):
                    fits[rest[group]] = self._fit(rows[rest[group]], self._left(load))
        return fits

    def _left(self, load: Load) -> Floats:
        return self._by_resource(self._state.node_cache.left(load))

    def _by_resource(self, amounts: Load) -> Floats:
        """By the table's resources, then by slot."""
        none = np.zeros(self._state.node_cache.slots)
        return np.array([amounts.get(resource, none) for resource in self.table.resources], np.float64)

    def _fit(self, rows: Ints, left: Floats) -> Mask:
        """Whether the Pods of each row fit in one required domain, by resources and node filters alone."""
        table, node_cache = self.table, self._state.node_cache
        _, first, shape_of = np.unique(table.rows.shape[rows], return_index=True, return_inverse=True)
        samples, most = rows[first], np.zeros(len(first))
        where = table.rows.nodes[samples]
        for nodes in set(where.tolist()):
            shapes = np.flatnonzero(where == nodes)
            demand = table.demand.take(samples[shapes], 1)
            request = table.rows.request[samples[shapes[0]]]
            (slots, domains), yielding = node_cache.domains(request), node_cache.yielding(request.shape)
            room = np.maximum((left - self._by_resource(yielding) if yielding else left).take(slots, 1), 0)
            has_room = np.flatnonzero((room >= demand.min(1)[:, None]).all(0))
            if len(shapes) * len(has_room) > _MOST_PAIRS:
                most[shapes] = np.inf
            elif len(has_room):
                pods = _pods(room.take(has_room, 1)[:, None], demand[:, :, None])
                starts = np.flatnonzero(np.diff(domains[has_room], prepend=-1))
                most[shapes] = np.add.reduceat(pods, starts, 1).max(1)
        return table.rows.pods[rows] <= most[shape_of]


def _pods(room: Floats, demand: Floats) -> Floats:
    """How many fit, over the first axis. The small terms make 0 / 0 count as plenty."""
    pods: Floats = np.floor(((room + 1e-3) / (demand + 1e-30)).min(0))
    return pods
