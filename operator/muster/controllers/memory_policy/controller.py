"""The memory controller: records an OOM kill, stops the run, delays the next, and ends a gang that is killed again.

The Pod's status says that there was a kill. The node's agent, if there is one, adds why, sooner or later.
`policy_reconciler.py` rolls out MemoryPolicies.
"""

from math import ceil

from muster.api.duration import format_time, parse_time
from muster.api.node_memory import KillCause
from muster.api.quantity import format_amount
from muster.api.workload import MAX_MEMORY_KILLS, MemoryKill
from muster.cache.changes import Changes, DueCheck, Hold, StopCause, backoff
from muster.cache.members import is_replaceable
from muster.cache.memory_reports import MemoryReports
from muster.cache.view import WorkloadView
from muster.parse.failures import KILLED_EXIT_CODE, OUT_OF_MEMORY, MemberFailure
from muster.parse.member_pods import MemberPod

REPEATED = "RepeatedOutOfMemory"
MOST_BACKOFFS = 16  # times the first
MIB = 2**20
ROUND_TO = 64 * MIB
# A limit hides how much more was wanted, so it gets the wider margin.
MARGIN_AT_LIMIT = 1.5
MARGIN_OTHERWISE = 1.25
_FROM_OUTSIDE = (KillCause.NODE, KillCause.PARENT_LIMIT)


def observe(view: WorkloadView, reports: MemoryReports) -> Changes:
    """Records kills, also of a job that has failed by itself. A basic job's Pods are only its own to retry."""
    changes = Changes(view)
    if not view.workload or view.is_abandoned or view.request.spec.basic or view.autoscaled:
        return changes
    before = view.status.memory_kills or ()
    newest = before[-1].generation if before else 0
    victims = [m for m in view.members if newest < m.generation <= view.status.generation and _was_killed(m, reports)]
    if not before and not victims:
        return changes
    first_of_run = {member.generation: member for member in sorted(victims, key=lambda m: m.order, reverse=True)}
    new = [_new_kill(view, member) for _, member in sorted(first_of_run.items())]
    kills = tuple(_with_report(view, kill, reports) for kill in (*before, *new))
    known = {(kill.pod_uid, kill.cause) for kill in before}
    for kill in kills:
        if (kill.pod_uid, kill.cause) not in known:
            changes.event("MemoryKill", describe(kill), warning=True)
            if kill.cause in _FROM_OUTSIDE:
                changes.avoid_nodes([kill.node])
    changes.update(memory_kills=kills[-MAX_MEMORY_KILLS:])
    return changes


def supervise(view: WorkloadView, reports: MemoryReports) -> Changes:
    changes = Changes(view)
    if not (kills := view.status.memory_kills):
        return changes
    last = counted[-1] if len(counted := _counted(view)) > 1 else None
    # The agent's report may yet excuse a repeat.
    if last and (last.cause or not reports.has_agent(last.node) or changes.due(_retry_time(view))):
        message = f"it ran out of memory again. {describe(last)}. {advice(last)}"
        changes.end(StopCause.REPEATED_MEMORY_KILL, REPEATED, message)
    elif kills[-1].generation == view.status.generation and view.may_run and view.job and not view.job.is_one_pod:
        # This stops a run whose Pod's status does not give the kill away, as with the stall guard's.
        failure = MemberFailure(OUT_OF_MEMORY, kills[-1].node, describe(kills[-1]))
        if not is_replaceable(view, failure):
            changes.fail_run(StopCause.MEMORY_KILL, view.job, [failure])
    return changes


def hold(view: WorkloadView, reports: MemoryReports, due: DueCheck) -> Hold | None:
    """The next run waits for a MemoryPolicy's rollback, and for its back-off."""
    if not (kills := view.status.memory_kills):
        return None
    for kill in kills:
        if kill.awaits_rollback or reports.is_rolling_back(kill.policy, kill.revision):
            message = f"it is tried again once MemoryPolicy {kill.policy} is rolled back: {describe(kill)}"
            return Hold("WaitingForMemoryRollback", message)
    if len(_counted(view)) > 1:
        message = f"it is not tried again unless its node's agent lays this to a rollout: {describe(kills[-1])}"
        return Hold("BackingOff", message)
    time = _retry_time(view)
    return None if due(time) else Hold("BackingOff", f"it is tried again at {format_time(time)}: {describe(kills[-1])}")


