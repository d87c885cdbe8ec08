"""The nodes and their labels as arrays, with one entry for each node's numbered slot.

Slots depend on the order of arrival, so nothing may be decided by them: a `Layout` gives the order by name.
"""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from muster.api.caching import BoundedDict
from muster.scheduler.placement.values import Labels, NodeAffinity, NodeInfo, Requirement, SelectorOperator, TaintInfo

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

MOST_PODS = 2**31
"""No node holds more, so sums over nodes cannot overflow."""


class Layout:
    """The nodes in the order of a topology, so that every domain is a range of consecutive rows.

    Depth 0 is the whole cluster, depth i is `levels[i - 1]`, and the last depth is the nodes themselves.
    A domain is known by its whole path, so racks of one name in two blocks are two racks.
    """

    def __init__(self, levels: tuple[str, ...], names: list[str], slots: Ints, ranks: list[Ints]) -> None:
        """`names` is in the order that breaks ties; `slots` and each level's `ranks` of label values follow it."""
        rows = np.arange(len(names))
        order = np.lexsort((rows, *reversed(ranks)))
        self.levels = levels
        self.node_depth = len(levels) + 1
        self.slots: Ints = slots[order]
        self.names: list[str] = [names[index] for index in order.tolist()]
        opens_domain = rows == 0
        self.starts: list[Ints] = [np.flatnonzero(opens_domain)]
        self.domain_of: list[Ints] = [np.zeros_like(rows)]
        for rank in ranks:
            opens_domain[1:] |= np.diff(rank[order]) != 0
            self.starts.append(np.flatnonzero(opens_domain))
            self.domain_of.append(np.cumsum(opens_domain) - 1)
        self.starts.append(rows)
        self.domain_of.append(rows)

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def around(self, mask: Mask) -> "Layout":
        """Only the widest domains that have one of these nodes, each of them whole."""
        domain_of = self.domain_of[1]
        wanted = np.zeros(len(self.starts[1]), np.bool_)
        wanted[domain_of[mask[self.slots]]] = True
        rows = np.flatnonzero(wanted[domain_of])
        ranks = [each[rows] for each in self.domain_of[1:-1]]
        return Layout(self.levels, [self.names[row] for row in rows.tolist()], self.slots[rows], ranks)

    def depth(self, level: str) -> int:
        return self.levels.index(level) + 1 if level else 0

    def totals(self, depth: int, by_row: Ints) -> Ints:
        starts = self.starts[depth]
        return by_row if len(starts) == len(by_row) else np.add.reduceat(by_row, starts)

    def rows(self, depth: int, domain: int) -> slice:
        starts = self.starts[depth]
        return slice(int(starts[domain]), int(starts[domain + 1]) if domain + 1 < len(starts) else len(self.names))

    def inside(self, depth: int, domain: int, deeper: int) -> Ints:
        """The domains at depth `deeper` that make up a domain."""
        rows, domain_of = self.rows(depth, domain), self.domain_of[deeper]
        return np.arange(domain_of[rows.start], domain_of[rows.stop - 1] + 1)


_MOST_COLUMNS = 256
_MOST_LAYOUTS = 64

V = TypeVar("V", bound=Hashable)


class LabelColumn(Generic[V]):
    """One property of every node, as codes into a list of its values. Code 0 means that a node has none."""

    def __init__(self, values: Iterable[V | None]) -> None:
        self.code_of: dict[V | None, int] = {None: 0}
        self.codes: Ints = np.array([self._code(value) for value in values], np.int64)

    def put(self, slot: int, value: V | None) -> None:
        self.codes[slot] = self._code(value)
        if len(self.code_of) > 2 * len(self.codes):  # forget the values of nodes long gone
            values = list(self.code_of)
            self.code_of = {None: 0}
            self.codes = np.array([self._code(values[code]) for code in self.codes.tolist()], np.int64)

    def totals(self, counts: Ints) -> Ints:
        """The sum of `counts` for each code. Nodes without a value are in no domain, and add up to nothing."""
        totals = np.zeros(len(self.code_of), np.int64)
        np.add.at(totals, self.codes, counts)
        totals[0] = 0
        return totals

    def _code(self, value: V | None) -> int:
        return self.code_of.setdefault(value, len(self.code_of))


