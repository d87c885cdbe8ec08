"""Answers that are worked out when first asked for."""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(dict[K, V]):
    """A known answer costs one look-up and no call, which counts where thousands are asked for after each change."""

    def __init__(self, work_out: Callable[[K], V]) -> None:
        self._work_out = work_out

    def __missing__(self, question: K) -> V:
        answer = self[question] = self._work_out(question)
        return answer
