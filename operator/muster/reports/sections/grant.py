"""What the job got, or would get now."""

from muster.api.conditions import find
from muster.api.duration import format_time
from muster.api.workload import Is
from muster.controllers.podgroup.members import Members
from muster.parse.admissions import write_admission
from muster.reports.inquiry import ExplainInput
from muster.reports.models import JobPhase, Section
from muster.reports.text import counted
from muster.scheduler.reasons import BETWEEN_BLOCKERS
from muster.scheduler.workloads import Assignment

MOST_NODES_TOLD = 8


def section(inquiry: ExplainInput) -> Section | None:
    case, outlook = inquiry.case, inquiry.snapshot.outlook
    admit = outlook.admits.get(case.key) if outlook and inquiry.summary.state is JobPhase.ADMISSIBLE else None
    if not (admission := admit.admission if admit else case.admission):
        return None
    named = len(case.ask.pod_sets) > 1
    lines = [_words(assignment, named=named) for assignment in admission.assignments if assignment.count or named]
    if admit:
        passed_over = admit.passed_over.words() if admit.passed_over else ""
    else:
        reserved = find(case.status.conditions, Is.QUOTA_RESERVED)
        passed_over = reserved.message.partition(". Passed over: ")[2] if reserved else ""
    lines += [f"passed over: {words}" for words in passed_over.split(BETWEEN_BLOCKERS) if words]
    facts = {"admission": write_admission(admission).to_json(), "passedOver": passed_over or None}
    if case.may_run and case.owner:
        if (rest := find(case.status.conditions, Is.ADMITTED)) and rest.message:
            lines.append(rest.message)
        if not Members(case).has_started and not inquiry.snapshot.withheld:
            lines.append("its Pods are not all on their nodes yet")
        if (left := case.time_left) is not None and (admitted := case.since(Is.ADMITTED)):
            facts["endsBy"] = format_time(admitted + left)
            lines.append(f"it is stopped at {facts['endsBy']} if it has not ended by then")
        if (pending := find(case.status.conditions, Is.TIME_LIMIT_PENDING)) and pending.status == "True":
            lines.append(pending.message)
    title = "Would get" if admit else "Had" if case.is_over else "Got"
    return Section(name="grant", title=title, lines=tuple(lines), facts=facts)


def _words(assignment: Assignment, *, named: bool) -> str:
    flavors = " + ".join(dict.fromkeys(flavor for flavor, _, _ in assignment.per_pod))
    nodes = [node if count == 1 else f"{node} ({count})" for node, count in assignment.places[:MOST_NODES_TOLD]]
    untold = len(assignment.places) - len(nodes)
    words = f"{assignment.pod_set}: " if named else ""
    words += counted(assignment.count, "Pod")
    words += f" of flavor {flavors}" if flavors else ""
    words += f" on {', '.join(nodes)}" if nodes else ""
    return words + (f" and {counted(untold, 'more node')}" if untold else "")
