"""The indexes of nodes, Pods and devices, kept consistent. The planners read them; `NodeCache` changes them."""

from collections.abc import Collection, Hashable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from muster.api.caching import MIB, BoundedDict
from muster.scheduler.dra.allocations import Allocations
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.placement.allocatable import Allocatable
from muster.scheduler.placement.filters import FeasibleNodes, filter_nodes, levels_of
from muster.scheduler.placement.node_table import Mask, NodeTable
from muster.scheduler.placement.pod_index import PodIndex
from muster.scheduler.placement.values import (
    NodeAffinity,
    NodeInfo,
    Occupant,
    OccupantState,
    PlacementRequest,
    UnboundClaim,
    VolumeInfo,
)
from muster.scheduler.placement.yielding import YieldingPods

_MOST_FILTER_RESULTS = 2048
_MOST_AFFINITIES = 2**15  # of volumes


class ReachableVolumes(NamedTuple):
    mask: Mask  # the nodes that reach any
    on_node: dict[int, list[str]]  # by slot, the smallest first
    volumes: tuple[VolumeInfo, ...]  # kept, so that no other list gets its id


class ClusterView(Enum):
    """The cluster that a plan is made for."""

    NOW = auto()
    EMPTY = auto()  # only permanent occupants
    BEST_CASE = auto()  # empty, and without any obstacle that time or other Pods could take away


class ClusterState:
    """`now` counts every Pod, and `empty` only the permanent ones."""

    def __init__(self) -> None:
        self.node_table = NodeTable()
        self.pod_index = PodIndex(self.node_table)
        self.now = Allocatable()
        self.empty = Allocatable()
        self.nominated = Allocatable()  # knows no nodes: it only adds up
        self.yielding = YieldingPods(self.node_table, self.pod_index, self.now)
        self.inventory = Inventory()
        self.devices_now = Allocations(self.inventory, self.node_table)
        self.devices_empty = Allocations(self.inventory, self.node_table)
        self.nodes_version = 0
        self._feasible: dict[Hashable, FeasibleNodes] = BoundedDict(_MOST_FILTER_RESULTS)
        self._volumes: dict[int, ReachableVolumes] = BoundedDict(_MOST_FILTER_RESULTS, 64 * MIB)
        self._reach: dict[NodeAffinity, list[int]] = BoundedDict(_MOST_AFFINITIES, 32 * MIB)

    def set_node(self, node: NodeInfo) -> None:
        slot = self.node_table.put(node)
        self.now.open(node, slot, self.node_table.size)
        self.empty.open(node, slot, self.node_table.size)
        self.touch_devices([node.name])
        self.yielding.touch(node.name)
        self._forget()

    def remove_node(self, name: str) -> None:
        self.yielding.touch(name)
        self.node_table.drop(name)
        self.now.close(name)
        self.empty.close(name)
        self._forget()

    def count(self, occupant: Occupant, pods: int) -> None:
        self.pod_index.count(occupant, pods)
        if occupant.yields or self.yielding.tables:
            self.yielding.count(occupant, pods)
        if occupant.tier or occupant.devices:
            self._count_devices(self.devices_now, occupant, pods)
            if occupant.standing is OccupantState.PERMANENT:
                self._count_devices(self.devices_empty, occupant, pods)
        self.now.charge(occupant.node, occupant.shape.demand, pods)
        if occupant.standing is OccupantState.PERMANENT:
            self.empty.charge(occupant.node, occupant.shape.demand, pods)
        elif occupant.standing is OccupantState.NOMINATED:
            self.nominated.charge(occupant.node, occupant.shape.demand, pods)

    def touch_devices(self, nodes: Collection[str]) -> None:
        """The devices of these nodes may have changed."""
        self.devices_now.touch(nodes)
        self.devices_empty.touch(nodes)

    def _count_devices(self, devices: Allocations, occupant: Occupant, pods: int) -> None:
        devices.hold(occupant.devices, pods)
        if occupant.tier:
            devices.want(occupant.node, occupant.tier, pods, nominated=occupant.standing is OccupantState.NOMINATED)

    def feasible(self, request: PlacementRequest, view: ClusterView = ClusterView.NOW) -> FeasibleNodes:
        """Shared between callers: narrow a copy."""
        shape, best_case = request.shape, view is ClusterView.BEST_CASE
        key = (
            (shape.tolerations, shape.node_selector, shape.node_affinity, shape.volume_affinity, shape.barred),
            (request.tolerations, request.node_labels, levels_of(request) if request.spanning.is_asked else ()),
            shape.node_preferences,
            best_case,
        )
        if (feasible := self._feasible.get(key)) is None:
            feasible = self._feasible[key] = filter_nodes(self.node_table, request, best_case=best_case)
        return feasible

    def volumes_for(self, claim: UnboundClaim) -> ReachableVolumes:
        """Claims that ask for the same share one list of volumes, which may be long."""
        if (found := self._volumes.get(id(claim.volumes))) is None:
            found = ReachableVolumes(np.zeros(self.node_table.size, np.bool_), {}, claim.volumes)
            for volume in claim.volumes:
                if (slots := self._reach.get(volume.affinity)) is None:
                    slots = np.flatnonzero(self.node_table.matching(volume.affinity)).tolist()
                    self._reach[volume.affinity] = slots
                for slot in slots:
                    found.on_node.setdefault(slot, []).append(volume.name)
            found.mask[list(found.on_node)] = True
            self._volumes[id(claim.volumes)] = found
        return found

    def _forget(self) -> None:
        self.nodes_version += 1
        self._volumes.clear()
        self._reach.clear()
        self._feasible.clear()
        self.pod_index.forget_answers()
