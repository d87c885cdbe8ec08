"""Runs each segment through a new scheduler, and holds its decisions against the recorded ones."""

from collections import Counter
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct, field

from muster.journal.entries import CycleEntry, SegmentHeader, SnapshotEnd
from muster.journal.reading import JournalFlaw, JournalPosition, read
from muster.scheduler.changes import Change
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Commitment, Explain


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
    report, scheduler = ReplayReport(), None
    matched: Counter[str] = Counter()
    for place, item in read(folder):
        match item:
            case JournalFlaw():
                report.flaws.append(item)
            case SegmentHeader():
                scheduler = Scheduler(item.policy)
                report.segments += 1
                report.operator_starts += item.first
                if item.release not in report.releases:
                    report.releases.append(item.release)
            case list() | SnapshotEnd() | CycleEntry() if scheduler:
                try:
                    differences = _follow(scheduler, place, item, matched)
                except Exception as error:  # The scheduler trusts its input, and a forged journal has not earned that.
                    report.flaws.append(JournalFlaw(place, f"the core cannot take this: {error!r}"))
                    scheduler = None
                    continue
                report.passes += isinstance(item, CycleEntry)
                if differences:
                    report.differences += differences
                    scheduler = None
            case CycleEntry():
                report.unchecked += len(item.decisions)
    report.decisions = dict(sorted(matched.items()))
    report.same = not report.differences and not report.unchecked and all(flaw.harmless for flaw in report.flaws)
    return report


def _follow(
    scheduler: Scheduler, place: JournalPosition, item: list[Change] | SnapshotEnd | CycleEntry, matched: Counter[str]
) -> list[DecisionMismatch]:
    if isinstance(item, list):
        for change in item:
            scheduler.apply(change)
        return []
    if isinstance(item, SnapshotEnd):
        scheduler.resume(item.carry)
        return []
    again = [decision for decision in scheduler.decide(item.at) if not isinstance(decision, Explain)]
    differences = []
    for recorded, replayed in zip_longest(item.decisions, again):
        if recorded == replayed:
            matched[type(recorded).__name__] += 1
        else:
            differences.append(DecisionMismatch(place, item.at, recorded, replayed))
    return differences
