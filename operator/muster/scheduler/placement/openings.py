"""How many Pods of one request each node could take, and why the others can take none."""

import numpy as np

from muster.api.caching import cached
from muster.scheduler.dra.values import TierInfo
from muster.scheduler.placement.arrays import MOST_PODS, Ints
from muster.scheduler.placement.census import Standings
from muster.scheduler.placement.ground import ClusterView, Ground
from muster.scheduler.placement.room import MOST, is_accelerator
from muster.scheduler.placement.values import POD_SLOTS, Amounts, FilterKind, OccupantState, PlacementRequest

_EVERYONE = frozenset(OccupantState)
_PERMANENT = frozenset({OccupantState.PERMANENT})


class Openings:
    """Starts from node filters, resources, host ports and devices. `neighbours.py` adds the rules between Pods."""

    def __init__(self, ground: Ground, request: PlacementRequest, view: ClusterView) -> None:
        self.ground, self.request, self.view = ground, request, view
        self.standings: Standings = _EVERYONE if view is ClusterView.NOW else _PERMANENT
        self.room = ground.now if view is ClusterView.NOW else ground.empty
        self.sieve = ground.sieve(request, view).copy()
        self._needs = needs_of(request.shape.demand)
        self._limits: list[Ints] = []
        for resource, amount in self._needs:
            if not self.sieve.left:
                return
            free = self.room.free.get(resource)
            enough = np.zeros_like(self.sieve.mask) if free is None else free >= amount
            if resource == POD_SLOTS:
                self.sieve.keep(enough, FilterKind.POD_SLOTS)
            else:
                self.sieve.keep(enough, FilterKind.RESOURCE, resource)
        for port in request.shape.ports:
            self.limit(1 - ground.census.using(port, self.standings), FilterKind.PORT, str(port.port))
        if request.tier and self.sieve.left:
            self._mind_devices(request.tier)

    def _mind_devices(self, tier: TierInfo) -> None:
        ground = self.ground
        pods, on_one_node = (ground.devices_now if self.view is ClusterView.NOW else ground.devices_empty).room(tier)
        self.limit(pods, FilterKind.DEVICE, tier.resources)
        if on_one_node and self.sieve.left and self.request.count > 1:
            slots, capacity = ground.roster.layout(()).slots, self.capacity()
            enough = capacity >= self.request.count
            if self.view is not ClusterView.HOPEFUL or not enough.any():  # the tightest that will do, else the roomiest
                best = np.lexsort((np.abs(capacity - self.request.count)[slots], ~enough[slots]))[:1]
                self.limit(only(len(capacity), slots[best]), FilterKind.SHARED_CLAIM)

    def limit(self, pods: Ints, kind: FilterKind, detail: str = "") -> None:
        """No node takes more than its entry of `pods`."""
        self.sieve.keep(pods > 0, kind, detail)
        self._limits.append(pods)

    def capacity(self) -> Ints:
        if not self.sieve.left:
            return np.zeros(len(self.sieve.mask), np.int64)
        pods = self.room.free[POD_SLOTS] * self.sieve.mask
        for resource, amount in self._needs[:-1]:
            np.minimum(pods, self.room.free[resource] // amount, out=pods)
        for limit in self._limits:
            np.minimum(pods, limit, out=pods)
        return np.maximum(pods, 0) if self._limits else pods


@cached()
def needs_of(demand: Amounts) -> Amounts:
    """A demand in the order in which a lack is best named: accelerators first, and the Pod's slot last."""
    in_order = sorted(demand, key=lambda need: not is_accelerator(need[0]))
    return (*((resource, min(amount, MOST + 1)) for resource, amount in in_order), (POD_SLOTS, 1))


def only(size: int, slots: Ints) -> Ints:
    """A ceiling that closes every node but these."""
    ceiling = np.zeros(size, np.int64)
    ceiling[slots] = MOST_PODS
    return ceiling
