"""One band's turn in a pass: its first waiter starts, preempts, has room kept, or goes to sleep with a reason."""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice
from math import inf

from muster.api.wire import Key
from muster.scheduler.candidate import Candidate
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.decisions import Admit, Decision, Explain, Nominate
from muster.scheduler.placement.openings import needs_of
from muster.scheduler.preemption.evictions import evictions
from muster.scheduler.preemption.overdue import reserve
from muster.scheduler.preemption.planning import PreemptionPlan
from muster.scheduler.queue.events import ClusterEvent
from muster.scheduler.queue.hints import Hopes
from muster.scheduler.queue.pending import EquivalenceClass, Likeness
from muster.scheduler.queue.prefiltering import Gatekeeper
from muster.scheduler.queue.prefilters import Gate, KeepGate
from muster.scheduler.quota.flavor_assignment import FlavorOptions, FlavorOptionsCache, sizes
from muster.scheduler.quota.runs import surplus_of
from muster.scheduler.reasons import (
    AwaitingDryRun,
    AwaitingScaleUp,
    AwaitingVictims,
    Behind,
    Blocker,
    EarlierPods,
    NamespaceQuotaShort,
    NodesShort,
    RoomKept,
    Waiting,
)
from muster.scheduler.scale_up import scale_up
from muster.scheduler.search import Choice, Search
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import NominationInfo, WorkloadInfo

# When one passing reason gives way to another, waiters further back than this keep the old one.
FRESH_REASONS_PER_BAND = 32
SHIFTS_PER_TURN = 32  # that take about as long


