"""Counts of Workloads by queue and by how they stand, kept up to date one Workload at a time."""

from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.view import Case
from muster.scheduler.workloads import FlavorResource, Usage, WorkloadInfo


class Stand(StrEnum):
    HELD = "held"  # kept out of line by a fault, a back-off or its owner
    WAITING = "waiting"
    OVERDUE = "overdue"  # waiting past maxWait
    REJECTED = "rejected"
    RESERVED = "reserved"  # it holds quota, and waits for checks
    ADMITTED = "admitted"


PENDING = (Stand.HELD, Stand.WAITING, Stand.OVERDUE, Stand.REJECTED)


class _Entry(NamedTuple):
    local_queue: Key
    queue: str
    stand: Stand
    reserved: Usage


class WorkloadCounts:
    """Both maps are keyed by queue: a LocalQueue's key, or a ClusterQueue's, which has no namespace."""

    def __init__(self) -> None:
        self.workloads: dict[Key, Counter[Stand]] = {}
        self.only_reserved: dict[Key, Counter[FlavorResource]] = {}
        self.changed: set[Key] = set()
        self._entries: dict[Key, _Entry] = {}

    def count(self, key: Key, case: Case | None, workload: WorkloadInfo | None) -> None:
        before, entry = self._entries.pop(key, None), _entry(case, workload) if case else None
        if entry:
            self._entries[key] = entry
        if before != entry:
            self._add(before, -1)
            self._add(entry, 1)

    def _add(self, entry: _Entry | None, sign: int) -> None:
        for queue in (entry.local_queue, Key("", entry.queue)) if entry else ():
            assert entry
            self.changed.add(queue)
            counts, reserved = (
                self.workloads.setdefault(queue, Counter()),
                self.only_reserved.setdefault(queue, Counter()),
            )
            counts[entry.stand] += sign
            for flavor, resource, amount in entry.reserved:
                reserved[flavor, resource] += sign * amount
            if not counts.total():
                del self.workloads[queue], self.only_reserved[queue]


def _entry(case: Case, workload: WorkloadInfo | None) -> _Entry | None:
    if case.is_over or not case.workload:
        return None
    local_queue, queue = Key(case.key.namespace, case.ask.spec.queue), case.cluster_queue
    if admission := case.admission:
        if case.is_(Is.ADMITTED):
            return _Entry(local_queue, admission.queue, Stand.ADMITTED, ())
        reserved = tuple((*meter, amount) for meter, amount in admission.usage.items())
        return _Entry(local_queue, admission.queue, Stand.RESERVED, reserved)
    if case.is_(Is.REJECTED):
        stand = Stand.REJECTED
    elif case.is_(Is.WAITING_TOO_LONG):
        stand = Stand.OVERDUE
    else:
        stand = Stand.WAITING if workload else Stand.HELD
    return _Entry(local_queue, queue.metadata.name if queue else "", stand, ())
