"""How many Pods of one PodSet each node could take, and why the others can take none."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from muster.api.caching import cached
from muster.scheduler.dra.values import TierInfo
from muster.scheduler.placement.allocatable import MOST, Load, is_accelerator
from muster.scheduler.placement.cluster_state import ClusterState, ClusterView
from muster.scheduler.placement.filters import levels_of
from muster.scheduler.placement.node_table import MOST_PODS, Ints
from muster.scheduler.placement.pod_index import OccupantStates
from muster.scheduler.placement.values import (
    LOWEST_PRIORITY,
    POD_SLOTS,
    Amounts,
    FilterKind,
    Occupant,
    OccupantState,
    PlacementRequest,
)

_EVERYONE = frozenset(OccupantState)
_PERMANENT = frozenset({OccupantState.PERMANENT})


class NodeFit:
    """Starts from node filters, resources, host ports and devices. `inter_pod.py` and `volumes.py` add the rest.

    Unqueued Pods of a priority under `below` give way, as far as the PodSet could preempt them.
    """

    def __init__(
        self, cluster: ClusterState, request: PlacementRequest, view: ClusterView, below: int = LOWEST_PRIORITY
    ) -> None:
        self.cluster, self.request, self.view = cluster, request, view
        self.states: OccupantStates = _EVERYONE if view is ClusterView.NOW else _PERMANENT
        self.allocatable = cluster.now if view is ClusterView.NOW else cluster.empty
        self.feasible = cluster.feasible(request, view).copy()
        self._needs = needs_of(request.shape.demand)
        self._limits: list[Ints] = []
        self.below = min(below, request.shape.preempts_below)
        self._yielding = cluster.yielding.table(self.below) if self.below > LOWEST_PRIORITY else None
        self._free = cluster.yielding.free(self._yielding) if self._yielding else self.allocatable.free
        for claim in () if view is ClusterView.BEST_CASE else request.shape.claims:  # a volume may yet appear
            self.feasible.narrow(cluster.volumes_for(claim).mask, FilterKind.FREE_VOLUME, claim.name)
        for resource, amount in self._needs:
            if not self.feasible.left:
                return
            free = self._free.get(resource)
            enough = np.zeros_like(self.feasible.mask) if free is None else free >= amount
            if resource == POD_SLOTS:
                self.feasible.narrow(enough, FilterKind.POD_SLOTS)
            else:
                self.feasible.narrow(enough, FilterKind.RESOURCE, resource)
        for port in request.shape.ports:
            users = cluster.pod_index.using(port, self.states)
            if self._yielding:
                users = users - cluster.pod_index.using(port, self.below)
            self.limit(1 - users, FilterKind.PORT, str(port.port))
        if request.tier and self.feasible.left:
            self._limit_by_devices(request.tier)

    def _limit_by_devices(self, tier: TierInfo) -> None:
        cluster = self.cluster
        devices = cluster.devices_now if self.view is ClusterView.NOW else cluster.devices_empty
        pods, on_one_node = devices.capacity(tier)
        self.limit(pods, FilterKind.DEVICE, tier.resources)
        if on_one_node and self.feasible.left and self.request.count > 1:
            slots, capacity = cluster.node_table.layout(()).slots, self.capacity()
            enough = capacity >= self.request.count
            if self.view is not ClusterView.BEST_CASE or not enough.any():
                # The tightest that will do, else the largest.
                best = np.lexsort((np.abs(capacity - self.request.count)[slots], ~enough[slots]))[:1]
                self.limit(only(len(capacity), slots[best]), FilterKind.SHARED_CLAIM)

    def limit(self, pods: Ints, kind: FilterKind, detail: str = "") -> None:
        """No node takes more than its entry of `pods`."""
        self.feasible.narrow(pods > 0, kind, detail)
        self._limits.append(pods)

    def capacity(self) -> Ints:
        if not self.feasible.left:
            return np.zeros(len(self.feasible.mask), np.int64)
        pods = self._free[POD_SLOTS] * self.feasible.mask
        for resource, amount in self._needs[:-1]:
            np.minimum(pods, self._free[resource] // amount, out=pods)
        for limit in self._limits:
            np.minimum(pods, limit, out=pods)
        return np.maximum(pods, 0) if self._limits else pods

    def victims(self, slots: Ints, pods: Ints) -> Ints:
        """About how many Pods give way on each of these nodes to so many members. It is exact for Pods of one size."""
        victims, table = np.zeros(len(slots)), self._yielding
        for resource, amount in self._needs:
            if table and resource in table.freed:
                freed = table.freed[resource][slots]
                lacking = pods * float(amount) - (self._free[resource][slots] - freed)
                victims = np.maximum(
                    victims, np.minimum(lacking, freed) * table.pods[resource][slots] / np.maximum(freed, 1)
                )
        return np.ceil(victims).astype(np.int64)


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


class FitBounds:
    """Upper bounds on how many Pods fit under a load, ignoring inter-Pod rules and devices. Stale after any change."""

    def __init__(self, cluster: ClusterState, load: Load) -> None:
        self._cluster, self._left = cluster, cluster.now.left(load)
        self._most: dict[PlacementRequest, int] = {}

    def most_pods(self, request: PlacementRequest) -> int:
        """In one required domain."""
        if (most := self._most.get(request)) is None:
            most = self._most[request] = self._count(request)
        return most

    def most_pods_instead_of(self, request: PlacementRequest, occupants: Iterable[Occupant]) -> int:
        """The same, on the nodes of these occupants alone, if they were gone."""
        node_table, mask = self._cluster.node_table, self._cluster.feasible(request).mask
        freed: dict[str, dict[str, int]] = {}
        for occupant in occupants:
            if (slot := node_table.slots.get(occupant.node)) is not None and mask[slot]:
                amounts = freed.setdefault(occupant.node, {})
                for resource, amount in (*occupant.shape.demand, (POD_SLOTS, 1)):
                    amounts[resource] = amounts.get(resource, 0) + amount * occupant.count
        needs = needs_of(request.shape.demand)
        if not freed or any(resource not in self._left for resource, _ in needs):
            return 0
        layout = node_table.layout(levels_of(request))
        domain_of = layout.domain_of[layout.depth(request.spanning.required)]
        by_domain: Counter[int] = Counter()
        for node, amounts in freed.items():
            slot = node_table.slots[node]
            pods = min((self._left[name].item(slot) + amounts.get(name, 0)) // need for name, need in needs)
            if pods > 0:
                by_domain[domain_of.item(layout.row_of[node])] += pods
        return max(by_domain.values(), default=0)

    def _count(self, request: PlacementRequest) -> int:
        feasible, needs = self._cluster.feasible(request), needs_of(request.shape.demand)
        if not feasible.left or any(resource not in self._left for resource, _ in needs):
            return 0
        resource, amount = needs[0]
        slots = np.flatnonzero(feasible.mask & (self._left[resource] >= amount))
        if not len(slots):
            return 0
        pods = np.full(len(slots), MOST_PODS)
        for resource, amount in needs:
            np.minimum(pods, self._left[resource][slots] // amount, out=pods)
        np.maximum(pods, 0, out=pods)
        if not request.spanning.required:
            return int(pods.sum())
        by_slot = np.zeros(len(feasible.mask), np.int64)
        by_slot[slots] = pods
        layout = self._cluster.node_table.layout(levels_of(request))
        return int(layout.totals(layout.depth(request.spanning.required), by_slot[layout.slots]).max())
