"""Finds nodes for one PodSet: filters them, applies inter-Pod rules, and packs. `gang.py` combines PodSets."""

from bisect import bisect_right
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from muster.scheduler.placement.cluster_state import ClusterState, ClusterView
from muster.scheduler.placement.filters import levels_of
from muster.scheduler.placement.inter_pod import MemberRules, apply_inter_pod_rules
from muster.scheduler.placement.node_fit import NodeFit, only
from muster.scheduler.placement.node_table import Ints
from muster.scheduler.placement.packing import Packer, Spots, packer_for
from muster.scheduler.placement.values import FilterFailure, FilterKind, NoRoom, PlacementRequest, Places


class _Attempt(NamedTuple):
    fit: int
    packer: Packer
    spots: Spots | None = None  # if finding `fit` took choosing them


class PodSetPlanner:
    """Stale after any change. `ceiling` further limits the Pods on each node, and is never reported as a cause."""

    def __init__(
        self, cluster: ClusterState, request: PlacementRequest, view: ClusterView, ceiling: Ints | None = None
    ) -> None:
        self._cluster, self._request, self._view, self._ceiling = cluster, request, view, ceiling
        self._node_fit = NodeFit(cluster, request, view)
        self._rules = apply_inter_pod_rules(self._node_fit)
        self._layout = cluster.node_table.layout(levels_of(request))
        if view is ClusterView.BEST_CASE:  # use only what `OneByOnePlacer` decides exactly
            mask = self._node_fit.feasible.mask
            fewest_domains = sorted(self._rules.apart, key=lambda codes: len(np.unique(codes[mask])))
            self._rules.apart = [] if request.spanning.slice_size > 1 else fewest_domains[:1]

    @property
    def repelled(self) -> bool:
        return self._rules.repelled

    def fits(self) -> bool:
        if not self._request.count or not self._node_fit.feasible.left:
            return not self._request.count
        return self._is_lone() or self._best().fit == self._request.count

    def shortfall(self, pod_set: int) -> NoRoom | None:
        """Why the PodSet does not fit, if it does not."""
        if not self._request.count or (self._node_fit.feasible.left and self._is_lone()):
            return None
        attempt = self._best() if self._node_fit.feasible.left else None
        return None if attempt and attempt.fit == self._request.count else self._no_room(pod_set, attempt)

    def plan(self, pod_set: int) -> Places | NoRoom:
        if not self._request.count:
            return ()
        if not self._node_fit.feasible.left:
            return self._no_room(pod_set, None)
        if self._is_lone() and self._view is ClusterView.NOW:
            return ((self._fullest_node(), 1),)
        attempt = self._best()
        if attempt.fit < self._request.count:
            return self._no_room(pod_set, attempt)
        places: dict[str, int] = {}
        for row, pods in attempt.spots or attempt.packer.pack():
            name = self._layout.names[row]
            places[name] = places.get(name, 0) + pods
        return tuple(places.items())

    def spares(self, places: Places, nodes: int) -> Places:
        """The nearest nodes that are not in the plan but could stand in for one that is."""
        if not places:
            return ()
        layout, packer = self._layout, self._packer(self._capacity())
        planned = [layout.row_of[name] for name, _ in places]
        domain_of = layout.domain_of[packer.required]
        usable = (packer.capacity > 0) & (domain_of == domain_of[planned[0]])
        usable[planned] = False
        rows = np.flatnonzero(usable)
        most = max(pods for _, pods in places)
        nearest = rows[np.argsort(packer.slack[rows], kind="stable")[:nodes]].tolist()
        return tuple((layout.names[row], min(int(packer.capacity[row]), most)) for row in nearest)

    def _is_lone(self) -> bool:
        """One Pod that any open node will do for."""
        request = self._request
        return request.count == 1 and not request.beside and not request.tier and self._ceiling is None

    def _fullest_node(self) -> str:
        layout = self._layout
        slack = self._node_fit.allocatable.slack
        open_slack = np.where(self._node_fit.feasible.mask, slack, np.iinfo(np.int64).max)[layout.slots]
        row = int(open_slack.argmin())
        if layout.levels:
            rows = np.flatnonzero(open_slack == open_slack[row])
            slack = slack[layout.slots] if len(rows) > 1 else slack
            for depth in range(len(layout.levels), 0, -1):
                if len(rows) > 1 and len(layout.starts[depth]) < len(layout.names):
                    around = layout.totals(depth, slack)[layout.domain_of[depth][rows]]
                    rows = rows[around == around.min()]
            row = int(rows[0])
        return layout.names[row]

    def _capacity(self) -> Ints:
        capacity = self._node_fit.capacity()
        return capacity if self._ceiling is None else np.minimum(capacity, self._ceiling)

    def _packer(self, capacity: Ints) -> Packer:
        return packer_for(self._node_fit, self._layout, self._request, capacity)

    def _best(self) -> _Attempt:
        capacity = self._capacity()
        return self._best_together(capacity) if self._rules.together else self._attempt(capacity)

    def _attempt(self, capacity: Ints) -> _Attempt:
        packer = self._packer(capacity)
        if not self._rules.apart and not self._rules.spreads:
            return _Attempt(packer.fit(), packer)
        spots = OneByOnePlacer(packer, self._rules).spots()
        return _Attempt(sum(pods for _, pods in spots), packer, spots)

    def _best_together(self, capacity: Ints) -> _Attempt:
        """Tries the domains of a PodSet's affinity to itself: the tightest that could do, else the largest."""
        layout, count = self._cluster.node_table.layout(self._rules.together), self._request.count
        depth = len(layout.levels)
        available = layout.totals(depth, capacity[layout.slots])
        best = None
        for domain in np.lexsort((np.abs(available - count), available < count)).tolist():
            if best and best.fit >= min(count, available[domain]):
                break
            ceiling = only(len(capacity), layout.slots[layout.rows(depth, domain)])
            attempt = self._attempt(np.minimum(capacity, ceiling))
            best = attempt if best is None or attempt.fit > best.fit else best
        assert best is not None
        return best

    def _no_room(self, pod_set: int, attempt: _Attempt | None) -> NoRoom:
        request, causes = self._request, self._node_fit.feasible.causes
        fit, domain = 0, ""
        if attempt:
            fit, packer = attempt.fit, attempt.packer
            anywhere = packer.available(0, packer.capacity)[0]
            if fit < anywhere and fit == packer.in_required_domains(packer.capacity).max():
                domain = request.spanning.required
            causes += self._unused(attempt, in_one_domain=bool(domain))
            if request.count % packer.slice_size == 0 and not request.beside:
                fit -= fit % packer.slice_size
        shape = request.shape
        return NoRoom(
            pod_set,
            fit,
            request.count,
            _most_common_first(causes),
            domain,
            depends_on_labels=self._rules.repelled or shape.has_inter_pod_rules,
            more_pods_could_help=bool(shape.affinity or shape.spread) and self._view is not ClusterView.BEST_CASE,
        )

    def _unused(self, attempt: _Attempt, *, in_one_domain: bool) -> tuple[FilterFailure, ...]:
        """Why open nodes gave no place: the members' rules for each other, or their slices."""
        packer, layout = attempt.packer, self._layout
        offered = int(np.count_nonzero(packer.capacity))
        causes = []
        if self._rules.together and self._ceiling is None:
            causes.append(FilterFailure(FilterKind.POD_AFFINITY, "", self._node_fit.feasible.left - offered))
        if attempt.spots is not None and not in_one_domain:
            kind = FilterKind.SPREAD if self._rules.spreads else FilterKind.ANTI_AFFINITY
            causes.append(FilterFailure(kind, "", offered - len(attempt.spots)))
        elif packer.slice_size > 1:
            available = layout.totals(packer.slice_depth, packer.capacity)[layout.domain_of[packer.slice_depth]]
            cramped = int(np.count_nonzero((packer.capacity > 0) & (available < packer.slice_size)))
            causes.append(FilterFailure(FilterKind.SLICE, self._request.spanning.slice_level, cramped))
        return tuple(cause for cause in causes if cause.nodes)


