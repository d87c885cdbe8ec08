"""Records OOM kills, throttling and stalls, counts them, makes their Events, and takes the policy's stall action."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from muster.agent import metrics
from muster.agent.applier import Applier
from muster.agent.cgroups import HIGH, KILL, MAX, UNLIMITED, Cgroups
from muster.agent.plan import PolicyRevision
from muster.agent.pods import LocalPod
from muster.agent.sensor import MaxReached, OomKill, SeenCounters, Signal, Stall, SustainedHigh, TrackedCgroup
from muster.api.duration import format_time, parse_time
from muster.api.labels import GENERATION, POD_GROUP
from muster.api.memory_policy import StallAction
from muster.api.node_memory import MAX_KILLS, Kill, KillCause, StalledPod
from muster.api.wire import Json

log = logging.getLogger(__name__)

SAME_KILL_SECONDS = 5.0  # the kernel counts the processes of a group kill one by one

_CAUSES = {
    KillCause.OWN_LIMIT: "at its own limit",
    KillCause.PARENT_LIMIT: "at a limit that it shares with other Pods",
    KillCause.NODE: "because the node ran out of memory",
}
_ACTIONS = {
    StallAction.REPORT: "it is left as it is",
    StallAction.RELIEVE: "memory.high was lifted",
    StallAction.KILL: "its processes were killed",
}


class RevisionRecord(msgspec.Struct):
    """What has happened on this node under one revision of a policy."""

    revision: str
    mode: str
    since: str
    pressure_before: int
    kills: int = 0
    stalls: int = 0


class StallRecord(msgspec.Struct):
    inode: int
    revision: str | None
    action: StallAction
    report: Json | None


class IncidentHistory(msgspec.Struct):
    """All that a restarted agent needs to report nothing twice and to forget nothing."""

    tallies: dict[str, SeenCounters] | None = None
    terms: dict[str, RevisionRecord] = {}
    totals: dict[str, int] = {}
    kills: list[Json] = []
    stalls: dict[str, StallRecord] = {}

    def add(self, total: str, count: int = 1) -> None:
        self.totals[total] = self.totals.get(total, 0) + count


@dataclass(frozen=True, slots=True)
class IncidentEvent:
    """An Event about a Pod, or else about the node."""

    pod: LocalPod | None
    reason: str
    message: str


class IncidentRecorder:
    def __init__(self, cgroups: Cgroups, applier: Applier, history: IncidentHistory) -> None:
        self._cgroups = cgroups
        self._applier = applier
        self._history = history

    def relieved(self) -> set[str]:
        return {path for path, stall in self._history.stalls.items() if stall.action == StallAction.RELIEVE}

    def take(self, signal: Signal, policies: Sequence[PolicyRevision], now: float) -> IncidentEvent | None:
        """`policies` are the one that governs the cgroup, if any, and then one that only observes it."""
        track = signal.track
        namespace = track.pod.namespace if track.pod else ""
        who = _who(track)
        match signal:
            case SustainedHigh():
                self._history.add("sustained_high")
                metrics.SUSTAINED_HIGH.labels(namespace).inc()
                high = _size(self._cgroups.value(track.path, HIGH))
                return IncidentEvent(
                    track.pod, "MemoryThrottled", f"{who} is being slowed down at memory.high of {high}"
                )
            case MaxReached():
                self._history.add("max_reached")
                metrics.MAX_REACHED.labels(namespace).inc()
                limit = _size(self._cgroups.value(track.path, MAX))
                return IncidentEvent(track.pod, "MemoryMaxReached", f"{who} has reached memory.max of {limit}")
            case OomKill():
                return self._take_kill(signal, policies, now)
            case Stall():
                metrics.STALLS.labels(namespace).inc()
                action = self._guard(track, policies, now)
                message = f"{who} crawls above memory.high with nothing to reclaim: {_ACTIONS[action]}"
                return IncidentEvent(track.pod, "MemoryStalled", message)

    def _take_kill(self, kill: OomKill, policies: Sequence[PolicyRevision], now: float) -> IncidentEvent | None:
        track, limited = kill.track, kill.limited_by
        assert track.pod
        for earlier in reversed(self._history.kills):
            if now - parse_time(earlier["time"]) > SAME_KILL_SECONDS:
                break
            is_same_place = earlier["id"].startswith(_place(track)) or not track.container_id
            if earlier["podUID"] == track.pod.uid and is_same_place:
                earlier["processes"] += kill.processes
                return None
        limit = limited.oom_limit if limited and limited.oom_limit != UNLIMITED else None
        record = Kill(
            **_incident(track, policies, now),
            id=f"{_place(track)}{track.seen.kills}",
            cause=kill.cause,
            processes=kill.processes,
            peak_bytes=track.peak,
            limit_bytes=limit,
            limit_from_policy=limited is not None and self._applier.has_lowered(limited.path, MAX, limit),
        )
        self._record(record, policies)
        metrics.OOM_KILLS.labels(track.pod.namespace, kill.cause).inc()
        message = f"{_who(track)} was killed {_CAUSES[kill.cause]}; its peak was {_size(track.peak)}"
        return IncidentEvent(track.pod, "OOMKilled", message)

    def _guard(self, track: TrackedCgroup, policies: Sequence[PolicyRevision], now: float) -> StallAction:
        high = self._cgroups.value(track.path, HIGH)
        # A memory.high that the kubelet set is not the agent's to lift, nor to kill for.
        is_ours = bool(policies) and self._applier.has_lowered(track.path, HIGH, high)
        action = policies[0].rules.stall.action if is_ours else StallAction.REPORT
        if action == StallAction.KILL and not (track.pod and self._kill(track)):
            action = StallAction.RELIEVE
        for term in self._terms(policies):
            term.stalls += 1
        report = StalledPod(**_incident(track, policies, now), action=action).to_json() if track.pod else None
        revision = policies[0].revision if policies else None
        self._history.stalls[track.path] = StallRecord(track.seen.inode, revision, action, report)
        if action == StallAction.KILL:
            record = Kill(
                **_incident(track, policies, now),
                id=f"{_place(track)}stall-{int(now)}",
                cause=KillCause.STALL,
                peak_bytes=track.peak,
                limit_bytes=high,
                limit_from_policy=True,
            )
            self._record(record, policies)
        return action

    def _kill(self, track: TrackedCgroup) -> bool:
        try:
            self._cgroups.write(track.path, KILL, "1")
        except OSError as error:
            log.warning("Cannot stop a stalled cgroup", extra={"cgroup": track.path, "error": error.strerror})
            return False
        return True

    def _record(self, kill: Kill, policies: Sequence[PolicyRevision]) -> None:
        self._history.kills = [*self._history.kills, kill.to_json()][-MAX_KILLS:]
        self._history.add("kills")
        for term in self._terms(policies):
            term.kills += 1

    def _terms(self, policies: Sequence[PolicyRevision]) -> list[RevisionRecord]:
        return [term for policy in policies if (term := self._history.terms.get(policy.name))]


def _incident(track: TrackedCgroup, policies: Sequence[PolicyRevision], now: float) -> dict[str, Any]:
    pod = track.pod
    assert pod
    generation = pod.labels.get(GENERATION, "")
    return {
        "namespace": pod.namespace,
        "pod": pod.name,
        "pod_uid": pod.uid,
        "container": track.container,
        "pod_group": pod.labels.get(POD_GROUP),
        "generation": int(generation) if generation.isdecimal() and len(generation) < 10 else None,
        "policy": policies[0].name if policies else None,
        "revision": policies[0].revision if policies else None,
        "time": format_time(now),
    }


def _place(track: TrackedCgroup) -> str:
    assert track.pod
    return f"{track.pod.uid}/{track.seen.inode}/"


def _who(track: TrackedCgroup) -> str:
    if track.pod is None:
        return f"the cgroup {track.path}"
    return f"container {track.container}" if track.container else "a container" if track.container_id else "the Pod"


def _size(value: int | None) -> str:
    return "an unknown size" if value in (None, UNLIMITED) else f"{(value or 0) / 2**20:.0f}Mi"
