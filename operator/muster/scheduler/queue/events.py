"""The cluster events after which a Workload that did not fit is tried again, like kube-scheduler's queueing hints."""

from collections.abc import Hashable, Sequence
from enum import IntEnum, auto

from muster.api.caching import MIB, size_of
from muster.scheduler.candidate import AdmissionCandidate
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.placement.values import PlacementRequest
from muster.scheduler.queue.pending import PrefilterEvents
from muster.scheduler.quota.ledger import LedgerChanges
from muster.scheduler.quota.tree import QuotaAccount
from muster.scheduler.reasons import Blocker, NodesShort, RoomKept
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo


class ClusterEvent(IntEnum):
    """Some are announced in a pair too: those about quota with the queue's account and with its root, NODE_FREED with
    the node, and CAPACITY_CHANGED with requests that could now fit, or no longer could.
    """

    QUOTA_FREED = auto()
    PREEMPTIBLE_CHANGED = auto()
    NODE_FREED = auto()
    BEGAN_TO_LEAVE = auto()
    PODS_ARRIVED = auto()
    CAPACITY_CHANGED = auto()
    ANTI_AFFINITY_CHANGED = auto()  # a permanent Pod with an anti-affinity came or went
    OUTDATED = auto()  # never announced: paired with another event, it refreshes the reasons of prefiltered classes


_FEW_BYTES = MIB


class QueueingHints:
    """Picks the events that a class which did not fit waits for."""

    def __init__(self, state: SchedulerState) -> None:
        self._state, self._pending = state, state.pending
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
            events.append(ClusterEvent.NODE_FREED)
        if preempts or RoomKept in kinds:
            events.append((ClusterEvent.PREEMPTIBLE_CHANGED, root))
        if preempts:
            events.append(ClusterEvent.BEGAN_TO_LEAVE)
        if any(pod_set.shape.affinity or pod_set.shape.spread for pod_set in waiter.pod_sets):
            events.append(ClusterEvent.PODS_ARRIVED)
        return events

    def of_preemptor(self, root: QuotaAccount) -> list[Hashable]:
        events: list[Hashable] = [(ClusterEvent.QUOTA_FREED, root), ClusterEvent.NODE_FREED]
        events += [ClusterEvent.PODS_ARRIVED, ClusterEvent.CAPACITY_CHANGED]
        if not self._pending.is_large_backlog:  # The preemptions of others can at most offer it a neater plan.
            events += [(ClusterEvent.PREEMPTIBLE_CHANGED, root), ClusterEvent.BEGAN_TO_LEAVE]
        return events

    def with_prefilters(self, prefilters: PrefilterEvents, candidates: Sequence[AdmissionCandidate]) -> list[Hashable]:
        """For a class with prefilters, a change of nodes matters only if it changes which flavors could ever work."""
        outdated: list[Hashable] = [*{(ClusterEvent.OUTDATED, events[0]): None for events in prefilters.values()}]
        if any(pod_set.shape.tiers or pod_set.shape.has_inter_pod_rules for pod_set in candidates[0].waiter.pod_sets):
            return [ClusterEvent.CAPACITY_CHANGED, *outdated]
        if self._bytes_until_sweep <= 0:
            self._sweep()
        node_cache = self._state.node_cache
        questions = {node_cache.canonical(candidate.requests): None for candidate in candidates}
        for question in questions:
            if question not in self._ever_fits:
                self._ever_fits[question] = not node_cache.never_fits(question)
                self._bytes_until_sweep -= size_of(question)
        of_capacity = [(ClusterEvent.CAPACITY_CHANGED, question) for question in questions]
        return [*of_capacity, ClusterEvent.ANTI_AFFINITY_CHANGED, *outdated]

    def _sweep(self) -> None:
        """Forgets the requests that no class waits on. Where nodes never change, nothing else would."""
        awaited, event = self._pending.is_awaited, ClusterEvent.CAPACITY_CHANGED
        self._ever_fits = {question: fits for question, fits in self._ever_fits.items() if awaited((event, question))}
        self._bytes_until_sweep = max(_FEW_BYTES, size_of(self._ever_fits))

    def follow_capacity(self) -> list[Hashable]:
        """What nodes can ever hold has changed. Returns the events of the classes to which that matters."""
        self.capacity_version += 1
        events: list[Hashable] = [ClusterEvent.CAPACITY_CHANGED]
        for question, fitted in list(self._ever_fits.items()):
            event = ClusterEvent.CAPACITY_CHANGED, question
            if not self._pending.is_awaited(event) or fitted == bool(self._state.node_cache.never_fits(question)):
                del self._ever_fits[question]
                events.append(event)
        return events


