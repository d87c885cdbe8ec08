"""Turns what has moved in the ledger into events: at once for those it may help, and later to refresh reasons."""

from collections.abc import Hashable

from muster.scheduler.queue.events import ClusterEvent
from muster.scheduler.queue.hints import Hopes
from muster.scheduler.quota.ledger import Movement
from muster.scheduler.state import SchedulerState


class Wakeups:
    def __init__(self, state: SchedulerState, hopes: Hopes) -> None:
        self._state, self._lines, self._hopes = state, state.lines, hopes
        self._refresh_at: dict[Hashable, float] = {}
        self._stale_before: dict[Hashable, int] = {}

    def start_over(self) -> None:
        self._refresh_at.clear()
        self._stale_before.clear()

    def next_refresh(self) -> float | None:
        return min(self._refresh_at.values(), default=None)

    def follow(self, moved: Movement) -> None:
        accounts = self._state.catalog.accounts
        for event, queues in (
            (ClusterEvent.QUOTA_FREED, moved.freed_queues),
            (ClusterEvent.RIGHTS_CHANGED, moved.rights_changed),
        ):
            for name in queues & accounts.keys():
                self._lines.announce((event, accounts[name]))
            for root in {accounts[name].root for name in queues & accounts.keys() if accounts[name].parent}:
                self._lines.announce((event, root))
        for node in moved.eased_nodes:
            self._lines.announce((ClusterEvent.ROOM_FREED, node))
        if moved.began_to_leave:
            self._lines.announce(ClusterEvent.BEGAN_TO_LEAVE)
        if moved.capacity_changed:
            for change in self._hopes.follow_capacity():
                self._lines.announce(change)
        if moved.aversions_changed:
            self._lines.announce(ClusterEvent.AVERSIONS_CHANGED)
        if moved.room_freed:
            self._lines.announce(ClusterEvent.ROOM_FREED)
        if moved.pods_arrived:
            self._lines.announce(ClusterEvent.PODS_ARRIVED)
            self._refresh_soon(ClusterEvent.ROOM_FREED)
        if moved.pods_arrived or moved.room_freed:
            self._refresh_soon((ClusterEvent.OUTDATED, ClusterEvent.ROOM_FREED))
        for name in (moved.freed_queues | moved.charged_queues) & accounts.keys():
            self._refresh_soon((ClusterEvent.OUTDATED, (ClusterEvent.QUOTA_FREED, accounts[name].root)))
        for name in moved.charged_queues & accounts.keys():
            self._refresh_soon((ClusterEvent.QUOTA_FREED, accounts[name].root))

    def refresh(self) -> None:
        """Wakes those whose reasons are due to catch up."""
        now, delay = self._state.now, self._state.catalog.policy.refresh_after or 0.0
        due = (event for event, time in self._refresh_at.items() if time <= now)
        # All are picked before any is woken, because the events are in no fixed order.
        for event, (bands, has_more) in {e: self._lines.stalest(e, self._stale_before[e]) for e in due}.items():
            self._lines.wake(bands)
            if has_more:
                self._refresh_at[event] = now + delay
            else:
                del self._refresh_at[event], self._stale_before[event]

    def _refresh_soon(self, event: Hashable) -> None:
        delay = self._state.catalog.policy.refresh_after
        if delay is not None and self._lines.has_sleepers(event):
            self._refresh_at.setdefault(event, self._state.now + delay)
            self._stale_before[event] = self._lines.ticket()
