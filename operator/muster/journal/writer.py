"""Writes the journal on a thread of its own. The event loop only appends immutable values to a list in memory.

After any failure the segment is given up, since a replay cannot step over a gap. The next starts with a snapshot.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from prometheus_client import Counter, Gauge

from muster.journal.entries import CycleEntry, HistoryEntry, SegmentHeader, SnapshotEnd, pack
from muster.journal.segments import JournalLimits, SegmentWriter
from muster.scheduler.changes import CarriedState, Change

log = logging.getLogger(__name__)

FAILING = Gauge("muster_journal_failing", "1 while the journal cannot be written. Admission goes on.")
FAILURES = Counter("muster_journal_failures_total", "Attempts to write the journal that failed.")
BYTES = Gauge("muster_journal_bytes", "The size of the journal's segments.")

WRITE_EVERY = 0.1
EXIT_TIMEOUT = 2.0
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 60.0
CHANGES_PER_LINE = 250  # The encoder holds the interpreter's lock for a whole line.
MOST_UNWRITTEN = 500_000
MOST_HISTORY_HELD = 10_000


@dataclass(frozen=True, slots=True)
class JournalSnapshot:
    header: SegmentHeader
    changes: Sequence[Sequence[Change]]  # a list for each kind
    carry: CarriedState


Item = JournalSnapshot | Change | CycleEntry | HistoryEntry


class JournalWriter:
    def __init__(self, limits: JournalLimits) -> None:
        self._folder = limits.folder
        self._segments = SegmentWriter(limits)
        self._unwritten: deque[Item | None] = deque()  # None stands for a gap
        self._held: deque[HistoryEntry] = deque(maxlen=MOST_HISTORY_HELD)
        self._stopping = threading.Event()
        # Each counter has one writing thread, so neither needs a lock.
        self._snapshots_given = self._snapshots_taken = 0
        self._snapshot_due: float | None = 0.0
        self._pause = 0.0

    @property
    def wants_snapshot(self) -> bool:
        if self._snapshots_given != self._snapshots_taken:
            return False
        due = self._snapshot_due
        return due is not None and due <= time.monotonic()

    def take(self, item: Item) -> None:
        """Never blocks, and holds only so much for a disk that hangs."""
        unwritten = len(self._unwritten)
        if isinstance(item, JournalSnapshot):
            self._snapshots_given += 1
        elif unwritten >= MOST_UNWRITTEN:
            if unwritten == MOST_UNWRITTEN:
                self._unwritten.append(None)
                FAILING.set(1)
            return
        self._unwritten.append(item)

    @contextmanager
    def writing(self, request_cycle: Callable[[], object]) -> Iterator[None]:
        """Only a scheduling cycle can give a snapshot, and an idle operator runs none: hence `request_cycle`."""
        thread = threading.Thread(target=self._run, args=[request_cycle], name="journal", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join(EXIT_TIMEOUT)

    def _run(self, request_cycle: Callable[[], object]) -> None:
        while not self._stopping.wait(WRITE_EVERY):
            self.write()
            if self.wants_snapshot and not self._stopping.is_set():
                request_cycle()
        self.write()
        self.close()

    def close(self) -> None:
        try:
            self._segments.close()
        except OSError as error:
            self._fail(error)

    def write(self) -> None:
        """Writes what has been taken so far."""
        items = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
        for _, group in groupby(items, type):
            same_type = list(group)
            try:
                self._write_same_type(same_type)
            except Exception as error:
                self._fail(error)
        try:
            self._segments.flush()
        except OSError as error:
            self._fail(error)
        if self._segments.is_open and self._segments.is_full:
            self._snapshot_due = 0.0
        self._snapshots_taken += sum(isinstance(item, JournalSnapshot) for item in items)
        BYTES.set(self._segments.total)

    def _write_same_type(self, items: list[Item | None]) -> None:
        changes: list[Change] = []
        for item in items:
            if item is None:
                raise OSError("the disk does not keep up")
            if isinstance(item, JournalSnapshot):
                self._begin(item)
            elif not self._segments.is_open:
                if isinstance(item, HistoryEntry):
                    self._held.append(item)
            elif isinstance(item, CycleEntry | HistoryEntry):
                self._segments.append(item)
            else:
                changes.append(item)
        self._write_changes([changes])

    def _write_changes(self, by_kind: Iterable[Sequence[Change]]) -> None:
        for changes in by_kind:
            for start in range(0, len(changes), CHANGES_PER_LINE):
                self._segments.append(pack(changes[start : start + CHANGES_PER_LINE]))

    def _begin(self, snapshot: JournalSnapshot) -> None:
        self._snapshot_due = None
        self._segments.begin(snapshot.header)
        self._write_changes(snapshot.changes)
        self._segments.append(SnapshotEnd(snapshot.carry))
        while self._held:
            self._segments.append(self._held.popleft())
        self._segments.flush()
        if self._pause:
            log.info("The journal is written again", extra={"folder": str(self._folder)})
        self._pause = 0.0
        FAILING.set(0)

    def _fail(self, error: Exception) -> None:
        self._segments.abandon()
        FAILURES.inc()
        FAILING.set(1)
        if not self._pause:
            where = {"folder": str(self._folder), "error": str(error)}
            log.warning("Cannot write the journal; admission goes on without it", extra=where)
        self._pause = min(2 * self._pause or FIRST_PAUSE, LONGEST_PAUSE)
        self._snapshot_due = time.monotonic() + self._pause
