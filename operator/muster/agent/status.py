"""Builds the status of the node's NodeMemory, and writes it. Nothing in it changes while the node is at rest."""

import asyncio
import heapq
import logging
from dataclasses import dataclass

from muster.agent import metrics
from muster.agent.applier import Applier, ApplyResult
from muster.agent.cgroups import HIGH, PROTECTIONS, SETTINGS, Cgroups, shown
from muster.agent.incidents import IncidentHistory, RevisionRecord
from muster.agent.plan import CgroupPlan, Goal
from muster.agent.tree import NodeProblem, ancestors_of
from muster.api import node_memory as api
from muster.api.conditions import Condition, find, with_condition
from muster.api.resources import NODE_MEMORIES, NODES
from muster.api.wire import Json, Key
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.watch import Watch

log = logging.getLogger(__name__)

PRESSURE_STEP = 5
MAX_SHORTFALLS = 8

_Row = tuple[str, int, int]  # a file, its desired value and its actual one


@dataclass(frozen=True, slots=True)
class AgentView:
    cgroups: Cgroups
    applier: Applier
    root: str
    enforced: CgroupPlan
    previewed: CgroupPlan  # as if every policy were enforced
    outcome: ApplyResult
    history: IncidentHistory
    relieved: set[str]
    loads: dict[str, tuple[int, int]]  # the Pods and the pressure of each policy
    pressure: int | None
    is_read_only: bool
    problem: NodeProblem | None
    roll_calls: dict[str, str]


def in_steps(percent: float) -> int:
    return int(percent) // PRESSURE_STEP * PRESSURE_STEP


def unsupported(problem: NodeProblem, before: api.NodeMemoryStatus, now: float) -> api.NodeMemoryStatus:
    conditions = tuple(condition for condition in before.conditions if condition.type in (api.SUPPORTED, api.IN_SYNC))
    for type in (api.SUPPORTED, api.IN_SYNC):
        conditions = with_condition(conditions, type, False, problem.reason, problem.message, now)
    return api.NodeMemoryStatus(conditions=conditions, kills=before.kills, totals=before.totals)


def status_of(view: AgentView, before: api.NodeMemoryStatus, now: float) -> api.NodeMemoryStatus:
    goals, history = view.previewed.goals, view.history
    rows = {path: found for path, goal in goals.items() if (found := _rows(view, path, goal))}
    differing = {path for path, found in rows.items() if any(desired != actual for _, desired, actual in found)}
    listed = heapq.nsmallest(api.MAX_CGROUPS, rows, key=lambda path: (path not in differing, path))
    stalled = [stall.report for stall in history.stalls.values() if stall.report]
    return api.NodeMemoryStatus(
        conditions=_conditions(view, before.conditions, now),
        policies=tuple(_applied(view, *entry) for entry in sorted(history.terms.items())[: api.MAX_POLICIES]),
        pressure_percent=view.pressure or 0,
        totals=api.MemoryTotals(cgroups=len(rows), differing=len(differing), **history.totals),
        cgroups=tuple(_cgroup(path, goals[path], rows[path]) for path in listed),
        kills=tuple(map(api.Kill.model_validate, history.kills)),
        stalled_pods=tuple(map(api.StalledPod.model_validate, stalled[-api.MAX_STALLED :])),
    )


def _rows(view: AgentView, path: str, goal: Goal) -> list[_Row]:
    files = (file for file in SETTINGS if file in goal.values and not (file == HIGH and path in view.relieved))
    return [
        (file, view.applier.desired(path, file, goal.values[file]), actual)
        for file in files
        if (actual := view.applier.actual(path, file)) is not None
    ]


def _cgroup(path: str, goal: Goal, rows: list[_Row]) -> api.CgroupReport:
    settings = tuple(api.Setting(file=file, desired=shown(want), actual=shown(have)) for file, want, have in rows)
    pod = f"{goal.pod.namespace}/{goal.pod.name}" if goal.pod else None
    return api.CgroupReport(path=path, pod=pod, container=goal.container, settings=settings)


def _applied(view: AgentView, name: str, term: RevisionRecord) -> api.AppliedPolicy:
    at_fault = (view.enforced.goals.get(path) for path in view.outcome.faults)
    is_blocked = view.is_read_only or any(not goal or not goal.pod or goal.policy.name == name for goal in at_fault)
    pods, pressure = view.loads.get(name, (0, 0))
    return api.AppliedPolicy(
        name=name,
        revision=term.revision,
        mode="Observe" if term.mode == "Observe" else "Enforce",
        applied=view.outcome.is_restored and (term.mode == "Observe" or not is_blocked),
        since=term.since,
        roll_call=view.roll_calls.get(name),
        pods=pods,
        pressure_percent=pressure,
        pressure_before_percent=term.pressure_before,
        kills=term.kills,
        stalls=term.stalls,
    )


