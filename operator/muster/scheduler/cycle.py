"""The scheduler's front door: `apply` changes, then `decide`.

A pass settles the accounts (`ledger`), wakes whom that may help (`wakeups`), mends the plans of runs (`tending`),
gives a turn to each band of waiters that is awake (`order`, `turn`), and lets runs grow into what is left.
"""

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.attempt import Turns
from muster.scheduler.carry import CarriedState
from muster.scheduler.changes import Change, ChangeKind, Gone
from muster.scheduler.config import LocalQueueInfo, NamespaceInfo, SchedulerConfig
from muster.scheduler.decisions import Admit, Decision, Explain, Nominate, Replan
from muster.scheduler.dra.values import DeviceClaim, DeviceClass, DeviceSlice
from muster.scheduler.placement.values import SILENCE, NodeInfo
from muster.scheduler.queue.order import Order
from muster.scheduler.queue.past_use import PastUses
from muster.scheduler.queue.wakeups import Wakeups
from muster.scheduler.quota.ledger import Movement
from muster.scheduler.reasons import Waiting
from muster.scheduler.state import SchedulerState
from muster.scheduler.tending import Tending
from muster.scheduler.workloads import AdmissionInfo, PodInfo, WorkloadInfo

OPERATOR_PASS_BUDGET = 1000  # turns: a few tenths of a second


