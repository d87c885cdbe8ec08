"""One turn of the agent's work on the kernel: look at the tree, plan, read the counters, converge and report.

A turn blocks, so service.py runs it in a thread. Each step is skipped unless something that it depends on has changed.
"""

import time
from dataclasses import dataclass, field
from pathlib import Path

from muster.agent import metrics, report
from muster.agent.applier import Applier, ApplyResult
from muster.agent.cgroups import Cgroups
from muster.agent.incidents import IncidentHistory, Incidents, Notice, Term
from muster.agent.notifier import News, Notifier
from muster.agent.plan import Plan, PolicyRevision, on_node, plan
from muster.agent.pods import LocalNode, LocalPod
from muster.agent.sensor import Sensor, Signal, Track
from muster.agent.store import Store, StoreError
from muster.agent.systemd import Systemd
from muster.agent.tree import NodeProblem, Tree, find_root, is_read_only, parent_of, scan
from muster.api.duration import format_time
from muster.api.memory_policy import MemoryRules, StallAction
from muster.api.node_memory import NodeMemoryStatus

SWEEP_SECONDS = 60.0  # all is read again this often, in case the kernel's word was missed
HISTORY_FILE = "history.json"


@dataclass(frozen=True, slots=True)
class AgentSettings:
    mount: Path
    state_folder: Path
    pods_cgroup: str | None = None
    systemd_socket: Path | None = None
    interval: float = 5.0


@dataclass(frozen=True, slots=True, eq=False)
class Orders:
    """What the API server says. A change makes a new one."""

    host: LocalNode
    pods: tuple[LocalPod, ...]
    policies: tuple[PolicyRevision, ...]
    trouble: NodeProblem | None = None  # a revision that cannot be read
    roll_calls: dict[str, str] = field(default_factory=dict)  # by policy


class Keeper:
    def __init__(self, settings: AgentSettings) -> None:
        self.cgroups = Cgroups(settings.mount)
        self.notifier = Notifier(self.cgroups)
        self.status = NodeMemoryStatus()
        self._settings = settings
        self._series = metrics.NamespaceSeries()
        self._shift: _Shift | None = None

    def tracks(self) -> list[Track]:
        return list(self._shift.sensor.tracks.values()) if self._shift else []

    def turn(self, orders: Orders) -> list[Notice]:
        """Whatever is wrong with the node becomes a condition, and the next turn tries again."""
        news = self.notifier.drain()
        self._series.follow({"", *(pod.namespace for pod in orders.pods)}, time.monotonic())
        root = self._shift.tree.root if self._shift else self._settings.pods_cgroup
        found = find_root(self.cgroups, root)
        if isinstance(found, str):
            try:
                self._shift = self._shift or _Shift(self._settings, self.cgroups, self.notifier, found)
                notices = self._shift.turn(orders, news)
            except StoreError as error:
                found = NodeProblem("StateUnusable", str(error))
            else:
                self.status = self._shift.status
                return notices
        self._shift = None
        self.status = report.unsupported(found, self.status, time.time())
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
    except StoreError as error:
        return NodeProblem("StateUnusable", str(error))


