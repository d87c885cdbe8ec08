"""Pods on nodes that are not ready, and what would free them. A tenant cannot read Nodes, so the operator says it."""

from muster.api.conditions import find
from muster.api.workload import Is
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section


def section(inquiry: ExplainInput) -> Section | None:
    condition = find(inquiry.case.status.conditions, Is.PODS_ON_LOST_NODES)
    if not condition or condition.status != "True":
        return None
    facts = {"reason": condition.reason, "since": condition.last_transition_time}
    return Section(name="nodes", title="Lost nodes", lines=tuple(condition.message.split(". ")), facts=facts)
