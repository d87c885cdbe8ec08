"""What keeps a Pod that has its node from starting."""

from muster.api.conditions import find
from muster.api.workload import Is
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section


def section(inquiry: ExplainInput) -> Section | None:
    condition = find(inquiry.case.status.conditions, Is.PODS_NOT_STARTED)
    if not condition or condition.status != "True":
        return None
    facts = {"since": condition.last_transition_time}
    return Section(name="kubelet", title="Not started", lines=(condition.message,), facts=facts)
