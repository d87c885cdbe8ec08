"""The parts of a Workload's status that only explain: why it waits, and how it ended."""

from muster.api.conditions import find
from muster.api.duration import format_duration, parse_duration
from muster.api.workload import Is
from muster.cache.view import Case
from muster.controllers.podgroup.vetting import why_not_preempting
from muster.controllers.provisioning.wording import scale_up_news
from muster.controllers.workload.holds import hold_on
from muster.kube.writes import EventNote
from muster.scheduler.reasons import Waiting


def explain(case: Case, waiting: Waiting | None) -> None:
    """`waiting` is the scheduler's reason, if it has one."""
    if case.owner and (outcome := case.owner.outcome) and not case.is_(Is.FINISHED):
        case.set(Is.FINISHED, True, "Succeeded" if outcome.succeeded else "Failed", outcome.message)
        case.update(nomination=None)
    if case.is_over:
        return
    if case.admission:
        if case.ask.fault:
            case.notes.append(
                EventNote("Misconfigured", f"The run goes on as it was admitted. {case.ask.fault}", warning=True)
            )
        elif case.may_run and not case.memory.commitments:
            _note_shortfall(case, case.admission.count, waiting)
    elif hold := hold_on(case):
        _wait(case, hold.code, hold.message, rejected=hold.is_rejection)
        if hold.code in ("Deactivated", "SuspendedByOwner"):
            case.unset(Is.WAITING_TOO_LONG, hold.code)
        else:
            _watch_wait(case)
    elif waiting:
        # A bar may be lifted, so what fits nowhere else is not Rejected.
        words = "; ".join([waiting.words(), *(bar.words for bar in case.bars.values()), *why_not_preempting(case)])
        is_barred = waiting.rejected and any(bar.flavors for bar in case.bars.values())
        code = "WaitingForChecks" if is_barred else waiting.code
        if news := scale_up_news(case, waiting):
            code, words = news[0], f"{words}; {news[1]}"
        _wait(case, code, words, rejected=waiting.rejected and not is_barred and not news)
        _watch_wait(case)


def _note_shortfall(case: Case, granted: int, waiting: Waiting | None) -> None:
    """Nothing else tells the owner why a running job has fewer Pods than it asks for."""
    if granted < (wanted := sum(pod_set.count for pod_set in case.ask.pod_sets)):
        message = f"It has room for {granted} of {wanted} Pods, and grows when its queue and the nodes allow"
        case.notes.append(EventNote("WaitingToGrow", message))
    rest = f"{granted} of {wanted} Pods have a place; the next waits: {waiting.words()}" if waiting else ""
    case.set(Is.ADMITTED, True, "Admitted", rest)


def _wait(case: Case, code: str, message: str, *, rejected: bool) -> None:
    before = find(case.status.conditions, Is.QUOTA_RESERVED)
    if (rejected or code == "Misconfigured") and not (before and before.message == message):
        case.notes.append(EventNote("Rejected" if rejected else code, message, warning=True))
    case.set(Is.QUOTA_RESERVED, False, code, message)
    if rejected:
        case.set(Is.REJECTED, True, code, message)
    else:
        case.unset(Is.REJECTED, code)


def _watch_wait(case: Case) -> None:
    queue = case.cluster_queue
    if not queue or not queue.spec.max_wait or case.is_(Is.REJECTED):
        case.unset(Is.WAITING_TOO_LONG, "NoLimit")
        return
    limit = parse_duration(queue.spec.max_wait)
    if not case.due(case.waiting_since + limit):
        case.unset(Is.WAITING_TOO_LONG, "WithinMaxWait")
    elif not case.is_(Is.WAITING_TOO_LONG):
        message = f"it has waited longer than the maxWait of queue {queue.metadata.name}, {format_duration(limit)}"
        case.set(Is.WAITING_TOO_LONG, True, "MaxWaitExceeded", message)
        case.notes.append(EventNote("MaxWaitExceeded", message, warning=True))
