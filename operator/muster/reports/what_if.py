"""The what-ifs of `muster explain`: when a waiting job should start, and what would let it start sooner.

Each works on a scheduler of its own, so asking one question cannot change the answer to the next.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import inf
from time import monotonic

from msgspec.structs import replace

from muster.api import labels
from muster.api.duration import format_time, parse_time
from muster.api.quantity import format_amount
from muster.api.wire import Key
from muster.reports.models import JobPhase, Section
from muster.reports.snapshot import ClusterSnapshot, NextCycle
from muster.reports.summary import ExplainInput
from muster.reports.text import counted, roughly
from muster.scheduler import reasons
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.decisions import Admit
from muster.scheduler.quota.flavor_assignment import flavor_options_for, sizes
from muster.scheduler.quota.runs import Run
from muster.scheduler.search import Choice, Search
from muster.scheduler.virtual_time import VirtualTime
from muster.scheduler.workloads import WorkloadInfo

FORECAST_TIMEOUT = 5.0  # seconds of real time


def start_section(query: ExplainInput) -> Section | None:
    snapshot, nomination = query.snapshot, query.view.status.nomination
    if query.summary.state is not JobPhase.WAITING:
        return None
    if nomination and nomination.reason == "ScaleUp":
        words = "when the nodes that it has asked for arrive, or sooner if others come free"
        return Section(name="start", title="Starts", lines=(words,), facts={"estimatedStart": None})
    if snapshot.next_cycle:
        found = forecast(snapshot.new_what_if(), query.view.key)
    elif nomination and nomination.start_by:
        found = Forecast(parse_time(nomination.start_by))
    else:
        return None
    if found.too_long:
        words = "no estimate: the line ahead is too long to play through"
    elif found.start is None:
        words = f"no estimate: what is in its way declares no run time ({labels.MAX_EXEC_TIME})"
    elif found.start <= snapshot.now:
        words = "as soon as the Pods that must leave are gone"
    else:
        when = f"in about {roughly(found.start - snapshot.now)}, at {format_time(found.start)}"
        words = f"{when}, if runs take the time that they declared and nothing arrives ahead of it"
    facts = {"estimatedStart": None if found.start is None else format_time(found.start)}
    return Section(name="start", title="Starts", lines=(words,), facts=facts)


@dataclass(frozen=True, slots=True)
class Forecast:
    """Without a `start`, it still waits when every declared run has ended, or the line is `too_long` to follow."""

    start: float | None = None
    too_long: bool = False


def forecast(time: VirtualTime, key: Key) -> Forecast:
    """Runs end when they said that they would, or never if they did not say. Nothing else arrives."""
    give_up = monotonic() + FORECAST_TIMEOUT
    while True:
        for decision in time.cycle():
            if isinstance(decision, Admit):
                if decision.key == key:
                    return Forecast(time.now)
                time.start(decision.key)
        ends = {run: _end(run) for run in time.scheduler.state.ledger.runs.values()}
        if (first := min(ends.values(), default=inf)) == inf:
            return Forecast()
        if monotonic() > give_up:
            return Forecast(too_long=True)
        time.schedule("the first end", first, partial(_stop_ended, time, ends))
        time.advance()


def _end(run: Run) -> float:
    workload = run.workload
    if not workload or workload.evicting:
        return -inf
    return inf if workload.run_time is None else workload.admitted_at + workload.run_time


def _stop_ended(time: VirtualTime, ends: dict[Run, float]) -> None:
    for run in (run for run, end in ends.items() if end <= time.now):
        time.delete_pods(run.pods)
        if run.workload and run.workload.evicting:
            time.requeue(run.key)
        elif run.workload:
            time.finish(run.key)


# For a reason whose numbers add nothing, or are known only as words.
_ADVICE = {
    reasons.QuotaShort.code: "other work gives quota back, or an administrator raises the quota",
    reasons.QuotaTooSmall.code: "ask for less, use another queue, or have an administrator raise the quota",
    reasons.NodesShort.code: "other Pods leave the nodes, or suitable nodes are added",
    reasons.NodesTooSmall.code: "ask for fewer or smaller Pods, loosen their constraints, or have nodes added",
    reasons.NotCovered.code: "drop that request, or have an administrator cover it or set quotaCheckStrategy",
    reasons.FlavorUnfit.code: "make the Pods' selectors and tolerations agree with a flavor of the queue",
    reasons.GangTooLarge.code: "ask for fewer Pods, or use a queue with a larger maxGangSize",
    reasons.PriorityTooHigh.code: "name a lower priority class, or use a queue with a higher maxPriority",
    reasons.Misconfigured.code: "correct that, and the job is queued by itself",
    reasons.QueueStopped.code: "the queue's stopPolicy is set back to None",
    reasons.Behind.code: "the jobs ahead start or leave, or this one gets a higher priority than theirs",
    reasons.RoomKept.code: "the job that the room is kept for starts, and room comes free again",
}
# By the reason of a built-in check's verdict.
_CHECK_ADVICE = {
    "OverBudget": "ask for fewer GPUs, declare a shorter run time, or have the budget raised",
    "BudgetShort": "ask for fewer GPUs, declare a shorter run time, or wait until more of the budget is free",
    "WindowAhead": "declare a run time that ends before the window, or wait until it has closed",
    "WindowOpen": "the window closes, and the job is queued by itself",
    "AwaitingApproval": "an approver runs `muster approve`",
    "AccessDenied": "a Role gives the job's ServiceAccount what it lacks",
}
MOST_QUEUES_SHOWN = 8


def remedies_section(query: ExplainInput) -> Section | None:
    summary, next_cycle, waiting = query.summary, query.snapshot.next_cycle, query.waiting
    lines: list[str | None] = []
    if summary.state is JobPhase.ADMISSIBLE and not query.dry_run:
        lines = ["the operator admits it in its next pass; if this lasts, check that the operator is running"]
    elif waiting and next_cycle:
        lines = [_advice(blocker, query) for blocker in waiting.blockers[: reasons.MOST_BLOCKERS_TOLD]]
        lines += _working_variants(query.snapshot, query.view.key, next_cycle)
    elif summary.state in (JobPhase.WAITING, JobPhase.HELD, JobPhase.REJECTED):
        objections = (verdict for verdict in query.view.status.verdicts if verdict.state != "Ready")
        lines = [_ADVICE.get(summary.reason), *(_CHECK_ADVICE.get(verdict.reason) for verdict in objections)]
    if summary.reason == reasons.Misconfigured.code and not summary.cluster_queue:
        lines.append(_local_queues(query))
    return Section(name="remedies", title="Would help", lines=tuple(dict.fromkeys(filter(None, lines))))


def _local_queues(query: ExplainInput) -> str | None:
    known = query.snapshot.cache.config.local_queues
    names = sorted(key.name for key in known if key.namespace == query.summary.namespace)
    hidden = ", and more" if names[MOST_QUEUES_SHOWN:] else ""
    return f"LocalQueues in this namespace: {', '.join(names[:MOST_QUEUES_SHOWN])}{hidden}" if names else None


def _advice(blocker: reasons.Blocker, query: ExplainInput) -> str | None:
    match blocker:
        case reasons.QuotaShort(resource=resource):
            lack = format_amount(resource, blocker.needed - blocker.free)
            return f"{lack} more {resource} of flavor {blocker.flavor} in its quota, as other work ends or it is raised"
        case reasons.RoomKept(until=float(until)) if until > query.view.now:
            gap = roughly(until - query.view.now)
            return f"declare a run time under {gap} with the label {labels.MAX_EXEC_TIME}"
    return _ADVICE.get(blocker.code)


def _working_variants(snapshot: ClusterSnapshot, key: Key, next_cycle: NextCycle) -> Iterator[str]:
    """A smaller gang or a higher priority is offered only if the scheduler would then take it."""
    time = snapshot.new_what_if()
    time.cycle()
    scheduler, waiter = time.scheduler, time.scheduler.workloads[key]
    queue = scheduler.attempts.usable_queue(waiter)
    if not isinstance(queue, ClusterQueueInfo) or waiter.nomination or waiter.key in scheduler.state.ledger.runs:
        return
    pending = [scheduler.workloads[each] for each in next_cycle.pending.get(queue.name, ())]

    def choice(variant: WorkloadInfo) -> Choice | None:
        if queue.strict and pending and pending[0] is not waiter and not _overtakes(variant, pending[0], queue):
            return None
        options = flavor_options_for(variant, queue, scheduler.state.catalog, scheduler.state.node_cache.inventory)
        return Search(scheduler.state, variant, queue, options, sizes(variant, queue)).best()

    if len(waiter.pod_sets) == 1:
        [pod_set] = waiter.pod_sets
        fitting, too_many = 0, pod_set.least
        while too_many - fitting > 1:
            count = (fitting + too_many) // 2
            found = choice(replace(waiter, pod_sets=(replace(pod_set, count=count, min_count=count),)))
            fitting, too_many = (count, too_many) if found and not found.preemption else (fitting, count)
        if fitting:
            yield f"with {counted(fitting, 'Pod')} it would start now"
    for value, name in snapshot.priority_classes:
        if value > waiter.priority and (found := choice(replace(waiter, priority=value))):
            victims = {victim.workload.key for victim, _ in found.preemption.victims} if found.preemption else set()
            outcome = f"preempt {counted(len(victims), 'job')}" if victims else "start now"
            yield f"with priority class {name} ({value}) it would {outcome}"
            return


def _overtakes(waiter: WorkloadInfo, first: WorkloadInfo, queue: ClusterQueueInfo) -> bool:
    if first.nomination or queue.orders_by_past_use:
        return False
    return waiter.priority - first.priority > max(
        0, queue.priority_per_hour * (waiter.submitted - first.submitted) / 3600
    )
