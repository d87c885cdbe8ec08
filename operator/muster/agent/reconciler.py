"""Reconciles the node's cgroups with its MemoryPolicies: scan, plan, read the counters, apply and report.

It blocks, so service.py runs it in a thread. Each step is skipped unless something that it depends on has changed.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

from muster.agent import metrics
from muster.agent.applier import Applier, ApplyResult
from muster.agent.cgroups import Cgroups
from muster.agent.incidents import IncidentEvent, IncidentHistory, IncidentRecorder, RevisionRecord
from muster.agent.plan import CgroupPlan, PolicyRevision, on_node, plan
from muster.agent.pods import LocalNode, LocalPod
from muster.agent.sensor import Sensor, TrackedCgroup
from muster.agent.state_file import StateFile, StateFileError
from muster.agent.status import AgentView, in_steps, status_of, unsupported
from muster.agent.systemd import Systemd
from muster.agent.tree import NodeProblem, Tree, find_root, is_read_only, parent_of, scan
from muster.agent.watcher import CgroupChanges, CgroupWatcher
from muster.api.duration import format_time
from muster.api.memory_policy import MemoryRules, StallAction
from muster.api.node_memory import NodeMemoryStatus

RESYNC_SECONDS = 60.0  # all is read again this often, in case an inotify event was missed
HISTORY_FILE = "history.json"


@dataclass(frozen=True, slots=True)
class AgentSettings:
    mount: Path
    state_folder: Path
    pods_cgroup: str | None = None
    systemd_socket: Path | None = None
    interval: float = 5.0


@dataclass(frozen=True, slots=True, eq=False)
class NodeInputs:
    """What the API server says. A change makes a new one."""

    host: LocalNode
    pods: tuple[LocalPod, ...]
    policies: tuple[PolicyRevision, ...]
    problem: NodeProblem | None = None  # a revision that cannot be read
    roll_calls: dict[str, str] = field(default_factory=dict)  # by policy


class NodeReconciler:
    def __init__(self, settings: AgentSettings) -> None:
        self.cgroups = Cgroups(settings.mount)
        self.watcher = CgroupWatcher(self.cgroups)
        self.status = NodeMemoryStatus()
        self._settings = settings
        self._series = metrics.NamespaceSeries()
        self._cgroup_reconciler: _CgroupReconciler | None = None

    def tracks(self) -> list[TrackedCgroup]:
        return list(self._cgroup_reconciler.sensor.tracks.values()) if self._cgroup_reconciler else []

    def reconcile(self, inputs: NodeInputs) -> list[IncidentEvent]:
        """Whatever is wrong with the node becomes a condition, and the next call tries again."""
        changes = self.watcher.drain()
        self._series.follow({"", *(pod.namespace for pod in inputs.pods)}, time.monotonic())
        root = self._cgroup_reconciler.tree.root if self._cgroup_reconciler else self._settings.pods_cgroup
        found = find_root(self.cgroups, root)
        if isinstance(found, str):
            try:
                self._cgroup_reconciler = self._cgroup_reconciler or _CgroupReconciler(
                    self._settings, self.cgroups, self.watcher, found
                )
                events = self._cgroup_reconciler.reconcile(inputs, changes)
            except StateFileError as error:
                found = NodeProblem("StateUnusable", str(error))
            else:
                self.status = self._cgroup_reconciler.status
                return events
        self._cgroup_reconciler = None
        self.status = unsupported(found, self.status, time.time())
        return []


def restore(settings: AgentSettings) -> ApplyResult | NodeProblem:
    """Puts back every saved value. It needs no API server."""
    cgroups = Cgroups(settings.mount)
    root = find_root(cgroups, settings.pods_cgroup)
    if isinstance(root, NodeProblem):
        return root
    try:
        applier = Applier(cgroups, settings.state_folder, Systemd(settings.systemd_socket))
        return applier.converge({}, scan(cgroups, root))
    except StateFileError as error:
        return NodeProblem("StateUnusable", str(error))


class _CgroupReconciler:
    """Does the work once the node is known to have what the agent needs."""

    def __init__(self, settings: AgentSettings, cgroups: Cgroups, watcher: CgroupWatcher, root: str) -> None:
        self._interval = settings.interval
        self._cgroups = cgroups
        self._watcher = watcher
        self._store = StateFile(settings.state_folder / HISTORY_FILE, IncidentHistory)
        self._history = self._store.load() or IncidentHistory()
        self._applier = Applier(cgroups, settings.state_folder, Systemd(settings.systemd_socket))
        self._incidents = IncidentRecorder(cgroups, self._applier, self._history)
        self._inputs: NodeInputs | None = None
        self._policies: list[PolicyRevision] = []
        self._enforced = self._previewed = CgroupPlan()
        self._outcome = ApplyResult()
        self._default_rules = MemoryRules()
        self._is_read_only = False
        self._resync_at = self._sample_at = 0.0
        self.sensor = Sensor(cgroups, self._history.tallies)
        self.tree = Tree(root)
        self.status = NodeMemoryStatus()

    def reconcile(self, inputs: NodeInputs, changes: CgroupChanges) -> list[IncidentEvent]:
        now = time.monotonic()
        samples = now >= self._sample_at
        resyncs = now >= self._resync_at or changes.overflowed or (samples and not self._watcher.is_complete)
        if resyncs:
            self._resync_at = now + RESYNC_SECONDS
            self._is_read_only = is_read_only(self._cgroups, self.tree.root)
        self._applier.forget(None if resyncs else changes.written)
        tree_changed = (resyncs or changes.tree_changed) and self._rescan_tree()
        replans = tree_changed or inputs is not self._inputs
        woken = changes.counted
        if replans:
            self._plan(inputs)
            woken |= self.sensor.follow(self.tree, inputs.pods)
        signals = self.sensor.count(self.sensor.tracks if resyncs else woken, now) if resyncs or woken else []
        before = self._summary()
        if samples:
            self._sample_at = now + self._interval * 0.9
            signals += self.sensor.sample(now, self._rules_of)
        events = [self._incidents.take(signal, self._policies_of(signal.track), time.time()) for signal in signals]
        self._end_stalls()
        has_changed = replans or resyncs or bool(changes.written or signals) or before != self._summary()
        if has_changed or (samples and self._outcome.faults):
            self._begin_records()
            self._converge()
            self._report(inputs)
        return [event for event in events if event]

    def _rescan_tree(self) -> bool:
        before = self.tree
        while True:  # until nothing has appeared in a cgroup that was not watched yet
            tree = scan(self._cgroups, self.tree.root)
            if tree.inodes == self.tree.inodes:
                return self.tree is not before
            self._applier.forget(path for path, _ in self.tree.inodes.items() - tree.inodes.items())
            self._watcher.follow(tree.inodes)
            self.tree = tree

    def _plan(self, inputs: NodeInputs) -> None:
        self._inputs = inputs
        self._policies = on_node(inputs.policies, inputs.host)
        enforcing = [policy for policy in self._policies if policy.rules.mode == "Enforce"]
        self._enforced = self._previewed = plan(enforcing, inputs.host, inputs.pods, self.tree)
        if len(enforcing) < len(self._policies):
            self._previewed = plan(self._policies, inputs.host, inputs.pods, self.tree)

    def _policies_of(self, track: TrackedCgroup) -> list[PolicyRevision]:
        path = parent_of(track.path) if track.container_id else track.path
        goals = (made.goals.get(path) for made in (self._enforced, self._previewed))
        return list({goal.policy.name: goal.policy for goal in goals if goal}.values())

    def _rules_of(self, track: TrackedCgroup) -> MemoryRules:
        return next((policy.rules for policy in self._policies_of(track)), self._default_rules)

    def _end_stalls(self) -> None:
        for path, stall in list(self._history.stalls.items()):
            track = self.sensor.tracks.get(path)
            if track is None or track.seen.inode != stall.inode:
                del self._history.stalls[path]
            elif stall.revision != next((policy.revision for policy in self._policies_of(track)), None):
                del self._history.stalls[path]
                track.is_stalled, track.stalling_since = False, None
            elif stall.action != StallAction.RELIEVE and not track.is_stalled:
                del self._history.stalls[path]

    def _summary(self) -> object:
        pressures = {path: in_steps(percent) for path, percent in self.sensor.pressures.items()}
        return {path: steps for path, steps in pressures.items() if steps}, set(self._history.stalls)

    def _pods_of(self, policy: PolicyRevision) -> list[str]:
        made = self._enforced if policy.rules.mode == "Enforce" else self._previewed
        return [path for path, goal in made.goals.items() if goal.policy is policy and goal.pod and not goal.container]

    def _pressure_of(self, paths: list[str]) -> int:
        return in_steps(max((self.sensor.pressures.get(path, 0) for path in paths), default=0))

    def _begin_records(self) -> None:
        terms = self._history.terms
        for policy in self._policies:
            if policy.name not in terms or terms[policy.name].revision != policy.revision:
                pressure = self._pressure_of(self._pods_of(policy))
                terms[policy.name] = RevisionRecord(
                    policy.revision, policy.rules.mode, format_time(time.time()), pressure
                )

    def _converge(self) -> None:
        if not self._is_read_only:
            self._outcome = self._applier.converge(self._enforced.goals, self.tree, self._incidents.relieved())
            self._history.add("drift_repairs", self._outcome.repairs)
            metrics.DRIFT_REPAIRS.inc(self._outcome.repairs)
        if self._outcome.is_restored:
            self._history.terms = {policy.name: self._history.terms[policy.name] for policy in self._policies}

    def _report(self, inputs: NodeInputs) -> None:
        self._history.tallies = self.sensor.tallies()
        self._store.save(self._history)
        pods = {policy.name: self._pods_of(policy) for policy in self._policies}
        view = AgentView(
            cgroups=self._cgroups,
            applier=self._applier,
            root=self.tree.root,
            enforced=self._enforced,
            previewed=self._previewed,
            outcome=self._outcome,
            history=self._history,
            relieved=self._incidents.relieved(),
            loads={name: (len(paths), self._pressure_of(paths)) for name, paths in pods.items()},
            pressure=self._pressure_of([self.tree.root]) if self.sensor.has_psi else None,
            is_read_only=self._is_read_only,
            problem=inputs.problem,
            roll_calls=inputs.roll_calls,
        )
        self.status = status_of(view, self.status, time.time())
