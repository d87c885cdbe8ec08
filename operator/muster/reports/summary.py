"""How one job stands: from the scheduler where the whole cluster can be read, else from what the operator wrote."""

from dataclasses import dataclass

from muster.api.conditions import find
from muster.api.duration import format_time
from muster.api.resources import LOCAL_QUEUES, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.view import WorkloadView
from muster.controllers.provisioning.wording import SCALE_UP_REASONS
from muster.controllers.workload.holds import hold_on
from muster.controllers.workload.preemption_guard import PODS_REFUSED
from muster.reports.models import JobPhase, Summary
from muster.reports.snapshot import ClusterSnapshot, NextCycle
from muster.scheduler.reasons import Misconfigured, QueueStopped, Waiting

Standing = tuple[JobPhase, str, str]  # with a reason and a message

_HOLDS = (
    Misconfigured.code,
    QueueStopped.code,
    "Deactivated",
    "SuspendedByOwner",
    "BackingOff",
    PODS_REFUSED,
    "WaitingForChecks",
    "WaitingForOldPods",
)
_BEGINS_WITH = {
    JobPhase.RESERVED: Is.QUOTA_RESERVED,
    JobPhase.ADMITTED: Is.ADMITTED,
    JobPhase.EVICTING: Is.EVICTED,
    JobPhase.FINISHED: Is.FINISHED,
}


def summarise(snapshot: ClusterSnapshot, case: WorkloadView) -> Summary:
    outlook = snapshot.outlook
    state, reason, message = _settled(case) or (_foreseen(outlook, case) if outlook else _recorded(snapshot, case))
    since = case.since(_BEGINS_WITH[state]) if state in _BEGINS_WITH else case.waiting_since
    local = snapshot.cache.config.local_queues.get(Key(case.key.namespace, case.request.spec.queue))
    return Summary(
        kind=case.job.resource.kind if case.job else WORKLOADS.kind,
        namespace=case.key.namespace,
        name=job_name(case),
        workload=case.key.name if case.workload else None,
        local_queue=case.request.spec.queue,
        cluster_queue=case.admission.queue if case.admission else local.spec.cluster_queue if local else None,
        priority=(case.workload.spec if case.workload and not outlook else case.request.spec).priority,
        state=state,
        reason=reason,
        message=message,
        since=format_time(since) if since and case.workload else None,
        place=outlook.places.get(case.key) if outlook and state is JobPhase.WAITING else None,
    )


def job_name(case: WorkloadView) -> str:
    return case.job.key.name if case.job else case.key.name


def _told(state: JobPhase, case: WorkloadView, type: Is) -> Standing:
    condition = find(case.status.conditions, type)
    return (state, condition.reason, condition.message) if condition else (state, state.value, "")


def _settled(case: WorkloadView) -> Standing | None:
    if case.job and (outcome := case.job.outcome):
        return JobPhase.FINISHED, "Succeeded" if outcome.succeeded else "Failed", outcome.message
    if case.is_(Is.FINISHED):
        return _told(JobPhase.FINISHED, case, Is.FINISHED)
    if case.is_over:
        return JobPhase.FINISHED, "Deleted", "it, or its job, is being deleted"
    if case.is_evicting:
        return _told(JobPhase.EVICTING, case, Is.EVICTED)
    if case.admission:
        return _told(JobPhase.ADMITTED if case.is_(Is.ADMITTED) else JobPhase.RESERVED, case, Is.ADMITTED)
    return None


def _foreseen(outlook: NextCycle, case: WorkloadView) -> Standing:
    if hold := hold_on(case):
        return JobPhase.REJECTED if hold.is_rejection else JobPhase.HELD, hold.code, hold.message
    if case.key in outlook.admits:
        return JobPhase.ADMISSIBLE, "Fits", "quota and nodes are free for it now"
    if not (waiting := outlook.waiting.get(case.key)):
        return JobPhase.UNKNOWN, "NotInLine", "it stands in no queue's line"
    # Only the operator follows the requests for nodes.
    if (reserved := find(case.status.conditions, Is.QUOTA_RESERVED)) and reserved.reason in SCALE_UP_REASONS:
        return _told(JobPhase.WAITING, case, Is.QUOTA_RESERVED)
    state = JobPhase.REJECTED if waiting.rejected else JobPhase.WAITING if waiting.passes_by_itself else JobPhase.HELD
    return state, waiting.code, waiting.words()


def _recorded(snapshot: ClusterSnapshot, case: WorkloadView) -> Standing:
    if case.is_(Is.REJECTED):
        return _told(JobPhase.REJECTED, case, Is.REJECTED)
    if reserved := find(case.status.conditions, Is.QUOTA_RESERVED):
        return _told(JobPhase.HELD if reserved.reason in _HOLDS else JobPhase.WAITING, case, Is.QUOTA_RESERVED)
    if case.job and case.job.spec.fault:
        return JobPhase.HELD, Misconfigured.code, case.job.spec.fault
    key = Key(case.key.namespace, case.request.spec.queue)
    local = snapshot.cache.config.local_queues.get(key)
    if not local and LOCAL_QUEUES not in snapshot.unread:
        return JobPhase.HELD, Misconfigured.code, f"LocalQueue {key.name} does not exist in namespace {key.namespace}"
    if local and (active := find(local.status.conditions, "Active")) and active.status != "True":
        return JobPhase.HELD, QueueStopped.code if active.reason == "Stopped" else Misconfigured.code, active.message
    return JobPhase.UNKNOWN, "NotDecided", "the operator has not judged it, and you may not read enough to foretell it"


@dataclass(frozen=True, slots=True)
class ExplainInput:
    snapshot: ClusterSnapshot
    case: WorkloadView
    summary: Summary
    dry_run: bool = False

    @property
    def waiting(self) -> Waiting | None:
        """The scheduler's reason, if the whole cluster could be read."""
        outlook = self.snapshot.outlook
        return outlook.waiting.get(self.case.key) if outlook else None
