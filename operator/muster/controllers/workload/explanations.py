"""The parts of a Workload's status that only explain: why it waits, and how it ended."""

from muster.api.conditions import find
from muster.api.duration import format_duration, parse_duration
from muster.api.workload import Is
from muster.cache.view import WorkloadView
from muster.controllers.provisioning.controller import scale_up_news
from muster.controllers.workload.holds import hold_on
from muster.controllers.workload.preemption_guard import why_not_preempting
from muster.kube.writes import EventNote
from muster.scheduler.reasons import Waiting


def explain(view: WorkloadView, waiting: Waiting | None) -> None:
    """`waiting` is the scheduler's reason, if it has one."""
    if view.job and (outcome := view.job.outcome) and not view.is_(Is.FINISHED):
        view.set(Is.FINISHED, True, "Succeeded" if outcome.succeeded else "Failed", outcome.message)
        view.update(nomination=None)
    if view.is_over:
        return
    if view.admission:
        if view.request.fault:
            view.notes.append(
                EventNote("Misconfigured", f"The run goes on as it was admitted. {view.request.fault}", warning=True)
            )
        elif view.may_run and not view.local.commitments:
            _note_shortfall(view, view.admission.count, waiting)
    elif hold := hold_on(view):
        _wait(view, hold.code, hold.message, rejected=hold.is_rejection)
        if hold.code in ("Deactivated", "SuspendedByOwner"):
            view.unset(Is.WAITING_TOO_LONG, hold.code)
        else:
            _watch_wait(view)
    elif waiting:
        # A bar may be lifted, so what fits nowhere else is not Rejected.
        words = "; ".join([waiting.words(), *(bar.words for bar in view.bars.values()), *why_not_preempting(view)])
        is_barred = waiting.rejected and any(bar.flavors for bar in view.bars.values())
        code = "WaitingForChecks" if is_barred else waiting.code
        if news := scale_up_news(view, waiting):
            code, words = news[0], f"{words}; {news[1]}"
        _wait(view, code, words, rejected=waiting.rejected and not is_barred and not news)
        _watch_wait(view)


def _note_shortfall(view: WorkloadView, granted: int, waiting: Waiting | None) -> None:
    """Nothing else tells the owner why a running job has fewer Pods than it asks for."""
    if granted < (wanted := sum(pod_set.count for pod_set in view.request.pod_sets)):
        message = f"It has room for {granted} of {wanted} Pods, and grows when its queue and the nodes allow"
        view.notes.append(EventNote("WaitingToGrow", message))
    rest = f"{granted} of {wanted} Pods have a place; the next waits: {waiting.words()}" if waiting else ""
    view.set(Is.ADMITTED, True, "Admitted", rest)


def _wait(view: WorkloadView, code: str, message: str, *, rejected: bool) -> None:
    before = find(view.status.conditions, Is.QUOTA_RESERVED)
    if (rejected or code == "Misconfigured") and not (before and before.message == message):
        view.notes.append(EventNote("Rejected" if rejected else code, message, warning=True))
    view.set(Is.QUOTA_RESERVED, False, code, message)
    if rejected:
        view.set(Is.REJECTED, True, code, message)
    else:
        view.unset(Is.REJECTED, code)


def _watch_wait(view: WorkloadView) -> None:
    queue = view.cluster_queue
    if not queue or not queue.spec.max_wait or view.is_(Is.REJECTED):
        view.unset(Is.WAITING_TOO_LONG, "NoLimit")
        return
    limit = parse_duration(queue.spec.max_wait)
    if not view.due(view.waiting_since + limit):
        view.unset(Is.WAITING_TOO_LONG, "WithinMaxWait")
    elif not view.is_(Is.WAITING_TOO_LONG):
        message = f"it has waited longer than the maxWait of queue {queue.metadata.name}, {format_duration(limit)}"
        view.set(Is.WAITING_TOO_LONG, True, "MaxWaitExceeded", message)
        view.notes.append(EventNote("MaxWaitExceeded", message, warning=True))
