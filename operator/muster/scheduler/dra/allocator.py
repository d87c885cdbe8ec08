"""Predicts which of a node's devices kube-scheduler allocates to one Pod: the first set, in its order, that fits."""

from collections.abc import Iterator

from muster.scheduler.dra.device_index import Pattern
from muster.scheduler.dra.values import Claims, DeviceRequest

MOST_STEPS = 5000  # a search that takes longer counts as failed

_Constraint = tuple[str, int]  # the claim's entry, and the number in it
_Matches = list[tuple[_Constraint, str]]  # with the attribute
_Agreed = dict[_Constraint, object]  # the value that devices must have


def allocate(pattern: Pattern, taken: int, claims: Claims) -> int | None:
    """The devices that are taken afterwards."""
    may_miss = False
    for claim in claims:
        for request in claim.requests:
            selected, usable, failing = pattern.masks(request)
            # A selector that fails on one device ends the whole allocation, and the order of pools is not promised.
            if failing & (-1 if request.takes_all else ~taken) or (usable & ~taken).bit_count() < request.count:
                return None
            if request.takes_all and (pattern.is_partial or selected.bit_count() != request.count):
                return None
            if claim.matches or selected != usable:
                may_miss |= request.takes_all or pattern.has_counters
    try:
        found = _Search(pattern, taken, claims).first_set(0, 0, 0, taken, {})
        return _Search(pattern, taken, claims).retrace(0, 0, taken, {}) if may_miss and found is not None else found
    except _GivenUpError:
        return None


def earmark(pattern: Pattern, taken: int, claims: Claims) -> int:
    """For a Pod that does not fit yet: takes what is there of what it needs, so that nobody else does."""
    for claim in claims:
        for request in claim.requests:
            for _, index in zip(range(request.count), _bits(pattern.masks(request).usable & ~taken), strict=False):
                taken |= 1 << index
    return taken


class _GivenUpError(Exception):
    pass


class _Search:
    def __init__(self, pattern: Pattern, taken: int, claims: Claims) -> None:
        self._pattern, self._steps = pattern, 0
        self._requests: list[tuple[DeviceRequest, _Matches]] = []
        for claim in claims:
            for request in claim.requests:
                binding = [(n, match) for n, match in enumerate(claim.matches) if request.name in match.requests]
                self._requests.append((request, [((claim.entry, n), match.attribute) for n, match in binding]))
        self._left = list(pattern.counters)
        for index in _bits(taken) if pattern.has_counters else ():
            self._consume(index, 1)

    def first_set(self, position: int, have: int, start: int, taken: int, agreed: _Agreed) -> int | None:
        """Request number `position` has `have` devices, and takes its next from `start` on."""
        while position < len(self._requests) and have == self._requests[position][0].count:
            position, have, start = position + 1, 0, 0
        if position == len(self._requests):
            return taken
        pattern, (request, matches) = self._pattern, self._requests[position]
        candidates = (pattern.masks(request).usable & ~taken) >> start << start
        tried = set()
        for index in _bits(candidates):
            self._step()
            if (candidates >> index).bit_count() < request.count - have:
                break
            kind = pattern.kinds[index], pattern.consumes[index]
            if kind in tried or (joined := self._join(index, matches, agreed)) is None:
                continue
            tried.add(kind)
            if self._draw(index):
                if (found := self.first_set(position, have + 1, index + 1, taken | 1 << index, joined)) is not None:
                    return found
                self._consume(index, -1)
        return None

    def retrace(self, position: int, have: int, taken: int, agreed: _Agreed) -> int | None:
        """Goes kube-scheduler's own way, with no short cut, because that can miss a set that exists.

        It does not give back the counters of a device that it turns down for a taint or a constraint. And it gives
        up altogether when a request for all devices meets one that breaks a constraint.
        """
        while position < len(self._requests) and have == self._requests[position][0].count:
            position, have = position + 1, 0
        if position == len(self._requests):
            return taken
        request, matches = self._requests[position]
        selected, usable, _ = self._pattern.masks(request)
        candidates = 1 << list(_bits(selected))[have] if request.takes_all else selected
        for index in _bits(candidates & ~taken):
            self._step()
            if not self._draw(index) or not usable >> index & 1:
                continue
            if (joined := self._join(index, matches, agreed)) is not None:
                if (found := self.retrace(position, have + 1, taken | 1 << index, joined)) is not None:
                    return found
                self._consume(index, -1)
            elif request.takes_all:
                raise _GivenUpError
        return None

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise _GivenUpError

    def _join(self, index: int, matches: _Matches, agreed: _Agreed) -> _Agreed | None:
        """What is agreed once this device is among them, or None if it does not agree."""
        values = {key: self._pattern.value(index, attribute) for key, attribute in matches}
        return None if any(v is None or agreed.get(key, v) != v for key, v in values.items()) else agreed | values

    def _draw(self, index: int) -> bool:
        """Takes the device's share of the counters, if they have that much left."""
        self._consume(index, 1)
        if all(self._left[counter] >= 0 for counter, _ in self._pattern.consumes[index]):
            return True
        self._consume(index, -1)
        return False

    def _consume(self, index: int, sign: int) -> None:
        for counter, amount in self._pattern.consumes[index]:
            self._left[counter] -= sign * amount


def _bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest
