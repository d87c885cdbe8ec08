"""The verdict of each admission check."""

from muster.reports.inquiry import ExplainInput
from muster.reports.models import JobPhase, Section


def section(inquiry: ExplainInput) -> Section:
    entries, queue = inquiry.case.status.admission_checks, inquiry.case.cluster_queue
    lines = []
    for entry in entries:
        is_told_above = entry.state != "Ready" and entry.message in inquiry.summary.message
        lines.append(
            f"{entry.name} is {entry.state}" + (f": {entry.message}" if entry.message and not is_told_above else "")
        )
    strategy = queue.spec.admission_checks_strategy if queue else None
    if not entries and strategy and inquiry.summary.state in (JobPhase.ADMISSIBLE, JobPhase.WAITING):
        for rule in strategy.admission_checks:
            where = f" on flavor {' or '.join(rule.on_flavors)}" if rule.on_flavors else ""
            lines.append(f"{rule.name} must be Ready before it starts{where}")
    facts = {"checks": [entry.to_json() for entry in entries]}
    return Section(name="checks", title="Checks", lines=tuple(lines), facts=facts)
