"""Extracts from a journal the jobs, nodes and queues over time, without Muster's decisions, as input for a what-if."""

from collections.abc import Hashable, Iterator
from pathlib import Path

from msgspec.structs import replace

from muster.api.wire import BadInputError, Key
from muster.journal.entries import CycleEntry, SegmentHeader, SnapshotEnd, identity
from muster.journal.reading import JournalFlaw, read
from muster.scheduler.changes import CarriedState, Change, ChangeKind, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.decisions import Admit, Evict
from muster.scheduler.workloads import PodInfo, WorkloadInfo


class RecordedDemand:
    """Queued jobs' Pods are left out, since their admission reserves their nodes. A finished run is in `durations`.

    Any other Workload that is Gone was deleted, held or deactivated, which would have happened whatever the quota.
    """

    def __init__(self, folder: Path) -> None:
        self.policy = SchedulerConfig()
        self.carry: CarriedState | None = None
        self.steps: list[tuple[float, list[Change]]] = []  # each cycle's time, and what changed before it
        self.durations: dict[tuple[Key, float], float] = {}
        self._pending: list[Change] = []
        self._in_force: dict[tuple[str, Hashable], Change] = {}
        self._running_since: dict[Key, float] = {}
        self._found_running: set[Key] = set()
        self._read(folder)

    def _read(self, folder: Path) -> None:
        snapshot: list[Change] | None = None
        for _, item in read(folder):
            match item:
                case JournalFlaw(harmless=False):
                    raise BadInputError(f"the journal is damaged at {item.place}: {item.cause}")
                case SegmentHeader():
                    snapshot, self.policy = [], item.policy
                case list():
                    (self._pending if snapshot is None else snapshot).extend(item)
                case SnapshotEnd() if snapshot is not None:
                    self._pending += [*self._missing_from(snapshot), *snapshot]
                    snapshot, self.carry = None, self.carry or item.carry
                case CycleEntry():
                    self._add_cycle(item)

    def _missing_from(self, snapshot: list[Change]) -> list[Gone]:
        known = self._in_force.keys() | {identity(change) for change in self._pending}
        missing = sorted(known - {identity(change) for change in snapshot}, key=str)
        return [Gone(ChangeKind(kind), name if isinstance(name, Key) else Key("", str(name))) for kind, name in missing]

    def _add_cycle(self, cycle: CycleEntry) -> None:
        changes = [asked for change in self._pending for asked in self._demand_in(change, cycle.at)]
        self._pending = []
        self.steps.append((cycle.at, changes))
        for decision in cycle.decisions:
            if isinstance(decision, Admit):
                self._running_since[decision.key] = cycle.at
            elif isinstance(decision, Evict):
                self._running_since.pop(decision.key, None)

    def _demand_in(self, change: Change, now: float) -> Iterator[Change]:
        name = identity(change)
        before = self._in_force.pop(name, None)
        if isinstance(change, Gone):
            since = self._running_since.pop(change.key, None) if isinstance(before, WorkloadInfo) else None
            if isinstance(before, WorkloadInfo) and since is not None and before.key not in self._found_running:
                self.durations[before.key, before.submitted] = now - since
            elif before:
                self._found_running.discard(change.key)
                yield change
            return
        if isinstance(change, PodInfo) and change.member:
            return
        if isinstance(change, WorkloadInfo):
            change = self._without_decisions(change, before, now)
        self._in_force[name] = change
        if change != before:
            yield change

    def _without_decisions(self, workload: WorkloadInfo, before: Change | None, now: float) -> Change:
        if workload.admission and not workload.evicting:
            self._running_since.setdefault(workload.key, now)
        else:
            self._running_since.pop(workload.key, None)
        if not workload.admission:
            return replace(workload, nomination=None)
        if before:
            return before
        self._found_running.add(workload.key)
        return workload
