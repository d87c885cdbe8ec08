"""All that is known of nodes and occupants, kept consistent. The planner reads it; `Fleet` changes it."""

from collections.abc import Collection, Hashable
from enum import Enum, auto

from muster.api.caching import BoundedDict
from muster.scheduler.dra.books import Books
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.placement.census import Census
from muster.scheduler.placement.room import Room
from muster.scheduler.placement.roster import NodeTable
from muster.scheduler.placement.sieve import Sieve, levels_of, sift
from muster.scheduler.placement.values import NodeInfo, Occupant, OccupantState, PlacementRequest

_MOST_SIEVES = 2048


class ClusterView(Enum):
    """The cluster that a plan is made for."""

    NOW = auto()
    EMPTY = auto()  # only permanent occupants
    HOPEFUL = auto()  # empty, and without any obstacle that time or other Pods could take away


class Ground:
    def __init__(self) -> None:
        self.roster = NodeTable()
        self.census = Census(self.roster)
        self.now = Room()
        self.empty = Room()
        self.kept = Room()  # knows no nodes: it only adds up
        self.inventory = Inventory()
        self.devices_now = Books(self.inventory, self.roster)
        self.devices_empty = Books(self.inventory, self.roster)
        self.nodes_version = 0
        self._sieves: dict[Hashable, Sieve] = BoundedDict(_MOST_SIEVES)

    def set_node(self, node: NodeInfo) -> None:
        slot = self.roster.put(node)
        self.now.open(node, slot, self.roster.size)
        self.empty.open(node, slot, self.roster.size)
        self.restock([node.name])
        self._forget()

    def remove_node(self, name: str) -> None:
        self.roster.drop(name)
        self.now.close(name)
        self.empty.close(name)
        self._forget()

    def count(self, occupant: Occupant, pods: int) -> None:
        self.census.count(occupant, pods)
        if occupant.tier or occupant.devices:
            self._count_devices(occupant, pods)
        self.now.charge(occupant.node, occupant.shape.demand, pods)
        if occupant.standing is OccupantState.PERMANENT:
            self.empty.charge(occupant.node, occupant.shape.demand, pods)
        elif occupant.standing is OccupantState.KEPT:
            self.kept.charge(occupant.node, occupant.shape.demand, pods)

    def restock(self, nodes: Collection[str]) -> None:
        """The devices of these nodes may have changed."""
        self.devices_now.touch(nodes)
        self.devices_empty.touch(nodes)

    def _count_devices(self, occupant: Occupant, pods: int) -> None:
        for books in (self.devices_now, self.devices_empty)[: 1 + (occupant.standing is OccupantState.PERMANENT)]:
            books.hold(occupant.devices, pods)
            if occupant.tier:
                books.want(occupant.node, occupant.tier, pods, kept=occupant.standing is OccupantState.KEPT)

    def sieve(self, request: PlacementRequest, view: ClusterView = ClusterView.NOW) -> Sieve:
        """Shared between callers: narrow a copy."""
        shape, hopeful = request.shape, view is ClusterView.HOPEFUL
        key = (
            (shape.tolerations, shape.node_selector, shape.node_affinity, shape.volume_affinity, shape.barred),
            (request.tolerations, request.node_labels, levels_of(request) if request.spanning.is_asked else ()),
            hopeful,
        )
        if (sieve := self._sieves.get(key)) is None:
            sieve = self._sieves[key] = sift(self.roster, request, hopeful=hopeful)
        return sieve

    def _forget(self) -> None:
        self.nodes_version += 1
        self._sieves.clear()
        self.census.forget_answers()