class NodeTable:
    def __init__(self) -> None:
        self.slots: dict[str, int] = {}
        self.nodes: list[NodeInfo | None] = []
        self.present: Mask = np.zeros(0, np.bool_)
        self.barriers: LabelColumn[tuple[bool, tuple[TaintInfo, ...]]] = LabelColumn(())
        self._labels: list[dict[str, str]] = []
        self._vacant: list[int] = []
        self._columns: dict[str, LabelColumn[str]] = BoundedDict(_MOST_COLUMNS)
        self._layouts: dict[tuple[str, ...], Layout] = BoundedDict(_MOST_LAYOUTS)

    @property
    def size(self) -> int:
        return len(self.nodes)

    def get(self, name: str) -> NodeInfo | None:
        slot = self.slots.get(name)
        return None if slot is None else self.nodes[slot]

    def put(self, node: NodeInfo) -> int:
        if node.name not in self.slots:
            if not self._vacant:
                self._grow()
            self.slots[node.name] = self._vacant.pop()
        slot = self.slots[node.name]
        self._fill(slot, node)
        return slot

    def drop(self, name: str) -> None:
        slot = self.slots.pop(name)
        self._fill(slot, None)
        self._vacant.append(slot)

    def column(self, key: str) -> LabelColumn[str]:
        if (column := self._columns.get(key)) is None:
            column = self._columns[key] = LabelColumn(labels.get(key) for labels in self._labels)
        return column

    def layout(self, levels: tuple[str, ...]) -> Layout:
        if (layout := self._layouts.get(levels)) is None:
            names = sorted(self.slots)
            slots = np.array([self.slots[name] for name in names], np.int64)
            ranks = [self._value_ranks(level)[slots] for level in levels]
            layout = self._layouts[levels] = Layout(levels, names, slots, ranks)
        return layout

    def labelled(self, labels: Labels) -> Mask:
        mask = self.present.copy()
        for key, value in labels:
            column = self.column(key)
            mask &= column.codes == column.code_of.get(value, -1)
        return mask

    def matching(self, affinity: NodeAffinity) -> Mask:
        if not affinity:
            return self.present
        matching = np.zeros(self.size, np.bool_)
        for term in affinity:
            mask = self.present.copy()
            for requirement in term.labels.requirements:
                mask &= self._meeting(requirement)
            for requirement in term.fields.requirements:
                named = self.named(requirement.values)
                mask &= named if requirement.operator is SelectorOperator.IN else ~named
            matching |= mask
        return matching

    def named(self, names: Iterable[str]) -> Mask:
        mask = np.zeros(self.size, np.bool_)
        mask[[self.slots[name] for name in names if name in self.slots]] = True
        return mask

    def _meeting(self, requirement: Requirement) -> Mask:
        column = self.column(requirement.key)
        if requirement.operator in (SelectorOperator.IN, SelectorOperator.NOT_IN):
            listed = np.zeros(len(column.code_of), np.bool_)
            listed[[column.code_of[value] for value in requirement.values if value in column.code_of]] = True
            accepted = listed if requirement.operator is SelectorOperator.IN else ~listed
        else:
            accepted = np.array([requirement.accepts(value) for value in column.code_of], np.bool_)
        return accepted[column.codes]

    def _value_ranks(self, key: str) -> Ints:
        column = self.column(key)
        in_order = [column.code_of[value] for value in sorted(value for value in column.code_of if value is not None)]
        ranks = np.zeros(len(column.code_of), np.int64)
        ranks[in_order] = np.arange(1, len(ranks))
        return ranks[column.codes]

    def _fill(self, slot: int, node: NodeInfo | None) -> None:
        before, labels = self._labels[slot], dict(node.labels) if node else {}
        if node is None or self.nodes[slot] is None:
            self._layouts.clear()
        for levels in [levels for levels in self._layouts if any(before.get(k) != labels.get(k) for k in levels)]:
            del self._layouts[levels]
        self.nodes[slot], self._labels[slot], self.present[slot] = node, labels, node is not None
        barriers = (node.unschedulable, node.taints) if node and (node.unschedulable or node.taints) else None
        self.barriers.put(slot, barriers)
        for key, column in self._columns.items():
            column.put(slot, labels.get(key))

    def _grow(self) -> None:
        more = self.size // 8 + 8
        self._vacant = list(reversed(range(self.size, self.size + more)))
        self.nodes += [None] * more
        self._labels += [{} for _ in range(more)]
        self.present = np.pad(self.present, (0, more))
        self.barriers.codes = np.pad(self.barriers.codes, (0, more))
        for column in self._columns.values():
            column.codes = np.pad(column.codes, (0, more))
