"""Prefilters: cheap tests that a waiting Workload must pass before a full attempt can be of any use.

In a large backlog, freed quota or nodes could help thousands of equivalence classes, and help one. So an inactive
class has a failing prefilter for each of its flavor assignments, shared with many other classes, and is attempted only
when one passes. A prefilter that passes promises nothing. One that fails proves that the attempt would fail.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from muster.api.caching import MIB, Memo, cached
from muster.scheduler.candidate import AdmissionCandidate
from muster.scheduler.config import VictimPriorities
from muster.scheduler.placement.allocatable import is_accelerator
from muster.scheduler.placement.node_fit import FitBounds
from muster.scheduler.placement.node_table import Mask
from muster.scheduler.placement.values import PlacementRequest, PodShape, Spanning
from muster.scheduler.preemption.bounds import FlavorResources, PreemptionBounds, PreemptorKey
from muster.scheduler.preemption.nominations import WaiterProfile
from muster.scheduler.queue.events import ClusterEvent
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import FlavorResource


class QuotaPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when the queue has this much free; with a profile, beside the nominations that bind it."""

    queue: str
    fr: FlavorResource
    needed: int
    profile: WaiterProfile | None = None


class NominalQuotaPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when the queue could have this much without borrowing."""

    queue: str
    fr: FlavorResource
    needed: int


class PreemptionQuotaPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when evictions might give the preemptor this much quota."""

    preemptor: PreemptorKey
    needed: int


class NodesPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when this many Pods fit on the nodes. The request's own count is 1, so that all sizes share its answer.

    With a profile, they must fit beside nominations. If `soon`, on the nodes as preemption sees them.
    """

    request: PlacementRequest
    pods: int
    profile: WaiterProfile | None = None
    soon: bool = False


class OwnVictimNodesPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when this many Pods fit in place of the victims in the own queue, or those are not all on `nodes`."""

    request: PlacementRequest
    pods: int
    queue: str
    priority: int
    nodes: tuple[str, ...]


class OwnVictimsPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when a waiter may evict anything in its own queue."""

    queue: str
    priority: int


class NeedsVictimsPrefilter(Struct, frozen=True, cache_hash=True):
    """Passes unless the request would fit with nobody evicted, while an overdue nomination binds the profile.

    A plan without victims may not take that capacity. `plain` is one Pod of the request, which many classes share.
    """

    queue: str
    charge: tuple[tuple[FlavorResource, int], ...]
    request: PlacementRequest
    plain: PlacementRequest
    profile: WaiterProfile


class BothPrefilters(Struct, frozen=True, cache_hash=True):
    """For two that pass alternately, such as quota and nodes. With only one, a class would be retried each time."""

    first: "Prefilter"
    second: "Prefilter"


class NoOverduePrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when the queue has nominated no overdue waiter."""

    queue: str


class LowerOverduePrefilter(Struct, frozen=True, cache_hash=True):
    """Passes when the queue has an overdue nominee of lower priority, which a shared profile overlooks."""

    queue: str
    priority: int


Prefilter = (
    QuotaPrefilter | NominalQuotaPrefilter | PreemptionQuotaPrefilter | NodesPrefilter | OwnVictimNodesPrefilter
    | OwnVictimsPrefilter | NeedsVictimsPrefilter | BothPrefilters | NoOverduePrefilter | LowerOverduePrefilter
)  # fmt: skip
T = TypeVar("T", bound=Hashable)


@cached(32 * MIB)
def _shared(value: T) -> T:
    """One object for equal values, so that a look-up need not compare them field by field."""
    return value


