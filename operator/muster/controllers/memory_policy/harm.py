"""Whether the nodes that have a revision fare worse than they did just before they got it."""

from collections.abc import Mapping
from dataclasses import dataclass

from muster.api.duration import parse_duration, parse_time
from muster.api.memory_policy import MemoryPolicy
from muster.cache.memory_reports import Applied, NodeReport


@dataclass(frozen=True, slots=True)
class RollbackCause:
    """Why a revision is taken back."""

    code: str
    words: str


def harm_of(revision: str, policy: MemoryPolicy, reports: Mapping[str, NodeReport], now: float) -> RollbackCause | None:
    plan, kills, usual, where = policy.spec.rollout, 0, 0, ""
    for node, report in sorted(reports.items()):
        entry = report.entry(policy.metadata.name)
        if not entry or entry.revision != revision:
            continue
        before, after = entry.pressure_before_percent, entry.pressure_percent
        if after - before > plan.max_pressure_rise:
            words = f"memory pressure on node {node} rose from {before}% to {after}%"
            return RollbackCause("PressureRose", f"{words}, and maxPressureRise is {plan.max_pressure_rise}")
        if caused := _kills_under(entry, report):
            kills, where = kills + caused, where or node
        if report.kills:
            usual += _kills_before(entry, report, policy, now)
    if kills - usual > plan.max_kills:
        words = f"kills rose from {usual} to {kills}, as on node {where}"
        return RollbackCause("KillsRose", f"{words}, and maxKills is {plan.max_kills}")
    return None


def _kills_under(entry: Applied, report: NodeReport) -> int:
    if not entry.kills:
        return 0
    since = parse_time(entry.since)
    own = sum(k.is_own_doing and k.revision == entry.revision and parse_time(k.time) >= since for k in report.kills)
    return max(0, entry.kills - own)


def _kills_before(entry: Applied, report: NodeReport, policy: MemoryPolicy, now: float) -> int:
    """In as long a time as the node has had the revision, and at least one soak. Other trials are no baseline."""
    since = parse_time(entry.since)
    start = since - max(now - since, parse_duration(policy.spec.rollout.soak))
    active = policy.status.active_revision
    return sum(
        k.revision == active and not k.is_own_doing and start <= parse_time(k.time) < since for k in report.kills
    )
