"""Words the status of the NodeMemory. It holds nothing that changes while the node is at rest."""

import heapq
from dataclasses import dataclass

from muster.agent.applier import Applier, ApplyResult
from muster.agent.cgroups import HIGH, PROTECTIONS, SETTINGS, Cgroups, shown
from muster.agent.incidents import IncidentHistory, Term
from muster.agent.plan import Goal, Plan
from muster.agent.tree import NodeProblem, ancestors_of
from muster.api import node_memory as api
from muster.api.conditions import Condition, with_condition

PRESSURE_STEP = 5
MAX_SHORTFALLS = 8

_Row = tuple[str, int, int]  # a file, its desired value and its actual one


@dataclass(frozen=True, slots=True)
class AgentView:
    cgroups: Cgroups
    applier: Applier
    root: str
    enforced: Plan
    previewed: Plan  # as if every policy were enforced
    outcome: ApplyResult
    history: IncidentHistory
    relieved: set[str]
    loads: dict[str, tuple[int, int]]  # the Pods and the pressure of each policy
    pressure: int | None
    is_read_only: bool
    trouble: NodeProblem | None
    roll_calls: dict[str, str]


def in_steps(percent: float) -> int:
    return int(percent) // PRESSURE_STEP * PRESSURE_STEP


def unsupported(trouble: NodeProblem, before: api.NodeMemoryStatus, now: float) -> api.NodeMemoryStatus:
    conditions = tuple(condition for condition in before.conditions if condition.type in (api.SUPPORTED, api.IN_SYNC))
    for type in (api.SUPPORTED, api.IN_SYNC):
        conditions = with_condition(conditions, type, False, trouble.reason, trouble.message, now)
    return api.NodeMemoryStatus(conditions=conditions, kills=before.kills, totals=before.totals)


def status_of(scene: AgentView, before: api.NodeMemoryStatus, now: float) -> api.NodeMemoryStatus:
    goals, history = scene.previewed.goals, scene.history
    rows = {path: found for path, goal in goals.items() if (found := _rows(scene, path, goal))}
    differing = {path for path, found in rows.items() if any(desired != actual for _, desired, actual in found)}
    listed = heapq.nsmallest(api.MAX_CGROUPS, rows, key=lambda path: (path not in differing, path))
    stalled = [stall.report for stall in history.stalls.values() if stall.report]
    return api.NodeMemoryStatus(
        conditions=_conditions(scene, before.conditions, now),
        policies=tuple(_applied(scene, *entry) for entry in sorted(history.terms.items())[: api.MAX_POLICIES]),
        pressure_percent=scene.pressure or 0,
        totals=api.MemoryTotals(cgroups=len(rows), differing=len(differing), **history.totals),
        cgroups=tuple(_cgroup(path, goals[path], rows[path]) for path in listed),
        kills=tuple(map(api.Kill.model_validate, history.kills)),
        stalled_pods=tuple(map(api.StalledPod.model_validate, stalled[-api.MAX_STALLED :])),
    )


def _rows(scene: AgentView, path: str, goal: Goal) -> list[_Row]:
    files = (file for file in SETTINGS if file in goal.values and not (file == HIGH and path in scene.relieved))
    return [
        (file, scene.applier.desired(path, file, goal.values[file]), actual)
        for file in files
        if (actual := scene.applier.actual(path, file)) is not None
    ]


def _cgroup(path: str, goal: Goal, rows: list[_Row]) -> api.CgroupReport:
    settings = tuple(api.Setting(file=file, desired=shown(want), actual=shown(have)) for file, want, have in rows)
    pod = f"{goal.pod.namespace}/{goal.pod.name}" if goal.pod else None
    return api.CgroupReport(path=path, pod=pod, container=goal.container, settings=settings)


def _applied(scene: AgentView, name: str, term: Term) -> api.AppliedPolicy:
    at_fault = (scene.enforced.goals.get(path) for path in scene.outcome.faults)
    is_blocked = scene.is_read_only or any(not goal or not goal.pod or goal.policy.name == name for goal in at_fault)
    pods, pressure = scene.loads.get(name, (0, 0))
    return api.AppliedPolicy(
        name=name,
        revision=term.revision,
        mode="Observe" if term.mode == "Observe" else "Enforce",
        applied=scene.outcome.is_restored and (term.mode == "Observe" or not is_blocked),
        since=term.since,
        roll_call=scene.roll_calls.get(name),
        pods=pods,
        pressure_percent=pressure,
        pressure_before_percent=term.pressure_before,
        kills=term.kills,
        stalls=term.stalls,
    )


def _conditions(scene: AgentView, conditions: tuple[Condition, ...], now: float) -> tuple[Condition, ...]:
    read_only = NodeProblem("ReadOnly", f"the agent may not write under {scene.cgroups.mount}, so it only observes")
    no_psi = NodeProblem("NoPSI", "the kernel reports no pressure, so a rollout sees only kills: boot with psi=1")
    lack = read_only if scene.is_read_only else None
    obstacle = (lack if scene.enforced.goals else None) or scene.trouble or _obstacle(scene)
    calm = "Applied" if scene.enforced.goals else "Observing" if scene.previewed.goals else "NoPolicy"
    for type, trouble, otherwise in (
        (api.SUPPORTED, lack, "CgroupV2"),
        (api.IN_SYNC, obstacle, calm),
        (api.PRESSURE_KNOWN, no_psi if scene.pressure is None else None, "PSI"),
    ):
        said = trouble or NodeProblem(otherwise, "")
        conditions = with_condition(conditions, type, trouble is None, said.reason, said.message, now)
    shortfalls = scene.previewed.shortfalls[:MAX_SHORTFALLS]
    reason = "ScaledDown" if shortfalls else "WithinBudget"
    return with_condition(conditions, api.OVERSUBSCRIBED, bool(shortfalls), reason, "; ".join(shortfalls), now)


def _obstacle(scene: AgentView) -> NodeProblem | None:
    if faults := scene.outcome.faults:
        first = faults[min(faults)]
        return NodeProblem(first.reason, first.message + (f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""))
    if scene.outcome.ceded:
        message = "the kubelet's MemoryQoS sets protection or memory.high here, and the agent leaves those files to it"
        return NodeProblem("KubeletMemoryQoS", f"{message}: turn that off in the kubelet, or drop them from the policy")
    root = scene.enforced.goals.get(scene.root)
    for path in ancestors_of(scene.root):
        for file in PROTECTIONS:
            needed, held = root.values.get(file, 0) if root else 0, scene.cgroups.value(path, file)
            if held is not None and held < needed:
                message = f"{path} is above the Pods' tree, and its {file} caps theirs: set it to {needed} or more"
                return NodeProblem("AncestorUnprotected", message)
    return None