class Requeuer:
    """Announces changes in the ledger as events: at once to those they may help, and later to refresh reasons."""

    def __init__(self, state: SchedulerState, hints: QueueingHints) -> None:
        self._state, self._pending, self._hints = state, state.pending, hints
        self._refresh_at: dict[Hashable, float] = {}
        self._stale_before: dict[Hashable, int] = {}

    def start_over(self) -> None:
        self._refresh_at.clear()
        self._stale_before.clear()

    def next_refresh(self) -> float | None:
        return min(self._refresh_at.values(), default=None)

    def follow(self, changes: LedgerChanges) -> None:
        accounts = self._state.catalog.accounts
        for event, queues in (
            (ClusterEvent.QUOTA_FREED, changes.freed_queues),
            (ClusterEvent.PREEMPTIBLE_CHANGED, changes.preemptible_changed),
        ):
            for name in queues & accounts.keys():
                self._pending.announce((event, accounts[name]))
            for root in {accounts[name].root for name in queues & accounts.keys() if accounts[name].parent}:
                self._pending.announce((event, root))
        for node in changes.freed_nodes:
            self._pending.announce((ClusterEvent.NODE_FREED, node))
        if changes.began_to_leave:
            self._pending.announce(ClusterEvent.BEGAN_TO_LEAVE)
        if changes.capacity_changed:
            for change in self._hints.follow_capacity():
                self._pending.announce(change)
        if changes.anti_affinity_changed:
            self._pending.announce(ClusterEvent.ANTI_AFFINITY_CHANGED)
        if changes.node_freed:
            self._pending.announce(ClusterEvent.NODE_FREED)
        if changes.pods_arrived:
            self._pending.announce(ClusterEvent.PODS_ARRIVED)
            self._refresh_soon(ClusterEvent.NODE_FREED)
        if changes.pods_arrived or changes.node_freed:
            self._refresh_soon((ClusterEvent.OUTDATED, ClusterEvent.NODE_FREED))
        for name in (changes.freed_queues | changes.charged_queues) & accounts.keys():
            self._refresh_soon((ClusterEvent.OUTDATED, (ClusterEvent.QUOTA_FREED, accounts[name].root)))
        for name in changes.charged_queues & accounts.keys():
            self._refresh_soon((ClusterEvent.QUOTA_FREED, accounts[name].root))

    def refresh(self) -> None:
        """Activates the classes whose reasons are due for a refresh."""
        now, delay = self._state.now, self._state.catalog.policy.refresh_after or 0.0
        due = (event for event, time in self._refresh_at.items() if time <= now)
        # All are picked before any is activated, because the events are in no fixed order.
        for event, (classes, has_more) in {e: self._pending.stalest(e, self._stale_before[e]) for e in due}.items():
            self._pending.activate(classes)
            if has_more:
                self._refresh_at[event] = now + delay
            else:
                del self._refresh_at[event], self._stale_before[event]

    def _refresh_soon(self, event: Hashable) -> None:
        delay = self._state.catalog.policy.refresh_after
        if delay is not None and self._pending.is_awaited(event):
            self._refresh_at.setdefault(event, self._state.now + delay)
            self._stale_before[event] = self._pending.ticket()
