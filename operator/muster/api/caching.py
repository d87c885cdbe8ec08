"""Caches that are bounded in bytes, since their keys hold what users wrote, at any size.

A full cache is emptied. That keeps a hit as cheap as a dict's, and only a miss is weighed.
"""

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from functools import lru_cache, wraps  # noqa: TID251
from sys import getsizeof
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import astuple

MIB = 2**20
_ENTRY_BYTES = 100  # the cache's own record
_COLLECTIONS = (tuple, list, frozenset, set)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
F = TypeVar("F", bound=Callable[..., Any])


def size_of(*values: object) -> int:
    """The bytes of a cache entry with these values and all that they contain. Other objects count by themselves."""
    line, seen = list(values), {}
    for value in line:
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, str):
            continue
        if isinstance(value, _COLLECTIONS):
            line += value
        elif isinstance(value, Struct):
            line += astuple(value)
        elif isinstance(value, dict):
            line += (*value, *value.values())
        elif is_dataclass(value):
            line += [getattr(value, field.name) for field in fields(value)]
    return _ENTRY_BYTES + sum(map(getsizeof, seen.values()))


class BoundedDict(dict[K, V]):
    """It is filled by `[key] = value`, and passes `most_bytes` by at most its last entry."""

    def __init__(self, most_entries: int, most_bytes: int = 8 * MIB) -> None:
        self._most_entries, self._most_bytes, self._bytes = most_entries, most_bytes, 0

    @property
    def is_full(self) -> bool:
        return len(self) >= self._most_entries or self._bytes >= self._most_bytes

    def __setitem__(self, key: K, value: V) -> None:
        if self.is_full:
            self.clear()
        self._bytes += size_of(key, value)
        super().__setitem__(key, value)

    def clear(self) -> None:
        self._bytes = 0
        super().clear()


def cached(most_bytes: int = 2 * MIB, unseen_bytes: Callable[..., int] | None = None) -> Callable[[F], F]:
    """For a pure function. `unseen_bytes` tells from the arguments what a result holds outside Python."""

    def decorate(function: F) -> F:
        held = 0

        @lru_cache(maxsize=None, typed=True)
        @wraps(function)
        def remembered(*args: object, **named: object) -> object:
            nonlocal held
            result = function(*args, **named)
            if held >= most_bytes:
                remembered.cache_clear()
                held = 0
            held += size_of(args, *named.values(), result) + (unseen_bytes(*args, **named) if unseen_bytes else 0)
            return result

        return cast(F, remembered)

    return decorate


class Memo(dict[K, V]):
    """A known answer costs one look-up and no call, which counts where thousands are asked for after each change."""

    def __init__(self, work_out: Callable[[K], V]) -> None:
        self._work_out = work_out

    def __missing__(self, question: K) -> V:
        answer = self[question] = self._work_out(question)
        return answer