def _conditions(view: AgentView, conditions: tuple[Condition, ...], now: float) -> tuple[Condition, ...]:
    read_only = NodeProblem("ReadOnly", f"the agent may not write under {view.cgroups.mount}, so it only observes")
    no_psi = NodeProblem("NoPSI", "the kernel reports no pressure, so a rollout sees only kills: boot with psi=1")
    lack = read_only if view.is_read_only else None
    obstacle = (lack if view.enforced.goals else None) or view.problem or _obstacle(view)
    calm = "Applied" if view.enforced.goals else "Observing" if view.previewed.goals else "NoPolicy"
    for type, problem, otherwise in (
        (api.SUPPORTED, lack, "CgroupV2"),
        (api.IN_SYNC, obstacle, calm),
        (api.PRESSURE_KNOWN, no_psi if view.pressure is None else None, "PSI"),
    ):
        said = problem or NodeProblem(otherwise, "")
        conditions = with_condition(conditions, type, problem is None, said.reason, said.message, now)
    shortfalls = view.previewed.shortfalls[:MAX_SHORTFALLS]
    reason = "ScaledDown" if shortfalls else "WithinBudget"
    return with_condition(conditions, api.OVERSUBSCRIBED, bool(shortfalls), reason, "; ".join(shortfalls), now)


def _obstacle(view: AgentView) -> NodeProblem | None:
    if faults := view.outcome.faults:
        first = faults[min(faults)]
        return NodeProblem(first.reason, first.message + (f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""))
    if view.outcome.ceded:
        message = "the kubelet's MemoryQoS sets protection or memory.high here, and the agent leaves those files to it"
        return NodeProblem("KubeletMemoryQoS", f"{message}: turn that off in the kubelet, or drop them from the policy")
    root = view.enforced.goals.get(view.root)
    for path in ancestors_of(view.root):
        for file in PROTECTIONS:
            needed, held = root.values.get(file, 0) if root else 0, view.cgroups.value(path, file)
            if held is not None and held < needed:
                message = f"{path} is above the Pods' tree, and its {file} caps theirs: set it to {needed} or more"
                return NodeProblem("AncestorUnprotected", message)
    return None


class NodeMemoryWriter:
    """Writes only a status that differs from the stored one, and at most once an interval."""

    def __init__(self, client: Client, node: str, interval: float) -> None:
        self._client = client
        self._node = node
        self._node_uid = ""
        self._interval = interval
        self._status: api.NodeMemoryStatus | None = None
        self._stored: api.NodeMemoryStatus | None = None
        self._due = asyncio.Event()
        self._last_error = ""
        self.watch = Watch(
            client, NODE_MEMORIES, self._on_stored, fields=f"metadata.name={node}", on_served=lambda _: self._due.set()
        )

    def offer(self, status: api.NodeMemoryStatus, node_uid: str) -> None:
        if status is not self._status:
            self._status, self._node_uid = status, node_uid
            self._due.set()
            for condition in status.conditions:
                metrics.CONDITION.labels(condition.type).set(condition.status == "True")

    async def run(self) -> None:
        await self.watch.synced.wait()
        while True:
            await self._due.wait()
            self._due.clear()
            if self._status is None or (status := self._dated(self._status)) == self._stored:
                continue
            try:
                await self._write(status)
                self._last_error = ""
            except KubeError as error:
                if str(error) != self._last_error:
                    log.warning("Cannot write the NodeMemory; trying again", extra={"error": str(error)})
                self._last_error = str(error)
                self._due.set()
            await asyncio.sleep(self._interval)

    def _dated(self, status: api.NodeMemoryStatus) -> api.NodeMemoryStatus:
        """A restart of the agent is not a transition."""
        conditions = []
        for condition in status.conditions:
            old = find(self._stored.conditions, condition.type) if self._stored else None
            since = (old if old and old.status == condition.status else condition).last_transition_time
            conditions.append(condition.model_copy(update={"last_transition_time": since}))
        return status.model_copy(update={"conditions": tuple(conditions)})

    async def _write(self, status: api.NodeMemoryStatus) -> None:
        if self._stored is None:
            owner = {"apiVersion": NODES.api_version, "kind": NODES.kind, "name": self._node, "uid": self._node_uid}
            metadata = {"name": self._node, "ownerReferences": [owner]}
            body = {"apiVersion": NODE_MEMORIES.api_version, "kind": NODE_MEMORIES.kind, "metadata": metadata}
            self.watch.observe(await self._client.create(NODE_MEMORIES, body))
        patch = {"status": status.to_json()}
        self.watch.observe(await self._client.patch(NODE_MEMORIES, Key("", self._node), patch, status=True))

    def _on_stored(self, _: Key, obj: Json | None) -> None:
        self._stored = None if obj is None else api.NodeMemoryStatus.model_validate(obj.get("status", {}))
        self._due.set()