class Turns:
    """`act` applies a decision to the state at once, which may move the waiter to another band."""

    def __init__(self, state: SchedulerState, act: Callable[[Decision], None]) -> None:
        self._state, self._lines, self._act = state, state.lines, act
        self.gates = Gatekeeper(state)
        self._menus = FlavorOptionsCache(state.catalog, state.fleet.inventory)
        self.hopes = Hopes(state)
        self.searches = 0
        self._taken = 0
        self._shifts_before = 0
        self._reserved_at: dict[Key, float] = {}
        self._moved: set[Key] = set()
        self._put_off: set[Key] = set()

    def begin_pass(self, *, continued: bool) -> None:
        """Kept room moves once in a pass at most, or two keeps could chase each other for ever."""
        self._taken, self._shifts_before = 0, self._state.ledger.shifts
        if not continued:
            self._moved.clear()
            self._put_off.clear()

    @property
    def are_spent(self) -> bool:
        """Work is counted and never timed, so that a replay stops where the pass did. One turn is always allowed."""
        budget = self._state.catalog.policy.pass_budget
        if budget is None or not self._taken:
            return False
        return self._taken + (self._state.ledger.shifts - self._shifts_before) // SHIFTS_PER_TURN >= budget

    def forget(self, key: Key) -> None:
        self._reserved_at.pop(key, None)

    def follow_configuration(self) -> None:
        self.gates = Gatekeeper(self._state)
        self._menus.forget()

    def start_over(self) -> None:
        self._reserved_at.clear()
        self.hopes.start_over()

    def take(self, band: EquivalenceClass) -> bool:
        """Returns whether the band's first waiter is left standing in the way of those behind it."""
        # A strict line asks its sleepers again in every pass. If they counted, it might never get past them.
        self._taken += band in band.line.awake or bool(band.gates and self.gates.is_any_open(band.gates))
        waiter = self._lines.waiters[band.first]
        queue = self._open_queue(band, waiter)
        if not queue:
            return False
        if self._has_earlier_pods(waiter):
            return self._await_earlier_pods(band, waiter)
        search = self.search(band, waiter, queue)
        self.searches += 1
        if choice := search.best():
            return self._follow(band, choice, search)
        if _singled_out(search) and self._lines.set_apart(waiter.key, Likeness.LABELS):
            return False
        viable = self._viable(band, search)
        if not viable:
            return False
        blockers = search.blockers
        growth = scale_up(waiter, search, band.sizes) if queue.autoscales else None
        if isinstance(growth, NominationInfo):
            return self._await_nodes(band, waiter, queue, growth, blockers)
        if self._nominate(waiter, self._reservation(waiter, queue, search, band, viable)):
            return False
        if not queue.strict and self._backfill(band, queue, search):
            return False
        # Lead with a flavor that is worth waiting for.
        told = [blockers[index] for index in viable] + [b for index, b in enumerate(blockers) if index not in viable]
        told += search.refused_tiers
        waiting = Waiting(tuple(dict.fromkeys([growth, *told] if growth else told)))
        alarms = [time for time in (self._alarm(waiter, queue), search.next_fallback()) if time is not None]
        gates = self._closed_gates(waiter, queue, search, band, viable) if self._lines.is_crowded else None
        if gates:
            hopes = self.hopes.behind(gates, search.bids(band.sizes[-1]))
        else:
            hopes = self.hopes.of(waiter, queue, blockers)
        self._rest(band, waiting, hopes, min(alarms, default=None))
        if gates:
            self._lines.bar(band, gates)
        return True

    def _closed_gates(
        self, waiter: WorkloadInfo, queue: ClusterQueueInfo, search: Search, band: EquivalenceClass, viable: list[int]
    ) -> dict[Hashable, tuple[Hashable, ...]] | None:
        """Gates of which one must open before the waiter can fare better, each with the events that may open it."""
        held = waiter.nomination
        if queue.autoscales or (held and (held.preempting or held.scale_up)):
            return None
        bids = search.bids(band.sizes[-1])
        if held and not _still_serves(held, bids):
            return None
        gates: list[Gate] = []
        if not held and queue.reserve_after is not None and waiter.submitted + queue.reserve_after <= self._state.now:
            gates.append(KeepGate(queue.name))
            if self.gates.is_open(gates[0]):
                return None
        for index in viable:
            if not (closed := self.gates.closed_to(bids[index], band.run_times[0] if band.run_times else None)):
                return None
            gates += closed
        return {gate: self.gates.opened_by(gate) for gate in gates}

    def _await_nodes(
        self,
        band: EquivalenceClass,
        waiter: WorkloadInfo,
        queue: ClusterQueueInfo,
        nomination: NominationInfo,
        blockers: Sequence[Blocker],
    ) -> bool:
        if self._nominate(waiter, nomination):
            return False
        asked = AwaitingScaleUp(nomination.admission.flavors, nomination.admission.count)
        self._rest(band, Waiting((asked, *dict.fromkeys(blockers))), self.hopes.of(waiter, queue, blockers))
        return True

    def _has_earlier_pods(self, waiter: WorkloadInfo) -> bool:
        run, silent = self._state.ledger.runs.get(waiter.key), self._state.ledger.silent
        return bool(
            run and (not waiter.is_remainder or any(pod.occupant.node not in silent for pod in surplus_of(run)))
        )

    def _await_earlier_pods(self, band: EquivalenceClass, waiter: WorkloadInfo) -> bool:
        """They would be taken for the new members, and charged with them as one."""
        if self._lines.set_apart(waiter.key, Likeness.NONE) or self._nominate(waiter, None):
            return False
        self._rest(band, Waiting((EarlierPods(),)), [ClusterEvent.ROOM_FREED])
        return True

    def hold_behind(self, band: EquivalenceClass) -> None:
        """A strict line is blocked further up. What can never run is still told so."""
        waiter = self._lines.waiters[band.first]
        queue = self._open_queue(band, waiter)
        if queue and self._viable(band, self.search(band, waiter, queue)):
            self._rest(band, Waiting((Behind(queue.name),)), [ClusterEvent.CAPACITY_CHANGED])

    def search(self, band: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> Search:
        menu = self.menu(band, waiter, queue)
        return Search(self._state, waiter, queue, menu, band.sizes, self.gates)

    def menu(self, band: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> FlavorOptions:
        if not band.menu or not band.menu.is_current(self._state.fleet.inventory):
            band.menu, band.sizes = self._menus.get(waiter, queue), sizes(waiter, queue)
            band.prospects = None
            band.least_charges = [offer.charge(band.sizes[-1]) for offer in band.menu.offers]
        return band.menu

    def usable_queue(self, waiter: WorkloadInfo) -> ClusterQueueInfo | Waiting:
        catalog, local = self._state.catalog, waiter.local_queue_key
        if obstacle := catalog.obstacle(local):
            return Waiting((obstacle,))
        if exclusion := catalog.exclusion(local, self._state.fleet.namespace_labels(local.namespace) or {}):
            return Waiting((exclusion,))
        return catalog.queues[catalog.local_queues[local].cluster_queue]

    def queue_for(self, band: EquivalenceClass, waiter: WorkloadInfo) -> ClusterQueueInfo | Waiting:
        band.usable_queue = band.usable_queue or self.usable_queue(waiter)
        return band.usable_queue

    def _open_queue(self, band: EquivalenceClass, waiter: WorkloadInfo) -> ClusterQueueInfo | None:
        queue = self.queue_for(band, waiter)
        if isinstance(queue, ClusterQueueInfo):
            return queue
        if not self._nominate(waiter, None):
            self._rest(band, queue, [])
        return None

    def _viable(self, band: EquivalenceClass, search: Search) -> list[int]:
        """The offers that could ever work. With none, the band is Rejected."""
        if not band.prospects or band.prospects[0] != self.hopes.capacity_version:
            band.prospects = (self.hopes.capacity_version, *search.prospects())
        _, viable, rejection = band.prospects
        if rejection and not self._nominate(self._lines.waiters[band.first], None):
            self._rest(band, rejection, [ClusterEvent.CAPACITY_CHANGED])
        return viable

    def _follow(self, band: EquivalenceClass, choice: Choice, search: Search) -> bool:
        waiter, admission = choice.bid.waiter, choice.bid.admission(choice.plan)
        if not choice.clearing:
            blockers = search.passed_over(choice)
            passed_over = Waiting(tuple(dict.fromkeys(blockers))) if blockers else None
            self._act(Admit(waiter.key, admission, self._state.now, passed_over))
            return False
        if choice.clearing.victims and (doubt := _doubt(waiter, choice.clearing)):
            if isinstance(doubt, NamespaceQuotaShort) and self._nominate(waiter, None):
                return False
            band.unexplained.add(waiter.key)  # The dry run is made for whoever is told.
            self._rest(band, Waiting((doubt,)), self.hopes.of(waiter, choice.bid.queue, [doubt]))
            return True
        stays = waiter.key in self._moved and choice.is_promised
        self._moved.add(waiter.key)
        moved = not stays and self._nominate(waiter, NominationInfo(admission, preempting=True))
        for decision in list(evictions(waiter, choice.clearing)):
            self._act(decision)
        if not moved:
            self._rest(band, Waiting((AwaitingVictims(),)), self.hopes.of_preemptor(choice.bid.account.root))
        return not moved

    def _nominate(self, waiter: WorkloadInfo, nomination: NominationInfo | None) -> bool:
        if nomination == waiter.nomination:
            return False
        self._act(Nominate(waiter.key, nomination))
        return True

    def _reservation(
        self, waiter: WorkloadInfo, queue: ClusterQueueInfo, search: Search, band: EquivalenceClass, viable: list[int]
    ) -> NominationInfo | None:
        now, held = self._state.now, waiter.nomination
        # A run that is under way does not starve, and must not take the one reservation of its queue.
        if queue.reserve_after is None or waiter.is_remainder or now < waiter.submitted + queue.reserve_after:
            return None
        if held and (held.preempting or held.scale_up):
            held = None
        if not held and self._state.keeps.has_aged(queue.name):
            return None
        bids = search.bids(band.sizes[-1])
        recent = now - self._reserved_at.get(waiter.key, -inf) < _review_period(queue.reserve_after)
        if waiter.key in self._moved and not held:
            self._put_off.add(waiter.key)
        if waiter.key in self._moved or (held and recent and _still_serves(held, bids)):
            return held
        self._moved.add(waiter.key)
        self._reserved_at[waiter.key] = now
        return reserve([bids[index] for index in viable], queue.reserve_after)

    def _alarm(self, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> float | None:
        if queue.reserve_after is None:
            return None
        overdue = waiter.submitted + queue.reserve_after
        if overdue > self._state.now:
            return overdue
        if waiter.key in self._put_off:
            return self._state.now + _review_period(queue.reserve_after)
        held = waiter.nomination
        if held and held.start_by is None and any(assignment.places for assignment in held.admission.assignments):
            return self._state.now + max(queue.reserve_after, 1.0)
        return None

    def _backfill(self, band: EquivalenceClass, queue: ClusterQueueInfo, search: Search) -> bool:
        """Starts the first of the band that would be done before the kept room is needed."""
        if not band.run_times or not any(isinstance(blocker, RoomKept) for blocker in search.blockers):
            return False
        now = self._state.now
        for date in sorted(set(self._state.keeps.dates()), reverse=True):
            if now + band.run_times[0] > date:
                break
            members = (self._lines.waiters[key] for _, key in band.members if key not in self._state.ledger.runs)
            if waiter := next((w for w in members if w.run_time is not None and now + w.run_time <= date), None):
                shorter = self.search(band, waiter, queue)
                self.searches += 1
                if (choice := shorter.best()) and not choice.clearing:
                    self._follow(band, choice, shorter)
                    return True
        return False

    def _rest(
        self, band: EquivalenceClass, waiting: Waiting, until: list[Hashable], alarm: float | None = None
    ) -> None:
        before, keys = band.waiting, band.unexplained
        if before != waiting:
            if before and before.passes_by_itself and waiting.passes_by_itself:
                band.up_to_date = set()
            else:
                band.up_to_date = None
                keys.update(key for _, key in band.members)
        if band.up_to_date is not None:
            keys |= {key for _, key in islice(band.members, FRESH_REASONS_PER_BAND)} - band.up_to_date
            band.up_to_date |= keys
        band.waiting, band.unexplained = waiting, set()
        if keys:
            self._act(Explain(tuple(sorted(keys)), waiting))
        self._lines.sleep(band, until, alarm)


def _doubt(waiter: WorkloadInfo, clearing: PreemptionPlan) -> AwaitingDryRun | NamespaceQuotaShort | None:
    """Why the victims might go in vain."""
    if waiter.needs_dry_run:
        return AwaitingDryRun()
    beside = [victim.holding for victim, _ in clearing.victims if victim.workload.key.namespace == waiter.key.namespace]
    for resource, lacking in waiter.namespace_lacks:
        pods = (occupant for holding in beside for occupant in holding.occupants)
        if sum(pod.count * dict(needs_of(pod.shape.demand)).get(resource, 0) for pod in pods) < lacking:
            return NamespaceQuotaShort(resource, lacking)
    return None


def _singled_out(search: Search) -> bool:
    return any(isinstance(blocker, NodesShort) and blocker.no_room.depends_on_labels for blocker in search.blockers)


def _review_period(reserve_after: float) -> float:
    """Kept room moves at most this often, since each move is a write."""
    return max(1.0, reserve_after / 4)


def _still_serves(held: NominationInfo, bids: Sequence[Candidate]) -> bool:
    bid = next((bid for bid in bids if bid.is_nominated), None)
    if not bid:
        return False
    keeps_nodes = any(assignment.places for assignment in held.admission.assignments)
    return keeps_nodes or not bid.account.admits(bid.charge)
