"""Cheap tests that a waiter must pass before a turn can be of any use to it.

In a large backlog, whatever frees quota or room could help thousands of bands, and helps one. So a band sleeps
behind a gate for each of its offers, which it shares with many others, and has a turn only when one is open.
An open gate promises nothing. A closed one is a proof. `gatekeeper.py` picks and judges them.
"""

from msgspec import Struct

from muster.scheduler.placement.values import PlacementRequest
from muster.scheduler.preemption.bounds import Claimant
from muster.scheduler.preemption.nominations import Stance
from muster.scheduler.workloads import FlavorResource


class QuotaGate(Struct, frozen=True, cache_hash=True):
    """Open when the queue has this much free; with a stance, beside what is kept for others."""

    queue: str
    meter: FlavorResource
    needed: int
    stance: Stance | None = None


class NominalGate(Struct, frozen=True, cache_hash=True):
    """Open when the queue could have this much without borrowing."""

    queue: str
    meter: FlavorResource
    needed: int


class EvictionGate(Struct, frozen=True, cache_hash=True):
    """Open when evictions might give the claimant this much quota."""

    claimant: Claimant
    needed: int


class RoomGate(Struct, frozen=True, cache_hash=True):
    """Open when this many Pods fit on the nodes. The request's own count is 1, so that all sizes share its answer.

    With a stance, they must fit beside what is kept for others. If `soon`, on the nodes as preemption sees them.
    """

    request: PlacementRequest
    pods: int
    stance: Stance | None = None
    soon: bool = False


class OwnRoomGate(Struct, frozen=True, cache_hash=True):
    """Open when what a waiter may evict in its own queue makes room for this many Pods, or is not all on `nodes`."""

    request: PlacementRequest
    pods: int
    queue: str
    priority: int
    nodes: tuple[str, ...]


class OwnRunsGate(Struct, frozen=True, cache_hash=True):
    """Open when a waiter may evict anything in its own queue."""

    queue: str
    priority: int


class NeedGate(Struct, frozen=True, cache_hash=True):
    """Open unless the request would fit with nobody evicted, while room kept for the overdue binds the stance.

    Evicting nobody earns no claim on that room. `plain` is one Pod of the request, which many bands share.
    """

    queue: str
    charge: tuple[tuple[FlavorResource, int], ...]
    request: PlacementRequest
    plain: PlacementRequest
    stance: Stance


class BothGates(Struct, frozen=True, cache_hash=True):
    """For gates that open by turns, such as kept quota and kept room. Behind only one, a band would wake each time."""

    first: "Gate"
    second: "Gate"


class KeepGate(Struct, frozen=True, cache_hash=True):
    """Open when the queue keeps room for no overdue waiter."""

    queue: str


class LesserKeepGate(Struct, frozen=True, cache_hash=True):
    """Open when the queue keeps room for an overdue waiter of lower priority, which a shared stance overlooks."""

    queue: str
    priority: int


Gate = (
    QuotaGate | NominalGate | EvictionGate | RoomGate | OwnRoomGate | OwnRunsGate | NeedGate | BothGates | KeepGate
    | LesserKeepGate
)  # fmt: skip
