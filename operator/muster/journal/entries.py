"""The journal's format: one JSON object on each line, ending in a checksum that also covers the lines before it.

A segment is a SegmentHeader, the objects that exist, a SnapshotEnd, and then changes, cycles and history as they came.
The scheduler's values are encoded from their types, so a class may be renamed, and a field with a default added. To
rename or remove a field or a tag, raise FORMAT and go on reading the old form.
"""

import hashlib
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from muster.api.wire import Key
from muster.scheduler.changes import KINDS, CarriedState, Change, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.decisions import Commitment

FORMAT = 1
SUM_LENGTH = 16
_SUM_OPENS, _SUM_CLOSES = b',"sum":"', b'"}\n'
SEAL_LENGTH = len(_SUM_OPENS) + SUM_LENGTH + len(_SUM_CLOSES)
_SEGMENT_NAME = re.compile(r"([0-9]{10})\.jsonl")


class SegmentHeader(Struct, frozen=True, tag="Header"):
    """`previous` is the last checksum of the segment before. `first` marks the first segment of a process."""

    format: int
    at: float
    release: str
    actor: str
    policy: SchedulerConfig
    first: bool
    segment: int = 0
    previous: str = ""


class ChangesEntry(Struct, frozen=True, tag="Changes"):
    kind: str
    values: Raw


class SnapshotEnd(Struct, frozen=True, tag="SnapshotEnd"):
    carry: CarriedState


class CycleEntry(Struct, frozen=True, tag="Pass", omit_defaults=True):
    at: float
    decisions: tuple[Commitment, ...] = ()


class HistoryEntry(Struct, frozen=True, tag="Fact", omit_defaults=True, rename="camel"):
    """One line of a Workload's history. `job` is the kind and name of its owner, as in Job/train."""

    workload: Key
    uid: str
    at: float
    what: str
    actor: str
    reason: str = ""
    message: str = ""
    job: str = ""
    run: int = 0
    queue: str = ""
    flavors: tuple[str, ...] = ()
    quota_version: str = ""
    check: str = ""
    check_version: str = ""


Entry = SegmentHeader | ChangesEntry | SnapshotEnd | CycleEntry | HistoryEntry

encode = msgspec.json.Encoder().encode
decode_entry = msgspec.json.Decoder(Entry).decode
_TAGS: dict[type[Change], str] = {cls: kind.value for cls, kind in KINDS.items()} | {Gone: "Gone"}
_DECODERS: dict[str, "msgspec.json.Decoder[Any]"] = {
    tag: msgspec.json.Decoder(list[cls])  # type: ignore[valid-type]
    for cls, tag in _TAGS.items()
}


def pack(changes: Sequence[Change]) -> ChangesEntry:
    """They are all of one kind."""
    return ChangesEntry(_TAGS[type(changes[0])], Raw(encode(changes)))


def unpack(entry: ChangesEntry) -> list[Change]:
    if entry.kind not in _DECODERS:
        raise msgspec.ValidationError(f"this release does not know changes of kind {entry.kind!r}")
    changes: list[Change] = _DECODERS[entry.kind].decode(entry.values)
    return changes


def identity(change: Change) -> tuple[str, Hashable]:
    """The kind and name of what a change replaces. Each kind's first field names it."""
    if isinstance(change, Gone):
        kind, name = change.kind.value, change.key
    else:
        kind, name = _TAGS[type(change)], getattr(change, change.__struct_fields__[0])
    return kind, name.name if isinstance(name, Key) and not name.namespace else name


def seal(entry: Entry, before: bytes) -> bytes:
    """The entry's line, to follow the line whose sum is `before`."""
    body = encode(entry)[:-1]
    return body + _SUM_OPENS + _sum(body, before) + _SUM_CLOSES


def sum_of(line: bytes) -> bytes:
    return line[-SUM_LENGTH - len(_SUM_CLOSES) : -len(_SUM_CLOSES)]


def is_sealed(line: bytes, before: bytes) -> bool:
    return line[-SEAL_LENGTH:] == _SUM_OPENS + _sum(line[:-SEAL_LENGTH], before) + _SUM_CLOSES


def _sum(body: bytes, before: bytes) -> bytes:
    return hashlib.sha256(before + body).hexdigest()[:SUM_LENGTH].encode()


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"{number:010}.jsonl"


def segment_numbers(folder: Path) -> list[int]:
    """Oldest first. Other files are not the journal's, and are left alone."""
    return sorted(int(match[1]) for path in folder.iterdir() if (match := _SEGMENT_NAME.fullmatch(path.name)))