class _Shift:
    """The turns on a node that has what the agent needs."""

    def __init__(self, settings: AgentSettings, cgroups: Cgroups, notifier: Notifier, root: str) -> None:
        self._interval = settings.interval
        self._cgroups = cgroups
        self._notifier = notifier
        self._store = Store(settings.state_folder / HISTORY_FILE, IncidentHistory)
        self._history = self._store.load() or IncidentHistory()
        self._applier = Applier(cgroups, settings.state_folder, Systemd(settings.systemd_socket))
        self._incidents = Incidents(cgroups, self._applier, self._history)
        self._orders: Orders | None = None
        self._policies: list[PolicyRevision] = []
        self._enforced = self._previewed = Plan()
        self._outcome = ApplyResult()
        self._default_rules = MemoryRules()
        self._is_read_only = False
        self._sweep_at = self._sample_at = 0.0
        self.sensor = Sensor(cgroups, self._history.tallies)
        self.tree = Tree(root)
        self.status = NodeMemoryStatus()

    def turn(self, orders: Orders, news: News) -> list[Notice]:
        now = time.monotonic()
        samples = now >= self._sample_at
        sweeps = now >= self._sweep_at or news.overflowed or (samples and not self._notifier.is_complete)
        if sweeps:
            self._sweep_at = now + SWEEP_SECONDS
            self._is_read_only = is_read_only(self._cgroups, self.tree.root)
        self._applier.forget(None if sweeps else news.written)
        is_reshaped = (sweeps or news.reshaped) and self._look_at_tree()
        replans = is_reshaped or orders is not self._orders
        woken = news.counted
        if replans:
            self._plan(orders)
            woken |= self.sensor.follow(self.tree, orders.pods)
        signals = self.sensor.count(self.sensor.tracks if sweeps else woken, now) if sweeps or woken else []
        before = self._gist()
        if samples:
            self._sample_at = now + self._interval * 0.9
            signals += self.sensor.sample(now, self._rules_of)
        notices = self._take(signals)
        self._end_stalls()
        has_changed = replans or sweeps or bool(news.written or signals) or before != self._gist()
        if has_changed or (samples and self._outcome.faults):
            self._begin_terms()
            self._converge()
            self._report(orders)
        return notices

    def _look_at_tree(self) -> bool:
        before = self.tree
        while True:  # until nothing has appeared in a cgroup that was not watched yet
            tree = scan(self._cgroups, self.tree.root)
            if tree.inodes == self.tree.inodes:
                return self.tree is not before
            self._applier.forget(path for path, _ in self.tree.inodes.items() - tree.inodes.items())
            self._notifier.follow(tree.inodes)
            self.tree = tree

    def _plan(self, orders: Orders) -> None:
        self._orders = orders
        self._policies = on_node(orders.policies, orders.host)
        enforcing = [policy for policy in self._policies if policy.rules.mode == "Enforce"]
        self._enforced = self._previewed = plan(enforcing, orders.host, orders.pods, self.tree)
        if len(enforcing) < len(self._policies):
            self._previewed = plan(self._policies, orders.host, orders.pods, self.tree)

    def _policies_of(self, track: Track) -> list[PolicyRevision]:
        path = parent_of(track.path) if track.container_id else track.path
        goals = (made.goals.get(path) for made in (self._enforced, self._previewed))
        return list({goal.policy.name: goal.policy for goal in goals if goal}.values())

    def _rules_of(self, track: Track) -> MemoryRules:
        return next((policy.rules for policy in self._policies_of(track)), self._default_rules)

    def _take(self, signals: list[Signal]) -> list[Notice]:
        taken = (self._incidents.take(signal, self._policies_of(signal.track), time.time()) for signal in signals)
        return list(filter(None, taken))

    def _end_stalls(self) -> None:
        for path, stall in list(self._history.stalls.items()):
            track = self.sensor.tracks.get(path)
            if track is None or track.tally.inode != stall.inode:
                del self._history.stalls[path]
            elif stall.revision != next((policy.revision for policy in self._policies_of(track)), None):
                del self._history.stalls[path]
                track.is_stalled, track.crawling_since = False, None
            elif stall.action != StallAction.RELIEVE and not track.is_stalled:
                del self._history.stalls[path]

    def _gist(self) -> object:
        pressures = {path: report.in_steps(percent) for path, percent in self.sensor.pressures.items()}
        return {path: steps for path, steps in pressures.items() if steps}, set(self._history.stalls)

    def _pods_of(self, policy: PolicyRevision) -> list[str]:
        made = self._enforced if policy.rules.mode == "Enforce" else self._previewed
        return [path for path, goal in made.goals.items() if goal.policy is policy and goal.pod and not goal.container]

    def _pressure_of(self, paths: list[str]) -> int:
        return report.in_steps(max((self.sensor.pressures.get(path, 0) for path in paths), default=0))

    def _begin_terms(self) -> None:
        terms = self._history.terms
        for policy in self._policies:
            if policy.name not in terms or terms[policy.name].revision != policy.revision:
                pressure = self._pressure_of(self._pods_of(policy))
                terms[policy.name] = Term(policy.revision, policy.rules.mode, format_time(time.time()), pressure)

    def _converge(self) -> None:
        if not self._is_read_only:
            self._outcome = self._applier.converge(self._enforced.goals, self.tree, self._incidents.relieved())
            self._history.add("drift_repairs", self._outcome.repairs)
            metrics.DRIFT_REPAIRS.inc(self._outcome.repairs)
        if self._outcome.is_restored:
            self._history.terms = {policy.name: self._history.terms[policy.name] for policy in self._policies}

    def _report(self, orders: Orders) -> None:
        self._history.tallies = self.sensor.tallies()
        self._store.save(self._history)
        pods = {policy.name: self._pods_of(policy) for policy in self._policies}
        scene = report.AgentView(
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
            trouble=orders.trouble,
            roll_calls=orders.roll_calls,
        )
        self.status = report.status_of(scene, self.status, time.time())
