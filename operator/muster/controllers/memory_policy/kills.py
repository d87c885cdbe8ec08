"""What running out of memory means for a gang: it is recorded, the run stops, the next waits, and a repeat is the end.

The Pod's status says that there was a kill. The node's agent, if there is one, adds why, sooner or later.
"""

from math import ceil

from muster.api.duration import format_time, parse_time
from muster.api.node_memory import KillCause
from muster.api.workload import MAX_MEMORY_KILLS, MemoryKill
from muster.cache.eviction import avoid_nodes, backoff, end
from muster.cache.view import Case
from muster.controllers.memory_policy.wording import advice, describe
from muster.controllers.podgroup.failures import respond
from muster.kube.writes import EventNote
from muster.parse.failures import KILLED_EXIT_CODE, OUT_OF_MEMORY, Failure
from muster.parse.member_pods import MemberPod

REPEATED = "RepeatedOutOfMemory"
MOST_BACKOFFS = 16  # times the first


def note_kills(case: Case) -> None:
    """Also for a job that has failed by itself meanwhile. A Pod that stands alone is only its own job's to retry."""
    if not case.workload or case.is_abandoned or case.ask.spec.basic:
        return
    before = case.status.memory_kills or ()
    newest = before[-1].generation if before else 0
    victims = [m for m in case.members if newest < m.generation <= case.status.generation and _was_killed(case, m)]
    if not before and not victims:
        return
    first_of_run = {member.generation: member for member in sorted(victims, key=lambda m: m.order, reverse=True)}
    sighted = [_sighting(case, member) for _, member in sorted(first_of_run.items())]
    kills = tuple(_with_report(case, kill) for kill in (*before, *sighted))
    known = {(kill.pod_uid, kill.cause) for kill in before}
    for kill in kills:
        if (kill.pod_uid, kill.cause) not in known:
            case.notes.append(EventNote("MemoryKill", describe(kill), warning=True))
            if kill.cause in (KillCause.NODE, KillCause.PARENT_LIMIT):
                avoid_nodes(case, [kill.node])
    case.update(memory_kills=kills[-MAX_MEMORY_KILLS:])


def end_at_repeat(case: Case) -> None:
    if len(counted := _counted(case)) < 2:
        return
    last = counted[-1]
    # The report may yet excuse it.
    if last.cause or not case.memory_reports.has_agent(last.node) or case.due(_retry_time(case)):
        end(case, REPEATED, f"it ran out of memory again. {describe(last)}. {advice(last)}")


def stop_killed_run(case: Case) -> None:
    """For a kill that the Pod's status does not give away, like the stall guard's. `watch_members` stops the others."""
    kills = case.status.memory_kills
    if kills and kills[-1].generation == case.status.generation and case.may_run and case.owner:
        respond(case, case.owner, [Failure(OUT_OF_MEMORY, kills[-1].node, describe(kills[-1]))])


def awaited_rollback(case: Case) -> str | None:
    """Why the next run waits for budgets to be restored."""
    for kill in case.status.memory_kills or ():
        if kill.awaits_rollback or case.memory_reports.is_rolling_back(kill.policy, kill.revision):
            return f"it is tried again once MemoryPolicy {kill.policy} is rolled back: {describe(kill)}"
    return None


def awaited_backoff(case: Case) -> str | None:
    if not (kills := case.status.memory_kills):
        return None
    if len(_counted(case)) > 1:
        return f"it is not tried again unless its node's agent lays this to a rollout: {describe(kills[-1])}"
    time = _retry_time(case)
    return None if case.due(time) else f"it is tried again at {format_time(time)}: {describe(kills[-1])}"


def _counted(case: Case) -> list[MemoryKill]:
    return [kill for kill in case.status.memory_kills or () if not kill.excused]


def _retry_time(case: Case) -> float:
    kills, first = case.status.memory_kills, case.timing.oom_backoff
    assert kills
    return ceil(parse_time(kills[-1].time) + 1 + backoff(case, len(kills), first, first * MOST_BACKOFFS))


def _was_killed(case: Case, member: MemberPod) -> bool:
    """Only a kill that has ended the Pod's work counts, and not one that it lived through."""
    trouble = member.trouble
    if not trouble or not trouble.container:
        return False
    if trouble.cause is OUT_OF_MEMORY:
        return True
    report = case.memory_reports.kill_of(member.node, member.uid, trouble.container)
    return bool(report and (report.container or trouble.exit_code == KILLED_EXIT_CODE))


def _sighting(case: Case, member: MemberPod) -> MemoryKill:
    return MemoryKill(
        generation=member.generation,
        time=format_time(case.now),
        pod=member.key.name,
        pod_uid=member.uid,
        node=member.node,
        container=member.trouble.container if member.trouble else None,
        limit_bytes=member.trouble.memory_limit if member.trouble else None,
    )


def _with_report(case: Case, kill: MemoryKill) -> MemoryKill:
    reports = case.memory_reports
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
    awaits = (not case.is_over and reports.is_rolling_back(kill.policy, kill.revision)) or None
    return kill if kill.awaits_rollback == awaits else kill.model_copy(update={"awaits_rollback": awaits})
