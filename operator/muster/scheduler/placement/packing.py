"""Bin packing: chooses among the feasible nodes for a PodSet, so that whole nodes and whole domains stay free.

Without a topology request the fullest nodes are filled first. With one, the PodSet takes the tightest domain
that holds it, and as few of its parts as it can. Arrays here are by row of a `Layout`.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from muster.scheduler.placement.allocatable import is_accelerator
from muster.scheduler.placement.cluster_state import ClusterView
from muster.scheduler.placement.node_fit import NodeFit, needs_of
from muster.scheduler.placement.node_table import Ints, Layout
from muster.scheduler.placement.values import PlacementRequest

Spots = list[tuple[int, int]]
"""(row, number of Pods), in rank order."""


class Packer:
    """Packs once: it uses up `capacity`. A lower `slack` marks a node that is better to fill."""

    def __init__(self, layout: Layout, request: PlacementRequest, capacity: Ints, slack: Ints) -> None:
        spanning = request.spanning
        self.layout, self.request, self.capacity, self.slack = layout, request, capacity, slack
        self.required = layout.depth(spanning.required)
        self.preferred = max(layout.depth(spanning.preferred), self.required)
        self.slice_depth = layout.depth(spanning.slice_level)
        # A PodSet that must lie within one slice's domain has all its slices whole.
        self.slice_size = max(spanning.slice_size, 1) if self.slice_depth > self.required else 1
        self._beside = [(layout.row_of[node], pods) for node, pods in request.beside if node in layout.row_of]

    def fit(self) -> int:
        """How many of the Pods fit, without choosing their nodes."""
        count, capacity = self.request.count, self.capacity
        completing = 0
        if gaps := self.gaps():
            capacity = capacity.copy()
            completing = sum(pods for _, pods in self._close(gaps, capacity))
            if completing < sum(missing for _, missing in gaps):
                return completing
        return min(count, completing + int(self.in_required_domains(capacity).max()))

    def pack(self) -> Spots:
        """Call only if all fit."""
        spots = self._close(self.gaps(), self.capacity)
        count = self.request.count - sum(pods for _, pods in spots)
        if not count:
            return spots
        if not self.request.spanning.is_asked:
            return self.fill_fullest(slice(0, len(self.capacity)), count)
        depth, domain = next(self.domains(count))
        partial = count % self.slice_size if depth < self.slice_depth else 0
        if count > partial:
            spots += self.fill(depth, domain, count - partial)
        if partial:
            parts = self.layout.inside(depth, domain, self.slice_depth)
            available = self.layout.totals(self.slice_depth, self.capacity)
            tightest = self.rank(self.slice_depth, parts[available[parts] >= partial], available, partial)[0]
            spots += self.fill(self.slice_depth, int(tightest), partial)
        return spots

    def domains(self, count: int) -> Iterator[tuple[int, int]]:
        """Each (depth, domain) that holds `count` Pods and that the request allows, best first."""
        for depth in range(self.preferred, self.required, -1):
            available = self.available(depth, self.capacity)
            if self._beside and available[home := self._home(depth)] >= count:
                yield depth, home
            elif not self._beside:
                ranked = self.rank(depth, np.flatnonzero(available >= count), available, count)
                yield from ((depth, domain) for domain in ranked.tolist())
        available = self.in_required_domains(self.capacity)
        for domain in self.rank(self.required, np.flatnonzero(available >= count), available, count).tolist():
            yield self.required, domain

    def available(self, depth: int, capacity: Ints) -> Ints:
        """The most Pods that each domain holds, in whole slices and a last one that may be short."""
        if self.slice_size == 1 or depth >= self.slice_depth:
            return self.layout.totals(depth, capacity)
        parts = self.layout.totals(self.slice_depth, capacity)
        firsts = self.layout.domain_of[self.slice_depth][self.layout.starts[depth]]
        over = parts % self.slice_size
        available: Ints = np.add.reduceat(parts - over, firsts) + np.maximum.reduceat(over, firsts)
        return available

    def in_required_domains(self, capacity: Ints) -> Ints:
        """How many Pods each required domain holds; members that are placed already allow only their own domain."""
        available = self.available(self.required, capacity)
        if not self._beside:
            return available
        return np.where(np.arange(len(available)) == self._home(self.required), available, 0)

    def gaps(self) -> list[tuple[int, int]]:
        """(domain of a slice, Pods that it lacks) for the slices that placed members have begun."""
        if self.slice_size == 1 or not self._beside:
            return []
        members: Counter[int] = Counter()
        for row, pods in self._beside:
            if self.layout.domain_of[self.required][row] == self._home(self.required):
                members[int(self.layout.domain_of[self.slice_depth][row])] += pods
        return [(domain, -pods % self.slice_size) for domain, pods in sorted(members.items()) if pods % self.slice_size]

    def rank(self, depth: int, domains: Ints, available: Ints, count: int) -> Ints:
        """The domains from best to worst for `count` Pods: the tightest, and then that in the fullest surroundings."""
        if len(domains) < 2:
            return domains
        keys = [available[domains], self.layout.totals(depth, self.slack)[domains]]
        if not wants_accelerators(self.request):
            keys.reverse()  # stay away from free accelerators above all
        keys += self._surroundings(depth, self.layout.starts[depth][domains])
        return domains[np.lexsort(keys[::-1])]

    def fill(self, depth: int, domain: int, count: int) -> Spots:
        """Puts Pods into as few parts of a domain as will hold them, down to the nodes."""
        shares = [(domain, count)]
        for deeper in range(depth + 1, self.layout.node_depth + 1):
            available = self.available(deeper, self.capacity)
            if deeper <= self.slice_depth and self.slice_size > 1:
                available = available - available % self.slice_size
            slack = self.layout.totals(deeper, self.slack)
            if len(available) > len(self.layout.starts[deeper - 1]):
                shares = divide(self.layout, deeper, shares, available, slack)
        return self._take(shares)

    def fill_fullest(self, rows: slice, count: int) -> Spots:
        candidates = np.flatnonzero(self.capacity[rows] > 0) + rows.start
        if len(candidates) > count:  # each takes at least one Pod, so the rest are not needed
            slack = self.slack[candidates]
            candidates = candidates[slack <= np.partition(slack, count - 1)[count - 1]]
        keys = [self.slack[candidates], *self._surroundings(self.layout.node_depth, candidates)]
        return self._take(sorted(in_order(candidates[np.lexsort(keys[::-1])], self.capacity, count)))

    def _surroundings(self, depth: int, rows: Ints) -> list[Ints]:
        """The slack of the domains around each row, from the one above `depth` outwards."""
        layout = self.layout
        return [
            layout.totals(above, self.slack)[layout.domain_of[above][rows]]
            for above in range(depth - 1, 0, -1)
            if 1 < len(layout.starts[above]) < len(layout.starts[depth])
        ]

    def _close(self, gaps: list[tuple[int, int]], capacity: Ints) -> Spots:
        spots: Spots = []
        left = self.request.count
        for domain, missing in gaps:
            rows = self.layout.inside(self.slice_depth, domain, self.layout.node_depth)
            for row, pods in in_order(rows[np.argsort(self.slack[rows], kind="stable")], capacity, min(missing, left)):
                spots.append((row, pods))
                capacity[row] -= pods
                left -= pods
        return spots

    def _take(self, spots: Spots) -> Spots:
        for row, pods in spots:
            self.capacity[row] -= pods
        return spots

    def _home(self, depth: int) -> int:
        return int(self.layout.domain_of[depth][self._beside[0][0]])


def wants_accelerators(request: PlacementRequest) -> bool:
    return any(is_accelerator(resource) for resource, _ in request.shape.demand)


def in_order(parts: Ints, available: Ints, count: int) -> Spots:
    """Fills the parts one after another, as far as `count` goes."""
    shares: Spots = []
    parts = parts[available[parts] > 0][:count]
    for part, pods in zip(parts.tolist(), available[parts].tolist(), strict=True):
        shares.append((part, min(pods, count)))
        count -= pods
        if count <= 0:
            break
    return shares


def divide(layout: Layout, depth: int, shares: Spots, available: Ints, slack: Ints) -> Spots:
    """Hands each domain's Pods down to the fewest of its parts, which are at `depth`."""
    parts = [(layout.inside(depth - 1, whole, depth), pods) for whole, pods in shares]
    return [share for inside, pods in parts for share in _fewest(inside, available, slack, pods)]


def _fewest(parts: Ints, available: Ints, slack: Ints, count: int) -> Spots:
    """Fills the largest parts until what is left fits in one, and takes the tightest such for that."""
    by_size = sorted(zip((-available[parts]).tolist(), slack[parts].tolist(), parts.tolist(), strict=True))
    shares: Spots = []
    for minus_size, _, part in by_size:
        if -minus_size >= count:
            break
        shares.append((part, -minus_size))
        count += minus_size
    holding = ((-minus_size, spare, part) for minus_size, spare, part in by_size[len(shares) :] if -minus_size >= count)
    return [*shares, (min(holding)[2], count)]


_FARTHEST = 2**16


def packer_for(node_fit: NodeFit, layout: Layout, request: PlacementRequest, capacity: Ints) -> Packer:
    """The kind that suits the view. `capacity` is by slot."""
    slots = layout.slots
    if node_fit.view is ClusterView.EMPTY:
        return NearestPacker(layout, request, capacity[slots], _distances(node_fit, capacity)[slots])
    return Packer(layout, request, capacity[slots], node_fit.allocatable.slack[slots])


def _distances(node_fit: NodeFit, capacity: Ints) -> Ints:
    """For each node, the share that is still taken of what the Pods would need there. Floats only order nodes."""
    pods = np.clip(capacity, 1, max(node_fit.request.count, 1)).astype(np.float64)
    taken = np.zeros(len(capacity))
    for resource, amount in needs_of(node_fit.request.shape.demand):
        if (free := node_fit.cluster.now.free.get(resource)) is not None:
            taken = np.maximum(taken, 1 - free / (pods * amount))
    if tier := node_fit.request.tier:
        taken = np.maximum(taken, 1 - node_fit.cluster.devices_now.capacity(tier)[0] / pods)
    return np.ceil(taken * _FARTHEST).astype(np.int64)


