"""What is in the way, best flavor first."""

from muster.controllers.podgroup.vetting import why_not_preempting
from muster.controllers.workload.holds import CHECK_REJECTED
from muster.reports.inquiry import ExplainInput
from muster.reports.models import JobPhase, Section
from muster.scheduler.reasons import BETWEEN_BLOCKERS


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
