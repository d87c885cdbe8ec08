"""The next thing to do for one Workload. It depends only on what is there now, so it can be repeated at any time."""

from muster.api.resources import WORKLOADS
from muster.cache.view import Case
from muster.controllers.checks import machine
from muster.controllers.dra.condition import tell_members
from muster.controllers.dra.conversion import follow_rollback
from muster.controllers.dra.receipt import note_received
from muster.controllers.memory_policy.kills import end_at_repeat, note_kills, stop_killed_run
from muster.controllers.podgroup.endings import fail_job, note_deletion, watch_deadline, watch_group
from muster.controllers.podgroup.failures import watch_members
from muster.controllers.podgroup.lost_nodes import clear_lost_nodes, report_lost_nodes
from muster.controllers.podgroup.own_group import await_members, await_replacements, record_successes
from muster.controllers.podgroup.phases import note_phase, report_phase
from muster.controllers.podgroup.slow_starts import report_slow_starts
from muster.controllers.podgroup.start import advance
from muster.controllers.podgroup.stops import end_unresumable, hold_unadmitted, stop_leftovers
from muster.controllers.podgroup.timeouts import watch_binding, watch_controller, watch_release
from muster.controllers.podgroup.vetting import review_block
from muster.controllers.provisioning.attempts import follow_scale_up
from muster.controllers.provisioning.requests import sync_request
from muster.controllers.workload.commits import commit, give_back, pass_checks, take_back
from muster.controllers.workload.explanations import explain
from muster.controllers.workload.holds import obey_holds
from muster.controllers.workload.job_sync import let_go, sync_workload
from muster.controllers.workload.time_limits import admit_time_limit, enforce_time_limit
from muster.kube.writes import Step, replace_status
from muster.scheduler.decisions import Commitment
from muster.scheduler.reasons import Waiting

RULES = (
    record_successes,
    obey_holds,
    follow_rollback,
    machine.review,
    machine.enforce,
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


def next_step(case: Case, commitment: Commitment | None, waiting: Waiting | None) -> Step | None:
    """What stops or starts work comes first, and what only explains last."""
    note_phase(case)
    note_deletion(case)
    note_kills(case)
    return (
        sync_workload(case)
        or _decide_status(case, commitment)
        or hold_unadmitted(case)
        or stop_leftovers(case)
        or clear_lost_nodes(case)
        or fail_job(case)
        or advance(case)
        or sync_request(case)
        or let_go(case)
        or _explain_status(case, waiting)
        or report_phase(case)
        or tell_members(case)
    )


def _decide_status(case: Case, commitment: Commitment | None) -> Step | None:
    if not case.workload or case.is_over:
        return None
    watch_deadline(case)
    if commitment and not case.is_over:
        commit(case, commitment)
    for rule in RULES:
        if case.is_over:
            break
        rule(case)
    if commitment:
        take_back(case)
    return None if machine.is_only_news(case) else _write_status(case, lazy=False)


def _explain_status(case: Case, waiting: Waiting | None) -> Step | None:
    if not case.workload or case.is_abandoned:
        return None
    explain(case, waiting)
    note_received(case)
    report_slow_starts(case)
    report_lost_nodes(case)
    return _write_status(case, lazy=True)


def _write_status(case: Case, *, lazy: bool) -> Step | None:
    assert case.workload
    if case.status == case.workload.status:
        return None
    case.update(observed_generation=case.workload.spec_generation)
    return Step((replace_status(WORKLOADS, case.key, case.workload.version, case.status),), tuple(case.notes), lazy)
