"""The life of one admission check's verdict on one Workload. `controller.py` says what it does to the Workload.

    asked ─► Pending ─► Ready ──── ttl ─────────► asked again, under a new version
                │  ├──► Retry ──── back-off ────► asked again
                │  └──► Rejected
                └─ timeout ─► Retry or Rejected

A changed check, changed PodSets and, after quota, a new run also ask again. A check may change its answer at any time.
`_expiry` sets when a Ready verdict expires, and `_why_ask_again` notices that it has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from math import ceil, inf

from muster.api.admission_check import AdmissionCheck
from muster.api.duration import format_duration, format_time, parse_duration, parse_time
from muster.api.workload import MAX_VERDICT_MESSAGE, AdmissionCheckState, Verdict
from muster.cache.changes import Changes, DueCheck, backoff
from muster.cache.view import Exclusion, WorkloadView
from muster.controllers.checks import answers
from muster.controllers.checks.answers import UNANSWERED, CheckAnswer

RETRY_LIMIT = "RetryLimitExceeded"
TIMED_OUT = "TimedOut"
MISCONFIGURED = "Misconfigured"

AskBuiltin = Callable[[AdmissionCheck, WorkloadView, str, DueCheck], CheckAnswer | None]  # see `CheckRegistry.answer`


@dataclass(frozen=True, slots=True)
class VerdictUpdater:
    """Works out the next verdict of one check."""

    view: WorkloadView
    changes: Changes
    exclusions: dict[str, Exclusion]  # the check adds its own
    check: AdmissionCheck
    ask_builtin: AskBuiltin
    posted: AdmissionCheckState | None = None  # its entry in status.admissionChecks
    latest_ask_time: float = inf  # while quota lies idle, a timeout counts from this time at the latest

    def review(self, stored: Verdict | None) -> Verdict:
        view, spec = self.view, self.check.spec
        if spec.asked == "AfterQuota" and not view.admission:
            return self._await_quota(stored)
        # The posted answer comes first, so that a withdrawal is not lost to an expiry that is noticed with it.
        verdict = self._read_posted(stored) if stored and spec.controller_name else stored
        if not verdict or self._why_ask_again(verdict):
            verdict = self._ask(verdict)
        if not spec.controller_name and verdict.state != "Retry":
            verdict = self._ask_builtin(verdict)
        verdict = self._time_out(verdict)
        if end := verdict.expires_at or verdict.retry_at:
            self.changes.due(parse_time(end))
        return verdict

    def _await_quota(self, verdict: Verdict | None) -> Verdict:
        """Without quota nothing is asked. Only an answer to an earlier run's question is worth counting."""
        if verdict and self.posted and self.posted.version not in (None, verdict.version):
            self.changes.stale_answers += (verdict.check,)
        if verdict and not verdict.run and verdict.reason == answers.AWAITING_QUOTA:
            return verdict
        return self._ask(verdict).model_copy(update={"reason": answers.AWAITING_QUOTA})

    @property
    def _question_digest(self) -> str:
        assert self.view.workload
        metadata = self.check.metadata
        subject = f"{self.view.workload.uid} {metadata.uid} {metadata.generation} ".encode()
        return blake2b(subject + self.view.spec_json, digest_size=8).hexdigest()

    @property
    def _run(self) -> int:
        return self.view.status.generation if self.check.spec.asked == "AfterQuota" and self.view.admission else 0

    def _why_ask_again(self, verdict: Verdict) -> str:
        if verdict.run != self._run:
            return "Asked"
        if not verdict.version.startswith(self._question_digest):
            return "Changed"
        if verdict.expires_at and parse_time(verdict.expires_at) <= self.view.now:
            return "Expired"
        # After quota, a Retry has to be seen by `controller.supervise` before it lapses.
        may_lapse = self.check.spec.asked == "BeforeQuota" or self.view.is_under_way
        if verdict.retry_at and may_lapse and parse_time(verdict.retry_at) <= self.view.now:
            return "Retried"
        return ""

    def _ask(self, before: Verdict | None) -> Verdict:
        attempt = before.attempt + 1 if before else 1
        is_same = bool(before and before.version.startswith(self._question_digest))
        return Verdict(
            check=self.check.metadata.name,
            # A run on a flavor that the check does not apply to drops its record, and attempts then count anew.
            version=f"{self._question_digest}-{self.view.status.generation}-{attempt}",
            attempt=attempt,
            run=self._run,
            state="Pending",
            reason=(before and self._why_ask_again(before)) or "Asked",
            since=format_time(self.view.now),
            retries=before.retries if before and is_same and before.state != "Rejected" else 0,
            for_longer_run=self._is_for_longer_run(before, is_same=is_same) or None,
            # A member that is replaced while the question is open must be like the others.
            pod_set_updates=before.pod_set_updates if before and self.view.is_under_way else (),
        )

    def _is_for_longer_run(self, before: Verdict | None, *, is_same: bool) -> bool:
        """Whether an outside check is asked about a raised time limit. Its "no" then refuses that, and not the run."""
        spec = self.check.spec
        if not before or not (spec.controller_name or spec.http) or not self.view.asks_for_more_time:
            return False
        return self.view.is_under_way and (not is_same or bool(before.for_longer_run))

    def _read_posted(self, verdict: Verdict) -> Verdict:
        posted = self.posted
        if not posted or verdict.reason == answers.AWAITING_QUOTA or not verdict.version:
            return verdict
        is_answer = answers.differs(posted, verdict)
        if answers.is_stale(posted, verdict) or (is_answer and self._why_ask_again(verdict) in ("Asked", "Changed")):
            self.changes.stale_answers += (verdict.check,)
        elif is_answer:
            answer = answers.read_answer(posted, self.check.spec.controller_name or "")
            # By the controller's own clock, unless that runs ahead, so that its answers are ordered among themselves.
            return self._apply_answer(verdict, answer, min(answers.stated_time(posted), self.view.now))
        return verdict

    def _ask_builtin(self, verdict: Verdict) -> Verdict:
        view = self.view
        if verdict.reason in (RETRY_LIMIT, TIMED_OUT):
            return verdict
        if fault := view.config.check_fault(verdict.check):  # It withdraws nothing that was said before.
            held = CheckAnswer("Pending", MISCONFIGURED, fault, is_undecided=True)
            return self._apply_answer(verdict, held, view.now) if verdict.state == "Pending" else verdict
        if not (answer := self.ask_builtin(self.check, view, verdict.version, self.changes.due)):
            return verdict
        if answer.changes_at:
            self.changes.due(answer.changes_at)
        if answer.barred_nodes or answer.barred_flavors:
            words = f"check {verdict.check}: {answer.message}"
            self.exclusions[verdict.check] = Exclusion(words, answer.barred_nodes, answer.barred_flavors)
        return self._apply_answer(verdict, answer, view.now)

    def _time_out(self, verdict: Verdict) -> Verdict:
        """A built-in check that has said why it waits never times out, unless reserved quota is waiting for it."""
        view, spec = self.view, self.check.spec
        idles_quota = spec.asked == "AfterQuota" and not view.is_under_way
        is_reasoned = bool(verdict.actor) and not spec.controller_name and verdict.reason != UNANSWERED
        if verdict.state != "Pending" or (not idles_quota and (is_reasoned or spec.timeout.action == "Wait")):
            return verdict
        patience = parse_duration(spec.timeout.after)
        asked = min(parse_time(verdict.since), self.latest_ask_time if idles_quota else inf)
        if not self.changes.due(max(asked + 1, view.timeouts.leading_since) + patience):
            return verdict
        message = f"no answer came within {format_duration(patience)}"
        message += f": {verdict.message}" if verdict.message else ""
        message = message[:MAX_VERDICT_MESSAGE]
        rejects = spec.timeout.action == "Reject" and not view.is_under_way  # silence never ends a run
        answer = CheckAnswer("Rejected" if rejects else "Retry", TIMED_OUT, message, "muster", is_undecided=not rejects)
        return self._apply_answer(verdict, answer, view.now)

    def _apply_answer(self, verdict: Verdict, answer: CheckAnswer, answered_at: float) -> Verdict:
        """A repeated answer changes nothing, and a reworded one neither extends a TTL nor puts off a timeout."""
        spec = self.check.spec
        is_refusal = answer.state != "Ready" and not answer.is_undecided and not verdict.for_longer_run
        said: dict[str, object] = {
            "state": answer.state,
            "reason": answer.reason,
            "message": answer.message if spec.controller_name else answer.message[:MAX_VERDICT_MESSAGE],
            "actor": answer.actor or self.check.metadata.name,
            "pod_set_updates": answer.updates if answer.state == "Ready" else verdict.pod_set_updates,
            "stops_run": answer.stops_run or (is_refusal and spec.guards_run),
        }
        if answer.state != verdict.state:
            time = format_time(answered_at)
            said |= {"since": time, "expires_at": None, "retry_at": None}
            if answer.state == "Ready":
                said |= {"retries": 0, "expires_at": self._expiry(verdict, time), "for_longer_run": None}
            elif answer.state == "Retry":
                said |= self._retry(verdict, answer)
        return verdict.model_copy(update=said) if any(getattr(verdict, k) != v for k, v in said.items()) else verdict

    def _expiry(self, verdict: Verdict, answered: str) -> str | None:
        """An answer that was given while no operator ran has aged since."""
        view, ttl = self.view, self.check.spec.ttl
        given = max(parse_time(answered), parse_time(verdict.since))
        start = given if given + 1 < view.timeouts.leading_since else view.now
        return _after(start, parse_duration(ttl)) if ttl else None

    def _retry(self, verdict: Verdict, answer: CheckAnswer) -> dict[str, object]:
        """An outage during a run, and a timeout that is told to wait, use up no retry."""
        view, spec = self.view, self.check.spec
        retries = verdict.retries + 1
        is_free = answer.reason == TIMED_OUT and spec.timeout.action == "Wait"
        is_free |= view.is_under_way and (answer.is_undecided or not spec.guards_run or bool(verdict.for_longer_run))
        if spec.retry.limit is not None and retries > spec.retry.limit and not is_free:
            message = f"it gave up after {spec.retry.limit} retries: {answer.message}"[:MAX_VERDICT_MESSAGE]
            return {"state": "Rejected", "reason": RETRY_LIMIT, "message": message}
        delay = answer.retry_after
        if delay is None:
            delay = backoff(view, retries, parse_duration(spec.retry.backoff), parse_duration(spec.retry.max_backoff))
        if is_free and spec.retry.limit is not None:
            retries = verdict.retries
        return {"retries": retries, "retry_at": _after(view.now, max(delay, 0.001))}


def _after(now: float, seconds: float) -> str:
    return format_time(ceil(now + seconds))
