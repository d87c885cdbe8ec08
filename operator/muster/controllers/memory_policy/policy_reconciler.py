"""Reconciles MemoryPolicies: writes the status that `rollout.py` works out, and caches the node agents' reports."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from prometheus_client import Counter, Gauge

from muster.api.conditions import with_condition
from muster.api.matching import LabelSelector
from muster.api.memory_policy import MemoryPolicy, MemoryPolicyStatus, RolloutPhase, revision_for
from muster.api.resources import MEMORY_POLICIES
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.cache.memory_reports import NodeReport, read_report
from muster.cache.objects import Cache
from muster.controllers.memory_policy.rollout import SUPERSEDED, UP_TO_DATE, RolloutNode, RolloutView, next_status
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, InvalidError, NotFoundError
from muster.kube.events import EventRecorder
from muster.kube.queue import WorkQueue
from muster.kube.revisions import keep_revision
from muster.parse.selectors import read_selector

PHASE = Gauge("muster_memory_rollout_phase", "1 for the phase of a MemoryPolicy's latest rollout.", ["policy", "phase"])
NODES = Gauge("muster_memory_revision_nodes", "Nodes that report a revision.", ["policy", "revision"])
ROLLBACKS = Counter("muster_memory_rollbacks_total", "Revisions that were taken back.", ["policy", "reason"])
log = logging.getLogger(__name__)

GATHER_SECONDS = 0.25  # reports that come close together are judged together
TICK_SECONDS = 1.0  # while a rollout is under way: for its clocks, and for nodes that go
CALM_SECONDS = 5.0  # every agent is sent every write, so mere counts are written no more often than this
HISTORY_SECONDS = 60.0  # while a rollout is under way, a deleted revision is made again within this time


class _Kept(NamedTuple):
    generation: int | None
    revision: str
    at: float


class MemoryPolicyReconciler:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        node_labels: Callable[[str], Mapping[str, str]],
        stored: Callable[[Json], None],
    ) -> None:
        self._client, self._cache, self._node_labels = client, cache, node_labels
        self._reports = cache.memory_reports
        self._stored = stored  # shows the cache a policy that has been written
        self._events = EventRecorder(client)
        self._queue: WorkQueue[str] = WorkQueue("memory-policies", self._reconcile, workers=2)
        self._kept: dict[str, _Kept] = {}
        self._written_at: dict[str, float] = {}
        self._leading_since = 0.0

    async def lead(self) -> None:
        self._leading_since = time.time()
        for name in self._reports.policies:
            self._queue.add(name)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._queue.run())
            tasks.create_task(self._events.run())

    def take_policy(self, key: Key, obj: Json | None) -> None:
        before = self._reports.policies.pop(key.name, None)
        policy = MemoryPolicy.model_validate(obj) if obj else None
        if policy:
            self._reports.policies[key.name] = policy
            if self._leading_since:
                self._queue.add(key.name)
                self._announce(before, policy)
        else:
            self._kept.pop(key.name, None)
            self._written_at.pop(key.name, None)
            for metric in (PHASE, NODES, ROLLBACKS):
                metric.remove_by_labels({"policy": key.name})
        if (_phase(before) is RolloutPhase.ROLLING_BACK) != (_phase(policy) is RolloutPhase.ROLLING_BACK):
            self._cache.touch_killed()

    def take_report(self, key: Key, obj: Json | None) -> None:
        before, report = self._reports.nodes.pop(key.name, NodeReport()), NodeReport()
        try:
            if obj:
                report = self._reports.nodes[key.name] = read_report(obj)
        except BadInputError as error:
            log.warning("Cannot read an object", extra={"kind": "NodeMemory", "key": key.name, "error": str(error)})
        for kill in set(report.kills) - set(before.kills):
            self._cache.touch_pod(Key(kill.namespace, kill.pod), kill.pod_group)
        for name, policy in self._reports.policies.items() if self._leading_since else ():
            old, new = before.entry(name), report.entry(name)
            if (old and old.revision) != (new and new.revision) or (old != new and _is_under_way(policy)):
                self._queue.add_after(name, GATHER_SECONDS)

    async def _reconcile(self, name: str, lazy: bool) -> None:
        policy = self._reports.policies.get(name)
        if not policy or policy.metadata.deletion_timestamp:
            return
        try:
            newest = await self._keep_history(policy)
        except (ForbiddenError, InvalidError, NotFoundError) as error:
            await self._report_fault(policy, f"cannot keep a ControllerRevision in {self._client.namespace}: {error}")
            return
        status = next_status(self._view(policy, newest), self._client.namespace)
        if status != policy.status:
            calm = self._written_at.get(name, 0.0) + CALM_SECONDS - time.monotonic()
            if calm > 0 and _gist(status) == _gist(policy.status):
                self._queue.add_after(name, calm)
            else:
                await self._write(policy, status)
        if name in self._reports.policies:
            _set_metrics(name, status)
        if _is_under_way(policy):
            self._queue.add_after(name, TICK_SECONDS)

    async def _keep_history(self, policy: MemoryPolicy) -> str:
        name, generation, status = policy.metadata.name, policy.metadata.generation, policy.status
        kept = self._kept.get(name)
        if not kept or kept.generation != generation or time.monotonic() > kept.at + HISTORY_SECONDS:
            newest = revision_for(policy, self._client.namespace, 0)
            tried = status.rollout.revision if status.rollout else None
            in_use = {status.active_revision, status.previous_revision, tried}
            await keep_revision(self._client, newest, limit=policy.spec.revision_history_limit, in_use=in_use)
            kept = _Kept(generation, key_of(newest).name, time.monotonic())
            if name in self._reports.policies and self._reports.policies[name].metadata.uid == policy.metadata.uid:
                self._kept[name] = kept
        return kept.revision

    def _view(self, policy: MemoryPolicy, newest: str) -> RolloutView:
        selects, suits = self._matcher(policy.spec.node_selector), self._matcher(policy.spec.rollout.canary_selector)
        nodes, name = self._cache.nodes, policy.metadata.name
        reports = {node: report for node, report in self._reports.nodes.items() if nodes.exists(node)}
        sites = {
            node: RolloutNode(selects(node), suits(node), report.entry(name))
            for node, report in reports.items()
            if report.is_supported and not nodes.is_lost(node)
        }
        return RolloutView(policy, newest, sites, reports, time.time(), self._leading_since)

    def _matcher(self, wanted: LabelSelector | None) -> Callable[[str], bool]:
        if not wanted:
            return lambda _: True
        selector = read_selector(wanted.to_json())
        return lambda node: selector.matches(self._node_labels(node))

    async def _report_fault(self, policy: MemoryPolicy, message: str) -> None:
        self._queue.add_after(policy.metadata.name, CALM_SECONDS)
        conditions = with_condition(policy.status.conditions, UP_TO_DATE, False, "WriteRefused", message, time.time())
        if conditions != policy.status.conditions:
            await self._write(policy, policy.status.model_copy(update={"conditions": conditions}))

    async def _write(self, policy: MemoryPolicy, status: MemoryPolicyStatus) -> None:
        key = Key("", policy.metadata.name)
        version = policy.metadata.resource_version or ""
        stored = await self._client.replace_status(MEMORY_POLICIES, key, version, status.to_json())
        self._written_at[key.name] = time.monotonic()
        self._stored(stored)

    def _announce(self, before: MemoryPolicy | None, policy: MemoryPolicy) -> None:
        """From what is seen, not from what was written here: `muster rollback` writes too."""
        old, new, name = before.status.rollout if before else None, policy.status.rollout, policy.metadata.name
        stage = {"revision", "phase", "step", "nodes"}
        if not new or (old and old.model_dump(include=stage) == new.model_dump(include=stage)):
            return
        if new.phase is RolloutPhase.ROLLING_BACK:
            ROLLBACKS.labels(name, new.reason).inc()
        about = {"apiVersion": policy.api_version, "kind": policy.kind, "name": name, "uid": policy.metadata.uid}
        message = f"Revision {new.revision}: {new.message}"
        self._events.emit(about, new.phase.value, message, warning=new.reason not in (None, SUPERSEDED))
        log.info(message, extra={"policy": name, "reason": new.phase.value})


def _phase(policy: MemoryPolicy | None) -> RolloutPhase | None:
    return policy.status.rollout.phase if policy and policy.status.rollout else None


def _is_under_way(policy: MemoryPolicy) -> bool:
    return _phase(policy) not in (RolloutPhase.COMPLETE, RolloutPhase.ROLLED_BACK)


def _gist(status: MemoryPolicyStatus) -> object:
    """All but counts and words."""
    rollout = status.rollout and status.rollout.model_copy(update={"message": ""})
    return rollout, status.observed_generation, status.revision_namespace, [c.reason for c in status.conditions]


def _set_metrics(policy: str, status: MemoryPolicyStatus) -> None:
    for phase in RolloutPhase:
        PHASE.labels(policy, phase.value).set(bool(status.rollout and status.rollout.phase is phase))
    NODES.remove_by_labels({"policy": policy})
    for use in status.revisions:
        NODES.labels(policy, use.revision).set(use.nodes)