class Scheduler:
    def __init__(self, policy: SchedulerConfig | None = None) -> None:
        policy = policy or SchedulerConfig()
        self.state = SchedulerState(policy)
        self.workloads: dict[Key, WorkloadInfo] = {}
        self.lines = self.state.lines
        self.past_uses = PastUses(policy.usage_half_life)
        self.turns = Turns(self.state, self._act)
        self.order = Order(self.state, self.turns, self.past_uses)
        self.is_behind = False  # the last pass ran out of budget, so another is due at once
        self._tending = Tending(self.state, self._act)
        self._wakeups = Wakeups(self.state, self.turns.hopes)
        self._decisions: list[Decision] = []
        self._reconfigured = True
        self._relabelled: set[str] = set()

    def apply(self, change: Change) -> None:
        match change:
            case WorkloadInfo():
                self._set_workload(change.key, change)
            case PodInfo():
                self.state.ledger.set_pod(change.uid, change)
            case NodeInfo():
                self._set_node(change.name, change)
            case NamespaceInfo():
                self._set_namespace(change.name, change)
            case DeviceClaim():
                self.state.ledger.set_claim(change.key, change)
            case DeviceSlice():
                self.state.ledger.set_slice(change.name, change)
            case DeviceClass():
                self.state.ledger.set_device_class(change.name, change)
            case Gone():
                self._drop(change)
            case LocalQueueInfo():
                self._set_local_queue(change)
            case _:
                self._reconfigured |= self.state.catalog.put(change)

    def decide(self, now: float) -> list[Decision]:
        """Admits everything that fits. The decisions are in the order in which they must be committed."""
        self.state.now = now
        if self._relabelled:
            self._follow_namespaces()
        if self._reconfigured:
            self._reconfigure()
        self._settle()
        self.lines.ring(now)
        self._wakeups.refresh()
        self.turns.begin_pass(continued=self.is_behind)
        self._tending.begin_pass()
        while True:
            self._tending.mend()
            self.lines.try_gates(self.turns.gates.is_open)
            self.is_behind = bool(self.lines.awake) and self.turns.are_spent
            if self.is_behind:
                break
            if self.lines.awake:
                self.order.serve()
            elif self._tending.may_grow:
                self._tending.grow()
            elif not self._tending.untended:
                break
        decisions, self._decisions = self._decisions, []
        return decisions

    def next_alarm(self) -> float | None:
        """When `decide` has something to do although nothing changes."""
        if self.is_behind:
            return self.state.now
        times = [self._wakeups.next_refresh(), self.lines.next_alarm()]
        return min((time for time in times if time is not None), default=None)

    def waiting(self, key: Key) -> Waiting | None:
        """Why a Workload waits, once a pass has looked at it."""
        band = self.lines.band_of(key)
        return band.waiting if band and key not in band.unexplained else None

    def carry(self, now: float) -> CarriedState:
        runs = self.state.ledger.runs.values()
        leftovers = ((run.key, run.local_queue) for run in runs if not run.workload and run.pods and run.local_queue)
        return CarriedState(self.past_uses.all_as_of(now), tuple(leftovers))

    def resume(self, carry: CarriedState) -> None:
        """Forgets all that neither the changes in force nor `carry` say. The next pass looks at everything anew.

        The journal does this to the live scheduler at each snapshot, and a replay to its own, so the two are alike.
        So any new state that outlasts a pass and can sway a decision is either dropped here or carried.
        """
        ledger = self.state.ledger
        self.past_uses.restore_all(carry.past_uses)
        ledger.changed_local_queues.update(self.state.catalog.local_queues)
        for key, local_queue in carry.leftovers:
            ledger.runs[key].local_queue = local_queue
        for keep in sorted(self.state.keeps.all(), key=lambda keep: keep.waiter.key):
            self.state.keeps.set(keep.waiter.key, keep.waiter)
        self.turns.start_over()
        self.lines.start_over()
        self.is_behind = False
        self._reconfigured = True

    def _drop(self, gone: Gone) -> None:
        match gone.kind:
            case ChangeKind.WORKLOAD:
                self._set_workload(gone.key, None)
            case ChangeKind.POD:
                self.state.ledger.set_pod(gone.key.name, None)
            case ChangeKind.NODE:
                self._set_node(gone.key.name, None)
            case ChangeKind.DEVICE_CLAIM:
                self.state.ledger.set_claim(gone.key, None)
            case ChangeKind.DEVICE_SLICE:
                self.state.ledger.set_slice(gone.key.name, None)
            case ChangeKind.DEVICE_CLASS:
                self.state.ledger.set_device_class(gone.key.name, None)
            case ChangeKind.NAMESPACE:
                self._set_namespace(gone.key.name, None)
            case _:
                if gone.kind is ChangeKind.LOCAL_QUEUE:
                    self.past_uses.forget(gone.key)
                self._reconfigured |= self.state.catalog.drop(gone)

    def _set_workload(self, key: Key, workload: WorkloadInfo | None) -> None:
        if self.workloads.get(key) == workload:
            return
        ledger = self.state.ledger
        waiter = self._file(key, workload)
        ledger.set_workload(key, workload if workload and workload.admission else None)
        if ended := self.state.keeps.set(key, waiter):
            ledger.movement.freed_queues.add(ended.holding.queue)
            ledger.movement.eased_nodes |= ended.nodes
            ledger.movement.room_freed = True
        if workload and workload.nomination and workload.nomination.preempting:
            # What is promised counts as used, so its queue may now be a borrower.
            ledger.movement.rights_changed.add(workload.nomination.admission.queue)

    def _file(self, key: Key, workload: WorkloadInfo | None) -> WorkloadInfo | None:
        """Stores the Workload, and has in a line what of it waits. Returns that."""
        self.lines.release_rivals(key)
        self.lines.remove(key)
        if workload:
            self.workloads[key] = workload
        else:
            del self.workloads[key]
        waiter = workload.remainder() if workload and workload.admission else workload
        if waiter:
            self.lines.add(waiter)
        else:
            self.turns.forget(key)
        return waiter

    def _set_local_queue(self, queue: LocalQueueInfo) -> None:
        if queue.key not in self.state.catalog.local_queues:
            self.past_uses.restore(queue.key, queue.past_use)
            self.state.ledger.changed_local_queues.add(queue.key)
        self._reconfigured |= self.state.catalog.put(replace(queue, past_use=None))

    def _set_node(self, name: str, node: NodeInfo | None) -> None:
        fleet, ledger = self.state.fleet, self.state.ledger
        if fleet.node(name) == node:
            return
        if node:
            fleet.set_node(node)
        else:
            fleet.remove_node(name)
        ledger.suspect(name)
        ledger.set_silent(name, bool(node and any(taint.key in SILENCE for taint in node.taints)))
        ledger.movement.capacity_changed = ledger.movement.room_freed = True

    def _set_namespace(self, name: str, namespace: NamespaceInfo | None) -> None:
        fleet = self.state.fleet
        if fleet.namespace_labels(name) != (dict(namespace.labels) if namespace else None):
            fleet.set_namespace(name, namespace.labels if namespace else None)
            self._relabelled.add(name)

    def _follow_namespaces(self) -> None:
        """Their labels decide which queues admit them, and, where a Pod's rule selects by those, who may sit where."""
        names, self._relabelled = self._relabelled, set()
        self._reconfigured |= self.state.fleet.shuns_by_namespace_labels
        self._tending.retry_wanting()
        for band in self.lines.bands():
            waiter = self.lines.waiters[band.first]
            if waiter.key.namespace in names or any(pod_set.shape.is_social for pod_set in waiter.pod_sets):
                band.usable_queue = band.prospects = None
                self.lines.wake([band])
        self.state.ledger.suspect_all()

    def _reconfigure(self) -> None:
        self._reconfigured = False
        self.state.catalog.rebuild(self.state.ledger.used)
        self.turns.follow_configuration()
        self.lines.regroup()
        self._wakeups.start_over()
        self._tending.untended.update(self.state.ledger.runs)
        self.state.ledger.suspect_all()

    def _act(self, decision: Decision) -> None:
        if isinstance(decision, Admit) and (run := self.workloads[decision.key]).admission:
            self._act(Replan(run.key, run.admission.plus(decision.admission)))
            if run.nomination:
                self._act(Nominate(run.key, None))
            return
        self._decisions.append(decision)
        if isinstance(decision, Explain):
            if not decision.waiting.passes_by_itself:
                self.lines.release_rivals(decision.keys[0])
            return
        before = self.workloads[decision.key]
        after = decision.applied_to(before)
        if isinstance(decision, Admit) and _is_plain(before, decision.admission):
            self._file(decision.key, after)
            self.state.ledger.open_run(after, decision.admission)
        else:
            self._set_workload(decision.key, after)
        self._settle()

    def _settle(self) -> None:
        """Books what has changed, and wakes whom it may help."""
        ledger = self.state.ledger
        for run in ledger.settle():
            self._tending.untended.add(run.key)
        while ledger.changed_local_queues:
            queue = ledger.changed_local_queues.pop()
            if queue in self.state.catalog.local_queues:
                self.past_uses.record(queue, ledger.used_locally.get(queue, {}), self.state.now)
        self.state.keeps.forget()
        moved, ledger.movement = ledger.movement, Movement()
        self.turns.gates.forget(moved.queues_with_other_runs)
        if moved.room_freed or moved.freed_queues:
            self._tending.retry_wanting()
        if moved.capacity_changed or not self.lines.are_all_awake:
            self._wakeups.follow(moved)


def _is_plain(waiter: WorkloadInfo, admission: AdmissionInfo) -> bool:
    """Whether it ends no keep, and needs no upkeep until something else changes: no later plan can spoil its own."""
    if waiter.nomination or waiter.evicting or waiter.avoid:
        return False
    for pod_set, assignment in zip(waiter.pod_sets, admission.assignments, strict=True):
        if assignment.count != pod_set.count or assignment.tier or pod_set.shape.is_social:
            return False
    return True