class Prefilters:
    """Picks and evaluates prefilters. Answers hold until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.version = 0
        self._results: Memo[Hashable, bool] = Memo(self._evaluate)
        self.passes: Callable[[Hashable], bool] = self._results.__getitem__
        self._quota: dict[tuple[str, FlavorResource, WaiterProfile | None], int] = {}
        self._bounds_by_profile: dict[tuple[WaiterProfile | None, bool], FitBounds] = {}
        self._bounds_by_rows: dict[bytes, FitBounds] = {}  # by the binding nominations, which profiles share
        self._preemption = PreemptionBounds(state)

    def forget(self, changed_queues: Iterable[str]) -> None:
        self.version += 1
        for answers in (self._results, self._quota, self._bounds_by_profile, self._bounds_by_rows):
            answers.clear()
        self._preemption.forget(changed_queues)

    def any_passes(self, prefilters: Iterable[Hashable]) -> bool:
        return any(map(self.passes, prefilters))

    def failing(self, candidate: AdmissionCandidate, shortest_run: float | None) -> Sequence[Prefilter]:
        """Prefilters that together prove that the candidate can neither start nor preempt. Perhaps none."""
        if not candidate.queue.preemption.is_allowed:
            return self._against_starting(candidate, shortest_run)
        # Only the prefilters against starting know of overdue nominations, so with aging they come first.
        after_preemption = self.against_preemption(candidate)
        if after_preemption and candidate.queue.reserve_after is None:
            return after_preemption
        no_victims, priority = self._against_victims(candidate, shortest_run), candidate.waiter.priority
        if not no_victims or not (prefilters := self._against_starting(candidate, shortest_run)):
            return after_preemption
        queue, scope = candidate.queue.name, candidate.queue.preemption.within_queue
        if scope is VictimPriorities.NEVER or self._state.nominations.has_lower_overdue(queue, priority):
            return [*prefilters, *no_victims]
        return [*prefilters, *no_victims, _shared(LowerOverduePrefilter(queue, priority))]

    def against_evicting(self, candidate: AdmissionCandidate) -> Sequence[Prefilter]:
        """It may evict nobody, so it waits like those of a queue without preemption."""
        queue, priority = candidate.queue.name, candidate.waiter.priority
        if not candidate.requests or self._preemption.has_own_runs(queue, priority):
            return []
        no_reclaim = self.against_reclaiming(candidate)
        return [no_reclaim, _shared(OwnVictimsPrefilter(queue, priority))] if no_reclaim else []

    def _against_victims(self, candidate: AdmissionCandidate, shortest_run: float | None) -> Sequence[Prefilter]:
        """It can evict nobody, or needs to evict nobody."""
        no_victims, queue = self.against_evicting(candidate), candidate.queue.name
        # A gang that may start smaller could need victims to start whole.
        is_whole = candidate.charge and candidate.counts == (candidate.waiter.pod_sets[0].count,)
        if not is_whole or not self._state.nominations.has_overdue(queue):
            return no_victims
        (request,) = candidate.requests
        plain = _shared(replace(request, shape=replace(request.shape, namespace=""), labels=(), count=1))
        profile = _shared(self._state.nominations.profile(candidate.waiter, queue, False, shortest_run))
        need = NeedsVictimsPrefilter(queue, tuple(candidate.charge.items()), request, plain, profile)
        if not no_victims and self.passes(need):
            return []
        if self.passes(own := _shared(OwnVictimsPrefilter(queue, candidate.waiter.priority))):
            return [need]
        if no_victims:
            return [BothPrefilters(no_victims[0], need), own]
        reclaim = _preemption_quota(candidate, _scarcest_first(candidate)[0], tuple(candidate.charge))
        return [BothPrefilters(reclaim, need), own]

    def _against_starting(self, candidate: AdmissionCandidate, shortest_run: float | None) -> Sequence[Prefilter]:
        # A nominee has a profile of its own, and must hear when nodes could be nominated as well as quota.
        if self._state.nominations and not candidate.waiter.nomination:
            return self._against_nominations(candidate, shortest_run)
        if prefilter := self._short_of_quota(candidate, None) or self._short_of_nodes(candidate, None):
            return [prefilter]
        return self._against_nominations(candidate, shortest_run) if self._state.nominations else []

    def against_preemption(self, candidate: AdmissionCandidate) -> Sequence[Prefilter]:
        """Who cannot fit after any allowed eviction cannot fit now either."""
        if prefilter := self._short_after_evicting(candidate, ()):
            return [prefilter]
        if not (no_reclaim := self.against_reclaiming(candidate)):
            return []
        queue, priority, fit_bounds = candidate.queue.name, candidate.waiter.priority, self._fit_bounds(None, soon=True)
        occupants = self._preemption.own_occupants(queue, priority)
        for request, pods in _least_requests(candidate.requests):
            own = fit_bounds.most_pods_instead_of(request, occupants)
            if own + fit_bounds.most_pods(request) < pods:
                nodes = tuple(sorted({occupant.node for occupant in occupants}))
                elsewhere = _shared(NodesPrefilter(request, pods - own, soon=True))
                return [no_reclaim, elsewhere, OwnVictimNodesPrefilter(request, own + 1, queue, priority, nodes)]
        return []

    def against_reclaiming(self, candidate: AdmissionCandidate) -> Prefilter | None:
        return self._short_after_evicting(candidate, tuple(candidate.charge))

    def events_for(self, prefilter: Prefilter) -> tuple[Hashable, ...]:
        """The events after which it may pass. The first also makes the class's reason out of date."""
        accounts = self._state.catalog.accounts
        match prefilter:
            case BothPrefilters():
                first, second = self.events_for(prefilter.first), self.events_for(prefilter.second)
                events = second + first if self.passes(prefilter.first) else first + second
                return tuple(dict.fromkeys(events))
            case NodesPrefilter(soon=True):
                return ClusterEvent.NODE_FREED, ClusterEvent.BEGAN_TO_LEAVE
            case NodesPrefilter(profile=WaiterProfile(lender_in=queue)) if queue:
                return ClusterEvent.NODE_FREED, (ClusterEvent.PREEMPTIBLE_CHANGED, accounts[queue].root)
            case NodesPrefilter():
                return (ClusterEvent.NODE_FREED,)
            case OwnVictimNodesPrefilter():
                freed = ((ClusterEvent.NODE_FREED, node) for node in prefilter.nodes)
                victims_changed = ClusterEvent.PREEMPTIBLE_CHANGED, accounts[prefilter.queue]
                return *freed, ClusterEvent.CAPACITY_CHANGED, victims_changed
            case OwnVictimsPrefilter():
                return ((ClusterEvent.PREEMPTIBLE_CHANGED, accounts[prefilter.queue]),)
            case PreemptionQuotaPrefilter():
                root = accounts[prefilter.preemptor.queue].root
                return (ClusterEvent.QUOTA_FREED, root), (ClusterEvent.PREEMPTIBLE_CHANGED, root)
            case NeedsVictimsPrefilter() | LowerOverduePrefilter():
                root = accounts[prefilter.queue].root
                of_quota = (ClusterEvent.QUOTA_FREED, root), (ClusterEvent.PREEMPTIBLE_CHANGED, root)
                return *of_quota, ClusterEvent.NODE_FREED, ClusterEvent.BEGAN_TO_LEAVE
            case NominalQuotaPrefilter() | NoOverduePrefilter():
                return ((ClusterEvent.QUOTA_FREED, accounts[prefilter.queue]),)
        root = accounts[prefilter.queue].root
        if prefilter.profile and prefilter.profile.lender_in:
            return (ClusterEvent.QUOTA_FREED, root), (ClusterEvent.PREEMPTIBLE_CHANGED, root)
        return ((ClusterEvent.QUOTA_FREED, root),)

    def _against_nominations(self, candidate: AdmissionCandidate, shortest_run: float | None) -> list[Prefilter]:
        queue, frs = candidate.queue.name, _scarcest_first(candidate)
        past_nominal = [_shared(NominalQuotaPrefilter(queue, fr, candidate.charge[fr])) for fr in frs]
        borrowing = [each for each in past_nominal if candidate.account.parent and not self.passes(each)][:1]
        borrows = bool(borrowing or not candidate.account.parent)
        exact = _shared(self._state.nominations.profile(candidate.waiter, queue, borrows, shortest_run))
        quota = self._short_of_quota(candidate, exact)
        if candidate.waiter.nomination:
            rough = (self._short_of_nodes(candidate, profile) for profile in _rounded(exact))
            prefilter = quota or (self._short_of_nodes(candidate, exact) and next(filter(None, rough)))
            return [prefilter, *borrowing] if prefilter else []
        nodes = None if quota else self._short_of_nodes(candidate, exact)
        if not (quota or nodes) or not frs:
            return [nodes, *borrowing] if nodes else []
        representative = self._state.catalog.representatives[queue]
        quota = quota or _shared(QuotaPrefilter(representative, frs[0], candidate.charge[frs[0]], exact))
        nodes = nodes or _shared(NodesPrefilter(*next(_least_requests(candidate.requests)), exact))
        return [_shared(BothPrefilters(quota, nodes)), *borrowing]

    def _short_of_quota(self, candidate: AdmissionCandidate, profile: WaiterProfile | None) -> QuotaPrefilter | None:
        queue = self._state.catalog.representatives[candidate.queue.name]
        for fr in _scarcest_first(candidate):
            if candidate.charge[fr] > self._quota_for(queue, fr, profile):
                return _shared(QuotaPrefilter(queue, fr, candidate.charge[fr], profile))
        return None

    def _short_after_evicting(self, candidate: AdmissionCandidate, reclaiming: FlavorResources) -> Prefilter | None:
        prefilters = (_preemption_quota(candidate, fr, reclaiming) for fr in _scarcest_first(candidate))
        return next(filterfalse(self.passes, prefilters), None)

    def _short_of_nodes(self, candidate: AdmissionCandidate, profile: WaiterProfile | None) -> NodesPrefilter | None:
        prefilters = (_shared(NodesPrefilter(*least, profile)) for least in _least_requests(candidate.requests))
        return next((prefilter for prefilter in prefilters if not self.passes(prefilter)), None)

    def _evaluate(self, prefilter: Hashable) -> bool:
        if isinstance(prefilter, PreemptionQuotaPrefilter):
            return prefilter.needed <= self._preemption.most_quota[prefilter.preemptor]
        if isinstance(prefilter, BothPrefilters):
            return self.passes(prefilter.first) and self.passes(prefilter.second)
        if isinstance(prefilter, QuotaPrefilter):
            return prefilter.needed <= self._quota_for(prefilter.queue, prefilter.fr, prefilter.profile)
        if isinstance(prefilter, NodesPrefilter):
            bounds = self._fit_bounds(prefilter.profile, soon=prefilter.soon)
            return prefilter.pods <= bounds.most_pods(prefilter.request)
        if isinstance(prefilter, OwnVictimNodesPrefilter):
            occupants = self._preemption.own_occupants(prefilter.queue, prefilter.priority)
            if not {occupant.node for occupant in occupants}.issubset(prefilter.nodes):
                return True
            bounds = self._fit_bounds(None, soon=True)
            return prefilter.pods <= bounds.most_pods_instead_of(prefilter.request, occupants)
        if isinstance(prefilter, OwnVictimsPrefilter):
            return self._preemption.has_own_runs(prefilter.queue, prefilter.priority)
        if isinstance(prefilter, NeedsVictimsPrefilter):
            binds = self._state.nominations.binds_for_overdue
            return not (self._fits_soon(prefilter) and binds(prefilter.profile, self._state.now))
        if isinstance(prefilter, NominalQuotaPrefilter):
            return not self._state.catalog.accounts[prefilter.queue].borrows({prefilter.fr: prefilter.needed})
        if isinstance(prefilter, LowerOverduePrefilter):
            return self._state.nominations.has_lower_overdue(prefilter.queue, prefilter.priority)
        assert isinstance(prefilter, NoOverduePrefilter)
        return not self._state.nominations.has_overdue(prefilter.queue)

    def _fits_soon(self, prefilter: NeedsVictimsPrefilter) -> bool:
        """Where resources are the whole truth about a request, `FitBounds` is exact."""
        state, request = self._state, prefilter.request
        return (
            all(needed <= self._preemption.soon_free(prefilter.queue, fr) for fr, needed in prefilter.charge)
            and request.count <= self._fit_bounds(None, soon=True).most_pods(prefilter.plain)
            and state.node_cache.is_simple(request)
            and state.nominations.occupants.is_exact_for([request])
            and state.ledger.leaving_occupants.is_exact_for([request])
        )

    def _quota_for(self, queue: str, fr: FlavorResource, profile: WaiterProfile | None) -> int:
        if (most := self._quota.get((queue, fr, profile))) is None:
            state, account = self._state, self._state.catalog.accounts[queue]
            most = state.nominations.most_quota(profile, account, fr, state.now) if profile else account.free(fr)
            self._quota[queue, fr, profile] = most
        return most

    def _fit_bounds(self, profile: WaiterProfile | None, *, soon: bool) -> FitBounds:
        if not (fit_bounds := self._bounds_by_profile.get((profile, soon))):
            state = self._state
            if profile:
                fit_bounds = self._fit_bounds_beside(state.nominations.rows_binding(profile, state.now))
            else:
                load = state.ledger.leaving_occupants.add_to(state.nominations.preemptors_load(), -1) if soon else {}
                fit_bounds = state.node_cache.fit_bounds(load)
            self._bounds_by_profile[profile, soon] = fit_bounds
        return fit_bounds

    def _fit_bounds_beside(self, rows: Mask) -> FitBounds:
        if (key := rows.tobytes()) not in self._bounds_by_rows:
            load = self._state.nominations.occupants.add_to({}, 1, rows)
            self._bounds_by_rows[key] = self._state.node_cache.fit_bounds(load)
        return self._bounds_by_rows[key]


