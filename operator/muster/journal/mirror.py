"""The file operations with which a standby copies the leader's journal. Every call may block, and may raise OSError.

A segment has one writer, who only appends. So of two files with the same header, one is a prefix of the other.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from prometheus_client import Counter

from muster.journal.entries import segment_numbers, segment_path
from muster.journal.segments import JournalLimits

log = logging.getLogger(__name__)

DIVERGED_BYTES = Counter(
    "muster_journal_diverged_bytes_total", "Bytes taken out of this replica's journal because the leader lacks them."
)
DIVERGED_FOLDER = "diverged"
CHUNK_SIZE = 2**20


class SegmentSummary(Struct, frozen=True):
    """`header` is a digest of the first line, or empty while that is incomplete."""

    number: int
    header: str
    size: int


def list_segments(folder: Path) -> list[SegmentSummary]:
    """Oldest first."""
    found = []
    for number in segment_numbers(folder) if folder.exists() else ():
        with suppress(FileNotFoundError), segment_path(folder, number).open("rb") as file:  # It may be pruned.
            found.append(SegmentSummary(number, _header(file), os.fstat(file.fileno()).st_size))
    return found


def read_chunk(folder: Path, number: int, header: str, offset: int) -> bytes:
    """Empty if the segment has been pruned or replaced since it was listed."""
    with suppress(FileNotFoundError), segment_path(folder, number).open("rb") as file:
        if _header(file) == header:
            return os.pread(file.fileno(), CHUNK_SIZE, offset)
    return b""


def write_chunk(folder: Path, number: int, offset: int, chunk: bytes) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    # With an offset, a missing file is an error: a new one would begin with a hole.
    flags = os.O_WRONLY | (0 if offset else os.O_CREAT)
    with os.fdopen(os.open(segment_path(folder, number), flags, 0o600), "wb") as file:
        file.seek(offset)
        file.write(chunk)


def newest_within(limits: JournalLimits, segments: Sequence[SegmentSummary]) -> list[SegmentSummary]:
    """The leader's limit may be larger than this replica's."""
    kept, total = list(segments), sum(segment.size for segment in segments)
    while len(kept) > 1 and total > limits.total:
        total -= kept.pop(0).size
    return kept


def trim(folder: Path, ours: Sequence[SegmentSummary], leaders: Sequence[SegmentSummary]) -> dict[int, int]:
    """Removes all that the leader lacks. Returns the size of each segment that is left, by number."""
    if not leaders:  # It has not written yet, or cannot.
        return {}
    by_number = {segment.number: segment for segment in leaders}
    sizes, diverged = {}, []
    for segment in ours:
        path, theirs = segment_path(folder, segment.number), by_number.get(segment.number)
        if theirs and theirs.header == segment.header:
            sizes[segment.number] = min(segment.size, theirs.size)
            if segment.size > theirs.size:  # the last lines of a leader that crashed
                os.truncate(path, theirs.size)
                DIVERGED_BYTES.inc(segment.size - theirs.size)
        elif segment.number < leaders[0].number or not segment.header:
            path.unlink(missing_ok=True)
        else:
            diverged.append(segment)
    if diverged:
        _set_aside(folder, diverged)
    return sizes


def _set_aside(folder: Path, segments: Sequence[SegmentSummary]) -> None:
    """They may be the only copy of some history. Only the last such set is kept, to bound the folder's size."""
    aside = folder / DIVERGED_FOLDER
    shutil.rmtree(aside, ignore_errors=True)
    aside.mkdir(mode=0o700)
    for segment in segments:
        segment_path(folder, segment.number).rename(segment_path(aside, segment.number))
        DIVERGED_BYTES.inc(segment.size)
    log.warning("Moved aside segments that the leader's journal lacks", extra={"folder": str(aside)})


def _header(file: BinaryIO) -> str:
    line = file.readline(CHUNK_SIZE)
    return hashlib.sha256(line).hexdigest() if line.endswith(b"\n") else ""
