"""Places Pods one at a time, for a PodSet in which each Pod narrows the choice of nodes for the next.

That is the case with spread, and with anti-affinity over domains of several nodes. One such rule is decided
exactly. With several, or with slices, a plan that exists may be missed; one that is found always holds.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import replace

import numpy as np

from muster.scheduler.placement.inter_pod import MemberRules
from muster.scheduler.placement.node_table import Ints
from muster.scheduler.placement.packing import Packer, Spots


class OneByOnePlacer:
    def __init__(self, packer: Packer, rules: MemberRules) -> None:
        slots = packer.layout.slots
        self._packer = packer
        self._capacity = packer.capacity.copy()
        self._apart = [(codes[slots], np.zeros(codes.max() + 1, np.int64)) for codes in rules.apart]
        self._spreads = [(counts.codes[slots], counts) for counts in rules.spreads]

    def spots(self) -> Spots:
        """Places for all the members, or else for as many as any allowed domain takes."""
        packer, count = self._packer, self._packer.request.count
        best: list[int] = []
        for depth, domain in packer.domains(count if not packer.gaps() else 0):
            best = max(best, self._try(depth, domain), key=len)
            if len(best) == count:
                break
        available = packer.in_required_domains(packer.capacity)
        for domain in np.argsort(-available, kind="stable").tolist():
            if len(best) < available[domain] < count:
                best = max(best, self._try(packer.required, domain), key=len)
        return list(Counter(best).items())

    def _try(self, depth: int, domain: int) -> list[int]:
        packer, layout = self._packer, self._packer.layout
        required_domain = layout.domain_of[packer.required][layout.starts[depth][domain]]
        if not packer.in_required_domains(packer.capacity)[required_domain]:
            return []
        if packer.slice_size == 1 or (depth >= packer.slice_depth and not packer.gaps()):
            rows = sorted(self._take(layout.rows(depth, domain), packer.request.count))
        else:
            rows = self._take_slices(min(depth, packer.slice_depth), int(layout.starts[depth][domain]))
        self._give_back(rows)
        return rows

    def _take_slices(self, depth: int, row: int) -> list[int]:
        packer, layout, count = self._packer, self._packer.layout, self._packer.request.count
        rows: list[int] = []
        gaps = packer.gaps()
        for part, missing in gaps:
            rows += self._take(layout.rows(packer.slice_depth, part), min(missing, count - len(rows)))
        if len(rows) < sum(missing for _, missing in gaps):
            return rows
        parts = layout.inside(depth, int(layout.domain_of[depth][row]), packer.slice_depth)
        while size := min(packer.slice_size, count - len(rows)):
            available = layout.totals(packer.slice_depth, self._capacity)
            for part in packer.rank(packer.slice_depth, parts[available[parts] >= size], available, size).tolist():
                taken = self._take(layout.rows(packer.slice_depth, part), size)
                if len(taken) == size:
                    rows += sorted(taken)
                    break
                self._give_back(taken)
            else:
                break
        return rows

    def _take(self, rows: slice, count: int) -> list[int]:
        taken = self._take_evenly(rows, count) if len(self._spreads) == 1 and not self._apart else []
        while len(taken) < count and (row := self._next(rows)) is not None:
            self._move(row, 1)
            taken.append(row)
        return taken

    def _take_evenly(self, rows: slice, count: int) -> list[int]:
        """A short cut for a lone spread: raises all domains at once to the highest level that `count` reaches."""
        codes, counts = self._spreads[0]
        codes, capacity = codes[rows], self._capacity[rows]
        available = np.zeros_like(counts.pods)
        np.add.at(available, codes, capacity)

        def shares_at(level: int) -> Ints:
            return np.clip(level - counts.pods, 0, available)

        highest = replace(counts, pods=counts.pods + available).ceiling()
        shares = shares_at(bisect_right(range(highest + 1), count, key=lambda level: int(shares_at(level).sum())) - 1)
        order = np.lexsort((self._packer.slack[rows], codes))
        codes, capacity = codes[order], capacity[order]
        ahead = np.cumsum(capacity) - capacity - (np.cumsum(available) - available)[codes]  # within the node's domain
        taken = np.repeat(order + rows.start, np.clip(shares[codes] - ahead, 0, capacity))
        np.subtract.at(self._capacity, taken, 1)
        counts.pods += shares
        return list(taken.tolist())

    def _next(self, rows: slice) -> int | None:
        allowed = self._capacity[rows] > 0
        for codes, members in self._apart:
            allowed &= members[codes[rows]] == 0
        for codes, counts in self._spreads:
            allowed &= (counts.pods < counts.ceiling())[codes[rows]]
        candidates = np.flatnonzero(allowed) + rows.start
        if not len(candidates):
            return None
        for codes, counts in self._spreads:  # the emptiest domain first, which lets all the others take more
            pods = counts.pods[codes[candidates]]
            candidates = candidates[pods == pods.min()]
        return int(candidates[self._packer.slack[candidates].argmin()])

    def _give_back(self, rows: list[int]) -> None:
        for row in rows:
            self._move(row, -1)

    def _move(self, row: int, pods: int) -> None:
        self._capacity[row] -= pods
        for codes, members in self._apart:
            if codes[row]:
                members[codes[row]] += pods
        for codes, counts in self._spreads:
            counts.pods[codes[row]] += pods
