"""The runs that ran out of memory, and a size to try."""

from muster.controllers.memory_policy.wording import advice, describe, suggested_bytes
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section


def section(inquiry: ExplainInput) -> Section | None:
    if not (kills := inquiry.case.status.memory_kills):
        return None
    telling = next((kill for kill in reversed(kills) if not kill.excused), kills[-1])
    lines = [*(f"run {kill.generation}: {describe(kill)}" for kill in kills), advice(telling)]
    if not telling.cause:
        lines.append("No node agent reported it, so its cause and peak are not known")
    size = None if telling.excused else suggested_bytes(telling)
    facts = {"kills": [kill.to_json() for kill in kills], "suggestedBytes": size}
    return Section(name="memory", title="Memory", lines=tuple(lines), facts=facts)