def _most_common_first(causes: tuple[FilterFailure, ...]) -> tuple[FilterFailure, ...]:
    if len(causes) < 2:
        return causes
    nodes: Counter[tuple[FilterKind, str]] = Counter()
    for cause in causes:
        nodes[cause.kind, cause.detail] += cause.nodes
    return tuple(FilterFailure(kind, detail, count) for (kind, detail), count in nodes.most_common())


class OneByOnePlacer:
    """Places Pods one at a time, for a PodSet in which each Pod narrows the choice of nodes for the next.

    That is the case with spread, and with anti-affinity over domains of several nodes. One such rule is decided
    exactly. With several, or with slices, a plan that exists may be missed; one that is found always holds.
    """

    def __init__(self, packer: Packer, rules: MemberRules) -> None:
        slots = packer.layout.slots
        self._packer = packer
        self._capacity = packer.capacity.copy()
        self._apart = [(codes[slots], np.zeros(codes.max() + 1, np.int64)) for codes in rules.apart]
        self._spreads = [(counts.codes[slots], counts) for counts in rules.spreads]

    def spots(self) -> Spots:
        """Places for all the members, or else for as many as any allowed domain takes."""
        packer, count = self._packer, self._packer.request.count
        best: list[int] = []
        for depth, domain in packer.domains(count if not packer.gaps() else 0):
            best = max(best, self._try(depth, domain), key=len)
            if len(best) == count:
                break
        available = packer.in_required_domains(packer.capacity)
        for domain in np.argsort(-available, kind="stable").tolist():
            if len(best) < available[domain] < count:
                best = max(best, self._try(packer.required, domain), key=len)
        return list(Counter(best).items())

    def _try(self, depth: int, domain: int) -> list[int]:
        packer, layout = self._packer, self._packer.layout
        required_domain = layout.domain_of[packer.required][layout.starts[depth][domain]]
        if not packer.in_required_domains(packer.capacity)[required_domain]:
            return []
        if packer.slice_size == 1 or (depth >= packer.slice_depth and not packer.gaps()):
            rows = sorted(self._take(layout.rows(depth, domain), packer.request.count))
        else:
            rows = self._take_slices(min(depth, packer.slice_depth), int(layout.starts[depth][domain]))
        self._give_back(rows)
        return rows

    def _take_slices(self, depth: int, row: int) -> list[int]:
        packer, layout, count = self._packer, self._packer.layout, self._packer.request.count
        rows: list[int] = []
        gaps = packer.gaps()
        for part, missing in gaps:
            rows += self._take(layout.rows(packer.slice_depth, part), min(missing, count - len(rows)))
        if len(rows) < sum(missing for _, missing in gaps):
            return rows
        parts = layout.inside(depth, int(layout.domain_of[depth][row]), packer.slice_depth)
        while size := min(packer.slice_size, count - len(rows)):
            available = layout.totals(packer.slice_depth, self._capacity)
            for part in packer.rank(packer.slice_depth, parts[available[parts] >= size], available, size).tolist():
                taken = self._take(layout.rows(packer.slice_depth, part), size)
                if len(taken) == size:
                    rows += sorted(taken)
                    break
                self._give_back(taken)
            else:
                break
        return rows

    def _take(self, rows: slice, count: int) -> list[int]:
        taken = self._take_evenly(rows, count) if len(self._spreads) == 1 and not self._apart else []
        while len(taken) < count and (row := self._next(rows)) is not None:
            self._move(row, 1)
            taken.append(row)
        return taken

    def _take_evenly(self, rows: slice, count: int) -> list[int]:
        """A short cut for a lone spread: raises all domains at once to the highest level that `count` reaches."""
        codes, counts = self._spreads[0]
        codes, capacity = codes[rows], self._capacity[rows]
        available = np.zeros_like(counts.pods)
        np.add.at(available, codes, capacity)

        def shares_at(level: int) -> Ints:
            return np.clip(level - counts.pods, 0, available)

        highest = replace(counts, pods=counts.pods + available).ceiling()
        shares = shares_at(bisect_right(range(highest + 1), count, key=lambda level: int(shares_at(level).sum())) - 1)
        order = np.lexsort((self._packer.slack[rows], codes))
        codes, capacity = codes[order], capacity[order]
        ahead = np.cumsum(capacity) - capacity - (np.cumsum(available) - available)[codes]  # within the node's domain
        taken = np.repeat(order + rows.start, np.clip(shares[codes] - ahead, 0, capacity))
        np.subtract.at(self._capacity, taken, 1)
        counts.pods += shares
        return list(taken.tolist())

    def _next(self, rows: slice) -> int | None:
        allowed = self._capacity[rows] > 0
        for codes, members in self._apart:
            allowed &= members[codes[rows]] == 0
        for codes, counts in self._spreads:
            allowed &= (counts.pods < counts.ceiling())[codes[rows]]
        candidates = np.flatnonzero(allowed) + rows.start
        if not len(candidates):
            return None
        for codes, counts in self._spreads:  # the emptiest domain first, which lets all the others take more
            pods = counts.pods[codes[candidates]]
            candidates = candidates[pods == pods.min()]
        return int(candidates[self._packer.slack[candidates].argmin()])

    def _give_back(self, rows: list[int]) -> None:
        for row in rows:
            self._move(row, -1)

    def _move(self, row: int, pods: int) -> None:
        self._capacity[row] -= pods
        for codes, members in self._apart:
            if codes[row]:
                members[codes[row]] += pods
        for codes, counts in self._spreads:
            counts.pods[codes[row]] += pods
