"""Metrics of verdicts. They count what has been written, so a write that is tried again counts once."""

from collections.abc import Collection

from prometheus_client import Counter, Histogram

from muster.api.conditions import is_true
from muster.api.duration import parse_time
from muster.api.workload import Is, Verdict
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import ANSWERED, AWAITING_QUOTA
from muster.controllers.checks.controller import REASON

CHECK = "check"

PENDING = Histogram(
    "muster_check_pending_seconds",
    "Time that a verdict was Pending, until an answer or a timeout.",
    [CHECK],
    buckets=(1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
)
REJECTIONS = Counter("muster_check_rejections_total", "Verdicts that became Rejected.", [CHECK, "reason"])
REVOCATIONS = Counter("muster_check_revocations_total", "Admitted runs that a verdict stopped.", [CHECK, "reason"])
STALE = Counter("muster_check_stale_verdicts_total", "Answers that were refused as out of date.", [CHECK])


def count_written(view: WorkloadView, stale_answers: Collection[str]) -> None:
    """Counts what a status that has just been written changed."""
    assert view.workload
    stored = {verdict.check: verdict for verdict in view.workload.status.verdicts}
    for verdict in view.status.verdicts:
        name, before = verdict.check, stored.get(verdict.check)
        if name not in view.config.checks:
            continue  # its series must not come back
        if name in stale_answers:
            STALE.labels(name).inc()
        if verdict == before:
            continue
        was_asked = before and before.state == "Pending" and before.reason != AWAITING_QUOTA
        if before and was_asked and verdict.state != "Pending":
            PENDING.labels(name).observe(max(0.0, view.now - parse_time(before.since)))
        if verdict.state == "Rejected" and not (before and before.state == "Rejected"):
            REJECTIONS.labels(name, _reason(verdict)).inc()
        if verdict.state != "Ready" and verdict.actor and _is_revoked(view):
            REVOCATIONS.labels(name, _reason(verdict)).inc()


def forget_check(name: str) -> None:
    for metric in (PENDING, REJECTIONS, REVOCATIONS, STALE):
        metric.remove_by_labels({CHECK: name})


def _is_revoked(view: WorkloadView) -> bool:
    assert view.workload
    before = view.workload.status.conditions
    was_admitted = is_true(before, Is.ADMITTED) and not is_true(before, Is.EVICTED)
    stops = filter(None, map(view.true_condition, (Is.EVICTED, Is.FINISHED)))
    return was_admitted and any(REASON in stop.reason for stop in stops)


def _reason(verdict: Verdict) -> str:
    """A controller gives no reason but the state that it answers with."""
    return verdict.state if verdict.reason == ANSWERED else verdict.reason
