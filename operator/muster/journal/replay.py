"""`muster replay`: feeds a journal to a new scheduler, and compares its decisions with the recorded ones."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct, field

from muster.journal.entries import CycleEntry, SegmentHeader, SnapshotEnd
from muster.journal.reading import JournalFlaw, JournalPosition, read
from muster.scheduler.changes import Change
from muster.scheduler.decisions import Commitment
from muster.scheduler.virtual_time import VirtualTime


class DecisionMismatch(Struct, frozen=True):
    place: JournalPosition
    at: float
    recorded: Commitment | None
    replayed: Commitment | None


class ReplayReport(Struct, rename="camel"):
    """`unchecked` decisions follow a difference in their segment, so they rest on a state that the replay lacks."""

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
    report, time = ReplayReport(), None
    matched: Counter[str] = Counter()
    for place, item in read(folder):
        match item:
            case JournalFlaw():
                report.flaws.append(item)
            case SegmentHeader():
                time = VirtualTime(item.policy)
                report.segments += 1
                report.operator_starts += item.first
                if item.release not in report.releases:
                    report.releases.append(item.release)
            case list() | SnapshotEnd() | CycleEntry() if time:
                try:
                    differences = _replay_item(time, place, item, matched)
                except Exception as error:  # The scheduler does not validate its input, and a journal may be forged.
                    report.flaws.append(JournalFlaw(place, f"the core cannot take this: {error!r}"))
                    time = None
                    continue
                report.passes += isinstance(item, CycleEntry)
                if differences:
                    report.differences += differences
                    time = None
            case CycleEntry():
                report.unchecked += len(item.decisions)
    report.decisions = dict(sorted(matched.items()))
    report.same = not report.differences and not report.unchecked and all(flaw.harmless for flaw in report.flaws)
    return report


def _replay_item(
    time: VirtualTime, place: JournalPosition, item: list[Change] | SnapshotEnd | CycleEntry, matched: Counter[str]
) -> list[DecisionMismatch]:
    if isinstance(item, list):
        for change in item:
            time.scheduler.apply(change)
        return []
    if isinstance(item, SnapshotEnd):
        time.scheduler.resume(item.carry)
        return []
    time.advance(to=item.at)
    differences = []
    for recorded, replayed in zip_longest(item.decisions, time.cycle()):
        if recorded == replayed:
            matched[str(recorded.__struct_config__.tag)] += 1
        else:
            differences.append(DecisionMismatch(place, item.at, recorded, replayed))
    return differences
