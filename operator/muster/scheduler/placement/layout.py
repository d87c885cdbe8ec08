"""The nodes in the order of a topology, so that every domain is a run of consecutive rows."""

from functools import cached_property

import numpy as np

from muster.scheduler.placement.arrays import Ints, Mask


class Layout:
    """Depth 0 is the whole fleet, depth i is `levels[i - 1]`, and the last depth is the nodes themselves.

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
