"""The indexes of nodes, Pods and devices, kept consistent. The planners read them; `NodeCache` changes them."""

from collections.abc import Collection, Hashable
from enum import Enum, auto

from muster.api.caching import BoundedDict
from muster.scheduler.dra.allocations import Allocations
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.placement.allocatable import Allocatable
from muster.scheduler.placement.filters import FeasibleNodes, filter_nodes, levels_of
from muster.scheduler.placement.node_table import NodeTable
from muster.scheduler.placement.pod_index import PodIndex
from muster.scheduler.placement.values import NodeInfo, Occupant, OccupantState, PlacementRequest

_MOST_FILTER_RESULTS = 2048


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
        self.inventory = Inventory()
        self.devices_now = Allocations(self.inventory, self.node_table)
        self.devices_empty = Allocations(self.inventory, self.node_table)
        self.nodes_version = 0
        self._feasible: dict[Hashable, FeasibleNodes] = BoundedDict(_MOST_FILTER_RESULTS)

    def set_node(self, node: NodeInfo) -> None:
        slot = self.node_table.put(node)
        self.now.open(node, slot, self.node_table.size)
        self.empty.open(node, slot, self.node_table.size)
        self.touch_devices([node.name])
        self._forget()

    def remove_node(self, name: str) -> None:
        self.node_table.drop(name)
        self.now.close(name)
        self.empty.close(name)
        self._forget()

    def count(self, occupant: Occupant, pods: int) -> None:
        self.pod_index.count(occupant, pods)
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
            best_case,
        )
        if (feasible := self._feasible.get(key)) is None:
            feasible = self._feasible[key] = filter_nodes(self.node_table, request, best_case=best_case)
        return feasible

    def _forget(self) -> None:
        self.nodes_version += 1
        self._feasible.clear()
        self.pod_index.forget_answers()
