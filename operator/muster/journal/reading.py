"""Reads a journal's files and verifies their checksums. Damage is reported as a JournalFlaw, not raised."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from muster.api.wire import BadInputError
from muster.journal import entries
from muster.journal.entries import FORMAT, ChangesEntry, CycleEntry, HistoryEntry, SegmentHeader, SnapshotEnd
from muster.scheduler.changes import Change

UNREADABLE = (msgspec.MsgspecError, UnicodeError, RecursionError)


class JournalPosition(Struct, frozen=True):
    segment: str
    line: int

    def __str__(self) -> str:
        return f"{self.segment}:{self.line}" if self.line else self.segment


class JournalFlaw(Struct, frozen=True):
    """`harmless`: a killed process or a full disk leaves this behind."""

    place: JournalPosition
    cause: str
    harmless: bool = False


class _AnyHeader(Struct):
    format: int


JournalItem = SegmentHeader | list[Change] | SnapshotEnd | CycleEntry | HistoryEntry | JournalFlaw


def segments_in(folder: Path) -> list[int]:
    try:
        numbers = entries.segment_numbers(folder)
    except OSError as error:
        raise BadInputError(f"cannot read the journal in {folder}: {error.strerror}") from None
    if not numbers:
        raise BadInputError(f"{folder} holds no journal: give the folder of `muster operator --journal`")
    return numbers


def read(folder: Path, only: bytes = b"") -> Iterator[tuple[JournalPosition, JournalItem]]:
    """Every line is checked against its sum. Apart from headers, only those that start with `only` are decoded."""
    before: _SegmentReader | None = None
    for number in segments_in(folder):
        segment = _SegmentReader(folder, number, before, only)
        try:
            yield from segment.read()
        except FileNotFoundError:
            continue  # The writer has just dropped it.
        except OSError as error:
            place = JournalPosition(segment.path.name, 0)
            yield place, JournalFlaw(place, f"cannot be read: {error.strerror}")
        before = segment


class _SegmentReader:
    def __init__(self, folder: Path, number: int, before: "_SegmentReader | None", only: bytes) -> None:
        self.number, self.path = number, entries.segment_path(folder, number)
        self.last_sum = b""
        self._follows = (before.number, before.last_sum) if before else None
        self._only = only

    def read(self) -> Iterator[tuple[JournalPosition, JournalItem]]:
        name, is_understood = self.path.name, True
        with self.path.open("rb") as lines:
            for count, line in enumerate(lines, 1):
                place = JournalPosition(name, count)
                if not line.endswith(b"\n"):
                    yield place, JournalFlaw(place, "the last line is incomplete, and is left out", harmless=True)
                    return
                before, self.last_sum = self.last_sum, entries.sum_of(line)
                if not is_understood:
                    continue
                if count == 1 and (cause := _format_problem(line)):
                    is_understood = False
                    yield place, JournalFlaw(place, cause)
                    continue
                if not entries.is_sealed(line, before):
                    yield place, JournalFlaw(place, "its sum is wrong: it was altered, or lines before it were removed")
                if count == 1 or line.startswith(self._only):
                    yield from ((place, item) for item in self._decode(line, place))

    def _decode(self, line: bytes, place: JournalPosition) -> Iterator[JournalItem]:
        try:
            entry = entries.decode_entry(line)
            item = entries.unpack(entry) if isinstance(entry, ChangesEntry) else entry
        except UNREADABLE as error:
            yield JournalFlaw(place, f"cannot be understood: {error}")
            return
        if isinstance(item, SegmentHeader) and (cause := self._header_problem(item, place)):
            yield JournalFlaw(place, cause)
        yield item

    def _header_problem(self, header: SegmentHeader, place: JournalPosition) -> str:
        if place.line != 1 or header.segment != self.number:
            return f"the header of segment {header.segment} does not belong here"
        if not self._follows:
            return ""
        number, last_sum = self._follows
        if number + 1 != self.number:
            return f"the segments between {number} and {self.number} are missing"
        if header.previous != last_sum.decode(errors="replace"):
            return f"segment {number} no longer ends as it did when this one began"
        return ""


def _format_problem(line: bytes) -> str:
    try:
        found = msgspec.json.decode(line, type=_AnyHeader).format
    except UNREADABLE:
        return "the segment does not start with a header"
    if found != FORMAT:
        return f"the segment has format {found}, and this release reads format {FORMAT}"
    return ""