class NearestPacker(Packer):
    """For a nomination: of the empty cluster, takes what is closest to being free. `slack` is each node's distance."""

    def domains(self, count: int) -> Iterator[tuple[int, int]]:
        self.preferred = self.required  # a starving gang does not wait for a preference
        return super().domains(count)

    def rank(self, depth: int, domains: Ints, available: Ints, count: int) -> Ints:
        return domains[np.lexsort((available[domains], self._distance(depth, count)[domains]))]

    def fill(self, depth: int, domain: int, count: int) -> Spots:
        if self.slice_size == 1 or depth >= self.slice_depth:
            return self.fill_fullest(self.layout.rows(depth, domain), count)
        available = self.layout.totals(self.slice_depth, self.capacity)
        inside = self.layout.inside(depth, domain, self.slice_depth)
        parts = self.rank(self.slice_depth, inside, available, self.slice_size)
        shares = in_order(parts, available - available % self.slice_size, count)
        return [spot for part, pods in shares for spot in self.fill(self.slice_depth, part, pods)]

    def _distance(self, depth: int, count: int) -> Ints:
        """For each domain, the summed distance of its `count` nearest places."""
        domain_of = self.layout.domain_of[depth]
        order = np.lexsort((self.slack, domain_of))
        capacity = self.capacity[order]
        before = np.cumsum(capacity) - capacity
        before -= before[self.layout.starts[depth]][domain_of]
        return self.layout.totals(depth, np.clip(count - before, 0, capacity) * self.slack[order])
