"""The next thing to do for one Workload. It depends only on what is there now, so it can be repeated at any time."""

from muster.api.resources import WORKLOADS
from muster.cache.view import WorkloadView
from muster.controllers.checks import controller
from muster.controllers.dra.controller import note_received, tell_members
from muster.controllers.dra.conversion import follow_rollback
from muster.controllers.memory_policy.controller import end_at_repeat, note_kills, stop_killed_run
from muster.controllers.podgroup.controller import fail_job, note_deletion, watch_deadline, watch_group
from muster.controllers.podgroup.failures import watch_members
from muster.controllers.podgroup.lost_nodes import clear_lost_nodes, report_lost_nodes
from muster.controllers.podgroup.own_group import await_members, await_replacements, record_successes
from muster.controllers.podgroup.phases import note_phase, report_phase
from muster.controllers.podgroup.slow_starts import report_slow_starts
from muster.controllers.podgroup.start import advance
from muster.controllers.podgroup.stops import end_unresumable, hold_unadmitted, stop_leftovers
from muster.controllers.podgroup.timeouts import watch_binding, watch_controller, watch_release
from muster.controllers.provisioning.controller import follow_scale_up
from muster.controllers.provisioning.requests import sync_request
from muster.controllers.workload.controller import commit, give_back, pass_checks, take_back
from muster.controllers.workload.explanations import explain
from muster.controllers.workload.holds import obey_holds
from muster.controllers.workload.job_sync import let_go, sync_workload
from muster.controllers.workload.preemption_guard import review_block
from muster.controllers.workload.time_limits import admit_time_limit, enforce_time_limit
from muster.kube.writes import Step, replace_status
from muster.scheduler.decisions import Commitment
from muster.scheduler.reasons import Waiting

RULES = (
    record_successes,
    obey_holds,
    follow_rollback,
    controller.review,
    controller.enforce,
    pass_checks,
    watch_release,
    watch_group,
    end_at_repeat,
    watch_members,
    stop_killed_run,
    watch_controller,
    watch_binding,
    await_members,
    await_replacements,
    end_unresumable,
    review_block,
    give_back,
    admit_time_limit,
    enforce_time_limit,
    follow_scale_up,
)


def next_step(view: WorkloadView, commitment: Commitment | None, waiting: Waiting | None) -> Step | None:
    """What stops or starts work comes first, and what only explains last."""
    note_phase(view)
    note_deletion(view)
    note_kills(view)
    return (
        sync_workload(view)
        or _decide_status(view, commitment)
        or hold_unadmitted(view)
        or stop_leftovers(view)
        or clear_lost_nodes(view)
        or fail_job(view)
        or advance(view)
        or sync_request(view)
        or let_go(view)
        or _explain_status(view, waiting)
        or report_phase(view)
        or tell_members(view)
    )


def _decide_status(view: WorkloadView, commitment: Commitment | None) -> Step | None:
    if not view.workload or view.is_over:
        return None
    watch_deadline(view)
    if commitment and not view.is_over:
        commit(view, commitment)
    for rule in RULES:
        if view.is_over:
            break
        rule(view)
    if commitment:
        take_back(view)
    return None if controller.is_only_news(view) else _write_status(view, lazy=False)


def _explain_status(view: WorkloadView, waiting: Waiting | None) -> Step | None:
    if not view.workload or view.is_abandoned:
        return None
    explain(view, waiting)
    note_received(view)
    report_slow_starts(view)
    report_lost_nodes(view)
    return _write_status(view, lazy=True)


def _write_status(view: WorkloadView, *, lazy: bool) -> Step | None:
    assert view.workload
    if view.status == view.workload.status:
        return None
    view.update(observed_generation=view.workload.spec_generation)
    return Step((replace_status(WORKLOADS, view.key, view.workload.version, view.status),), tuple(view.notes), lazy)
