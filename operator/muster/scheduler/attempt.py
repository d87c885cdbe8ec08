"""One attempt to admit a waiting Workload: it is admitted, preempts, is nominated, or is told why it waits."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice, repeat
from math import inf

from muster.api.wire import Key
from muster.scheduler.candidate import AdmissionCandidate
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.decisions import Admit, Decision, Explain, Nominate
from muster.scheduler.placement.node_fit import needs_of
from muster.scheduler.preemption.overdue import nominate_overdue
from muster.scheduler.preemption.victims import PreemptionPlan, evictions
from muster.scheduler.queue.inactive import Needs
from muster.scheduler.queue.pending import Equivalence, EquivalenceClass
from muster.scheduler.queue.prefilter import Prefilter
from muster.scheduler.quota.flavor_assignment import FlavorOptions, FlavorOptionsCache, sizes
from muster.scheduler.quota.ledger import ClusterEvent
from muster.scheduler.quota.runs import surplus_of
from muster.scheduler.quota.tree import Charge
from muster.scheduler.reasons import (
    AwaitingDryRun,
    AwaitingScaleUp,
    AwaitingVictims,
    Behind,
    Blocker,
    EarlierPods,
    Misconfigured,
    NamespaceQuotaShort,
    NodesShort,
    RoomKept,
    Waiting,
)
from muster.scheduler.search import Choice, Search, scale_up
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import NominationInfo, WorkloadInfo

# When one transient reason gives way to another, waiters further back than this keep the old one.
FRESH_REASONS_PER_CLASS = 32
_ROOM = ClusterEvent.FREED | ClusterEvent.CAPACITY
WORK_PER_ATTEMPT = 32  # units of `Ledger.work` that take about as long as one attempt


class Attempts:
    """Tries the first waiter of an equivalence class, and counts attempts against the cycle's budget.

    `act` applies a decision to the state at once, which may move the waiter to another class.
    """

    def __init__(self, state: SchedulerState, act: Callable[[Decision], None]) -> None:
        self._state, self._pending, self._act = state, state.pending, act
        self.prefilter = Prefilter(state)
        self._options = FlavorOptionsCache(state.catalog, state.node_cache.inventory)
        self.decided = 0  # counts the decisions that changed something
        self.capacity_version = 0
        self.made = 0  # in this cycle
        self._work_before = 0
        self._nominated_at: dict[Key, float] = {}  # when a nomination was last looked for, of overdue waiters
        self._moved: set[Key] = set()  # whose nomination was chosen in this cycle

    def run(self, eq_class: EquivalenceClass) -> bool:
        """Returns whether the waiter still waits, and so blocks those behind it in a StrictFIFO queue."""
        waiter = self._pending.waiters[eq_class.first]
        queue = self._queue_or_wait(eq_class, waiter)
        if not queue:
            return False
        run, not_ready = self._state.ledger.runs.get(waiter.key), self._state.ledger.not_ready
        if run and (not waiter.is_remainder or any(pod.occupant.node not in not_ready for pod in surplus_of(run))):
            return self._await_earlier_pods(eq_class, waiter)
        search = self._search(eq_class, waiter, queue)
        if choice := search.best():
            if choice.preemption:
                return self._preempt(eq_class, choice, choice.preemption)
            return self._admit(choice, search)
        by_labels = any(isinstance(each, NodesShort) and each.no_room.depends_on_labels for each in search.blockers)
        if by_labels and self._pending.set_apart(waiter.key, Equivalence.LABELS):
            return False
        viable = self._viable(eq_class, search)
        if not viable:
            return False
        new_nodes = scale_up(search) if queue.autoscales else None
        if isinstance(new_nodes, NominationInfo):
            return self._await_nodes(eq_class, search, new_nodes)
        if self._nominate(waiter, self._overdue_nomination(search, viable)):
            return False
        if not queue.strict and self._backfill(eq_class, search):
            return False
        self._await_capacity(eq_class, search, viable, new_nodes)
        return True

    def _admit(self, choice: Choice, search: Search) -> bool:
        admission, blockers = choice.candidate.admission(choice.plan), search.passed_over(choice)
        passed_over = Waiting(tuple(dict.fromkeys(blockers))) if blockers else None
        self._act(Admit(search.waiter.key, admission, self._state.now, passed_over))
        return False

    def _preempt(self, eq_class: EquivalenceClass, choice: Choice, preemption: PreemptionPlan) -> bool:
        """Evicts the victims and nominates what they free. A later attempt admits the waiter, once they are gone."""
        candidate, waiter = choice.candidate, choice.candidate.waiter
        if preemption.victims and (objection := _objection(waiter, preemption)):
            if isinstance(objection, NamespaceQuotaShort) and self._nominate(waiter, None):
                return False
            eq_class.unexplained.add(waiter.key)  # The dry run is made for whoever is told.
            self._wait(eq_class, Waiting((objection,)), _awaited(waiter, candidate.queue))
            return True
        stays = waiter.key in self._moved and choice.is_promised
        self._moved.add(waiter.key)
        moved = not stays and self._nominate(waiter, NominationInfo(candidate.admission(choice.plan), preempting=True))
        for decision in list(evictions(waiter, preemption)):
            self._act(decision)
        if not moved:
            self._wait(eq_class, Waiting((AwaitingVictims(),)), _ROOM | _spoilers(waiter))
        return not moved

    def _await_capacity(
        self, eq_class: EquivalenceClass, search: Search, viable: list[int], no_scale_up: RoomKept | None
    ) -> None:
        waiter, queue, blockers = search.waiter, search.queue, search.blockers
        # Lead with a flavor that is worth waiting for.
        told = [blockers[index] for index in viable] + [b for index, b in enumerate(blockers) if index not in viable]
        told += search.refused_tiers
        waiting = Waiting(tuple(dict.fromkeys([no_scale_up, *told] if no_scale_up else told)))
        # Quota alone lets it ask for nodes, or have nodes added to its nomination.
        is_quota_enough = queue.autoscales or (waiter.nomination and not waiter.nomination.has_nodes)
        need = Needs.QUOTA if is_quota_enough else Needs.QUOTA_AND_NODES
        needs = [need if index in viable else Needs.OTHER_NODES for index in range(len(blockers))]
        nominable_at = self._nominable_at(waiter, queue)
        times = nominable_at, self._review_at(waiter, queue), search.next_fallback() or inf
        alarm = min((time for time in times if time > self._state.now), default=inf)
        self._wait(eq_class, waiting, _awaited(waiter, queue, blockers), needs, alarm, nominable_at)

    def _await_nodes(self, eq_class: EquivalenceClass, search: Search, nomination: NominationInfo) -> bool:
        if self._nominate(search.waiter, nomination):
            return False
        asked = AwaitingScaleUp(nomination.admission.flavors, nomination.admission.count)
        waiting = Waiting((asked, *dict.fromkeys(search.blockers)))
        self._wait(eq_class, waiting, _awaited(search.waiter, search.queue, search.blockers))
        return True

    def _await_earlier_pods(self, eq_class: EquivalenceClass, waiter: WorkloadInfo) -> bool:
        """They would be taken for the new members, and charged with them as one."""
        if self._pending.set_apart(waiter.key, Equivalence.NONE) or self._nominate(waiter, None):
            return False
        self._wait(eq_class, Waiting((EarlierPods(),)), _ROOM)
        return True

    def hold_behind(self, eq_class: EquivalenceClass) -> None:
        """A StrictFIFO queue is blocked further up. What can never run is still told so."""
        waiter = self._pending.waiters[eq_class.first]
        queue = self._queue_or_wait(eq_class, waiter)
        if queue and self._viable(eq_class, self._search(eq_class, waiter, queue)):
            self._wait(eq_class, Waiting((Behind(queue.name),)), _ROOM, repeat(Needs.FIRST_PLACE))

    def viable_charges(self, eq_class: EquivalenceClass) -> list[Charge] | None:
        """The quota for each way in which a waiter that has none kept could start. None if it never could."""
        waiter = self._pending.waiters[eq_class.first]
        if not isinstance(queue := self.queue_for(eq_class, waiter), ClusterQueueInfo):
            return None
        search = self._search(eq_class, waiter, queue)
        if not (viable := self._viability(eq_class, search)[0]):
            return None
        return [] if waiter.nomination else [search.smallest()[index].charge for index in viable]

    def _search(self, eq_class: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> Search:
        options = self.options_for(eq_class, waiter, queue)
        return Search(self._state, waiter, queue, options, eq_class.sizes, partial(self._may_evict, eq_class))

    def _may_evict(self, eq_class: EquivalenceClass, assignment: int) -> bool:
        own = self._pending.waiters[eq_class.first].nomination
        if own and own.preempting:
            return True
        if not eq_class.rows:
            self._enter_active_beside(eq_class.pending_queue.queue)
        return self.prefilter.may_evict(eq_class, assignment)

    def _enter_active_beside(self, name: str) -> None:
        """The prefilter judges a whole cohort tree at once, so it is given all the new classes of the tree at once."""
        catalog, by_queue = self._state.catalog, self._pending.by_queue
        queues = catalog.accounts_beside(catalog.accounts[name]).keys() & by_queue.keys()
        for eq_class in [each for queue in queues for each in by_queue[queue].active if not each.rows]:
            waiter = self._pending.waiters[eq_class.first]
            if isinstance(queue := self.queue_for(eq_class, waiter), ClusterQueueInfo):
                self.options_for(eq_class, waiter, queue)
                self.prefilter.table.enter(eq_class)
                self._state.ledger.work += WORK_PER_ATTEMPT // 4

    def options_for(self, eq_class: EquivalenceClass, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> FlavorOptions:
        options = eq_class.flavor_options
        if not options or not options.is_current(self._state.node_cache.inventory):
            options = eq_class.flavor_options = self._options.get(waiter, queue)
            eq_class.sizes, eq_class.viability = sizes(waiter, queue), None
            self.prefilter.table.drop(eq_class)
            eq_class.least_charges = [assignment.charge(eq_class.sizes[-1]) for assignment in options.assignments]
        return options

    def usable_queue(self, waiter: WorkloadInfo) -> ClusterQueueInfo | Waiting:
        catalog, local = self._state.catalog, waiter.local_queue_key
        if obstacle := catalog.obstacle(local):
            return Waiting((obstacle,))
        if exclusion := catalog.exclusion(local, self._state.node_cache.namespace_labels(local.namespace) or {}):
            return Waiting((exclusion,))
        name = catalog.local_queues[local].cluster_queue
        if waiter.is_remainder and (held := self._state.ledger.runs[waiter.key].holding.queue) != name:
            return Waiting(
                (Misconfigured(f"it runs in ClusterQueue {held}, and LocalQueue {local.name} now names {name}"),)
            )
        return catalog.queues[name]

    def queue_for(self, eq_class: EquivalenceClass, waiter: WorkloadInfo) -> ClusterQueueInfo | Waiting:
        eq_class.usable_queue = eq_class.usable_queue or self.usable_queue(waiter)
        return eq_class.usable_queue

    def _queue_or_wait(self, eq_class: EquivalenceClass, waiter: WorkloadInfo) -> ClusterQueueInfo | None:
        queue = self.queue_for(eq_class, waiter)
        if isinstance(queue, ClusterQueueInfo):
            return queue
        if not self._nominate(waiter, None):
            self._wait(eq_class, queue, 0)
        return None

    def _viable(self, eq_class: EquivalenceClass, search: Search) -> list[int]:
        """The flavor assignments that could ever work, by index. With none, the class is Rejected."""
        viable, rejection = self._viability(eq_class, search)
        if rejection and not self._nominate(self._pending.waiters[eq_class.first], None):
            self._wait(eq_class, rejection, ClusterEvent.CAPACITY if rejection.rejected else _ROOM)
        return viable

    def _viability(self, eq_class: EquivalenceClass, search: Search) -> tuple[list[int], Waiting | None]:
        if not eq_class.viability or eq_class.viability[0] != self.capacity_version or search.is_cut_short:
            eq_class.viability = (self.capacity_version, *search.viability())
        return eq_class.viability[1:]

    def _nominate(self, waiter: WorkloadInfo, nomination: NominationInfo | None) -> bool:
        if nomination == waiter.nomination:
            return False
        self._act(Nominate(waiter.key, nomination))
        return True

    def _overdue_nomination(self, search: Search, viable: list[int]) -> NominationInfo | None:
        now, waiter, queue, current = self._state.now, search.waiter, search.queue, search.waiter.nomination
        # A run that is under way does not starve, and must not take the one nomination of its queue.
        if queue.reserve_after is None or waiter.is_remainder or now < waiter.waits_since + queue.reserve_after:
            return None
        if current and (current.preempting or current.scale_up):
            current = None
        if not current and self._state.nominations.has_overdue(queue.name):
            return None
        candidates = search.smallest()
        recent = now - self._nominated_at.get(waiter.key, -inf) < _review_period(queue.reserve_after)
        if waiter.key in self._moved and not current:  # It has lost it again, and may not have another yet.
            self._nominated_at[waiter.key] = now
        if waiter.key in self._moved or (recent and (not current or _still_serves(current, candidates))):
            return current
        self._moved.add(waiter.key)
        self._nominated_at[waiter.key] = now
        return nominate_overdue([candidates[index] for index in viable], queue.reserve_after)

    def _nominable_at(self, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> float:
        if queue.reserve_after is None or waiter.is_remainder or waiter.nomination:
            return inf
        again = self._nominated_at.get(waiter.key, -inf) + _review_period(queue.reserve_after)
        return max(waiter.waits_since + queue.reserve_after, again)

    def _review_at(self, waiter: WorkloadInfo, queue: ClusterQueueInfo) -> float:
        """Nodes that are nominated without a date may never come free, so more are added as time passes."""
        current = waiter.nomination
        if queue.reserve_after is None or not current or current.start_by is not None or not current.has_nodes:
            return inf
        since = self._nominated_at.setdefault(waiter.key, self._state.now)
        return since + max(queue.reserve_after, 1.0)

    def _backfill(self, eq_class: EquivalenceClass, search: Search) -> bool:
        """Admits the first of the class that would be done before the nominated capacity is needed."""
        if not eq_class.run_times or not any(isinstance(blocker, RoomKept) for blocker in search.blockers):
            return False
        now = self._state.now
        for date in sorted(set(self._state.nominations.dates()), reverse=True):
            if now + eq_class.run_times[0] > date:
                break
            members = (self._pending.waiters[key] for _, key in eq_class.members if key not in self._state.ledger.runs)
            if waiter := next((w for w in members if w.run_time is not None and now + w.run_time <= date), None):
                shorter = self._search(eq_class, waiter, search.queue)
                if (choice := shorter.best()) and not choice.preemption:
                    self._admit(choice, shorter)
                    return True
        return False

    def _wait(
        self,
        eq_class: EquivalenceClass,
        waiting: Waiting,
        awaits: int,
        needs: Iterable[Needs] = (),
        alarm: float = inf,
        nominable_at: float = inf,
    ) -> None:
        """Gives the class its reason, and deactivates it until one of the events or the alarm."""
        before, keys = eq_class.waiting, eq_class.unexplained
        if before != waiting:
            if before and before.is_transient and waiting.is_transient:
                eq_class.up_to_date = set()
            else:
                eq_class.up_to_date = None
                keys.update(key for _, key in eq_class.members)
        if eq_class.up_to_date is not None:
            keys |= {key for _, key in islice(eq_class.members, FRESH_REASONS_PER_CLASS)} - eq_class.up_to_date
            eq_class.up_to_date |= keys
        eq_class.waiting, eq_class.unexplained = waiting, set()
        eq_class.is_behind = waiting.code == Behind.code
        if keys:
            self._act(Explain(tuple(sorted(keys)), waiting))
        self.prefilter.table.deactivate(eq_class, awaits, needs or repeat(Needs.NOTHING), alarm, nominable_at)

    def begin_cycle(self, *, continued: bool) -> None:
        """A nomination moves once in a cycle at most, or two could chase each other for ever."""
        self.made, self._work_before = 0, self._state.ledger.work
        if not continued:
            self._moved.clear()

    @property
    def are_spent(self) -> bool:
        """Work is counted, never timed, so that a replay stops where the cycle did. One attempt is always allowed."""
        budget = self._state.catalog.policy.pass_budget
        if budget is None or not self.made:
            return False
        return self.made + (self._state.ledger.work - self._work_before) // WORK_PER_ATTEMPT >= budget

    def forget(self, key: Key) -> None:
        self._nominated_at.pop(key, None)

    def follow_configuration(self) -> None:
        self.prefilter = Prefilter(self._state)
        self._options.forget()

    def start_over(self) -> None:
        self._nominated_at.clear()


def _awaited(waiter: WorkloadInfo, queue: ClusterQueueInfo, blockers: Iterable[Blocker] = ()) -> int:
    """The events after which the waiter might fare better."""
    events = _ROOM
    if queue.preemption.is_allowed or any(isinstance(blocker, RoomKept) for blocker in blockers):
        events |= ClusterEvent.VICTIMS
    if any(pod_set.shape.affinity or pod_set.shape.spread for pod_set in waiter.pod_sets):
        events |= ClusterEvent.PODS_ARRIVED
    return events


def _spoilers(preemptor: WorkloadInfo) -> int:
    """The events after which its plan may no longer hold. Runs keep clear of it, unless it has rules about them."""
    return ClusterEvent.PODS_ARRIVED if preemptor.has_inter_pod_rules else ClusterEvent.STRANGERS_ARRIVED


def _objection(waiter: WorkloadInfo, preemption: PreemptionPlan) -> AwaitingDryRun | NamespaceQuotaShort | None:
    """Why the victims might go in vain."""
    if waiter.needs_dry_run:
        return AwaitingDryRun()
    beside = [each.holding for each, _ in preemption.victims if each.workload.key.namespace == waiter.key.namespace]
    for resource, lacking in waiter.namespace_lacks:
        pods = (occupant for holding in beside for occupant in holding.occupants)
        if sum(pod.count * dict(needs_of(pod.shape.demand)).get(resource, 0) for pod in pods) < lacking:
            return NamespaceQuotaShort(resource, lacking)
    return None


def _review_period(reserve_after: float) -> float:
    """An overdue waiter's nomination moves at most this often, since each move is a write."""
    return max(1.0, reserve_after / 4)


def _still_serves(current: NominationInfo, candidates: Sequence[AdmissionCandidate]) -> bool:
    candidate = next((candidate for candidate in candidates if candidate.is_nominated), None)
    return bool(candidate and (current.has_nodes or not candidate.account.admits(candidate.charge)))