def _counted(view: WorkloadView) -> list[MemoryKill]:
    return [kill for kill in view.status.memory_kills or () if not kill.excused]


def _retry_time(view: WorkloadView) -> float:
    kills, first = view.status.memory_kills, view.timeouts.oom_backoff
    assert kills
    return ceil(parse_time(kills[-1].time) + 1 + backoff(view, len(kills), first, first * MOST_BACKOFFS))


def _was_killed(member: MemberPod, reports: MemoryReports) -> bool:
    """Only a kill that has ended the Pod's work counts, and not one that it lived through."""
    problem = member.problem
    if not problem or not problem.container:
        return False
    if problem.cause is OUT_OF_MEMORY:
        return True
    report = reports.kill_of(member.node, member.uid, problem.container)
    return bool(report and (report.container or problem.exit_code == KILLED_EXIT_CODE))


def _new_kill(view: WorkloadView, member: MemberPod) -> MemoryKill:
    return MemoryKill(
        generation=member.generation,
        time=format_time(view.now),
        pod=member.key.name,
        pod_uid=member.uid,
        node=member.node,
        container=member.problem.container if member.problem else None,
        limit_bytes=member.problem.memory_limit if member.problem else None,
    )


def _with_report(view: WorkloadView, kill: MemoryKill, reports: MemoryReports) -> MemoryKill:
    if not kill.cause and (report := reports.kill_of(kill.node, kill.pod_uid, kill.container)):
        policy = None if report.is_own_doing else report.policy
        facts = {
            "cause": report.cause,
            "container": report.container or kill.container,
            "peak_bytes": report.peak_bytes,
            "limit_bytes": report.limit_bytes or (kill.limit_bytes if report.is_own_doing else None),
            "policy": policy,
            "revision": report.revision if policy else None,
            "excused": True if policy and not reports.is_active(policy, report.revision) else None,
        }
        kill = kill.model_copy(update=facts)
    awaits = (not view.is_over and reports.is_rolling_back(kill.policy, kill.revision)) or None
    return kill if kill.awaits_rollback == awaits else kill.model_copy(update={"awaits_rollback": awaits})


def suggested_bytes(kill: MemoryKill) -> int | None:
    if kill.cause in _FROM_OUTSIDE:
        size = (kill.peak_bytes or 0) * MARGIN_OTHERWISE
    else:
        size = max(kill.peak_bytes or 0, kill.limit_bytes or 0) * MARGIN_AT_LIMIT
    return ceil(size / ROUND_TO) * ROUND_TO or None


def describe(kill: MemoryKill) -> str:
    who = f"Container {kill.container} of Pod {kill.pod}" if kill.container else f"Pod {kill.pod}"
    limit = f" of {_size(kill.limit_bytes)}" if kill.limit_bytes else ""
    whose = f"MemoryPolicy {kill.policy}'s" if kill.policy else "its own"
    how = {
        None: "ran out of memory" + (f", with a limit{limit}" if limit else ""),
        KillCause.OWN_LIMIT: f"was killed at {whose} memory limit{limit}",
        KillCause.PARENT_LIMIT: f"was killed at a memory limit{limit} that it shares with other Pods",
        KillCause.NODE: "was killed when the node ran out of memory",
        KillCause.STALL: f"was stopped for crawling above its memory.high{limit}",
    }[kill.cause]
    peak = f" (peak {_size(kill.peak_bytes)})" if kill.peak_bytes else ""
    return f"{who} on node {kill.node} {how}{peak}"


def advice(kill: MemoryKill) -> str:
    if kill.excused:
        return f"Revision {kill.revision} was on trial, so this is not held against the job"
    size = suggested_bytes(kill)
    if not size:
        return "Set a memory request and limit; no size can be suggested without a limit or a peak"
    if kill.cause in _FROM_OUTSIDE:
        return f"Try a memory request of {_size(size)}, so that its node keeps that much for it"
    if kill.policy:
        return f"Try a memory request and limit for which MemoryPolicy {kill.policy} allows {_size(size)}"
    return f"Try a memory request and limit of {_size(size)}"


def _size(size: int) -> str:
    return format_amount("memory", ceil(size / MIB) * MIB)
