"""Compares the jobs that a DevicePolicy's canary moved to DRA with those on the device plugin, and may roll it back."""

from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import NamedTuple

import orjson

from muster.api.device_policy import Canary, CanaryPhase, CanaryStatus, CohortReport, Rollback
from muster.api.duration import format_duration, format_time, parse_duration


class Sample(NamedTuple):
    """One cohort now. `unwritten` adds to the counts of the stored report."""

    unwritten: Mapping[str, float] = {}
    waits: Sequence[float] = ()  # how long each waiter has waited
    devices_used: int = 0
    devices: int = 0


class CanaryVerdict(NamedTuple):
    reason: str
    message: str


def next_canary(
    canary: Canary,
    stored: CanaryStatus | None,
    revision: str,
    converted: Sample,
    control: Sample,
    obstacle: CanaryVerdict | None,
    now: float,
) -> CanaryStatus:
    """A rollback stands until the canary itself is edited: the rest of a policy also changes for other jobs' sake."""
    spec_hash = blake2b(orjson.dumps(canary.to_json(), option=orjson.OPT_SORT_KEYS), digest_size=8).hexdigest()
    if stored and stored.revision != revision:
        stands = stored.phase is CanaryPhase.ROLLED_BACK and stored.spec_hash == spec_hash
        stored = stored.model_copy(update={"revision": revision}) if stands else None
    ours = _report(stored.converted if stored else CohortReport(), converted)
    theirs = _report(stored.control if stored else CohortReport(), control)
    if stored and stored.phase is CanaryPhase.ROLLED_BACK:
        return stored.model_copy(update={"converted": ours, "control": theirs})
    if verdict := _breach(canary.rollback, ours, theirs) or _delay(canary.rollback, ours, converted, theirs, control):
        phase = CanaryPhase.ROLLED_BACK
    elif obstacle:
        phase, verdict = CanaryPhase.UNAVAILABLE, obstacle
    else:
        words = f"{canary.percent}% of the jobs that ask for {canary.resource_name} get claims"
        phase, verdict = CanaryPhase.RUNNING, CanaryVerdict("Converting", words)
    return CanaryStatus(
        revision=revision,
        spec_hash=spec_hash,
        phase=phase,
        since=stored.since if stored and stored.phase is phase else format_time(now),
        reason=verdict.reason,
        message=verdict.message,
        converted=ours,
        control=theirs,
    )


def _report(stored: CohortReport, sample: Sample) -> CohortReport:
    sums = {name: round(getattr(stored, name) + more, 3) for name, more in sample.unwritten.items()}
    report = CohortReport.model_validate(stored.model_dump() | sums)
    return report.model_copy(
        update={
            "waiting": len(sample.waits),
            "devices_used": sample.devices_used,
            "devices": sample.devices,
            "success_percent": _percent(report.succeeded, report.succeeded + report.failed),
            "fallback_percent": _percent(report.fell_back, report.admitted),
            "mean_start_seconds": round(report.start_seconds / report.started, 1) if report.started else None,
            "utilisation_percent": _percent(sample.devices_used, sample.devices),
        }
    )


def _percent(part: int, whole: int) -> int | None:
    return min(100, round(100 * part / whole)) if whole else None


def _breach(limits: Rollback, ours: CohortReport, theirs: CohortReport) -> CanaryVerdict | None:
    """Until the control cohort has a figure, it counts as perfect."""
    ended, most_drop = ours.succeeded + ours.failed, limits.max_success_drop
    usual = 100 if theirs.success_percent is None else theirs.success_percent
    if most_drop is not None and ended >= limits.min_runs and usual - (ours.success_percent or 0) > most_drop:
        words = f"{ours.succeeded} of {ended} converted runs succeeded, against {usual}% on the device plugin"
        return CanaryVerdict("SuccessDropped", f"{words}; maxSuccessDrop is {most_drop}")
    most = limits.max_fallback_percent
    if most is not None and ours.admitted >= limits.min_runs and (ours.fallback_percent or 0) > most:
        words = f"{ours.fell_back} of {ours.admitted} converted runs missed the first tier"
        return CanaryVerdict("TooManyFallbacks", f"{words}; maxFallbackPercent is {most}")
    return None


def _delay(
    limits: Rollback, ours: CohortReport, converted: Sample, theirs: CohortReport, control: Sample
) -> CanaryVerdict | None:
    """Waiters count with their wait so far, or a pool that starts nothing would never be found out."""
    if limits.max_start_delay is None or ours.started + len(converted.waits) < limits.min_runs:
        return None
    slow, usual = (
        (report.start_seconds + sum(sample.waits)) / (report.started + len(sample.waits) or 1)
        for report, sample in ((ours, converted), (theirs, control))
    )
    if slow - usual <= parse_duration(limits.max_start_delay):
        return None
    words = f"converted runs take {format_duration(round(slow))} to start, against {format_duration(round(usual))}"
    return CanaryVerdict("SlowStart", f"{words} on the device plugin; maxStartDelay is {limits.max_start_delay}")
