"""The search for the best way to start one waiter: over sizes, then flavors, evicting only where that is allowed."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import takewhile

from muster.scheduler.candidate import Candidate, Plan
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.preemption.planning import PreemptionPlan, clear_room
from muster.scheduler.queue.prefiltering import Gatekeeper
from muster.scheduler.quota.flavor_assignment import Counts, FlavorOptions
from muster.scheduler.reasons import Blocker, FlavorUnfit, Grounds, Waiting, tier_of
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo


@dataclass(frozen=True, slots=True)
class Choice:
    """It starts now, or after a `clearing`."""

    bid: Candidate
    plan: Plan
    levels_borrowed: int
    clearing: PreemptionPlan | None = None

    @property
    def is_promised(self) -> bool:
        """It evicts nobody, on terms for which the waiter has preempted already."""
        nomination = self.bid.waiter.nomination
        return bool(nomination and nomination.preempting and self.bid.is_nominated and self.harm == 1)

    @property
    def harm(self) -> int:
        if not self.clearing:
            return 0
        rights = {right for _, right in self.clearing.victims}
        return 1 + bool(rights) + (Grounds.IN_QUEUE in rights)


class Search:
    def __init__(
        self,
        state: SchedulerState,
        waiter: WorkloadInfo,
        queue: ClusterQueueInfo,
        menu: FlavorOptions,
        sizes: list[Counts],
        gates: Gatekeeper | None = None,
    ) -> None:
        self._gates = gates
        self._state, self._waiter, self._queue, self._menu, self._sizes = state, waiter, queue, menu, sizes
        self._bids: dict[Counts, list[Candidate]] = {}
        self.blockers: list[Blocker] = []

    def bids(self, counts: Counts) -> list[Candidate]:
        if counts not in self._bids:
            state, waiter, queue = self._state, self._waiter, self._queue
            self._bids[counts] = [Candidate(state, waiter, queue, offer, counts) for offer in self._menu.offers]
        return self._bids[counts]

    @property
    def refused_tiers(self) -> list[Blocker]:
        return [refusal for refusal in self._menu.refusals if tier_of(refusal)]

    def passed_over(self, choice: Choice) -> list[Blocker]:
        """What stood in the way of other offers, without the tiers that are worse anyway."""
        if not choice.bid.offer.tier:
            return [*self._barred_before(choice), *self.blockers]
        worse: set[str] = set()
        for pod_set, option in zip(self._waiter.pod_sets, choice.bid.offer.options, strict=True):
            if option.tier:
                names = [tier.name for tier in pod_set.shape.tiers]
                worse.update(names[names.index(option.tier.name) + 1 :])
        return [blocker for blocker in (*self.refused_tiers, *self.blockers) if tier_of(blocker) not in worse]

    def _barred_before(self, choice: Choice) -> list[Blocker]:
        """Better flavors that a check rules out."""
        if not self._waiter.barred_flavors:
            return []
        taken = set(choice.bid.offer.flavors)
        groups = (group.flavors for group in self._queue.groups if taken.intersection(group.flavors))
        better = {name for flavors in groups for name in takewhile(lambda name: name not in taken, flavors)}
        barred = better.intersection(self._waiter.barred_flavors)
        return [each for each in self._menu.refusals if isinstance(each, FlavorUnfit) and each.flavor in barred]

    def next_fallback(self) -> float | None:
        """When it has waited long enough to try another tier."""
        times = (self._waiter.submitted + seconds for seconds in self._menu.opens_after)
        return next((time for time in times if time > self._state.now), None)

    def best(self) -> Choice | None:
        """A gang: whole if at all possible, else as large as fits, else as small as it may be with evictions."""
        full, least = self._sizes[0], self._sizes[-1]
        if promised := self._promised():
            # Its right to evict was judged at the promised size, so anything more is left to growth.
            # Where evicting is preferred, the other flavors were turned down before the victims were chosen.
            may_switch = promised.bid.counts == full and not self._evicts_early
            other = self._choose(full, evict=False) if may_switch else None
            # Borrowing on other terms would let its victims evict it in their turn.
            return other if other and not other.levels_borrowed else self._fit(promised.bid) or promised
        if self._waiter.grows_in_line:
            first = self._choose(least, evict=True)
            return first and self._widest(first)
        if (choice := self._choose(full, evict=True)) or full == least:
            return choice
        if not self._choose(least, evict=False):
            return self._choose(least, evict=True)
        index = bisect_left(self._sizes, True, key=lambda counts: self._choose(counts, evict=False) is not None)
        return self._choose(self._sizes[index], evict=False)

    def _widest(self, first: Choice) -> Choice:
        """As many Pods as can go the way of the first, borrowing no further. The rest have a turn of their own."""
        blockers, self.blockers = self.blockers, []
        found = {len(self._sizes) - 1: first}

        def goes(index: int) -> bool:
            most = self._waiter.preempts_for
            if first.clearing and most is not None and sum(self._sizes[index]) > most:
                return False
            bid = Candidate(self._state, self._waiter, self._queue, first.bid.offer, self._sizes[index])
            choice = self._evict(bid) if first.clearing else self._fit(bid)
            if choice and choice.levels_borrowed <= first.levels_borrowed:
                found[index] = choice
            return index in found

        if len(self._sizes) > 1 and not goes(0):
            bisect_left(range(len(self._sizes) - 1), True, 1, key=goes)
        self.blockers = blockers
        return found[min(found)]

    @property
    def _evicts_early(self) -> bool:
        return self._queue.fungibility.stops_at_preemption or self._queue.fungibility.prefers_preemption

    def _promised(self) -> Choice | None:
        """A preemptor whose victims still free enough takes no more."""
        nomination = self._waiter.nomination
        if not nomination or not nomination.preempting:
            return None
        counts = tuple(assignment.count for assignment in nomination.admission.assignments)
        bid = next((bid for bid in self.bids(counts) if bid.is_nominated), None) if counts in self._sizes else None
        clearing = clear_room(bid, evict=False) if bid else None
        return Choice(bid, clearing.plan, clearing.levels_borrowed, clearing) if bid and clearing else None

    def _choose(self, counts: Counts, *, evict: bool) -> Choice | None:
        self.blockers = []
        bids, taste = self.bids(counts), self._queue.fungibility
        evict = evict and self._queue.preemption.is_allowed and self._waiter.may_preempt
        evict_early = evict and self._evicts_early
        found: list[Choice] = []
        for bid in bids:
            if choice := self._fit(bid) or (self._evict(bid) if evict_early else None):
                borrowing_will_do = taste.stops_at_borrowing or not choice.levels_borrowed
                if borrowing_will_do and (taste.stops_at_preemption or not choice.clearing):
                    return choice
                found.append(choice)
        if evict and not evict_early and not found:
            found = [choice for bid in bids if (choice := self._evict(bid))]
        if taste.prefers_preemption:
            return min(found, key=lambda choice: (choice.levels_borrowed, choice.harm), default=None)
        return min(found, key=lambda choice: (choice.harm, choice.levels_borrowed), default=None)

    def _fit(self, bid: Candidate) -> Choice | None:
        plan = bid.place_now()
        if isinstance(plan, tuple):
            return Choice(bid, plan, bid.levels_borrowed())
        self.blockers.append(plan)
        return None

    def _evict(self, bid: Candidate) -> Choice | None:
        held = self._waiter.nomination
        gates = None if held and held.preempting else self._gates
        if gates and (gates.against_evicting(bid) or gates.against_preemption(bid)):
            return None
        clearing = clear_room(bid, may_reclaim=not (gates and gates.against_reclaiming(bid)))
        if not clearing:
            return None
        # Evicting nobody earns no claim on room that is kept for another.
        if not clearing.victims and any(not keep.nomination.preempting for keep in bid.keeps_against()):
            return None
        return Choice(bid, clearing.plan, clearing.levels_borrowed, clearing)

    def prospects(self) -> tuple[list[int], Waiting | None]:
        """Which offers could ever work, by index; and if none could, the rejection."""
        verdicts = [bid.impossibility() for bid in self.bids(self._sizes[-1])]
        if viable := [index for index, verdict in enumerate(verdicts) if not verdict]:
            return viable, None
        blockers = dict.fromkeys([*filter(None, verdicts), *self._menu.refusals])
        return [], Waiting(tuple(blockers), rejected=True)
