"""A check's answer, and `status.admissionChecks`, where Muster posts each question and a controller its answer."""

from dataclasses import dataclass

from muster.api.duration import parse_time
from muster.api.wire import BadInputError
from muster.api.workload import AdmissionCheckState, CheckState, PodSetUpdate, Verdict
from muster.scheduler.placement.values import Selector

ANSWERED = "Answered"
AWAITING_QUOTA = "AwaitingQuota"
UNANSWERED = "Unanswered"  # the reason with which a built-in check tells of an outage: its timeout runs on


@dataclass(frozen=True, slots=True)
class CheckAnswer:
    """Pending is a reasoned "not yet", such as an open window. From a built-in check it is not silence."""

    state: CheckState
    reason: str  # one CamelCase word from a small set: it becomes a metric's label
    message: str = ""
    actor: str = ""  # who said so, if not the check itself
    is_undecided: bool = False  # with Pending: somebody has yet to answer, so nothing is withdrawn
    stops_run: bool = False  # even if the check guards only the start
    changes_at: float | None = None  # when the clock alone may change the answer
    retry_after: float | None = None
    barred_nodes: tuple[Selector, ...] = ()  # with Ready: where the gang must not be planned
    barred_flavors: tuple[str, ...] = ()
    updates: tuple[PodSetUpdate, ...] = ()


def entry_for(verdict: Verdict, posted: AdmissionCheckState | None, *, is_new_question: bool) -> AdmissionCheckState:
    """An answer that has been taken is left as its controller wrote it."""
    if posted and not is_new_question and posted.version in (None, verdict.version):
        if not differs(posted, verdict):
            return posted.model_copy(update={"version": verdict.version}) if posted.version is None else posted
        if verdict.reason == AWAITING_QUOTA:
            return posted  # it is not read, and undoing it would only start a fight
    return AdmissionCheckState(
        name=verdict.check,
        version=verdict.version,
        state=verdict.state,
        message=verdict.message,
        last_transition_time=verdict.since,
        retry_count=verdict.retries or None,
        pod_set_updates=verdict.pod_set_updates if verdict.state == "Ready" else (),
    )


def differs(posted: AdmissionCheckState, verdict: Verdict) -> bool:
    if (posted.state, posted.message) != (verdict.state, verdict.message):
        return True
    return posted.state == "Ready" and posted.pod_set_updates != verdict.pod_set_updates


def is_stale(posted: AdmissionCheckState, verdict: Verdict) -> bool:
    """A controller written for Kueue may drop the version. The time that it states then tells old from new."""
    if posted.version not in (None, verdict.version):
        return True
    is_dated = verdict.reason == ANSWERED or not posted.version
    return is_dated and differs(posted, verdict) and stated_time(posted) < parse_time(verdict.since)


def read_answer(posted: AdmissionCheckState, controller: str) -> CheckAnswer:
    """As in Kueue, going back to Pending withdraws nothing from a gang that runs."""
    return CheckAnswer(
        posted.state,
        ANSWERED,
        posted.message,
        actor=controller,
        is_undecided=posted.state == "Pending",
        retry_after=posted.requeue_after_seconds,
        updates=posted.pod_set_updates,
    )


def stated_time(posted: AdmissionCheckState) -> float:
    try:
        return parse_time(posted.last_transition_time)
    except BadInputError:
        return 0.0
