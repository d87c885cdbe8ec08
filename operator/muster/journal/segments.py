"""Creates, appends to and prunes the journal's segment files. Every call may block, and may raise OSError."""

import errno
import mmap
import os
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from muster.api.quantity import parse_quantity
from muster.api.wire import BadInputError
from muster.journal.entries import (
    SEAL_LENGTH,
    Entry,
    SegmentHeader,
    SnapshotEnd,
    seal,
    segment_numbers,
    segment_path,
    sum_of,
)

WRITE_SIZE = 2**16
SMALLEST_SIZE = 2**12


@dataclass(frozen=True, slots=True)
class JournalLimits:
    """`segment` counts what follows the snapshot, or a large cluster's journal would be nothing but snapshots."""

    folder: Path
    segment: int = 64 * 2**20
    total: int = 2**30

    @classmethod
    def parse(cls, folder: Path, segment: str, total: str) -> Self:
        limits = cls(folder, _size("--journal-segment-size", segment), _size("--journal-size", total))
        if limits.total < 2 * limits.segment:
            raise BadInputError(f"--journal-size: {total} must be at least twice --journal-segment-size, {segment}")
        return limits


def _size(flag: str, text: str) -> int:
    try:
        size = int(parse_quantity(text))
    except BadInputError as error:
        raise BadInputError(f"{flag}: {error}") from None
    if size < SMALLEST_SIZE:
        raise BadInputError(f"{flag}: {text!r} is less than 4Ki: write a size like 64Mi")
    return size


class SegmentWriter:
    def __init__(self, limits: JournalLimits) -> None:
        self._limits = limits
        self._file: FileIO | None = None
        self._path = limits.folder
        self._older: dict[Path, int] = {}
        self._buffer = bytearray()
        self._sum = b""
        self._size = 0
        self._snapshot_size: int | None = None

    @property
    def is_open(self) -> bool:
        return self._file is not None

    @property
    def is_full(self) -> bool:
        return self._snapshot_size is not None and self._size - self._snapshot_size >= self._limits.segment

    @property
    def total(self) -> int:
        return sum(self._older.values()) + self._size

    def begin(self, header: SegmentHeader) -> None:
        self.close()
        folder = self._limits.folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        numbers = segment_numbers(folder)
        paths = [segment_path(folder, number) for number in numbers]
        self._older = {path: path.stat().st_size for path in paths}
        previous = _last_sum(paths[-1]) if paths else ""
        number = numbers[-1] + 1 if numbers else 1
        self._path, self._sum, self._size, self._snapshot_size = segment_path(folder, number), b"", 0, None
        self._file = FileIO(self._path, "x", opener=lambda path, flags: os.open(path, flags, 0o600))
        self.append(replace(header, segment=number, previous=previous))

    def append(self, entry: Entry) -> None:
        line = seal(entry, self._sum)
        self._sum = sum_of(line)
        self._buffer += line
        if isinstance(entry, SnapshotEnd):
            self.flush()
            self._snapshot_size = self._size
        elif len(self._buffer) >= WRITE_SIZE:
            self.flush()

    def flush(self) -> None:
        if not self._file or not self._buffer:
            return
        if not os.fstat(self._file.fileno()).st_nlink:
            raise OSError(errno.ENOENT, "the open segment was deleted")
        self._make_room(len(self._buffer))
        while self._buffer:
            written = self._file.write(self._buffer)
            self._size += written
            del self._buffer[:written]

    def close(self) -> None:
        if self._file:
            self.flush()
            os.fsync(self._file.fileno())
            self.abandon()

    def abandon(self) -> None:
        """A segment without its whole snapshot is of no use, and would only push out older ones."""
        file, self._file = self._file, None
        self._buffer.clear()
        if file:
            with suppress(OSError):
                file.close()
                if self._snapshot_size is None:
                    self._path.unlink()
                    self._size = 0

    def _make_room(self, more: int) -> None:
        if self._size + more > self._limits.total:
            raise OSError(errno.EFBIG, "one segment with its snapshot is larger than --journal-size")
        while self.total + more > self._limits.total:
            oldest = next(iter(self._older))
            oldest.unlink(missing_ok=True)
            del self._older[oldest]


def _last_sum(path: Path) -> str:
    """Of the last whole line."""
    if not path.stat().st_size:
        return ""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = content.rfind(b"\n") + 1
        return sum_of(content[max(0, end - SEAL_LENGTH) : end]).decode(errors="replace")
