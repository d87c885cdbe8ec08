"""What the scheduler is told about a Workload: what is stored, plus what it has decided and is not stored yet."""

from msgspec.structs import replace

from muster.api.duration import parse_time
from muster.api.workload import Is
from muster.cache.view import Case
from muster.controllers.checks import machine
from muster.controllers.podgroup import vetting
from muster.controllers.podgroup.members import Members
from muster.controllers.podgroup.stops import is_resumable
from muster.controllers.provisioning.attempts import open_request, resting_flavors
from muster.controllers.workload.holds import hold_on
from muster.scheduler.workloads import PodSetInfo, WorkloadInfo


def core_workload(case: Case, *, vetted: bool = False) -> WorkloadInfo | None:
    """None if it neither holds quota nor stands in line. `vetted`: dry runs are being made."""
    if case.is_over or (
        not case.workload and (case.memory.creation_refused or not case.owner or not case.owner.is_queued)
    ):
        return None
    machine.review(case)
    ask, admission = case.ask, case.admission
    released = bool(admission) and case.is_(Is.ADMITTED)
    takes_dry_runs = vetted and not admission and vetting.takes_dry_runs(case)
    dry_run = vetting.fresh_dry_run(case) if takes_dry_runs else None
    request, lacks_tolerations = open_request(case), vetted and vetting.awaits_tolerations(case)
    workload = WorkloadInfo(
        key=case.key,
        local_queue=ask.spec.queue,
        pod_sets=_barred(case) if case.bars else ask.pod_sets,
        priority=ask.spec.priority,
        submitted=parse_time(case.status.requeued_at) if case.status.requeued_at else case.submitted,
        ask=ask.digest,
        run_time=case.time_left,
        divisible=ask.spec.divisible,
        barred_flavors=tuple(sorted({flavor for bar in case.bars.values() for flavor in bar.flavors})),
        avoid=case.status.avoid_nodes,
        nomination=case.workload.nomination if case.workload else None,
        admission=admission,
        admitted_at=(case.since(Is.ADMITTED if released else Is.QUOTA_RESERVED) or 0.0) if admission else 0.0,
        released=released,
        started=released and Members(case).has_started,
        may_grow=not admission or not (lacks_tolerations or machine.unready(case)),
        evicting=case.is_evicting,
        no_scale_up=() if admission and not ask.spec.basic else resting_flavors(case),
        may_scale_up=not (admission and request and request.run),
        basic=ask.spec.basic,
        checked_flavors=machine.unchecked_flavors(case) if ask.spec.basic else (),
        may_preempt=vetting.may_preempt(case),
        preempts_for=vetting.existing_pods(case) if vetted and ask.spec.basic else None,
        needs_dry_run=takes_dry_runs and not dry_run,
        namespace_lacks=dry_run.lacks if dry_run else (),
        grace=max((each.template.grace_seconds for each in ask.spec.pod_sets if each.template), default=0),
        resumable=is_resumable(case),
    )
    for commitment in case.memory.commitments:
        workload = commitment.applied_to(workload)
    if workload.admission:
        return workload
    case.memory.limit_in_line = ask.spec.max_seconds
    return None if hold_on(case) or lacks_tolerations else workload


def _barred(case: Case) -> tuple[PodSetInfo, ...]:
    nodes = tuple(selector for bar in case.bars.values() for selector in bar.nodes)
    return tuple(replace(pod_set, shape=replace(pod_set.shape, barred=nodes)) for pod_set in case.ask.pod_sets)
