"""What the scheduler is told about a Workload: what is stored, plus what it has decided and is not stored yet."""

from msgspec.structs import replace

from muster.api.duration import parse_time
from muster.api.workload import Is
from muster.cache.members import Members
from muster.cache.view import WorkloadView
from muster.controllers.checks import controller
from muster.controllers.podgroup.stops import is_resumable
from muster.controllers.provisioning.controller import open_request, resting_flavors
from muster.controllers.workload import preemption_guard
from muster.controllers.workload.holds import hold_on
from muster.scheduler.workloads import PodSetInfo, WorkloadInfo


def workload_info(view: WorkloadView, *, vetted: bool = False) -> WorkloadInfo | None:
    """None if it neither holds quota nor stands in line. `vetted`: dry runs are being made."""
    if view.is_over or (not view.workload and (view.local.creation_refused or not view.job or not view.job.is_queued)):
        return None
    controller.review(view)
    ask, admission = view.request, view.admission
    released = bool(admission) and view.is_(Is.ADMITTED)
    takes_dry_runs = vetted and not admission and preemption_guard.takes_dry_runs(view)
    dry_run = preemption_guard.fresh_dry_run(view) if takes_dry_runs else None
    request, lacks_tolerations = open_request(view), vetted and preemption_guard.awaits_tolerations(view)
    workload = WorkloadInfo(
        key=view.key,
        local_queue=ask.spec.queue,
        pod_sets=_barred(view) if view.bars else ask.pod_sets,
        priority=ask.spec.priority,
        submitted=parse_time(view.status.requeued_at) if view.status.requeued_at else view.submitted,
        ask=ask.digest,
        run_time=view.time_left,
        divisible=ask.spec.divisible,
        barred_flavors=tuple(sorted({flavor for bar in view.bars.values() for flavor in bar.flavors})),
        avoid=view.status.avoid_nodes,
        nomination=view.workload.nomination if view.workload else None,
        admission=admission,
        admitted_at=(view.since(Is.ADMITTED if released else Is.QUOTA_RESERVED) or 0.0) if admission else 0.0,
        released=released,
        started=released and Members(view).has_started,
        may_grow=not admission or not (lacks_tolerations or controller.unready(view)),
        evicting=view.is_evicting,
        no_scale_up=() if admission and not ask.spec.basic else resting_flavors(view),
        may_scale_up=not (admission and request and request.run),
        basic=ask.spec.basic,
        checked_flavors=controller.unchecked_flavors(view) if ask.spec.basic else (),
        may_preempt=preemption_guard.may_preempt(view),
        preempts_for=preemption_guard.existing_pods(view) if vetted and ask.spec.basic else None,
        needs_dry_run=takes_dry_runs and not dry_run,
        namespace_lacks=dry_run.lacks if dry_run else (),
        grace=max((each.template.grace_seconds for each in ask.spec.pod_sets if each.template), default=0),
        resumable=is_resumable(view),
    )
    for commitment in view.local.commitments:
        workload = commitment.applied_to(workload)
    if workload.admission:
        return workload
    view.local.limit_in_line = ask.spec.max_seconds
    return None if hold_on(view) or lacks_tolerations else workload


def _barred(view: WorkloadView) -> tuple[PodSetInfo, ...]:
    nodes = tuple(selector for bar in view.bars.values() for selector in bar.nodes)
    return tuple(replace(pod_set, shape=replace(pod_set.shape, barred=nodes)) for pod_set in view.request.pod_sets)
