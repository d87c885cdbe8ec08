"""The next status of a MemoryPolicy. It is pure and reads only what is stored, so a restart changes nothing.

    Canary ──► Stepping ──► Complete ──┐      `activeRevision` moves forward at Complete,
       └──────────┴──► RollingBack ◄───┘      and back if `muster rollback` undoes that
                            └──► RolledBack      any edit of the spec starts again

A step waits until its nodes have applied the revision, then for the soak, and then for their answers to a roll call:
an agent writes only on a change, so a dead one looks calm. Harm can stop a step at any time.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from muster.api.conditions import with_condition
from muster.api.duration import format_time, parse_duration, parse_time
from muster.api.memory_policy import MemoryPolicy, MemoryPolicyStatus, RevisionUse, Rollout
from muster.api.memory_policy import RolloutPhase as Phase
from muster.cache.memory_reports import Applied, NodeReport

ACTIVE = "Active"
UP_TO_DATE = "UpToDate"
SUPERSEDED = "Superseded"
BY_HAND = "ByHand"
MOST_LOST_CANARIES = 1  # a node may go for its own reasons; a second one may be the revision's doing
MAX_REVISION_USES = 32
EVERY_NODE = "f" * 16
_AWAITED = {"NotApplied": "apply it", "AgentSilent": "report after the soak"}


@dataclass(frozen=True, slots=True)
class RolloutNode:
    """A ready node with a working agent."""

    is_selected: bool  # by the newest spec
    may_be_canary: bool
    entry: Applied | None


@dataclass(frozen=True, slots=True)
class RolloutView:
    policy: MemoryPolicy
    newest: str  # the revision of its spec
    sites: Mapping[str, RolloutNode]
    reports: Mapping[str, NodeReport]  # of every node that exists, ready or not
    now: float
    leading_since: float = 0.0  # time without an operator counts neither as a soak nor towards a timeout

    def has_passed(self, since: str | None, *durations: str) -> bool:
        start = max(parse_time(since) if since else 0.0, self.leading_since)
        return self.now >= start + sum(map(parse_duration, durations))

    @property
    def time(self) -> str:
        return format_time(ceil(self.now))  # rounded up, so that no wait is cut short

    @property
    def generation(self) -> int:
        return self.policy.metadata.generation or 0


def next_status(view: RolloutView, namespace: str) -> MemoryPolicyStatus:
    status, rollout = view.policy.status, _next_rollout(view)
    is_complete = rollout.phase is Phase.COMPLETE
    active = rollout.revision if is_complete else status.active_revision
    reason = rollout.reason or (rollout.phase.value if rollout.nodes or is_complete else "NoCanary")
    standing = (True, "Active", f"revision {active} is active") if active else (False, reason, rollout.message)
    conditions = with_condition(status.conditions, ACTIVE, *standing, view.now)
    name = view.policy.metadata.name
    uses = Counter(entry.revision for report in view.reports.values() if (entry := report.entry(name)))
    return MemoryPolicyStatus(
        observed_generation=view.generation,
        conditions=with_condition(conditions, UP_TO_DATE, is_complete, reason, rollout.message, view.now),
        active_revision=active,
        previous_revision=status.previous_revision if active == status.active_revision else status.active_revision,
        revision_namespace=namespace,
        rollout=rollout,
        revisions=tuple(RevisionUse(revision=r, nodes=n) for r, n in sorted(uses.most_common(MAX_REVISION_USES))),
    )


def rolled_back(policy: MemoryPolicy, rollout: Rollout, words: str, now: float) -> MemoryPolicyStatus:
    """By hand. A trial is stopped, and a complete rollout is undone on every node at once."""
    status = policy.status
    stopped = _stop(RolloutView(policy, rollout.revision, {}, {}, now), rollout, BY_HAND, words)
    if rollout.phase is not Phase.COMPLETE:
        return status.model_copy(update={"rollout": stopped})
    moved = {"active_revision": status.previous_revision, "previous_revision": None}
    return status.model_copy(update={"rollout": _with(stopped, reach=EVERY_NODE), **moved})


def _next_rollout(view: RolloutView) -> Rollout:
    rollout = view.policy.status.rollout
    if not rollout:
        return _begin(view)
    if rollout.phase is Phase.ROLLING_BACK:
        return _restore(view, rollout)
    if rollout.phase is Phase.ROLLED_BACK:
        return rollout if rollout.spec_generation == view.generation else _begin(view)
    if rollout.phase is Phase.COMPLETE:
        return rollout if rollout.revision == view.newest else _begin(view)
    if rollout.revision != view.newest:
        # Its nodes go back first, so that the next revision is measured against the active one.
        return _stop(view, rollout, SUPERSEDED, "the spec has changed again") if rollout.nodes else _begin(view)
    return _stop_for_harm(view, rollout) or _try(view, rollout)


def _begin(view: RolloutView) -> Rollout:
    if view.newest == view.policy.status.active_revision:
        return _complete(view)
    rollout = Rollout(revision=view.newest, phase=Phase.CANARY, spec_generation=view.generation, since=view.time)
    return _choose_canary(view, rollout)


def _choose_canary(view: RolloutView, rollout: Rollout) -> Rollout:
    """A node with no Pod under the policy proves little, so it is the last choice."""
    ranked = [
        (not site.is_selected, not (site.entry and site.entry.pods), rollout.turn_of(node), node)
        for node, site in _concerned(view).items()
        if site.may_be_canary
    ]
    rollout = _with(rollout, applied_at=None, roll_call=None)
    if not ranked:
        words = "waiting for a ready node that nodeSelector and canarySelector match, and whose agent reports Supported"
        return _with(rollout, nodes=(), message=words)
    canary = min(ranked)[-1]
    return _with(rollout, nodes=(canary,), since=view.time, message=f"node {canary} is the canary")


def _concerned(view: RolloutView) -> dict[str, RolloutNode]:
    """The nodes that are to get the policy, or to lose it."""
    return {node: site for node, site in view.sites.items() if site.is_selected or site.entry}


def _try(view: RolloutView, rollout: Rollout) -> Rollout:
    if not rollout.nodes:
        return _choose_canary(view, rollout)
    cohort = {node: site for node, site in view.sites.items() if rollout.covers(node)}
    if not cohort:
        return _replace_canary(view, rollout)
    plan = view.policy.spec.rollout
    if rollout.applied_at and view.has_passed(rollout.applied_at, plan.soak):
        return _call_roll(view, rollout, cohort)
    if rollout.applied_at:
        return _with(rollout, roll_call=None)  # a new operator starts the soak again
    if behind := sorted(node for node, site in cohort.items() if not _has(site, rollout.revision)):
        is_late = view.has_passed(rollout.since, plan.apply_timeout)
        return _wait_for(view, rollout, behind, "NotApplied", is_late)
    count = sum(site.is_selected for site in cohort.values())
    return _with(rollout, applied_at=view.time, message=f"watching {_nodes(count)} for {plan.soak}")


def _call_roll(view: RolloutView, rollout: Rollout, cohort: Mapping[str, RolloutNode]) -> Rollout:
    """A node that has only just joined holds nobody up. One whose writes have begun to fail does."""
    plan = view.policy.spec.rollout
    entries = {node: s.entry for node, s in sorted(cohort.items()) if s.entry and s.entry.revision == rollout.revision}
    is_late = view.has_passed(rollout.applied_at, plan.soak, plan.apply_timeout)
    if behind := [node for node in entries if not _has(cohort[node], rollout.revision)]:
        return _wait_for(view, rollout, behind, "NotApplied", is_late)
    if not rollout.roll_call:
        rollout = _with(rollout, roll_call=view.time)
    if silent := [node for node, entry in entries.items() if entry.roll_call != rollout.roll_call]:
        return _wait_for(view, rollout, silent, "AgentSilent", view.has_passed(rollout.roll_call, plan.apply_timeout))
    return _widen(view, _with(rollout, roll_call=None))


def _wait_for(view: RolloutView, rollout: Rollout, nodes: list[str], reason: str, is_late: bool) -> Rollout:
    deed, timeout = _AWAITED[reason], view.policy.spec.rollout.apply_timeout
    if is_late:
        return _stop(view, rollout, reason, f"{_some(nodes)} did not {deed} in {timeout}")
    return _with(rollout, message=f"waiting for {_some(nodes)} to {deed}")


def _has(site: RolloutNode, revision: str) -> bool:
    if not site.is_selected:
        return site.entry is None
    return bool(site.entry and site.entry.revision == revision and site.entry.applied)


def _replace_canary(view: RolloutView, rollout: Rollout) -> Rollout:
    if rollout.phase is Phase.CANARY and rollout.lost_canaries < MOST_LOST_CANARIES:
        successor = _choose_canary(view, _with(rollout, lost_canaries=rollout.lost_canaries + 1))
        if successor.nodes:
            return successor
    words = f"no node that had it is left, ready and with a working agent; the canary was {rollout.nodes[0]}"
    return _stop(view, rollout, "CanaryLost", words)


def _widen(view: RolloutView, rollout: Rollout) -> Rollout:
    """Steps that would add no node are skipped."""
    concerned = _concerned(view)
    turns = sorted(rollout.turn_of(node) for node in concerned if not rollout.covers(node))
    covered = len(concerned) - len(turns)
    shares = (*view.policy.spec.rollout.steps, 100)
    for step, percent in enumerate(shares, 1):
        more = ceil(len(concerned) * percent / 100) - covered
        if more > 0 and (step > rollout.step or step == len(shares)) and rollout.reach != EVERY_NODE:
            reach = turns[more - 1] if more < len(turns) else EVERY_NODE
            message = f"step {step} takes it to {covered + more} of {_nodes(len(concerned))}"
            changes = {"step": step, "reach": reach, "since": view.time, "applied_at": None, "message": message}
            return _with(rollout, phase=Phase.STEPPING, **changes)
    return _complete(view)


def _complete(view: RolloutView) -> Rollout:
    message = f"revision {view.newest} is for every node"
    return Rollout(
        revision=view.newest, phase=Phase.COMPLETE, spec_generation=view.generation, since=view.time, message=message
    )


def _stop(view: RolloutView, rollout: Rollout, reason: str, message: str) -> Rollout:
    generation = rollout.spec_generation if reason == SUPERSEDED else view.generation
    changes = {"reason": reason, "message": message, "since": view.time, "spec_generation": generation}
    return _with(rollout, phase=Phase.ROLLING_BACK, applied_at=None, roll_call=None, **changes)


def _restore(view: RolloutView, rollout: Rollout) -> Rollout:
    """Gangs that the revision killed wait for this to end, so it must end."""
    active, timeout = view.policy.status.active_revision, view.policy.spec.rollout.apply_timeout
    behind = sorted(
        node
        for node, site in view.sites.items()
        if site.entry and rollout.covers(node) and not (site.entry.revision == active and site.entry.applied)
    )
    if behind and not view.has_passed(rollout.since, timeout):
        return rollout
    rest = f"; {_some(behind)} did not restore the budgets in {timeout}" if behind else ""
    return _with(rollout, phase=Phase.ROLLED_BACK, since=view.time, message=rollout.message + rest)


def _with(rollout: Rollout, **changes: object) -> Rollout:
    return rollout.model_copy(update=changes)


def _nodes(count: int) -> str:
    return "1 node" if count == 1 else f"{count} nodes"


def _some(nodes: list[str]) -> str:
    return f"node {nodes[0]}" + (f" and {len(nodes) - 1} more" if nodes[1:] else "")


def _stop_for_harm(view: RolloutView, rollout: Rollout) -> Rollout | None:
    plan, kills, usual, where = view.policy.spec.rollout, 0, 0, ""
    for node, report in sorted(view.reports.items()):
        entry = report.entry(view.policy.metadata.name)
        if not entry or entry.revision != rollout.revision:
            continue
        before, after = entry.pressure_before_percent, entry.pressure_percent
        if after - before > plan.max_pressure_rise:
            words = f"memory pressure on node {node} rose from {before}% to {after}%"
            return _stop(view, rollout, "PressureRose", f"{words}, and maxPressureRise is {plan.max_pressure_rise}")
        if caused := _kills_under(entry, report):
            kills, where = kills + caused, where or node
        if report.kills:
            usual += _kills_before(entry, report, view.policy, view.now)
    if kills - usual > plan.max_kills:
        words = f"kills rose from {usual} to {kills}, as on node {where}"
        return _stop(view, rollout, "KillsRose", f"{words}, and maxKills is {plan.max_kills}")
    return None


def _kills_under(entry: Applied, report: NodeReport) -> int:
    if not entry.kills:
        return 0
    since = parse_time(entry.since)
    own = sum(k.is_own_doing and k.revision == entry.revision and parse_time(k.time) >= since for k in report.kills)
    return max(0, entry.kills - own)


def _kills_before(entry: Applied, report: NodeReport, policy: MemoryPolicy, now: float) -> int:
    """In as long a time as the node has had the revision, and at least one soak. Other trials are no baseline."""
    since = parse_time(entry.since)
    start = since - max(now - since, parse_duration(policy.spec.rollout.soak))
    active = policy.status.active_revision
    return sum(
        k.revision == active and not k.is_own_doing and start <= parse_time(k.time) < since for k in report.kills
    )
