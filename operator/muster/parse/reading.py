"""Decodes JSON into structs with errors that name the field, and interns equal values to save memory."""

from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

import msgspec

from muster.api.caching import MIB, cached
from muster.api.wire import BadInputError
from muster.scheduler.placement.values import Labels

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


class Wire(msgspec.Struct, rename="camel", gc=False):
    """The fields of a Kubernetes type that Muster reads. Others are skipped."""


def parse(value: object, structure: type[T], field: str) -> T:
    """Raises BadInputError that names the place below `field` that is wrong."""
    try:
        return msgspec.convert(value, structure)
    except msgspec.ValidationError:
        pass
    try:
        return msgspec.convert(_without_nulls(value), structure)  # to Kubernetes a null field is an absent one
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at ")
        below = path.rpartition("$")[2].rstrip("`")
        raise BadInputError(f"{field}{below}: {cause[0].lower()}{cause[1:]}") from None
    except RecursionError:
        raise BadInputError(f"{field}: it is nested too deeply") from None


@cached(16 * MIB)
def shared(value: H) -> H:
    """An equal value that is in memory already, if one was seen lately."""
    return value


@cached(MIB)
def shared_in_gang(value: H) -> H:
    """The same for what only one gang's members have in common. They come together, so little need be remembered."""
    return value


def read_labels(labels: Mapping[str, str] | None) -> Labels:
    return tuple([_label(*label) for label in sorted(labels.items())]) if labels else ()


@cached()
def _label(key: str, value: str) -> tuple[str, str]:
    return shared(key), value


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def put(known: dict[H, T], key: H, value: T | None) -> bool:
    """None removes it. Says whether that changed anything."""
    changed = known.get(key) != value
    if value is None:
        known.pop(key, None)
    else:
        known[key] = value
    return changed


def discard(index: dict[H, set[T]], key: H, value: T) -> None:
    """Leaves no empty set behind."""
    index.get(key, set()).discard(value)
    if not index.get(key):
        index.pop(key, None)
