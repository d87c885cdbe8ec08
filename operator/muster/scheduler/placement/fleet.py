"""The nodes, what occupies them, and the questions that admission asks of them.

A plan honours the hard filters of kube-scheduler, and does not depend on the order in which nodes and occupants
arrived. `gang.py` is the next step.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from muster.api.caching import MIB, BoundedDict
from muster.scheduler.dra.values import DeviceClass, DeviceSlice
from muster.scheduler.placement.gang import plan_gang
from muster.scheduler.placement.ground import ClusterView, Ground
from muster.scheduler.placement.layers import Layer
from muster.scheduler.placement.neighbours import clashes
from muster.scheduler.placement.never import essence, prove_never
from muster.scheduler.placement.openings import needs_of
from muster.scheduler.placement.outlook import FitBounds
from muster.scheduler.placement.pod_set import PodSetPlanner
from muster.scheduler.placement.pools import Pools, is_simple
from muster.scheduler.placement.room import Load
from muster.scheduler.placement.values import (
    Labels,
    NodeInfo,
    NoRoom,
    Occupant,
    OccupantState,
    PlacementRequest,
    Places,
)

_MOST_ANSWERS = 16384


class NodeCache:
    def __init__(self) -> None:
        self._ground = Ground()
        self._pools = Pools(self._ground)
        self._never: dict[tuple[PlacementRequest, ...], NoRoom | None] = BoundedDict(_MOST_ANSWERS, 16 * MIB)
        self._allocatable: dict[Labels, Mapping[str, int]] = {}
        self.inventory, self.devices = self._ground.inventory, self._ground.devices_now

    def set_node(self, node: NodeInfo) -> None:
        if node != self.node(node.name):
            self._ground.set_node(node)
            self._never.clear()
            self._allocatable.clear()

    def remove_node(self, name: str) -> None:
        if self.node(name):
            self._ground.remove_node(name)
            self._never.clear()
            self._allocatable.clear()

    def node(self, name: str) -> NodeInfo | None:
        return self._ground.roster.get(name)

    def nodes(self) -> list[NodeInfo]:
        return [node for node in self._ground.roster.nodes if node]

    def set_slice(self, name: str, new: DeviceSlice | None) -> set[str]:
        """Returns the nodes that it concerns."""
        nodes = self.inventory.set_slice(name, new)
        self._ground.restock(nodes)
        self._never.clear()
        return nodes

    def set_device_class(self, name: str, new: DeviceClass | None) -> None:
        self.inventory.set_class(name, new)
        self._ground.devices_now.forget()
        self._ground.devices_empty.forget()
        self._never.clear()

    def set_namespace(self, name: str, labels: Labels | Mapping[str, str] | None) -> None:
        census = self._ground.census
        if labels is None:
            census.namespaces.pop(name, None)
        else:
            census.namespaces[name] = dict(labels)
        census.forget_answers()
        self._never.clear()

    @property
    def shuns_by_namespace_labels(self) -> bool:
        """Whether an occupant's anti-affinity picks namespaces by their labels."""
        return any(term.namespace_selector is not None for term in self._ground.census.aversions())

    def namespace_labels(self, name: str) -> Mapping[str, str] | None:
        return self._ground.census.namespaces.get(name)

    def add(self, occupant: Occupant) -> None:
        """An occupant may come before its node, and outlive it."""
        self._ground.count(occupant, occupant.count)
        if occupant.standing is OccupantState.PERMANENT:
            self._never.clear()

    def remove(self, occupant: Occupant) -> None:
        """Raises KeyError, and changes nothing, if fewer such Pods were added."""
        self._ground.count(occupant, -occupant.count)
        if occupant.standing is OccupantState.PERMANENT:
            self._never.clear()

    def place(self, requests: Sequence[PlacementRequest]) -> tuple[Places, ...] | NoRoom:
        """Nodes for all the PodSets together. The fleet stays as it was."""
        if len(requests) == 1 and (places := self._pools.place(requests[0])):
            return (places,)
        return plan_gang(self._ground, requests, ClusterView.NOW)

    def fits(self, requests: Sequence[PlacementRequest]) -> bool:
        if len(requests) == 1 and not (requests[0].avoid and requests[0].shape.is_social):
            return PodSetPlanner(self._ground, requests[0], ClusterView.NOW).fits()
        return not isinstance(self.place(requests), NoRoom)

    def is_simple(self, request: PlacementRequest) -> bool:
        return is_simple(self._ground, request)

    def layer(self, marks: int = 0) -> Layer:
        return Layer(self._ground, marks)

    def bearing(self, load: Load) -> AbstractContextManager[None]:
        """Plans in the block are made as if the nodes bore the load too. Such blocks do not nest."""
        return self._ground.now.bearing(load) if load else nullcontext()

    def outlook(self, load: Load) -> FitBounds:
        return FitBounds(self._ground, load)

    def essence(self, requests: Sequence[PlacementRequest]) -> tuple[PlacementRequest, ...]:
        """The requests without what `never_fits` does not look at, so that many are equal."""
        return tuple(essence(self._ground, request) for request in requests)

    def never_fits(self, requests: Sequence[PlacementRequest]) -> NoRoom | None:
        """Why no wait or eviction can make room, if that can be proved."""
        key = self.essence(requests)
        if key not in self._never:
            self._never[key] = prove_never(self._ground, key)
        return self._never[key]

    def nearest(self, requests: Sequence[PlacementRequest], spare: int = 0) -> tuple[Places, ...] | None:
        """A plan for the empty cluster, on the nodes closest to being free, each followed by `spare` more."""
        plan = plan_gang(self._ground, requests, ClusterView.EMPTY)
        if isinstance(plan, NoRoom):
            return None
        if not spare:
            return plan
        return tuple(
            places + PodSetPlanner(self._ground, request, ClusterView.EMPTY).spares(places, spare)
            for request, places in zip(requests, plan, strict=True)
        )

    def eligible(self, request: PlacementRequest) -> Callable[[str], bool]:
        """Whether a node passes the filters that look at no Pod. Good until a node changes."""
        mask, slots = self._ground.sieve(request).mask, self._ground.roster.slots
        return lambda name: name in slots and bool(mask[slots[name]])

    def holds(self, node: str, request: PlacementRequest) -> bool:
        """Whether a planned member of the request, which is an occupant of the node, still has its place."""
        ground = self._ground
        slot = ground.roster.slots.get(node)
        if slot is None or not ground.sieve(request).mask[slot]:
            return False
        for resource, _ in needs_of(request.shape.demand):
            if ground.now.used(node, resource) - ground.kept.used(node, resource) > ground.now.allocatable(
                node, resource
            ):
                return False
        if request.tier and not self.devices.serves(node, request.tier):
            return False
        return not clashes(ground, request, slot)

    def allocatable(self, node_labels: Labels) -> Mapping[str, int]:
        """The sum over all nodes with these labels, usable or not."""
        if node_labels not in self._allocatable:
            roster = self._ground.roster
            total: Counter[str] = Counter()
            for slot in np.flatnonzero(roster.labelled(node_labels)).tolist():
                if node := roster.nodes[slot]:
                    total.update(dict(node.allocatable))
            self._allocatable[node_labels] = dict(sorted(total.items()))
        return self._allocatable[node_labels]