def _preemption_quota(candidate: AdmissionCandidate, fr: FlavorResource, reclaiming: FlavorResources) -> Prefilter:
    preemptor = _shared(PreemptorKey(candidate.queue.name, fr, candidate.waiter.priority, reclaiming))
    return _shared(PreemptionQuotaPrefilter(preemptor, candidate.charge[fr]))


def _scarcest_first(candidate: AdmissionCandidate) -> list[FlavorResource]:
    """Accelerators are what is scarce, and come in the fewest amounts."""
    return sorted(candidate.charge, key=lambda fr: not is_accelerator(fr[1]))


def _least_requests(requests: Sequence[PlacementRequest]) -> Iterator[tuple[PlacementRequest, int]]:
    """What each PodSet needs at the least, and how often. The smallest request is first: most classes share it."""
    for request in requests:
        shape = request.shape
        accelerators = tuple(need for need in shape.demand if is_accelerator(need[0]))
        for demand in (accelerators, shape.demand) if accelerators else (shape.demand,):
            plain = PodShape("", demand, shape.tolerations, shape.node_selector, shape.node_affinity)
            spanning = Spanning(request.spanning.required)
            one = PlacementRequest(plain, (), 1, request.node_labels, request.tolerations, request.levels, spanning)
            yield _shared(one), request.count


def _rounded(profile: WaiterProfile) -> Iterator[WaiterProfile]:
    """Profiles that fewer nominations bind and more classes share, the roughest first, then the profile itself."""
    for seconds in (4096, 512, 64):
        yield replace(profile, overdue_since=profile.overdue_since // seconds * seconds)
    yield profile
