"""The search for the best way to start one waiter: over sizes, then flavors, evicting only where that is allowed."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import takewhile

from muster.scheduler.candidate import Candidate, Plan
from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.preemption.victims import PreemptionPlan, choose_victims
from muster.scheduler.queue.prefilters import Prefilters
from muster.scheduler.quota.flavor_assignment import Counts, FlavorOptions
from muster.scheduler.reasons import Blocker, FlavorUnfit, PreemptionReason, Waiting, tier_of
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import WorkloadInfo


@dataclass(frozen=True, slots=True)
class Choice:
    """It starts now, or after a `clearing`."""

    candidate: Candidate
    plan: Plan
    levels_borrowed: int
    preemption: PreemptionPlan | None = None

    @property
    def is_promised(self) -> bool:
        """It evicts nobody, on terms for which the waiter has preempted already."""
        nomination = self.candidate.waiter.nomination
        return bool(nomination and nomination.preempting and self.candidate.is_nominated and self.harm == 1)

    @property
    def harm(self) -> int:
        if not self.preemption:
            return 0
        reasons = {reason for _, reason in self.preemption.victims}
        return 1 + bool(reasons) + (PreemptionReason.IN_QUEUE in reasons)


class Search:
    def __init__(
        self,
        state: SchedulerState,
        waiter: WorkloadInfo,
        queue: ClusterQueueInfo,
        flavor_options: FlavorOptions,
        sizes: list[Counts],
        prefilters: Prefilters | None = None,
    ) -> None:
        self._prefilters = prefilters
        self._state, self._waiter, self._queue, self._flavor_options, self._sizes = (
            state,
            waiter,
            queue,
            flavor_options,
            sizes,
        )
        self._candidates: dict[Counts, list[Candidate]] = {}
        self.blockers: list[Blocker] = []

    def candidates(self, counts: Counts) -> list[Candidate]:
        if counts not in self._candidates:
            state, waiter, queue = self._state, self._waiter, self._queue
            self._candidates[counts] = [
                Candidate(state, waiter, queue, flavor_assignment, counts)
                for flavor_assignment in self._flavor_options.assignments
            ]
        return self._candidates[counts]

    @property
    def refused_tiers(self) -> list[Blocker]:
        return [refusal for refusal in self._flavor_options.refusals if tier_of(refusal)]

    def passed_over(self, choice: Choice) -> list[Blocker]:
        """What stood in the way of other offers, without the tiers that are worse anyway."""
        if not choice.candidate.flavor_assignment.tier:
            return [*self._barred_before(choice), *self.blockers]
        worse: set[str] = set()
        for pod_set, option in zip(self._waiter.pod_sets, choice.candidate.flavor_assignment.options, strict=True):
            if option.tier:
                names = [tier.name for tier in pod_set.shape.tiers]
                worse.update(names[names.index(option.tier.name) + 1 :])
        return [blocker for blocker in (*self.refused_tiers, *self.blockers) if tier_of(blocker) not in worse]

    def _barred_before(self, choice: Choice) -> list[Blocker]:
        """Better flavors that a check rules out."""
        if not self._waiter.barred_flavors:
            return []
        taken = set(choice.candidate.flavor_assignment.flavors)
        groups = (group.flavors for group in self._queue.groups if taken.intersection(group.flavors))
        better = {name for flavors in groups for name in takewhile(lambda name: name not in taken, flavors)}
        barred = better.intersection(self._waiter.barred_flavors)
        return [
            each for each in self._flavor_options.refusals if isinstance(each, FlavorUnfit) and each.flavor in barred
        ]

    def next_fallback(self) -> float | None:
        """When it has waited long enough to try another tier."""
        times = (self._waiter.submitted + seconds for seconds in self._flavor_options.opens_after)
        return next((time for time in times if time > self._state.now), None)

    def best(self) -> Choice | None:
        """A gang: whole if at all possible, else as large as fits, else as small as it may be with evictions."""
        full, least = self._sizes[0], self._sizes[-1]
        if promised := self._promised():
            # Its right to evict was judged at the promised size, so anything more is left to growth.
            # Where evicting is preferred, the other flavors were turned down before the victims were chosen.
            may_switch = promised.candidate.counts == full and not self._evicts_early
            other = self._choose(full, evict=False) if may_switch else None
            # Borrowing on other terms would let its victims evict it in their turn.
            return other if other and not other.levels_borrowed else self._fit(promised.candidate) or promised
        if self._waiter.grows_via_queue:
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
            if first.preemption and most is not None and sum(self._sizes[index]) > most:
                return False
            candidate = Candidate(
                self._state, self._waiter, self._queue, first.candidate.flavor_assignment, self._sizes[index]
            )
            choice = self._evict(candidate) if first.preemption else self._fit(candidate)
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
        candidate = (
            next((candidate for candidate in self.candidates(counts) if candidate.is_nominated), None)
            if counts in self._sizes
            else None
        )
        preemption = choose_victims(candidate, evict=False) if candidate else None
        return (
            Choice(candidate, preemption.plan, preemption.levels_borrowed, preemption)
            if candidate and preemption
            else None
        )

    def _choose(self, counts: Counts, *, evict: bool) -> Choice | None:
        self.blockers = []
        candidates, fungibility = self.candidates(counts), self._queue.fungibility
        evict = evict and self._queue.preemption.is_allowed and self._waiter.may_preempt
        evict_early = evict and self._evicts_early
        found: list[Choice] = []
        for candidate in candidates:
            if choice := self._fit(candidate) or (self._evict(candidate) if evict_early else None):
                borrowing_will_do = fungibility.stops_at_borrowing or not choice.levels_borrowed
                if borrowing_will_do and (fungibility.stops_at_preemption or not choice.preemption):
                    return choice
                found.append(choice)
        if evict and not evict_early and not found:
            found = [choice for candidate in candidates if (choice := self._evict(candidate))]
        if fungibility.prefers_preemption:
            return min(found, key=lambda choice: (choice.levels_borrowed, choice.harm), default=None)
        return min(found, key=lambda choice: (choice.harm, choice.levels_borrowed), default=None)

    def _fit(self, candidate: Candidate) -> Choice | None:
        plan = candidate.place_now()
        if isinstance(plan, tuple):
            return Choice(candidate, plan, candidate.levels_borrowed())
        self.blockers.append(plan)
        return None

    def _evict(self, candidate: Candidate) -> Choice | None:
        held = self._waiter.nomination
        prefilters = None if held and held.preempting else self._prefilters
        if prefilters and (prefilters.against_evicting(candidate) or prefilters.against_preemption(candidate)):
            return None
        preemption = choose_victims(
            candidate, may_reclaim=not (prefilters and prefilters.against_reclaiming(candidate))
        )
        if not preemption:
            return None
        # Evicting nobody earns no claim on room that is kept for another.
        if not preemption.victims and any(
            not nominee.nomination.preempting for nominee in candidate.nominees_against()
        ):
            return None
        return Choice(candidate, preemption.plan, preemption.levels_borrowed, preemption)

    def viability(self) -> tuple[list[int], Waiting | None]:
        """Which offers could ever work, by index; and if none could, the rejection."""
        verdicts = [candidate.impossibility() for candidate in self.candidates(self._sizes[-1])]
        if viable := [index for index, verdict in enumerate(verdicts) if not verdict]:
            return viable, None
        blockers = dict.fromkeys([*filter(None, verdicts), *self._flavor_options.refusals])
        return [], Waiting(tuple(blockers), rejected=True)
