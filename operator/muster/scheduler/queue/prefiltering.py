"""Finds the gates that hold a bid back, says whether each is open, and names the events that may open it."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import filterfalse
from typing import TypeVar

from msgspec.structs import replace

from muster.api.caching import MIB, cached
from muster.scheduler.candidate import Candidate
from muster.scheduler.config import PreemptionScope
from muster.scheduler.memo import Memo
from muster.scheduler.placement.arrays import Mask
from muster.scheduler.placement.outlook import FitBounds
from muster.scheduler.placement.room import is_accelerator
from muster.scheduler.placement.values import PlacementRequest, PodShape, Spanning
from muster.scheduler.preemption.bounds import Claimant, Meters, Rights
from muster.scheduler.preemption.nominations import Stance
from muster.scheduler.queue.events import ClusterEvent
from muster.scheduler.queue.prefilters import (
    BothGates,
    EvictionGate,
    Gate,
    KeepGate,
    LesserKeepGate,
    NeedGate,
    NominalGate,
    OwnRoomGate,
    OwnRunsGate,
    QuotaGate,
    RoomGate,
)
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import FlavorResource

T = TypeVar("T", bound=Hashable)


@cached(32 * MIB)
def _shared(value: T) -> T:
    """One object for equal values, so that a look-up need not compare them field by field."""
    return value


class Gatekeeper:
    """Answers hold until `forget`, and must not be asked for inside a what-if."""

    def __init__(self, state: SchedulerState) -> None:
        self._state = state
        self.version = 0
        self._open: Memo[Hashable, bool] = Memo(self._judge)
        self.is_open: Callable[[Hashable], bool] = self._open.__getitem__
        self._quota: dict[tuple[str, FlavorResource, Stance | None], int] = {}
        self._outlooks: dict[tuple[Stance | None, bool], FitBounds] = {}
        self._alike: dict[bytes, FitBounds] = {}  # by the keeps that bind, which many stances have in common
        self._rights = Rights(state)

    def forget(self, changed_queues: Iterable[str]) -> None:
        self.version += 1
        for answers in (self._open, self._quota, self._outlooks, self._alike):
            answers.clear()
        self._rights.forget(changed_queues)

    def is_any_open(self, gates: Iterable[Hashable]) -> bool:
        return any(map(self.is_open, gates))

    def closed_to(self, bid: Candidate, shortest_run: float | None) -> Sequence[Gate]:
        """Gates that together keep the bid, and those like it, from starting and from preempting. Perhaps none."""
        if not bid.queue.preemption.is_allowed:
            return self._against_starting(bid, shortest_run)
        # Only the gates against starting know of room that is kept for the overdue, so with aging they come first.
        lawful = self.against_preemption(bid)
        if lawful and bid.queue.reserve_after is None:
            return lawful
        powerless, priority = self._against_victims(bid, shortest_run), bid.waiter.priority
        if not powerless or not (gates := self._against_starting(bid, shortest_run)):
            return lawful
        if bid.queue.preemption.within_queue is PreemptionScope.NEVER or self._state.keeps.has_lesser(
            bid.queue.name, priority
        ):
            return [*gates, *powerless]
        return [*gates, *powerless, _shared(LesserKeepGate(bid.queue.name, priority))]

    def against_evicting(self, bid: Candidate) -> Sequence[Gate]:
        """It has no right against anybody, so it waits like those of a queue without preemption."""
        queue, priority = bid.queue.name, bid.waiter.priority
        if not bid.requests or self._rights.has_own_runs(queue, priority):
            return []
        no_right = self.against_reclaiming(bid)
        return [no_right, _shared(OwnRunsGate(queue, priority))] if no_right else []

    def _against_victims(self, bid: Candidate, shortest_run: float | None) -> Sequence[Gate]:
        """It can evict nobody, or needs to evict nobody."""
        powerless, queue = self.against_evicting(bid), bid.queue.name
        # A gang that may start smaller could need victims to start whole.
        if not bid.charge or not self._state.keeps.has_aged(queue) or bid.counts != (bid.waiter.pod_sets[0].count,):
            return powerless
        (request,) = bid.requests
        plain = _shared(replace(request, shape=replace(request.shape, namespace=""), labels=(), count=1))
        stance = _shared(self._state.keeps.stance(bid.waiter, queue, False, shortest_run))
        need = NeedGate(queue, tuple(bid.charge.items()), request, plain, stance)
        if not powerless and self.is_open(need):
            return []
        if self.is_open(own := _shared(OwnRunsGate(queue, bid.waiter.priority))):
            return [need]
        right = powerless[0] if powerless else _eviction_gate(bid, _scarcest_first(bid)[0], tuple(bid.charge))
        return [BothGates(right, need), own]

    def _against_starting(self, bid: Candidate, shortest_run: float | None) -> Sequence[Gate]:
        # One for whom room is kept has a stance of its own, and must hear when it could keep nodes as well as quota.
        if self._state.keeps and not bid.waiter.nomination:
            return self._kept_from(bid, shortest_run)
        if gate := self._short_of_quota(bid, None) or self._short_of_room(bid, None):
            return [gate]
        return self._kept_from(bid, shortest_run) if self._state.keeps else []

    def against_preemption(self, bid: Candidate) -> Sequence[Gate]:
        """Who cannot fit after any lawful eviction cannot fit now either."""
        if gate := self._short_after_evicting(bid, ()):
            return [gate]
        if not (no_right := self.against_reclaiming(bid)):
            return []
        queue, priority, outlook = bid.queue.name, bid.waiter.priority, self._outlook(None, soon=True)
        occupants = self._rights.own_occupants(queue, priority)
        for request, pods in _plainly(bid.requests):
            own = outlook.most_pods_instead_of(request, occupants)
            if own + outlook.most_pods(request) < pods:
                nodes = tuple(sorted({occupant.node for occupant in occupants}))
                elsewhere = _shared(RoomGate(request, pods - own, soon=True))
                return [no_right, elsewhere, OwnRoomGate(request, own + 1, queue, priority, nodes)]
        return []

    def against_reclaiming(self, bid: Candidate) -> Gate | None:
        return self._short_after_evicting(bid, tuple(bid.charge))

    def opened_by(self, gate: Gate) -> tuple[Hashable, ...]:
        """The first is what dates the reason of a band behind the gate."""
        accounts = self._state.catalog.accounts
        match gate:
            case BothGates():
                first, second = self.opened_by(gate.first), self.opened_by(gate.second)
                events = second + first if self.is_open(gate.first) else first + second
                return tuple(dict.fromkeys(events))
            case RoomGate(soon=True):
                return ClusterEvent.ROOM_FREED, ClusterEvent.BEGAN_TO_LEAVE
            case RoomGate(stance=Stance(lender_in=queue)) if queue:
                return ClusterEvent.ROOM_FREED, (ClusterEvent.RIGHTS_CHANGED, accounts[queue].root)
            case RoomGate():
                return (ClusterEvent.ROOM_FREED,)
            case OwnRoomGate():
                eased = ((ClusterEvent.ROOM_FREED, node) for node in gate.nodes)
                return *eased, ClusterEvent.CAPACITY_CHANGED, (ClusterEvent.RIGHTS_CHANGED, accounts[gate.queue])
            case OwnRunsGate():
                return ((ClusterEvent.RIGHTS_CHANGED, accounts[gate.queue]),)
            case EvictionGate():
                root = accounts[gate.claimant.queue].root
                return (ClusterEvent.QUOTA_FREED, root), (ClusterEvent.RIGHTS_CHANGED, root)
            case NeedGate() | LesserKeepGate():
                root = accounts[gate.queue].root
                return (
                    (ClusterEvent.QUOTA_FREED, root),
                    (ClusterEvent.RIGHTS_CHANGED, root),
                    ClusterEvent.ROOM_FREED,
                    ClusterEvent.BEGAN_TO_LEAVE,
                )
            case NominalGate() | KeepGate():
                return ((ClusterEvent.QUOTA_FREED, accounts[gate.queue]),)
        root = accounts[gate.queue].root
        if gate.stance and gate.stance.lender_in:
            return (ClusterEvent.QUOTA_FREED, root), (ClusterEvent.RIGHTS_CHANGED, root)
        return ((ClusterEvent.QUOTA_FREED, root),)

    def _kept_from(self, bid: Candidate, shortest_run: float | None) -> list[Gate]:
        queue, meters = bid.queue.name, _scarcest_first(bid)
        past_nominal = [_shared(NominalGate(queue, meter, bid.charge[meter])) for meter in meters]
        borrowing = [gate for gate in past_nominal if bid.account.parent and not self.is_open(gate)][:1]
        borrows = bool(borrowing or not bid.account.parent)
        exact = _shared(self._state.keeps.stance(bid.waiter, queue, borrows, shortest_run))
        quota = self._short_of_quota(bid, exact)
        if bid.waiter.nomination:
            rough = (self._short_of_room(bid, stance) for stance in _rounded(exact))
            gate = quota or (self._short_of_room(bid, exact) and next(filter(None, rough)))
            return [gate, *borrowing] if gate else []
        room = None if quota else self._short_of_room(bid, exact)
        if not (quota or room) or not meters:
            return [room, *borrowing] if room else []
        stand_in = self._state.catalog.stand_ins[queue]
        quota = quota or _shared(QuotaGate(stand_in, meters[0], bid.charge[meters[0]], exact))
        room = room or _shared(RoomGate(*next(_plainly(bid.requests)), exact))
        return [_shared(BothGates(quota, room)), *borrowing]

    def _short_of_quota(self, bid: Candidate, stance: Stance | None) -> QuotaGate | None:
        queue = self._state.catalog.stand_ins[bid.queue.name]
        for meter in _scarcest_first(bid):
            if bid.charge[meter] > self._quota_for(queue, meter, stance):
                return _shared(QuotaGate(queue, meter, bid.charge[meter], stance))
        return None

    def _short_after_evicting(self, bid: Candidate, reclaiming: Meters) -> Gate | None:
        gates = (_eviction_gate(bid, meter, reclaiming) for meter in _scarcest_first(bid))
        return next(filterfalse(self.is_open, gates), None)

    def _short_of_room(self, bid: Candidate, stance: Stance | None) -> RoomGate | None:
        gates = (_shared(RoomGate(request, pods, stance)) for request, pods in _plainly(bid.requests))
        return next((gate for gate in gates if not self.is_open(gate)), None)

    def _judge(self, gate: Hashable) -> bool:
        if isinstance(gate, EvictionGate):
            return gate.needed <= self._rights.most_quota[gate.claimant]
        if isinstance(gate, BothGates):
            return self.is_open(gate.first) and self.is_open(gate.second)
        if isinstance(gate, QuotaGate):
            return gate.needed <= self._quota_for(gate.queue, gate.meter, gate.stance)
        if isinstance(gate, RoomGate):
            return gate.pods <= self._outlook(gate.stance, soon=gate.soon).most_pods(gate.request)
        if isinstance(gate, OwnRoomGate):
            occupants = self._rights.own_occupants(gate.queue, gate.priority)
            if not {occupant.node for occupant in occupants}.issubset(gate.nodes):
                return True
            return gate.pods <= self._outlook(None, soon=True).most_pods_instead_of(gate.request, occupants)
        if isinstance(gate, OwnRunsGate):
            return self._rights.has_own_runs(gate.queue, gate.priority)
        if isinstance(gate, NeedGate):
            return not (self._fits_soon(gate) and self._state.keeps.binds_for_overdue(gate.stance, self._state.now))
        if isinstance(gate, NominalGate):
            return not self._state.catalog.accounts[gate.queue].borrows({gate.meter: gate.needed})
        if isinstance(gate, LesserKeepGate):
            return self._state.keeps.has_lesser(gate.queue, gate.priority)
        assert isinstance(gate, KeepGate)
        return not self._state.keeps.has_aged(gate.queue)

    def _fits_soon(self, gate: NeedGate) -> bool:
        """Where resources are the whole truth about a request, the outlook is no mere bound."""
        state, request = self._state, gate.request
        return (
            all(needed <= self._rights.soon_free(gate.queue, meter) for meter, needed in gate.charge)
            and request.count <= self._outlook(None, soon=True).most_pods(gate.plain)
            and state.fleet.is_simple(request)
            and state.keeps.room.is_exact_for([request])
            and state.ledger.leaving_room.is_exact_for([request])
        )

    def _quota_for(self, queue: str, meter: FlavorResource, stance: Stance | None) -> int:
        if (most := self._quota.get((queue, meter, stance))) is None:
            state, account = self._state, self._state.catalog.accounts[queue]
            most = state.keeps.most_quota(stance, account, meter, state.now) if stance else account.free(meter)
            self._quota[queue, meter, stance] = most
        return most

    def _outlook(self, stance: Stance | None, *, soon: bool) -> FitBounds:
        if not (outlook := self._outlooks.get((stance, soon))):
            state = self._state
            if stance:
                outlook = self._outlook_beside(state.keeps.rows_binding(stance, state.now))
            else:
                load = state.ledger.leaving_room.add_to(state.keeps.promised_room(), -1) if soon else {}
                outlook = state.fleet.outlook(load)
            self._outlooks[stance, soon] = outlook
        return outlook

    def _outlook_beside(self, kept: Mask) -> FitBounds:
        if (key := kept.tobytes()) not in self._alike:
            self._alike[key] = self._state.fleet.outlook(self._state.keeps.room.add_to({}, 1, kept))
        return self._alike[key]


def _eviction_gate(bid: Candidate, meter: FlavorResource, reclaiming: Meters) -> EvictionGate:
    claimant = _shared(Claimant(bid.queue.name, meter, bid.waiter.priority, reclaiming))
    return _shared(EvictionGate(claimant, bid.charge[meter]))


def _scarcest_first(bid: Candidate) -> list[FlavorResource]:
    """Accelerators are what is scarce, and come in the fewest amounts."""
    return sorted(bid.charge, key=lambda meter: not is_accelerator(meter[1]))


def _plainly(requests: Sequence[PlacementRequest]) -> Iterator[tuple[PlacementRequest, int]]:
    """What each PodSet needs at the least, and how often. That which asks least is first, since most bands share it."""
    for request in requests:
        shape = request.shape
        accelerators = tuple(need for need in shape.demand if is_accelerator(need[0]))
        for demand in (accelerators, shape.demand) if accelerators else (shape.demand,):
            plain = PodShape("", demand, shape.tolerations, shape.node_selector, shape.node_affinity)
            spanning = Spanning(request.spanning.required)
            one = PlacementRequest(plain, (), 1, request.node_labels, request.tolerations, request.levels, spanning)
            yield _shared(one), request.count


def _rounded(stance: Stance) -> Iterator[Stance]:
    """Stances that fewer keeps bind and more bands share, the roughest first, and then the stance itself."""
    for seconds in (4096, 512, 64):
        yield replace(stance, overdue_since=stance.overdue_since // seconds * seconds)
    yield stance
