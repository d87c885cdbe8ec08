"""Who holds which devices, who is about to, and so how many more Pods each node has devices for.

A plan holds no particular device, since kube-scheduler picks them. It is a want on a node, served in thought.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from muster.api.caching import BoundedDict
from muster.scheduler.dra.allocation import allocate, earmark
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.dra.kinds import Lens, Pattern
from muster.scheduler.dra.values import EVERY_NODE, ClaimAsk, Claims, DeviceId, TierInfo
from muster.scheduler.placement.arrays import MOST_PODS, Ints
from muster.scheduler.placement.roster import NodeTable

_MOST_TABLES = 128
_MOST_ANSWERS = 16384

K = TypeVar("K", bound=Hashable)
_Wants = dict[tuple[bool, Claims], int]  # how many Pods, by whether it is only kept room, and by their claims


@dataclass(slots=True)
class _Table:
    """The room on every node for one kind of Pod. Nodes in one state share one search."""

    pods: Ints
    stale: set[str]
    answers: dict[Hashable, int] = field(default_factory=lambda: BoundedDict(_MOST_ANSWERS))


class Books:
    def __init__(self, inventory: Inventory, roster: NodeTable) -> None:
        self._inventory, self._roster = inventory, roster
        self.held: dict[DeviceId, int] = {}
        self.allocated: dict[str, str] = {}  # the node of each allocated claim, by namespace/name
        self._wants: dict[str, _Wants] = {}
        self._sharers: dict[ClaimAsk, dict[tuple[bool, str], int]] = {}
        self._tables: dict[tuple[Claims, Claims], _Table] = BoundedDict(_MOST_TABLES)
        self._touched: set[str] = set()

    def touch(self, nodes: Iterable[str]) -> None:
        if self._tables:
            self._touched.update(nodes)
            if len(self._touched) > 2 * self._roster.size:
                self.forget()

    def forget(self) -> None:
        self._tables.clear()
        self._touched.clear()

    def hold(self, devices: Iterable[DeviceId], holders: int) -> None:
        for device in devices:
            _add(self.held, device, holders)
            self.touch(self._inventory.shelves.nodes_of(device))

    def want(self, node: str, tier: TierInfo, pods: int, *, kept: bool) -> None:
        if own := tier.own:
            _add(self._wants.setdefault(node, {}), (kept, own), pods)
            if not self._wants[node]:
                del self._wants[node]
        for claim in tier.shared:
            _add(self._sharers.setdefault(claim, {}), (kept, node), pods)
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

    def room(self, tier: TierInfo) -> tuple[Ints, bool]:
        """How many Pods each node has devices for, and whether they must all go to the same one."""
        unplaced: list[ClaimAsk] = []
        homes: set[str] = set()
        for claim in tier.shared:
            if home := self._home(claim):
                homes.add(home)
            elif not self._inventory.roams(claim):
                unplaced.append(claim)
            elif not self._count(EVERY_NODE, (), (claim,), {}):
                return np.zeros(self._roster.size, np.int64), False
        pods = self._table(tier.own, tuple(unplaced))
        for home in homes - {EVERY_NODE}:
            pods = pods * self._roster.named([home])
        return pods, bool(unplaced)

    def serves(self, node: str, tier: TierInfo) -> bool:
        """Whether the Pods of this tier that are planned on the node will all get devices."""
        if any(self._home(claim) not in ("", node, EVERY_NODE) for claim in tier.shared):
            return False
        ours = {tier.own, *((claim,) for claim in tier.shared)}
        for place in (node, EVERY_NODE) if tier.shared else (node,):
            wants = {key: pods for key, pods in self._wanted_on(place).items() if not key[0]}
            if wants:
                pattern, held = self._state(place, self._lens(wants))
                if not ours.isdisjoint(_serve(pattern, held, wants)[1]):
                    return False
        return True

    def _home(self, claim: ClaimAsk) -> str:
        """Where a shared claim is allocated or planned, if anywhere."""
        if claim.shared in self.allocated:
            return self.allocated[claim.shared]
        if claim not in self._sharers:
            return ""
        return EVERY_NODE if self._inventory.roams(claim) else min(self._sharers[claim])[1]

    def _wanted_on(self, node: str) -> _Wants:
        wants = self._wants.get(node, {})
        for claim, users in self._sharers.items():
            if claim.shared not in self.allocated and self._home(claim) == node:
                wants = wants | {(min(users)[0], (claim,)): 1}
        return wants

    def _table(self, own: Claims, once: Claims) -> Ints:
        roster = self._roster
        for each in self._tables.values() if self._touched else ():
            each.stale |= self._touched
        self._touched.clear()
        if (table := self._tables.get((own, once))) is None:
            table = self._tables[own, once] = _Table(np.zeros(0, np.int64), set())
            table.stale.update(roster.slots)  # after it is weighed: the names are the roster's
        if table.stale or len(table.pods) != roster.size:
            table.pods = np.pad(table.pods, (0, roster.size - len(table.pods)))  # a copy: callers keep the old one
            for node in table.stale:
                if (slot := roster.slots.get(node)) is not None:
                    table.pods[slot] = self._count(node, own, once, table.answers)
            table.stale = set()
        return table.pods

    def _count(self, node: str, own: Claims, once: Claims, answers: dict[Hashable, int]) -> int:
        wants = self._wanted_on(node)
        pattern, held = self._state(node, self._lens(wants, own + once))
        key = pattern, held, frozenset(wants.items())
        if key not in answers:
            answers[key] = _most_pods(pattern, held, wants, own, once)
        return answers[key]

    def _lens(self, wants: _Wants, more: Claims = ()) -> Lens:
        if wants:
            more = tuple(sorted({*more, *(claim for _, claims in wants for claim in claims)}))
        return self._inventory.lens(more)

    def _state(self, node: str, lens: Lens) -> tuple[Pattern, int]:
        shelf, held = self._inventory.shelves.shelf(node), self.held
        return lens.pattern(shelf), sum([1 << index for index, id in enumerate(shelf.ids) if id in held]) if held else 0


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
