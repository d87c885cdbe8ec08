"""The waiting Workloads of each ClusterQueue, grouped so that the cost of a cycle follows what changed.

Workloads that ask for the same thing form an equivalence class, and only its first is tried. A class that does not
fit is inactive until an event (`events.py`) or its alarm activates it, or one of its prefilters passes.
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

# With more classes than this, inactive ones get prefilters, and their reasons are refreshed a few at a time.
LARGE_BACKLOG = 256
REFRESHED_AT_ONCE = 16

Rank = tuple[float, float, Key]
Precedence = tuple[float, Rank]
Position = tuple[bool, int, Precedence]
PrefilterEvents = dict[Hashable, tuple[Hashable, ...]]  # each prefilter, with the events after which it may pass
T = TypeVar("T")


class Equivalence(Enum):
    """How alike the Workloads of one class must be."""

    SHAPE = auto()
    LABELS = auto()  # other Pods' rules single out its labels
    NONE = auto()  # it is a class by itself


@dataclass(slots=True, eq=False)
class EquivalenceClass:
    """Waiting Workloads that ask for the same thing, so that trying the first answers for all."""

    class_key: Hashable
    pending_queue: "PendingQueue"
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
    flavor_options: FlavorOptions | None = None
    sizes: list[Counts] = field(default_factory=list)
    least_charges: list[Charge] = field(default_factory=list)  # for each flavor assignment, at the least size
    position: Position | None = None  # in its queue, leaving out past use
    viability: tuple[int, list[int], Waiting | None] | None = None  # a capacity version, and `Search.viability` then
    prefilters: PrefilterEvents | None = None  # while it is inactive

    @property
    def first(self) -> Key:
        return self.members[0][1]


@dataclass(slots=True, eq=False)
class PendingQueue:
    """The waiting Workloads of one ClusterQueue. The one named "" has those whose queue does not exist."""

    queue: str
    classes: set[EquivalenceClass] = field(default_factory=set)
    active: set[EquivalenceClass] = field(default_factory=set)
    by_prefilter: dict[Hashable, set[EquivalenceClass]] = field(default_factory=dict)  # inactive ones


_Alarm = tuple[float, int, EquivalenceClass]  # with a ticket, which breaks ties


class PendingQueues:
    """The `PendingQueue` of every ClusterQueue, and what each inactive class waits for."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.waiters: dict[Key, WorkloadInfo] = {}
        self.by_queue: dict[str, PendingQueue] = {}
        self.active: set[PendingQueue] = set()
        self._class_of: dict[Key, EquivalenceClass] = {}
        self._classes: dict[Hashable, EquivalenceClass] = {}
        self._inactive: dict[Hashable, dict[EquivalenceClass, int]] = {}  # by event, oldest first, with tickets
        self._prefiltered: dict[Hashable, dict[Hashable, set[PendingQueue]]] = {}  # by event, then by prefilter
        self._announced: set[Hashable] = set()
        self._awaited_by: dict[EquivalenceClass, tuple[Hashable, ...]] = {}
        self._alarms: list[_Alarm] = []
        self._tickets = count()
        self._gave_way_to: dict[Key, set[Key]] = {}

    @property
    def is_large_backlog(self) -> bool:
        return len(self._classes) > LARGE_BACKLOG

    def classes(self) -> list[EquivalenceClass]:
        return list(self._classes.values())

    def class_of(self, key: Key) -> EquivalenceClass | None:
        return self._class_of.get(key)

    def has_waiters(self, queue: str) -> bool:
        """Whether any of its waiters only needs other work to end."""
        classes = self.by_queue[queue].classes if queue in self.by_queue else ()
        return any(eq_class.waiting and eq_class.waiting.is_transient for eq_class in classes)

    def is_first(self, key: Key) -> bool:
        """Whether it is the one that is tried for its class."""
        return key in self._class_of and self._class_of[key].first == key

    def add(self, waiter: WorkloadInfo, equivalence: Equivalence = Equivalence.SHAPE) -> None:
        class_key = _class_key(waiter, equivalence)
        eq_class = self._classes.get(class_key)
        if not eq_class:
            pending_queue = self._queue_for(waiter)
            eq_class = self._classes[class_key] = EquivalenceClass(class_key, pending_queue, waiter.local_queue_key)
            pending_queue.classes.add(eq_class)
        self.waiters[waiter.key], self._class_of[waiter.key] = waiter, eq_class
        eq_class.members.add((waiter.submitted, waiter.key))
        if waiter.run_time is not None:
            eq_class.run_times.add(waiter.run_time)
        eq_class.unexplained.add(waiter.key)
        eq_class.position = None
        self.activate([eq_class])

    def set_apart(self, key: Key, equivalence: Equivalence) -> bool:
        """Moves a waiter that cannot stand for the rest of its class. Returns whether it had to move."""
        waiter, eq_class = self.waiters[key], self._class_of[key]
        if len(eq_class.members) == 1 or eq_class.class_key == _class_key(waiter, equivalence):
            return False
        self.remove(key)
        self.add(waiter, equivalence)
        return True

    def remove(self, key: Key) -> None:
        eq_class = self._class_of.pop(key, None)
        if not eq_class:
            return
        waiter = self.waiters.pop(key)
        eq_class.unexplained.discard(key)
        if eq_class.up_to_date:
            eq_class.up_to_date.discard(key)
        if waiter.run_time is not None:
            eq_class.run_times.remove(waiter.run_time)
        was_first, eq_class.position = eq_class.first == key, None
        eq_class.members.remove((waiter.submitted, key))
        if not eq_class.members:
            self.activate([eq_class])
            eq_class.pending_queue.classes.discard(eq_class)
            eq_class.pending_queue.active.discard(eq_class)
            del self._classes[eq_class.class_key]
        elif was_first:
            self.activate([eq_class])

    def give_way(self, key: Key, to: Key) -> None:
        """The waiter holds back only because of another, and is activated when that one no longer waits as it did."""
        rivals = self._gave_way_to.setdefault(to, set())
        rivals.add(key)
        if len(rivals) > 2 * len(self.waiters):  # Most have left.
            self._gave_way_to[to] = rivals & self.waiters.keys()

    def release_rivals(self, key: Key) -> None:
        if rivals := self._gave_way_to.pop(key, None):
            self.activate(eq_class for other in rivals if (eq_class := self._class_of.get(other)))

    def _queue_for(self, waiter: WorkloadInfo) -> PendingQueue:
        queue = self._catalog.queue_of(waiter.local_queue_key)
        name = queue.name if queue else ""
        return self.by_queue.get(name) or self.by_queue.setdefault(name, PendingQueue(name))

    def regroup(self) -> None:
        """After the configuration changed: every class finds its queue and its flavors anew."""
        self.by_queue, self.active = {}, set()
        self._inactive, self._awaited_by, self._prefiltered = {}, {}, {}
        for eq_class in self._classes.values():
            eq_class.pending_queue = self._queue_for(self.waiters[eq_class.first])
            eq_class.pending_queue.classes.add(eq_class)
            eq_class.usable_queue = eq_class.flavor_options = eq_class.viability = None
            eq_class.prefilters = eq_class.position = None
        self.activate(self._classes.values())

    def start_over(self) -> None:
        """Leaves the classes as if their waiters had just been added."""
        self._alarms.clear()
        self._gave_way_to.clear()
        for eq_class in list(self._classes.values()):
            eq_class.alarm = None
            if eq_class.waiting and not eq_class.waiting.is_transient:
                eq_class.waiting = None  # Such a reason also says that it is nobody's rival.
            if eq_class.class_key != _class_key(self.waiters[eq_class.first], Equivalence.SHAPE):
                for waiter in [self.waiters[key] for _, key in eq_class.members]:
                    self.remove(waiter.key)
                    self.add(waiter)

    def deactivate(self, eq_class: EquivalenceClass, until: Iterable[Hashable], alarm: float | None = None) -> None:
        """The class is not tried again before one of the named events, or the time of its alarm."""
        self._stop_waiting(eq_class)
        eq_class.pending_queue.active.discard(eq_class)
        events = self._awaited_by[eq_class] = tuple(until)
        ticket = self.ticket()
        for event in events:
            self._inactive.setdefault(event, {})[eq_class] = ticket
        if alarm is not None and (eq_class.alarm is None or alarm < eq_class.alarm):
            eq_class.alarm = alarm
            heappush(self._alarms, (alarm, next(self._tickets), eq_class))
            if len(self._alarms) > 2 * len(self._classes):  # Those called off would pile up behind an earlier one.
                self._alarms = list(filter(_is_set, self._alarms))
                heapify(self._alarms)

    def add_prefilters(self, eq_class: EquivalenceClass, prefilters: PrefilterEvents) -> None:
        """The inactive class is also attempted when one of these prefilters passes."""
        eq_class.prefilters = prefilters
        for prefilter, events in prefilters.items():
            eq_class.pending_queue.by_prefilter.setdefault(prefilter, set()).add(eq_class)
            for event in events:
                self._prefiltered.setdefault(event, {}).setdefault(prefilter, set()).add(eq_class.pending_queue)

    def ticket(self) -> int:
        return next(self._tickets)

    def stalest(self, event: Hashable, before: int) -> tuple[list[EquivalenceClass], bool]:
        """Some of the classes that have awaited the event since before a ticket, and whether there are more."""
        stale = takewhile(lambda entry: entry[1] < before, self._inactive.get(event, {}).items())
        most = REFRESHED_AT_ONCE if self.is_large_backlog else len(self._classes)
        classes = [eq_class for eq_class, _ in islice(stale, most + 1)]
        return classes[:most], len(classes) > most

    @property
    def are_all_active(self) -> bool:
        return not self._awaited_by

    def is_awaited(self, event: Hashable) -> bool:
        return event in self._inactive

    def announce(self, event: Hashable) -> None:
        if event in self._inactive:
            self.activate(list(self._inactive[event]))
        if event in self._prefiltered:
            self._announced.add(event)

    def recheck_prefilters(self, passes: Callable[[Hashable], bool]) -> None:
        """Activates the queues in which a prefilter now passes. Many events may have come since the last call."""
        while self._announced:
            for prefilter, pending_queues in self._prefiltered.get(self._announced.pop(), {}).items():
                if not pending_queues <= self.active and passes(prefilter):
                    self.active |= pending_queues

    def activate(self, classes: Iterable[EquivalenceClass]) -> None:
        for eq_class in classes:
            self._stop_waiting(eq_class)
            eq_class.pending_queue.active.add(eq_class)
            self.active.add(eq_class.pending_queue)

    def _stop_waiting(self, eq_class: EquivalenceClass) -> None:
        for event in self._awaited_by.pop(eq_class, ()):
            del self._inactive[event][eq_class]
            if not self._inactive[event]:
                del self._inactive[event]
        if eq_class.prefilters:
            for prefilter, events in eq_class.prefilters.items():
                if _leave(eq_class.pending_queue.by_prefilter, prefilter, eq_class):
                    for event in events:
                        _leave(self._prefiltered[event], prefilter, eq_class.pending_queue)
                        if not self._prefiltered[event]:
                            del self._prefiltered[event]
            eq_class.prefilters = None

    def activate_due(self, now: float) -> None:
        while (alarm := self.next_alarm()) is not None and alarm <= now:
            eq_class = heappop(self._alarms)[2]
            eq_class.alarm = None
            self.activate([eq_class])

    def next_alarm(self) -> float | None:
        while self._alarms:
            if _is_set(self._alarms[0]):
                return self._alarms[0][0]
            heappop(self._alarms)
        return None

    def rank(self, eq_class: EquivalenceClass) -> Rank:
        """Priority, then age. All of a queue age at one rate, so their order does not depend on the time."""
        waiter = self.waiters[eq_class.first]
        queue = self._catalog.queues.get(eq_class.pending_queue.queue)
        per_hour = queue.priority_per_hour if queue else 0
        return per_hour * waiter.submitted / 3600 - waiter.priority, waiter.submitted, waiter.key


def _is_set(alarm: _Alarm) -> bool:
    time, _, eq_class = alarm
    return bool(eq_class.members) and eq_class.alarm == time


def _leave(groups: dict[Hashable, set[T]], group: Hashable, member: T) -> bool:
    """Returns whether it was the last."""
    groups[group].discard(member)
    if groups[group]:
        return False
    del groups[group]
    return True


def _class_key(waiter: WorkloadInfo, equivalence: Equivalence) -> Hashable:
    if waiter.nomination or waiter.is_remainder or equivalence is Equivalence.NONE:
        return waiter.key
    pod_sets = waiter.pod_sets
    by_labels = equivalence is Equivalence.LABELS or any(pod_set.shape.has_inter_pod_rules for pod_set in pod_sets)
    if not by_labels:
        pod_sets = tuple(replace(pod_set, labels=()) for pod_set in pod_sets)
    return (
        waiter.key.namespace,
        waiter.local_queue,
        waiter.priority,
        (waiter.barred_flavors, waiter.no_scale_up, waiter.grows_via_queue, waiter.may_preempt),
        (waiter.needs_dry_run, waiter.namespace_lacks),
        pod_sets,
        by_labels,
    )
