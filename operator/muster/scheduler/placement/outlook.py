"""Upper bounds on how many Pods the nodes would hold under a load. Rules between Pods and devices are left out."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from muster.scheduler.placement.arrays import MOST_PODS
from muster.scheduler.placement.ground import Ground
from muster.scheduler.placement.openings import needs_of
from muster.scheduler.placement.room import Load
from muster.scheduler.placement.sieve import levels_of
from muster.scheduler.placement.values import POD_SLOTS, Occupant, PlacementRequest


class FitBounds:
    """Good until the ground changes."""

    def __init__(self, ground: Ground, load: Load) -> None:
        self._ground, self._left = ground, ground.now.left(load)
        self._most: dict[PlacementRequest, int] = {}

    def most_pods(self, request: PlacementRequest) -> int:
        """In one required domain."""
        if (most := self._most.get(request)) is None:
            most = self._most[request] = self._count(request)
        return most

    def most_pods_instead_of(self, request: PlacementRequest, occupants: Iterable[Occupant]) -> int:
        """The same, on the nodes of these occupants alone, if they were gone."""
        roster, mask = self._ground.roster, self._ground.sieve(request).mask
        freed: dict[str, dict[str, int]] = {}
        for occupant in occupants:
            if (slot := roster.slots.get(occupant.node)) is not None and mask[slot]:
                amounts = freed.setdefault(occupant.node, {})
                for resource, amount in (*occupant.shape.demand, (POD_SLOTS, 1)):
                    amounts[resource] = amounts.get(resource, 0) + amount * occupant.count
        needs = needs_of(request.shape.demand)
        if not freed or any(resource not in self._left for resource, _ in needs):
            return 0
        layout = roster.layout(levels_of(request))
        domain_of = layout.domain_of[layout.depth(request.spanning.required)]
        by_domain: Counter[int] = Counter()
        for node, amounts in freed.items():
            slot = roster.slots[node]
            pods = min((self._left[name].item(slot) + amounts.get(name, 0)) // need for name, need in needs)
            if pods > 0:
                by_domain[domain_of.item(layout.row_of[node])] += pods
        return max(by_domain.values(), default=0)

    def _count(self, request: PlacementRequest) -> int:
        sieve, needs = self._ground.sieve(request), needs_of(request.shape.demand)
        if not sieve.left or any(resource not in self._left for resource, _ in needs):
            return 0
        resource, amount = needs[0]
        slots = np.flatnonzero(sieve.mask & (self._left[resource] >= amount))
        if not len(slots):
            return 0
        pods = np.full(len(slots), MOST_PODS)
        for resource, amount in needs:
            np.minimum(pods, self._left[resource][slots] // amount, out=pods)
        np.maximum(pods, 0, out=pods)
        if not request.spanning.required:
            return int(pods.sum())
        by_slot = np.zeros(len(sieve.mask), np.int64)
        by_slot[slots] = pods
        layout = self._ground.roster.layout(levels_of(request))
        return int(layout.totals(layout.depth(request.spanning.required), by_slot[layout.slots]).max())
