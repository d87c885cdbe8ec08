"""Reads the cgroups' memory counters, and signals each incident once: sustained high, first max, kill and stall.

A Pod's `memory.events` counts its whole subtree and outlives its containers, so kills are counted there. The
containers' own counters, and `memory.events.local` above them, only tell who died and whose limit it was.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from muster.agent.cgroups import HIGH, MAX, Cgroups
from muster.agent.pods import LocalPod
from muster.agent.tree import Tree, ancestors_of, parent_of
from muster.api.duration import parse_duration
from muster.api.memory_policy import MemoryRules
from muster.api.node_memory import KillCause

CAUSE_SECONDS = 10.0  # a limit that ran out this shortly before a kill is its cause
CALM_SECONDS = 10.0  # a spell of throttling is over after this long without any

Counters = dict[str, int]


class SeenCounters(msgspec.Struct):
    """What has been signalled of one cgroup. It is kept across restarts of the agent."""

    inode: int
    reached_max: bool = False
    ooms: int = 0
    kills: int = 0


@dataclass(slots=True)
class TrackedCgroup:
    """The last readings of one cgroup."""

    path: str
    seen: SeenCounters
    pod: LocalPod | None = None
    container_id: str | None = None
    containers: list["TrackedCgroup"] = field(default_factory=list)
    highs: int | None = None
    peak: int | None = None
    oom_at: float = -math.inf
    oom_limit: int | None = None
    throttled_since: float | None = None
    throttled_at: float = -math.inf
    is_sustained: bool = False
    waited: tuple[float, float] | None = None  # when PSI was last read, and its total then
    stalling_since: float | None = None
    is_stalled: bool = False

    @property
    def container(self) -> str | None:
        return self.pod.name_of(self.container_id) if self.pod and self.container_id else None


@dataclass(frozen=True, slots=True)
class SustainedHigh:
    track: TrackedCgroup


@dataclass(frozen=True, slots=True)
class MaxReached:
    track: TrackedCgroup


@dataclass(frozen=True, slots=True)
class Stall:
    track: TrackedCgroup


@dataclass(frozen=True, slots=True)
class OomKill:
    track: TrackedCgroup  # the container's, or the Pod's if that is gone already
    processes: int
    cause: KillCause
    limited_by: TrackedCgroup | None


Signal = SustainedHigh | MaxReached | Stall | OomKill


class Sensor:
    def __init__(self, cgroups: Cgroups, tallies: Mapping[str, SeenCounters] | None) -> None:
        """With no tallies, what the counters hold at first is history and is not signalled."""
        self._cgroups = cgroups
        self._earlier = dict(tallies or {})
        self._is_baseline = tallies is None
        self._root = ""
        self._root_waited = -1.0
        self._throttled: set[str] = set()
        self.tracks: dict[str, TrackedCgroup] = {}
        self.pressures: dict[str, float] = {}  # in percent, by path, for the root and the Pods that have any
        self.has_psi = True

    def tallies(self) -> dict[str, SeenCounters]:
        return {path: t.seen for path, t in self.tracks.items() if t.seen != SeenCounters(t.seen.inode)}

    def follow(self, tree: Tree, pods: Iterable[LocalPod]) -> set[str]:
        """Returns the paths that are new."""
        tracks: dict[str, TrackedCgroup] = {}

        def track(path: str, pod: LocalPod | None = None, container_id: str | None = None) -> TrackedCgroup:
            inode, known = tree.inodes.get(path, 0), self.tracks.get(path)
            if known is None or known.seen.inode != inode:
                seen = self._earlier.pop(path, None)
                known = TrackedCgroup(path, seen if seen and seen.inode == inode else SeenCounters(inode))
            known.pod, known.container_id = pod, container_id
            tracks[path] = known
            return known

        for path in (*ancestors_of(tree.root), tree.root, *tree.classes):
            track(path)
        for pod in pods:
            if cgroup := tree.pods.get(pod.cgroup_uid):
                track(cgroup.path, pod).containers = [track(path, pod, id) for id, path in cgroup.containers.items()]
        new = {path for path, known in tracks.items() if self.tracks.get(path) is not known}
        self.tracks, self._root = tracks, tree.root
        self.pressures = {path: percent for path, percent in self.pressures.items() if path in tracks}
        return new

    def count(self, paths: Iterable[str], now: float) -> list[Signal]:
        """Reads the counters of the Pods that these cgroups belong to, and of the cgroups above the Pods."""
        woken = (self.tracks[path] for path in paths if path in self.tracks)
        pods = {parent_of(t.path) if t.container_id else t.path for t in woken if t.pod}
        # Kills are read before limits, because the kernel counts a limit's `oom` before the kill that it causes.
        totals = {path: self._read_pod(self.tracks[path]) for path in pods}
        signals: list[Signal] = []
        for track in self.tracks.values():
            if track.pod is None:
                signals += self._take(track, self._cgroups.keyed(track.path, "memory.events.local"), now)
        for path, (total, containers) in totals.items():
            signals += self._count_pod(self.tracks[path], total, containers, now)
        is_history, self._is_baseline = self._is_baseline, False
        return [] if is_history else signals

    def sample(self, now: float, rules_of: Callable[[TrackedCgroup], MemoryRules]) -> list[Signal]:
        """What depends on the passing of time. A node at rest costs one read."""
        self._sample_pressure()
        signals: list[Signal] = []
        for path in list(self._throttled):
            if track := self.tracks.get(path):
                signals += self._sample_throttled(track, rules_of(track), now)
            if track is None or track.throttled_since is None:
                self._throttled.discard(path)
        return signals

    def _read_pod(self, pod: TrackedCgroup) -> tuple[Counters, list[Counters]]:
        """The Pod's counters and its containers', with no kill between the two if that can be had."""
        total = self._cgroups.keyed(pod.path, "memory.events")
        for _ in range(3):
            containers = [self._cgroups.keyed(container.path, "memory.events") for container in pod.containers]
            if not any(events.get("oom") or events.get("oom_kill") for events in (total, *containers)):
                break
            before, total = total, self._cgroups.keyed(pod.path, "memory.events")
            if before.get("oom_kill") == total.get("oom_kill"):
                break
        return total, containers

    def _count_pod(
        self, pod: TrackedCgroup, total: Counters, containers: list[Counters], now: float
    ) -> Iterator[Signal]:
        for container, events in zip(pod.containers, containers, strict=True):
            yield from self._take(container, events, now)
        yield from self._take(pod, self._cgroups.keyed(pod.path, "memory.events.local"), now, total.get("oom"))
        kills = [events.get("oom_kill", 0) for events in containers]
        in_all = max(total.get("oom_kill", 0), sum(kills))  # mounted with memory_localevents, the Pod's stays at 0
        for victim, counted in (*zip(pod.containers, kills, strict=True), (pod, in_all)):
            processes = min(counted - victim.seen.kills, in_all - pod.seen.kills)
            if victim is not pod:
                victim.seen.kills = max(counted, victim.seen.kills)
            if processes > 0:
                pod.seen.kills += processes
                yield self._kill(victim, pod, processes, now)

    def _take(self, track: TrackedCgroup, events: Counters, now: float, ooms: int | None = None) -> Iterator[Signal]:
        highs = events.get("high", 0)
        if highs > (track.highs or 0):
            track.highs, track.throttled_at = highs, now
            if track.throttled_since is None:
                track.throttled_since = now
                self._throttled.add(track.path)
        if events.get("max") and not track.seen.reached_max:
            track.seen.reached_max = True
            yield MaxReached(track)
        ooms = events.get("oom", 0) if ooms is None else ooms
        if ooms > track.seen.ooms:
            track.seen.ooms = ooms
            if not self._is_baseline:
                track.oom_at, track.oom_limit = now, self._cgroups.value(track.path, MAX)

    def _kill(self, victim: TrackedCgroup, pod: TrackedCgroup, processes: int, now: float) -> OomKill:
        victim.peak = self._cgroups.value(victim.path, "memory.peak")
        above = [self.tracks[path] for path in ancestors_of(pod.path)]
        limited = max([victim, pod, *above], key=lambda track: track.oom_at)  # of equals, the nearest
        if now - limited.oom_at > CAUSE_SECONDS:
            return OomKill(victim, processes, KillCause.NODE, None)
        return OomKill(victim, processes, KillCause.OWN_LIMIT if limited.pod else KillCause.PARENT_LIMIT, limited)

    def _sample_pressure(self) -> None:
        root = self._cgroups.pressure(self._root)
        self.has_psi = root is not None
        if root is None:
            return
        pods = [path for path, track in self.tracks.items() if track.pod and not track.container_id]
        paths = [self._root, *pods] if root.some_seconds != self._root_waited else list(self.pressures)
        self._root_waited = root.some_seconds
        readings = ((path, self._cgroups.pressure(path)) for path in paths)
        self.pressures = {path: psi.recent_percent for path, psi in readings if psi and psi.recent_percent >= 1}

    def _sample_throttled(self, track: TrackedCgroup, rules: MemoryRules, now: float) -> Iterator[Signal]:
        assert track.throttled_since is not None
        lasted = track.throttled_at - track.throttled_since
        if not track.is_sustained and lasted > 0 and lasted >= parse_duration(rules.sustained_high_after):
            track.is_sustained = True
            yield SustainedHigh(track)
        if not self._is_stalling(track, rules.stall.pressure_percent, now):
            track.stalling_since, track.is_stalled = None, False
            if now - track.throttled_at > CALM_SECONDS:
                track.throttled_since, track.is_sustained, track.waited = None, False, None
        elif track.stalling_since is None:
            track.stalling_since = now
        elif not track.is_stalled and now - track.stalling_since >= parse_duration(rules.stall.after):
            track.is_stalled = True
            track.peak = self._cgroups.value(track.path, "memory.peak")
            yield Stall(track)

    def _is_stalling(self, track: TrackedCgroup, percent: int, now: float) -> bool:
        """Reclaim cannot get it under memory.high, and its processes mostly wait. Without PSI: are throttled."""
        psi, before = self._cgroups.pressure(track.path), track.waited
        track.waited = (now, psi.full_seconds) if psi else None
        high = self._cgroups.value(track.path, HIGH)
        if high is None or self._cgroups.unreclaimable(track.path) <= high:
            return False
        if psi is None:
            return now - track.throttled_at <= CALM_SECONDS
        return before is not None and 100 * (psi.full_seconds - before[1]) >= percent * (now - before[0])
