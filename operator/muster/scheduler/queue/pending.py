"""Waiters, grouped so that the cost of a pass follows what changed.

Waiters that ask for the same thing form a band, and only its first is tried. A band that does not fit sleeps
until something happens that could change that. The bands of one ClusterQueue form its line.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from heapq import heapify, heappop, heappush
from itertools import count, islice, takewhile
from typing import TypeVar

from msgspec.structs import replace
from sortedcontainers import SortedList

from muster.api.wire import Key
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.flavor_assignment import Counts, FlavorOptions
from muster.scheduler.quota.tree import Charge
from muster.scheduler.reasons import Waiting
from muster.scheduler.workloads import WorkloadInfo

# With more bands than this, they sleep behind gates, and their reasons are refreshed a few at a time.
CROWD = 256
REFRESHED_AT_ONCE = 16

Rank = tuple[float, float, Key]
Precedence = tuple[float, Rank]
Position = tuple[bool, int, Precedence]
T = TypeVar("T")


class Likeness(Enum):
    """How alike the waiters of one band must be."""

    SHAPE = auto()
    LABELS = auto()  # other Pods' rules single out its labels
    NONE = auto()  # its case is its own


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    traits: Hashable
    line: "PendingQueue"
    local_queue: Key
    # Members share a priority, so age alone orders them.
    members: "SortedList[tuple[float, Key]]" = field(default_factory=SortedList)
    run_times: "SortedList[float]" = field(default_factory=SortedList)
    waiting: Waiting | None = None
    unexplained: set[Key] = field(default_factory=set)
    # Those who have heard `waiting`, while others further back still have an older reason.
    up_to_date: set[Key] | None = None
    alarm: float | None = None
    usable_queue: ClusterQueueInfo | Waiting | None = None  # or why it has none
    menu: FlavorOptions | None = None
    sizes: list[Counts] = field(default_factory=list)
    least_charges: list[Charge] = field(default_factory=list)  # for each offer, at the smallest size
    position: Position | None = None  # in its line, leaving out past use
    prospects: tuple[int, list[int], Waiting | None] | None = None
    gates: dict[Hashable, tuple[Hashable, ...]] | None = None  # while it sleeps: each with the events that may open it

    @property
    def first(self) -> Key:
        return self.members[0][1]


@dataclass(slots=True, eq=False)
class PendingQueue:
    """The line named "" has the waiters whose queue does not exist."""

    queue: str
    bands: set[EquivalenceClass] = field(default_factory=set)
    awake: set[EquivalenceClass] = field(default_factory=set)
    behind: dict[Hashable, set[EquivalenceClass]] = field(default_factory=dict)  # by gate


_Alarm = tuple[float, int, EquivalenceClass]  # with a ticket, which breaks ties


class PendingQueues:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.waiters: dict[Key, WorkloadInfo] = {}
        self.by_queue: dict[str, PendingQueue] = {}
        self.awake: set[PendingQueue] = set()
        self._band_of: dict[Key, EquivalenceClass] = {}
        self._bands: dict[Hashable, EquivalenceClass] = {}
        self._sleepers: dict[
            Hashable, dict[EquivalenceClass, int]
        ] = {}  # in the order in which they fell asleep, with tickets
        self._gated: dict[Hashable, dict[Hashable, set[PendingQueue]]] = {}  # by event, then by gate
        self._announced: set[Hashable] = set()
        self._sleeps_on: dict[EquivalenceClass, tuple[Hashable, ...]] = {}
        self._alarms: list[_Alarm] = []
        self._tickets = count()
        self._gave_way_to: dict[Key, set[Key]] = {}

    @property
    def is_crowded(self) -> bool:
        return len(self._bands) > CROWD

    def bands(self) -> list[EquivalenceClass]:
        return list(self._bands.values())

    def band_of(self, key: Key) -> EquivalenceClass | None:
        return self._band_of.get(key)

    def has_waiters(self, queue: str) -> bool:
        """Who only need other work to end."""
        line = self.by_queue.get(queue)
        return bool(line and any(band.waiting and band.waiting.passes_by_itself for band in line.bands))

    def is_first(self, key: Key) -> bool:
        """Whether it is the one that is tried for its band."""
        return key in self._band_of and self._band_of[key].first == key

    def add(self, waiter: WorkloadInfo, likeness: Likeness = Likeness.SHAPE) -> None:
        traits = _traits(waiter, likeness)
        band = self._bands.get(traits)
        if not band:
            band = self._bands[traits] = EquivalenceClass(traits, self._line_for(waiter), waiter.local_queue_key)
            band.line.bands.add(band)
        self.waiters[waiter.key], self._band_of[waiter.key] = waiter, band
        band.members.add((waiter.submitted, waiter.key))
        if waiter.run_time is not None:
            band.run_times.add(waiter.run_time)
        band.unexplained.add(waiter.key)
        band.position = None
        self.wake([band])

    def set_apart(self, key: Key, likeness: Likeness) -> bool:
        """Moves a waiter that cannot stand for the rest of its band. Returns whether it had to move."""
        waiter, band = self.waiters[key], self._band_of[key]
        if len(band.members) == 1 or band.traits == _traits(waiter, likeness):
            return False
        self.remove(key)
        self.add(waiter, likeness)
        return True

    def remove(self, key: Key) -> None:
        band = self._band_of.pop(key, None)
        if not band:
            return
        waiter = self.waiters.pop(key)
        band.unexplained.discard(key)
        if band.up_to_date:
            band.up_to_date.discard(key)
        if waiter.run_time is not None:
            band.run_times.remove(waiter.run_time)
        was_first, band.position = band.first == key, None
        band.members.remove((waiter.submitted, key))
        if not band.members:
            self.wake([band])
            band.line.bands.discard(band)
            band.line.awake.discard(band)
            del self._bands[band.traits]
        elif was_first:
            self.wake([band])

    def give_way(self, key: Key, to: Key) -> None:
        """The waiter holds back only because of another, and is woken when that one no longer waits as it did."""
        rivals = self._gave_way_to.setdefault(to, set())
        rivals.add(key)
        if len(rivals) > 2 * len(self.waiters):  # Most have left.
            self._gave_way_to[to] = rivals & self.waiters.keys()

    def release_rivals(self, key: Key) -> None:
        if rivals := self._gave_way_to.pop(key, None):
            self.wake(band for other in rivals if (band := self._band_of.get(other)))

    def _line_for(self, waiter: WorkloadInfo) -> PendingQueue:
        queue = self._catalog.queue_of(waiter.local_queue_key)
        name = queue.name if queue else ""
        return self.by_queue.get(name) or self.by_queue.setdefault(name, PendingQueue(name))

    def regroup(self) -> None:
        """After the configuration changed: every band finds its line and its offers anew."""
        self.by_queue, self.awake = {}, set()
        self._sleepers, self._sleeps_on, self._gated = {}, {}, {}
        for band in self._bands.values():
            band.line = self._line_for(self.waiters[band.first])
            band.line.bands.add(band)
            band.usable_queue = band.menu = band.prospects = band.gates = band.position = None
        self.wake(self._bands.values())

    def start_over(self) -> None:
        """Leaves the bands as if their waiters had just been added."""
        self._alarms.clear()
        self._gave_way_to.clear()
        for band in list(self._bands.values()):
            band.alarm = None
            if band.waiting and not band.waiting.passes_by_itself:  # Such a reason also says that it is nobody's rival.
                band.waiting = None
            if band.traits != _traits(self.waiters[band.first], Likeness.SHAPE):
                for waiter in [self.waiters[key] for _, key in band.members]:
                    self.remove(waiter.key)
                    self.add(waiter)

    def sleep(self, band: EquivalenceClass, until: Iterable[Hashable], alarm: float | None = None) -> None:
        """The band is not tried again before one of the named events, or the time of its alarm."""
        self._stop_sleeping(band)
        band.line.awake.discard(band)
        events = self._sleeps_on[band] = tuple(until)
        ticket = self.ticket()
        for event in events:
            self._sleepers.setdefault(event, {})[band] = ticket
        if alarm is not None and (band.alarm is None or alarm < band.alarm):
            band.alarm = alarm
            heappush(self._alarms, (alarm, next(self._tickets), band))
            if len(self._alarms) > 2 * len(self._bands):  # Those called off would pile up behind an earlier one.
                self._alarms = list(filter(_is_set, self._alarms))
                heapify(self._alarms)

    def bar(self, band: EquivalenceClass, gates: dict[Hashable, tuple[Hashable, ...]]) -> None:
        """The sleeping band also has a turn when its line finds one of these gates open."""
        band.gates = gates
        for gate, events in gates.items():
            band.line.behind.setdefault(gate, set()).add(band)
            for event in events:
                self._gated.setdefault(event, {}).setdefault(gate, set()).add(band.line)

    def ticket(self) -> int:
        return next(self._tickets)

    def stalest(self, event: Hashable, before: int) -> tuple[list[EquivalenceClass], bool]:
        """Some of those that have slept on the event since before a ticket, and whether there are more."""
        stale = takewhile(lambda entry: entry[1] < before, self._sleepers.get(event, {}).items())
        most = REFRESHED_AT_ONCE if self.is_crowded else len(self._bands)
        bands = [band for band, _ in islice(stale, most + 1)]
        return bands[:most], len(bands) > most

    @property
    def are_all_awake(self) -> bool:
        return not self._sleeps_on

    def has_sleepers(self, event: Hashable) -> bool:
        return event in self._sleepers

    def announce(self, event: Hashable) -> None:
        if event in self._sleepers:
            self.wake(list(self._sleepers[event]))
        if event in self._gated:
            self._announced.add(event)

    def try_gates(self, is_open: Callable[[Hashable], bool]) -> None:
        """Wakes the lines whose gates have opened. Many events may have come since it was last done."""
        while self._announced:
            for gate, lines in self._gated.get(self._announced.pop(), {}).items():
                if not lines <= self.awake and is_open(gate):
                    self.awake |= lines

    def wake(self, bands: Iterable[EquivalenceClass]) -> None:
        for band in bands:
            self._stop_sleeping(band)
            band.line.awake.add(band)
            self.awake.add(band.line)

    def _stop_sleeping(self, band: EquivalenceClass) -> None:
        for event in self._sleeps_on.pop(band, ()):
            del self._sleepers[event][band]
            if not self._sleepers[event]:
                del self._sleepers[event]
        if band.gates:
            for gate, events in band.gates.items():
                if _leave(band.line.behind, gate, band):
                    for event in events:
                        if _leave(self._gated[event], gate, band.line) and not self._gated[event]:
                            del self._gated[event]
            band.gates = None

    def ring(self, now: float) -> None:
        while (alarm := self.next_alarm()) is not None and alarm <= now:
            band = heappop(self._alarms)[2]
            band.alarm = None
            self.wake([band])

    def next_alarm(self) -> float | None:
        while self._alarms:
            if _is_set(self._alarms[0]):
                return self._alarms[0][0]
            heappop(self._alarms)
        return None

    def rank(self, band: EquivalenceClass) -> Rank:
        """Priority, then age. All of a line age at one rate, so their order does not depend on the time."""
        waiter = self.waiters[band.first]
        queue = self._catalog.queues.get(band.line.queue)
        per_hour = queue.priority_per_hour if queue else 0
        return per_hour * waiter.submitted / 3600 - waiter.priority, waiter.submitted, waiter.key


def _is_set(alarm: _Alarm) -> bool:
    time, _, band = alarm
    return bool(band.members) and band.alarm == time


def _leave(groups: dict[Hashable, set[T]], group: Hashable, member: T) -> bool:
    """Returns whether it was the last."""
    groups[group].discard(member)
    if groups[group]:
        return False
    del groups[group]
    return True


def _traits(waiter: WorkloadInfo, likeness: Likeness) -> Hashable:
    if waiter.nomination or waiter.is_remainder or likeness is Likeness.NONE:
        return waiter.key
    pod_sets = waiter.pod_sets
    by_labels = likeness is Likeness.LABELS or any(pod_set.shape.is_social for pod_set in pod_sets)
    if not by_labels:
        pod_sets = tuple(replace(pod_set, labels=()) for pod_set in pod_sets)
    return (
        waiter.key.namespace,
        waiter.local_queue,
        waiter.priority,
        (waiter.barred_flavors, waiter.no_scale_up, waiter.grows_in_line, waiter.may_preempt),
        (waiter.needs_dry_run, waiter.namespace_lacks),
        pod_sets,
        by_labels,
    )
