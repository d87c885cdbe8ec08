"""What is in the way, best flavor first."""

from muster.admission.holds import CHECK_REJECTED
from muster.core.reasons import BETWEEN_BLOCKERS
from muster.gangs.vetting import why_not_preempting
from muster.insight.inquiry import ExplainInput
from muster.insight.reports import JobPhase, Section


def section(inquiry: ExplainInput) -> Section | None:
    summary = inquiry.summary
    if summary.state not in (JobPhase.WAITING, JobPhase.HELD, JobPhase.REJECTED):
        return None
    if waiting := inquiry.waiting:
        blockers = [{"reason": blocker.code, "message": blocker.words()} for blocker in waiting.blockers]
    else:
        blockers = [{"reason": summary.reason, "message": summary.message}]
    is_one_cause = summary.state is JobPhase.HELD or summary.reason == CHECK_REJECTED  # and may quote anybody
    lines = (summary.message,) if is_one_cause else tuple(summary.message.split(BETWEEN_BLOCKERS))
    lines += tuple(why_not_preempting(inquiry.case) if waiting else ())
    return Section(name="blockers", title="Blocked by", lines=lines, facts={"blockers": blockers})
