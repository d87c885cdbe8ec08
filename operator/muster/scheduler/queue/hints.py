"""The events that a band sleeps until. `wakeups` announces them."""

from collections.abc import Hashable, Sequence

from muster.api.caching import MIB, size_of
from muster.scheduler.candidate import Candidate
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.placement.values import PlacementRequest
from muster.scheduler.queue.events import ClusterEvent
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.reasons import Blocker, NodesShort, RoomKept
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo

_FEW_BYTES = MIB


class Hopes:
    def __init__(self, state: SchedulerState) -> None:
        self._state, self._lines = state, state.lines
        self.capacity_version = 0
        self._ever_fits: dict[tuple[PlacementRequest, ...], bool] = {}
        self._bytes_until_sweep = _FEW_BYTES

    def start_over(self) -> None:
        self._ever_fits.clear()

    def of(self, waiter: WorkloadInfo, queue: ClusterQueueInfo, blockers: Sequence[Blocker]) -> list[Hashable]:
        """The events after which the waiter might fare better."""
        root = self._state.catalog.accounts[queue.name].root
        events: list[Hashable] = [(ClusterEvent.QUOTA_FREED, root), ClusterEvent.CAPACITY_CHANGED]
        kinds = {type(blocker) for blocker in blockers}
        preempts = queue.preemption.is_allowed
        if preempts or waiter.nomination or kinds & {NodesShort, RoomKept}:
            events.append(ClusterEvent.ROOM_FREED)
        if preempts or RoomKept in kinds:
            events.append((ClusterEvent.RIGHTS_CHANGED, root))
        if preempts:
            events.append(ClusterEvent.BEGAN_TO_LEAVE)
        if any(pod_set.shape.affinity or pod_set.shape.spread for pod_set in waiter.pod_sets):
            events.append(ClusterEvent.PODS_ARRIVED)
        return events

    def of_preemptor(self, root: QuotaAccount) -> list[Hashable]:
        events: list[Hashable] = [(ClusterEvent.QUOTA_FREED, root), ClusterEvent.ROOM_FREED]
        events += [ClusterEvent.PODS_ARRIVED, ClusterEvent.CAPACITY_CHANGED]
        if not self._lines.is_crowded:  # The preemptions of others can at most offer it a neater plan.
            events += [(ClusterEvent.RIGHTS_CHANGED, root), ClusterEvent.BEGAN_TO_LEAVE]
        return events

    def behind(self, gates: dict[Hashable, tuple[Hashable, ...]], bids: Sequence[Candidate]) -> list[Hashable]:
        """Behind gates, a change of nodes matters only if it changes which offers could ever work."""
        outdated: list[Hashable] = [*{(ClusterEvent.OUTDATED, events[0]): None for events in gates.values()}]
        if any(pod_set.shape.tiers or pod_set.shape.is_social for pod_set in bids[0].waiter.pod_sets):
            return [ClusterEvent.CAPACITY_CHANGED, *outdated]
        if self._bytes_until_sweep <= 0:
            self._sweep()
        fleet = self._state.fleet
        questions = {fleet.essence(bid.requests): None for bid in bids}
        for question in questions:
            if question not in self._ever_fits:
                self._ever_fits[question] = not fleet.never_fits(question)
                self._bytes_until_sweep -= size_of(question)
        return [
            *((ClusterEvent.CAPACITY_CHANGED, question) for question in questions),
            ClusterEvent.AVERSIONS_CHANGED,
            *outdated,
        ]

    def _sweep(self) -> None:
        """Forgets the questions that nobody sleeps on. Where nodes never change, nothing else would."""
        matters = self._lines.has_sleepers
        self._ever_fits = {
            q: fits for q, fits in self._ever_fits.items() if matters((ClusterEvent.CAPACITY_CHANGED, q))
        }
        self._bytes_until_sweep = max(_FEW_BYTES, size_of(self._ever_fits))

    def follow_capacity(self) -> list[Hashable]:
        """What nodes can ever hold has changed. Returns the events of those sleepers to whom that matters."""
        self.capacity_version += 1
        events: list[Hashable] = [ClusterEvent.CAPACITY_CHANGED]
        for question, fitted in list(self._ever_fits.items()):
            event = ClusterEvent.CAPACITY_CHANGED, question
            if not self._lines.has_sleepers(event) or fitted == bool(self._state.fleet.never_fits(question)):
                del self._ever_fits[question]
                events.append(event)
        return events
