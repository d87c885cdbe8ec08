"""`muster replay`: feeds a journal to a new scheduler, and compares its decisions with the recorded ones."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct, field

from muster.api.wire import Key
from muster.journal.entries import CycleEntry, SegmentHeader, SnapshotEnd
from muster.journal.reading import JournalFlaw, JournalPosition, read
from muster.scheduler.changes import Change, ChangeKind, Gone
from muster.scheduler.decisions import Commitment
from muster.scheduler.virtual_time import VirtualTime
from muster.scheduler.workloads import WorkloadInfo

MOST_DIFFERENCES = 1000


class DecisionMismatch(Struct, frozen=True):
    place: JournalPosition
    at: float
    recorded: Commitment | None
    replayed: Commitment | None


class ReplayReport(Struct, rename="camel"):
    """`unchecked` decisions follow damage in their segment, or more than `MOST_DIFFERENCES`."""

    same: bool = False
    segments: int = 0
    operator_starts: int = 0
    releases: list[str] = field(default_factory=list)
    passes: int = 0
    decisions: dict[str, int] = field(default_factory=dict)
    unchecked: int = 0
    differences: list[DecisionMismatch] = field(default_factory=list)
    flaws: list[JournalFlaw] = field(default_factory=list)


def replay(folder: Path) -> ReplayReport:
    report, segment = ReplayReport(), None
    matched: Counter[str] = Counter()
    for place, item in read(folder):
        match item:
            case JournalFlaw():
                report.flaws.append(item)
            case SegmentHeader():
                segment = _SegmentReplay(item, matched)
                report.segments += 1
                report.operator_starts += item.first
                if item.release not in report.releases:
                    report.releases.append(item.release)
            case list() | SnapshotEnd() | CycleEntry() if segment:
                try:
                    report.differences += segment.take(place, item)
                except Exception as error:  # The scheduler does not validate its input, and a journal may be forged.
                    report.flaws.append(JournalFlaw(place, f"the core cannot take this: {error!r}"))
                    segment = None
                    continue
                report.passes += isinstance(item, CycleEntry)
                if len(report.differences) >= MOST_DIFFERENCES:
                    segment = None
            case CycleEntry():
                report.unchecked += len(item.decisions)
    report.decisions = dict(sorted(matched.items()))
    report.same = not report.differences and not report.unchecked and all(flaw.harmless for flaw in report.flaws)
    return report


class _SegmentReplay:
    """After a difference it goes on from what was recorded, so that each later decision is judged on its true input."""

    def __init__(self, header: SegmentHeader, matched: Counter[str]) -> None:
        self._time, self._matched = VirtualTime(header.policy), matched
        self._workloads: dict[Key, WorkloadInfo] = {}  # as recorded
        self._told: set[Key] = set()  # One that is put back as it was would differ again in every cycle.

    def take(self, place: JournalPosition, item: list[Change] | SnapshotEnd | CycleEntry) -> list[DecisionMismatch]:
        if isinstance(item, CycleEntry):
            return [DecisionMismatch(place, item.at, *pair) for pair in self._cycle(item)]
        if isinstance(item, SnapshotEnd):
            self._time.scheduler.resume(item.carry)
            return []
        for change in item:
            self._time.scheduler.apply(change)
            if isinstance(change, WorkloadInfo):
                self._workloads[change.key] = change
            elif isinstance(change, Gone) and change.kind is ChangeKind.WORKLOAD:
                self._workloads.pop(change.key, None)
        return []

    def _cycle(self, entry: CycleEntry) -> list[tuple[Commitment | None, Commitment | None]]:
        self._time.advance(to=entry.at)
        recorded, replayed = list(entry.decisions), self._time.cycle()
        for decision in recorded:
            self._workloads[decision.key] = decision.applied_to(self._workloads[decision.key])
        both = set(recorded) & set(replayed)
        self._matched.update(str(each.__struct_config__.tag) for each in recorded if each in both)
        if recorded == replayed:
            return []
        for decision in (*recorded, *replayed):
            self._time.scheduler.apply(self._workloads[decision.key])
        if both == {*recorded, *replayed}:  # Only their order differs.
            return [next(pair for pair in zip_longest(recorded, replayed) if pair[0] != pair[1])]
        lost = [each for each in recorded if each not in both]
        new = [each for each in replayed if each not in both]
        pairs = list(zip_longest(lost, new if lost else [each for each in new if each.key not in self._told]))
        self._told.update(each.key for each in new)
        return pairs
