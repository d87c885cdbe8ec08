"""Packing for a gang that must wait: of the empty cluster, it takes what is closest to being free now."""

from collections.abc import Iterator

import numpy as np

from muster.scheduler.placement.arrays import Ints
from muster.scheduler.placement.ground import ClusterView
from muster.scheduler.placement.layout import Layout
from muster.scheduler.placement.openings import Openings, needs_of
from muster.scheduler.placement.packing import Packer, Spots, in_turn
from muster.scheduler.placement.values import PlacementRequest

_FARTHEST = 2**16


def packer_for(openings: Openings, layout: Layout, request: PlacementRequest, capacity: Ints) -> Packer:
    """The kind that suits the view. `capacity` is by slot."""
    slots = layout.slots
    if openings.view is ClusterView.EMPTY:
        return NearestPacker(layout, request, capacity[slots], _distances(openings, capacity)[slots])
    return Packer(layout, request, capacity[slots], openings.room.slack[slots])


def _distances(openings: Openings, capacity: Ints) -> Ints:
    """For each node, the share that is still taken of what the Pods would need there. Floats only order nodes."""
    pods = np.clip(capacity, 1, max(openings.request.count, 1)).astype(np.float64)
    taken = np.zeros(len(capacity))
    for resource, amount in needs_of(openings.request.shape.demand):
        if (free := openings.ground.now.free.get(resource)) is not None:
            taken = np.maximum(taken, 1 - free / (pods * amount))
    if tier := openings.request.tier:
        taken = np.maximum(taken, 1 - openings.ground.devices_now.room(tier)[0] / pods)
    return np.ceil(taken * _FARTHEST).astype(np.int64)


class NearestPacker(Packer):
    """Its `slack` is each node's distance."""

    def domains(self, count: int) -> Iterator[tuple[int, int]]:
        self.preferred = self.required  # a starving gang does not wait for a preference
        return super().domains(count)

    def rank(self, depth: int, domains: Ints, room: Ints, count: int) -> Ints:
        return domains[np.lexsort((room[domains], self._distance(depth, count)[domains]))]

    def fill(self, depth: int, domain: int, count: int) -> Spots:
        if self.slice_size == 1 or depth >= self.slice_depth:
            return self.fill_fullest(self.layout.rows(depth, domain), count)
        room = self.layout.totals(self.slice_depth, self.capacity)
        parts = self.rank(self.slice_depth, self.layout.inside(depth, domain, self.slice_depth), room, self.slice_size)
        shares = in_turn(parts, room - room % self.slice_size, count)
        return [spot for part, pods in shares for spot in self.fill(self.slice_depth, part, pods)]

    def _distance(self, depth: int, count: int) -> Ints:
        """For each domain, the summed distance of its `count` nearest places."""
        domain_of = self.layout.domain_of[depth]
        order = np.lexsort((self.slack, domain_of))
        capacity = self.capacity[order]
        before = np.cumsum(capacity) - capacity
        before -= before[self.layout.starts[depth]][domain_of]
        return self.layout.totals(depth, np.clip(count - before, 0, capacity) * self.slack[order])
