"""Tracks allocated and planned DRA devices, and counts how many more Pods each node has devices for.

A plan holds no particular device, since kube-scheduler picks them. It is a want on a node, served in thought.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from muster.api.caching import BoundedDict
from muster.api.wire import Key
from muster.scheduler.dra.allocator import allocate, earmark
from muster.scheduler.dra.device_index import DeviceIndex, Pattern
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.dra.values import EVERY_NODE, ClaimAsk, Claims, DeviceClaim, DeviceId, TierInfo
from muster.scheduler.placement.node_table import MOST_PODS, Ints, NodeTable
from muster.scheduler.workloads import PodInfo

_MOST_TABLES = 128
_MOST_ANSWERS = 16384

K = TypeVar("K", bound=Hashable)
_Wants = dict[tuple[bool, Claims], int]  # how many Pods, by whether they are only nominated, and by their claims


@dataclass(slots=True)
class _Table:
    """How many Pods of one kind each node has devices for. Nodes in the same state share one search."""

    pods: Ints
    stale: set[str]
    answers: dict[Hashable, int] = field(default_factory=lambda: BoundedDict(_MOST_ANSWERS))


class Allocations:
    """The devices that are held or planned on each node."""

    def __init__(self, inventory: Inventory, node_table: NodeTable) -> None:
        self._inventory, self._node_table = inventory, node_table
        self.held: dict[DeviceId, int] = {}
        self.allocated: dict[str, str] = {}  # the node of each allocated claim, by namespace/name
        self._wants: dict[str, _Wants] = {}
        self._sharers: dict[ClaimAsk, dict[tuple[bool, str], int]] = {}
        self._tables: dict[tuple[Claims, Claims], _Table] = BoundedDict(_MOST_TABLES)
        self._touched: set[str] = set()

    def touch(self, nodes: Iterable[str]) -> None:
        if self._tables:
            self._touched.update(nodes)
            if len(self._touched) > 2 * self._node_table.size:
                self.forget()

    def forget(self) -> None:
        self._tables.clear()
        self._touched.clear()

    def hold(self, devices: Iterable[DeviceId], holders: int) -> None:
        for device in devices:
            _add(self.held, device, holders)
            self.touch(self._inventory.pools.nodes_of(device))

    def want(self, node: str, tier: TierInfo, pods: int, *, nominated: bool) -> None:
        if own := tier.own:
            _add(self._wants.setdefault(node, {}), (nominated, own), pods)
            if not self._wants[node]:
                del self._wants[node]
        for claim in tier.shared:
            _add(self._sharers.setdefault(claim, {}), (nominated, node), pods)
            self.touch([node for _, node in self._sharers[claim]])
            if not self._sharers[claim]:
                del self._sharers[claim]
        self.touch([node])

    def set_allocated(self, name: str, node: str | None) -> None:
        if node is None:
            self.allocated.pop(name, None)
        else:
            self.allocated[name] = node
        self.touch(node for claim, users in self._sharers.items() if claim.shared == name for _, node in users)

    def capacity(self, tier: TierInfo) -> tuple[Ints, bool]:
        """How many Pods each node has devices for, and whether they must all go to the same one."""
        unplaced: list[ClaimAsk] = []
        homes: set[str] = set()
        for claim in tier.shared:
            if home := self._home(claim):
                homes.add(home)
            elif not self._inventory.is_for_all_nodes(claim):
                unplaced.append(claim)
            elif not self._count(EVERY_NODE, (), (claim,), {}):
                return np.zeros(self._node_table.size, np.int64), False
        pods = self._table(tier.own, tuple(unplaced))
        for home in homes - {EVERY_NODE}:
            pods = pods * self._node_table.named([home])
        return pods, bool(unplaced)

    def serves(self, node: str, tier: TierInfo) -> bool:
        """Whether the Pods of this tier that are planned on the node will all get devices."""
        if any(self._home(claim) not in ("", node, EVERY_NODE) for claim in tier.shared):
            return False
        ours = {tier.own, *((claim,) for claim in tier.shared)}
        for place in (node, EVERY_NODE) if tier.shared else (node,):
            wants = {key: pods for key, pods in self._wanted_on(place).items() if not key[0]}
            if wants:
                pattern, held = self._state(place, self._index(wants))
                if not ours.isdisjoint(_serve(pattern, held, wants)[1]):
                    return False
        return True

    def _home(self, claim: ClaimAsk) -> str:
        """Where a shared claim is allocated or planned, if anywhere."""
        if claim.shared in self.allocated:
            return self.allocated[claim.shared]
        if claim not in self._sharers:
            return ""
        return EVERY_NODE if self._inventory.is_for_all_nodes(claim) else min(self._sharers[claim])[1]

    def _wanted_on(self, node: str) -> _Wants:
        wants = self._wants.get(node, {})
        for claim, users in self._sharers.items():
            if claim.shared not in self.allocated and self._home(claim) == node:
                wants = wants | {(min(users)[0], (claim,)): 1}
        return wants

    def _table(self, own: Claims, once: Claims) -> Ints:
        node_table = self._node_table
        for each in self._tables.values() if self._touched else ():
            each.stale |= self._touched
        self._touched.clear()
        if (table := self._tables.get((own, once))) is None:
            table = self._tables[own, once] = _Table(np.zeros(0, np.int64), set())
            table.stale.update(node_table.slots)  # after it is weighed: the node table owns the names
        if table.stale or len(table.pods) != node_table.size:
            table.pods = np.pad(table.pods, (0, node_table.size - len(table.pods)))  # a copy: callers keep the old one
            for node in table.stale:
                if (slot := node_table.slots.get(node)) is not None:
                    table.pods[slot] = self._count(node, own, once, table.answers)
            table.stale = set()
        return table.pods

    def _count(self, node: str, own: Claims, once: Claims, answers: dict[Hashable, int]) -> int:
        wants = self._wanted_on(node)
        pattern, held = self._state(node, self._index(wants, own + once))
        key = pattern, held, frozenset(wants.items())
        if key not in answers:
            answers[key] = _most_pods(pattern, held, wants, own, once)
        return answers[key]

    def _index(self, wants: _Wants, more: Claims = ()) -> DeviceIndex:
        if wants:
            more = tuple(sorted({*more, *(claim for _, claims in wants for claim in claims)}))
        return self._inventory.index(more)

    def _state(self, node: str, device_index: DeviceIndex) -> tuple[Pattern, int]:
        node_devices, held = self._inventory.pools.devices_on(node), self.held
        taken = sum([1 << index for index, id in enumerate(node_devices.ids) if id in held]) if held else 0
        return device_index.pattern(node_devices), taken


def _serve(pattern: Pattern, taken: int, wants: _Wants) -> tuple[int, Counter[Claims]]:
    """What is taken once the wants are served, and how many Pods went without."""
    short: Counter[Claims] = Counter()
    for (_, claims), pods in sorted(wants.items()):
        for _ in range(pods):
            after = allocate(pattern, taken, claims)
            if after is None:
                short[claims] += 1
            taken = earmark(pattern, taken, claims) if after is None else after
    return taken, short


def _most_pods(pattern: Pattern, held: int, wants: _Wants, own: Claims, once: Claims) -> int:
    served, short = _serve(pattern, held, wants)
    taken = allocate(pattern, served, once)
    joined = wants | {(False, (claim,)): 1 for claim in once}
    # The newcomers may be served before those who are there, and must not take what these need.
    is_mixed = bool(joined.keys() - {(False, own)})
    if not own:
        return MOST_PODS if taken is not None and _serve(pattern, held, joined)[1] <= short else 0
    pods = 0
    while taken is not None and (taken := allocate(pattern, taken, own)) is not None:
        _add(joined, (False, own), 1)
        if is_mixed and not _serve(pattern, held, joined)[1] <= short:
            break
        pods += 1
    return pods


def _add(counts: dict[K, int], key: K, more: int) -> None:
    counts[key] = counts.get(key, 0) + more
    if not counts[key]:
        del counts[key]


class PodClaims:
    """Joins allocated claims to their Pods, so that assuming a Pod gone frees its devices too.

    A claim that no known Pod uses holds its devices by itself.
    """

    def __init__(self, allocations: Allocations, pods: dict[str, PodInfo]) -> None:
        self._allocations, self._pods = allocations, pods
        self.claims: dict[Key, DeviceClaim] = {}
        self._by_pod: dict[str, set[Key]] = {}
        self._loose: dict[Key, DeviceClaim] = {}

    def set_claim(self, key: Key, claim: DeviceClaim | None) -> list[str]:
        """Returns the Pods that must be equipped again."""
        before = self.claims.pop(key, None)
        for uid in before.pods if before else ():
            self._by_pod[uid].discard(key)
            if not self._by_pod[uid]:
                del self._by_pod[uid]
        if claim:
            self.claims[key] = claim
            for uid in claim.pods:
                self._by_pod.setdefault(uid, set()).add(key)
        self._allocations.set_allocated(str(key), claim.node if claim else None)
        self._review(key)
        return sorted({uid for each in (before, claim) if each for uid in each.pods if uid in self._pods})

    def note_pod(self, uid: str) -> None:
        for key in self._by_pod.get(uid, ()):
            self._review(key)

    def equip(self, pod: PodInfo, tier: TierInfo | None) -> PodInfo:
        """The Pod with the devices that it holds, and with what it still wants of its tier."""
        occupant = pod.occupant
        if not (tier or occupant.tier or occupant.devices or pod.uid in self._by_pod):
            return pod
        claims = [self.claims[key] for key in self._by_pod.get(pod.uid, ())]
        served = {claim.entry for claim in claims} | {str(claim.key) for claim in claims}
        wanted = tuple(ask for ask in tier.claims if (ask.shared or ask.entry) not in served) if tier else ()
        devices = tuple(sorted(device for claim in claims for device in claim.devices))
        tier = replace(tier, claims=wanted) if tier and wanted else None
        return replace(pod, occupant=replace(occupant, tier=tier, devices=devices))

    def lingering(self) -> tuple[DeviceId, ...]:
        """Devices whose Pods are gone. Kubernetes is about to free them."""
        return tuple(device for claim in self._loose.values() if claim.pods for device in claim.devices)

    def _review(self, key: Key) -> None:
        if before := self._loose.pop(key, None):
            self._allocations.hold(before.devices, -1)
        claim = self.claims.get(key)
        if claim and not any(uid in self._pods for uid in claim.pods):
            self._loose[key] = claim
            self._allocations.hold(claim.devices, 1)
