"""Adds up a Pod's resource requests, as the API server defaults them and kube-scheduler sums them.

Sums are kept in thousandths of a unit and rounded once at the end, as Kubernetes does.
"""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from muster.api.caching import cached
from muster.api.quantity import parse_quantity
from muster.api.wire import BadInputError
from muster.scheduler.placement.values import POD_SLOTS, Amounts

Quantities = dict[str, str | int | float]
Millis = tuple[tuple[str, int], ...]
"""Thousandths of each resource, sorted. A zero stays, because it keeps a default away."""


class ContainerRole(StrEnum):
    MAIN = "Main"
    INIT = "Init"
    SIDECAR = "Sidecar"


class PodRequests(Struct, frozen=True, gc=False, cache_hash=True):
    """What a Pod's spec asks for. Init containers and sidecars are in their order."""

    containers: tuple[tuple[ContainerRole, Millis], ...]
    pod_level: Millis = ()
    limits: tuple[Millis, ...] = ()  # of the containers that have any


def read_millis(quantities: Quantities, field: str) -> Millis:
    try:
        return _read_millis(tuple(quantities.items()))
    except BadInputError as error:
        raise BadInputError(f"{field}{error}") from None


def largest(*lists: Millis) -> Millis:
    most: dict[str, int] = {}
    for millis in lists:
        _raise_to(most, millis)
    return tuple(sorted(most.items()))


def first_above(millis: Millis, most: Millis) -> str | None:
    """Of the resources that both name."""
    ceilings = dict(most)
    return next((resource for resource, n in millis if n > ceilings.get(resource, n)), None)


def with_defaults(millis: Millis, defaults: Millis) -> Millis:
    return tuple(sorted(dict(defaults + millis).items())) if defaults and defaults != millis else millis


def pod_level_requests(
    containers: tuple[tuple[ContainerRole, Millis], ...], requests: Millis, limits: Millis
) -> Millis:
    """With a Pod-level limit, a missing request is the containers' sum, or else the limit."""
    if limits:
        summed = tuple(item for item in _sum_containers(containers).items() if item[0] in ("cpu", "memory"))
        requests = with_defaults(with_defaults(requests, summed), limits)
    return tuple(item for item in requests if item[0] in ("cpu", "memory") or item[0].startswith("hugepages-"))


def total_of(asks: PodRequests, defaults: Millis) -> dict[str, int]:
    """In thousandths, without overhead."""
    total = _sum_containers((role, with_defaults(millis, defaults)) for role, millis in asks.containers)
    return total | dict(asks.pod_level)


@cached()
def demand_of(asks: PodRequests, defaults: Millis = (), overhead: Millis = ()) -> Amounts:
    """`defaults` are the namespace's default requests for a container."""
    total = _plus(total_of(asks, defaults), overhead)
    return tuple(
        (resource, millis if resource == "cpu" else -(-millis // 1000))
        for resource, millis in sorted(total.items())
        if millis and resource != POD_SLOTS
    )


def _sum_containers(containers: Iterable[tuple[ContainerRole, Millis]]) -> dict[str, int]:
    running: dict[str, int] = {}
    sidecars: dict[str, int] = {}
    starting: dict[str, int] = {}
    for role, millis in containers:
        if role is ContainerRole.INIT:
            _raise_to(starting, _plus(sidecars, millis).items())
            continue
        running = _plus(running, millis)
        if role is ContainerRole.SIDECAR:
            sidecars = _plus(sidecars, millis)
    _raise_to(running, starting.items())
    return running


def _plus(total: Mapping[str, int], millis: Millis) -> dict[str, int]:
    return {**total, **{resource: total.get(resource, 0) + n for resource, n in millis}}


def _raise_to(most: dict[str, int], millis: Iterable[tuple[str, int]]) -> None:
    for resource, n in millis:
        most[resource] = max(most.get(resource, 0), n)


@cached()
def _read_millis(quantities: tuple[tuple[str, str | int | float], ...]) -> Millis:
    millis = {}
    for resource, quantity in quantities:
        try:
            exact = parse_quantity(quantity)
        except BadInputError as error:
            raise BadInputError(f"[{resource}]: {error}") from None
        if exact < 0:
            raise BadInputError(f"[{resource}]: {quantity} is negative")
        millis[resource] = math.ceil(exact * 1000)
    return tuple(sorted(millis.items()))
