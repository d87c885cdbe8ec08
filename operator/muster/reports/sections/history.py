"""What has gone wrong for the job so far, as far as its Workload remembers."""

from muster.api.conditions import find
from muster.api.workload import Is
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section


def section(inquiry: ExplainInput) -> Section:
    case, lines = inquiry.case, []
    if case.status.generation > 1:
        lines.append(f"it has been given quota {case.status.generation} times")
    if (evicted := find(case.status.conditions, Is.EVICTED)) and not case.is_evicting:
        lines.append(f"last evicted: {evicted.message.removeprefix('Previously: ')}")
    if (overdue := find(case.status.conditions, Is.WAITING_TOO_LONG)) and overdue.status == "True":
        lines.append(overdue.message)
    return Section(name="history", title="So far", lines=tuple(lines), facts={"runs": case.status.generation})
