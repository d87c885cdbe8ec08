"""Runs a scheduler with no cluster and no clock, for `muster simulate`, `muster replay` and `muster explain`.

The caller plays the cluster. It calls `cycle`, starts or requeues what that names, schedules what follows from it (a
run ends, a grace period is over), and calls `advance`, which jumps to the next time at which something happens.
"""

from collections.abc import Callable, Hashable, Iterable
from heapq import heappop, heappush
from itertools import count
from math import inf

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.changes import Change, ChangeKind, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Commitment, Explain


class VirtualTime:
    """It builds its own scheduler from immutable values, so a what-if cannot change anybody else's."""

    def __init__(self, config: SchedulerConfig, changes: Iterable[Change] = (), now: float = 0.0) -> None:
        self.scheduler = Scheduler(config)
        self.now = now
        self._events: list[tuple[float, int, Hashable, Callable[[], None]]] = []  # a heap
        self._latest: dict[Hashable, int] = {}  # the serial number of the event that counts, by subject
        self._serials = count()
        for change in changes:
            self.scheduler.apply(change)

    def schedule(self, subject: Hashable, at: float, event: Callable[[], None]) -> None:
        """Replaces the subject's earlier event. Events of one instant happen in the order of these calls."""
        serial = self._latest[subject] = next(self._serials)
        heappush(self._events, (at, serial, subject, event))

    def next_event(self) -> float:
        """Infinity if there is none."""
        while self._events:
            at, serial, subject, _ = self._events[0]
            if self._latest[subject] == serial:
                return at
            heappop(self._events)
        return inf

    def next_time(self) -> float:
        """Of the next event, or sooner if the scheduler has asked for a cycle."""
        alarm = self.scheduler.next_alarm()
        return max(self.now, min(self.next_event(), inf if alarm is None else alarm))

    def advance(self, to: float | None = None) -> None:
        """Moves to `to`, or else to `next_time`, and runs the events that are due."""
        self.now = self.next_time() if to is None else to
        while self.next_event() <= self.now and self._events:
            *_, event = heappop(self._events)
            event()

    def cycle(self) -> list[Commitment]:
        """One scheduling cycle. Why a Workload waits is left out: ask `scheduler.waiting`."""
        return [decision for decision in self.scheduler.decide(self.now) if not isinstance(decision, Explain)]

    def start(self, key: Key) -> None:
        """The admitted Workload passes its checks, and its Pods run."""
        self.scheduler.apply(replace(self.scheduler.workloads[key], released=True, started=True))

    def requeue(self, key: Key) -> None:
        """The evicted Workload gives its quota back and is pending again."""
        workload = replace(self.scheduler.workloads[key], preempted_at=self.now)
        self.scheduler.apply(replace(workload, admission=None, evicting=False, released=False, started=False))

    def finish(self, key: Key) -> None:
        self.scheduler.apply(Gone(ChangeKind.WORKLOAD, key))

    def delete_pods(self, uids: Iterable[str]) -> None:
        for uid in list(uids):
            self.scheduler.apply(Gone(ChangeKind.POD, Key("", uid)))
