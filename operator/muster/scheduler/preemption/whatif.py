"""Searches over which runs would have to be gone for a waiter to fit."""

from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Self

from muster.scheduler.quota.ledger import Ledger
from muster.scheduler.quota.runs import Holding


class WhatIf:
    """Holdings taken out of the ledger for the length of a `with` block."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.gone: dict[Holding, None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.put_back(list(self.gone))

    def take(self, holdings: Iterable[Holding]) -> None:
        for holding in holdings:
            self._ledger.shift(holding, -1)
            self.gone[holding] = None

    def put_back(self, holdings: Iterable[Holding]) -> None:
        for holding in holdings:
            self._ledger.shift(holding, 1)
            del self.gone[holding]

    def take_until(self, holdings: Sequence[Holding], fits: Callable[[], bool]) -> int | None:
        """Takes the shortest prefix that is enough, and returns its length. Asks `fits` O(log n) times."""
        too_few, taken = -1, 0
        while not fits():
            if taken == len(holdings):
                return None
            too_few, taken = taken, min(len(holdings), taken + max(1, taken // 2))
            self.take(holdings[too_few:taken])
        enough = taken
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            self.put_back(holdings[middle:taken])
            self.take(holdings[taken:middle])
            taken = middle
            too_few, enough = (too_few, middle) if fits() else (middle, enough)
        self.take(holdings[taken:enough])
        return enough

    def spare(self, holdings: Sequence[Holding], fits: Callable[[], bool]) -> None:
        """Puts back all that can be, the last first, so that none of those still gone could be spared."""
        if not holdings:
            return
        self.put_back(holdings)
        if fits():
            return
        self.take(holdings)
        if len(holdings) > 1:
            middle = len(holdings) // 2
            self.spare(holdings[middle:], fits)
            self.spare(holdings[:middle], fits)
