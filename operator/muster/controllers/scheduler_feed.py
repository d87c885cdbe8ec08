"""Where the cluster meets the scheduler. It does no I/O, so the operator and `muster explain` both use it."""

import logging
from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush

from msgspec.structs import replace

from muster.api.cluster_queue import ClusterQueueSpec
from muster.api.duration import parse_duration
from muster.api.wire import Key
from muster.cache.cohort_moves import CohortMoves
from muster.cache.counts import WorkloadCounts
from muster.cache.objects import Cache
from muster.cache.pending_decisions import Shrinks
from muster.cache.view import WorkloadView
from muster.controllers.dra.metrics import DeviceCounts
from muster.controllers.workload.time_limits import overrun_date
from muster.controllers.workload_info import workload_info
from muster.scheduler.changes import Change, ChangeKind, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Admit, Commitment, Decision, Evict, Explain, Nominate, Replan
from muster.scheduler.reasons import Preempted
from muster.scheduler.workloads import AdmissionInfo, WorkloadInfo

log = logging.getLogger(__name__)

MOST_UNFED_ON_STANDBY = 500
LOWEST_PRIORITY = -(2**31)
_DEFAULTS = ClusterQueueSpec()


class SchedulerFeed:
    """`on_change` is called when a pass is due; with a key, when that Workload's case has changed too."""

    def __init__(
        self,
        policy: SchedulerConfig,
        on_change: Callable[[Key | None], None] = lambda _: None,
        scheduler: Scheduler | None = None,
    ) -> None:
        self.scheduler = scheduler or Scheduler(policy)
        self.cache = Cache(self._tell, self.touch, self.node_labels)
        self.cache.devices.all_nodes = self.scheduler.state.node_cache.nodes
        self.cache.overrun_date = partial(overrun_date, self.scheduler)
        self.shrinks = Shrinks(self.cache, self.scheduler)
        self.cohort_moves = CohortMoves(self.cache.config, self.scheduler)
        self.tally = WorkloadCounts()
        self.device_tally = DeviceCounts()
        self.makes_dry_runs = False  # Without an API server to ask, every template is taken as it is.
        self.unfed: dict[Key, None] = {}
        self._on_change = on_change
        self._alarms = Alarms()

    def node_labels(self, name: str) -> dict[str, str]:
        node = self.scheduler.state.node_cache.node(name)
        return dict(node.labels) if node else {}

    def next_alarm(self) -> float | None:
        """When a pass has something to do although nothing changes."""
        return min(
            (time for time in (self.scheduler.next_alarm(), self._alarms.next()) if time is not None), default=None
        )

    def _tell(self, change: Change) -> None:
        self.scheduler.apply(change)
        self._on_change(None)

    def touch(self, key: Key) -> None:
        self.unfed[key] = None
        self._on_change(key)

    def stand_by(self) -> None:
        """Forgets what has changed, so that a standby does not keep every Workload that has come and gone.

        Every Workload must be touched before the next pass.
        """
        if len(self.unfed) >= MOST_UNFED_ON_STANDBY:
            self.unfed.clear()
            self.scheduler.state.ledger.settle()
            self.scheduler.state.ledger.take_rechecks()

    def update(self, now: float, most: int | None = None) -> None:
        """Tells the scheduler of the Workloads that have changed."""
        self.unfed |= dict.fromkeys(self._alarms.ring(now))
        for _ in range(len(self.unfed) if most is None else min(most, len(self.unfed))):
            key, _ = self.unfed.popitem()
            try:
                view = self.cache.view(key, now)
                workload = workload_info(view, vetted=self.makes_dry_runs) if view else None
                self.tally.count(key, view, workload)
                self.device_tally.observe(key, view, workload)
                self.cache.config.registry.observe(key, view)
                self._alarms.set(key, view.alarm if view else None)
            except Exception:
                # The scheduler keeps what it knew of this one, and the others go on.
                log.exception("Cannot read a Workload", extra={"key": str(key)})
                continue
            workload = workload or self._ownerless(key, view)
            if workload != self.scheduler.workloads.get(key):
                self.scheduler.apply(workload or Gone(ChangeKind.WORKLOAD, key))

    def _ownerless(self, key: Key, view: WorkloadView | None) -> WorkloadInfo | None:
        """Stands in for a job that is gone or has ended, so that the Pods that it has left running can be evicted."""
        if (view and view.job and not view.job.outcome) or not (queue := self.cache.queue_of_running(key)):
            return None
        known = self.scheduler.workloads.get(key)
        local_queue = view.request.spec.queue if view else known.local_queue if known else ""
        admission = AdmissionInfo(queue, (), "")
        workload = WorkloadInfo(key, local_queue, (), LOWEST_PRIORITY, admission=admission, released=True, started=True)
        return replace(workload, evicting=any(isinstance(c, Evict) for c in self.cache.local(key).commitments))

    def is_awaited(self, key: Key) -> bool:
        """Whether anybody waits in the run's cohort tree, or has room kept on its nodes."""
        state = self.scheduler.state
        if not (run := state.ledger.runs.get(key)):
            return False
        account, nodes = state.catalog.accounts.get(run.holding.queue), {each.node for each in run.holding.occupants}
        if account and any(map(state.pending.has_waiters, state.catalog.queues_beside(account))):
            return True
        return any(keep.nodes & nodes for keep in state.nominations.all())

    def most_grace(self, key: Key) -> int:
        run = self.scheduler.state.ledger.runs.get(key)
        queue = self.cache.config.cluster_queues.get(run.holding.queue) if run else None
        # With no grace at all, a Pod would be removed while it may still run.
        return max(1, int(parse_duration((queue.spec if queue else _DEFAULTS).max_grace_period)))

    def decide(self, now: float) -> list[Decision]:
        """Runs a pass, and files each commitment with its Workload until it is written."""
        self.update(now)
        self.cohort_moves.follow()
        decisions = self.scheduler.decide(now)
        for decision in decisions:
            if not isinstance(decision, Explain):
                self._file(decision)
        return decisions

    def next_commitment(self, key: Key) -> Commitment | None:
        """A victim waits until the room that it frees is on record as kept, in case this process dies."""
        memory = self.cache.local_states.get(key)
        commitment = memory.commitments[0] if memory and memory.commitments else None
        if memory and commitment and (preemptor := preemptor_of(commitment)):
            newcomer = self.scheduler.workloads.get(preemptor)
            if isinstance(commitment, Evict) and not memory.is_committing and not (newcomer and newcomer.nomination):
                del memory.commitments[0]  # the newcomer has meanwhile found other room, or left
                self.touch(key)
                return None
            if self.has_unwritten_nomination(preemptor):
                return None
        if memory and commitment and not memory.is_committing and self.shrinks.holds_up(commitment):
            return None
        return commitment

    def has_unwritten_nomination(self, key: Key) -> bool:
        memory = self.cache.local_states.get(key)
        return bool(memory and any(isinstance(commitment, Nominate) for commitment in memory.commitments))

    def _file(self, commitment: Commitment) -> None:
        """A plan or a nomination that nobody has tried to write is dropped for the one that replaces it.

        An eviction does not replace a shrink: others may have been given the difference.
        """
        memory = self.cache.local(commitment.key)
        unsent = memory.commitments[memory.is_committing :]
        follows_shrink = isinstance(commitment, Evict) and commitment.key in self.shrinks
        if unsent and _replaces(commitment, unsent[-1]) and not follows_shrink:
            memory.commitments.pop()
        memory.commitments.append(commitment)
        self.shrinks.note(commitment)


def _replaces(later: Commitment, earlier: Commitment) -> bool:
    if not isinstance(earlier, Replan | Nominate) or preemptor_of(earlier):
        return False
    return isinstance(later, Admit | Evict) or type(later) is type(earlier)


def preemptor_of(commitment: Commitment) -> Key | None:
    if isinstance(commitment, Evict) and isinstance(commitment.reason, Preempted):
        return commitment.reason.by
    return commitment.preempted.by if isinstance(commitment, Replan) and commitment.preempted else None


class Alarms:
    def __init__(self) -> None:
        self._times: dict[Key, float] = {}
        self._heap: list[tuple[float, Key]] = []

    def set(self, key: Key, time: float | None) -> None:
        if time is None:
            self._times.pop(key, None)
        elif self._times.get(key) != time:
            self._times[key] = time
            heappush(self._heap, (time, key))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = sorted((time, key) for key, time in self._times.items())

    def next(self) -> float | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def ring(self, now: float) -> list[Key]:
        due = []
        while (time := self.next()) is not None and time <= now:
            due.append(key := heappop(self._heap)[1])
            del self._times[key]
        return due
