"""One waiter on one offer at one size: the unit that is tried against quota and nodes."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.placement.values import FilterKind, NoRoom, PlacementRequest, Places
from muster.scheduler.preemption.nominations import Keep
from muster.scheduler.quota.flavor_assignment import Counts, FlavorAssignment
from muster.scheduler.quota.runs import Holding
from muster.scheduler.reasons import Blocker, NodesTooSmall, QuotaShort, QuotaTooSmall, RoomKept, TierWithheld
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import AdmissionInfo, FlavorResource, WorkloadInfo

Plan = tuple[Places, ...]


class Candidate:
    __slots__ = ("_requests", "account", "charge", "counts", "offer", "queue", "scarce", "state", "waiter")

    def __init__(
        self,
        state: SchedulerState,
        waiter: WorkloadInfo,
        queue: ClusterQueueInfo,
        offer: FlavorAssignment,
        counts: Counts,
    ) -> None:
        self.state, self.waiter, self.queue, self.offer, self.counts = state, waiter, queue, offer, counts
        self.account = state.catalog.accounts[queue.name]
        self.charge = offer.charge(counts)
        self.scarce: Collection[FlavorResource] = self.charge
        self._requests: list[PlacementRequest] | None = None

    @property
    def requests(self) -> list[PlacementRequest]:
        if self._requests is None:
            self._requests = self.offer.requests(self.waiter, self.counts)
        return self._requests

    def admission(self, plan: Sequence[Places]) -> AdmissionInfo:
        return self.offer.admission(self.waiter, self.queue.name, self.counts, plan)

    @property
    def is_nominated(self) -> bool:
        nomination = self.waiter.nomination
        if not nomination or nomination.admission.ask != self.waiter.ask:
            return False
        counts = tuple(assignment.count for assignment in nomination.admission.assignments)
        admission = nomination.admission
        return counts == self.counts and admission.queue == self.queue.name and self.offer.made(admission)

    @property
    def may_scale_up(self) -> bool:
        if not self.queue.autoscales or not self.waiter.may_scale_up or not any(self.counts) or self._withheld():
            return False
        return tuple(sorted({flavor for flavor, _ in self.charge})) not in self.waiter.no_scale_up

    def levels_borrowed(self) -> int:
        return self.account.levels_borrowed(self.charge)

    def fits(self) -> bool:
        """Whether quota and nodes would do, whatever is kept for others."""
        return not self._withheld() and self.account.admits(self.charge) and self.state.fleet.fits(self.requests)

    def _withheld(self) -> TierWithheld | None:
        for option in self.offer.options:
            if option.opens_after and self.state.now < self.waiter.submitted + option.opens_after:
                return TierWithheld(self.offer.tier, option.opens_after)
        return None

    def find_scarce(self) -> None:
        """Narrows `scarce` to what is lacking. A queue that borrows only other things has taken nothing from it."""
        short = [meter for meter, needed in self.charge.items() if needed > self.account.free(meter)]
        if 0 < len(short) < len(self.charge):
            plan = self.state.fleet.place(self.requests)
            causes = plan.causes if isinstance(plan, NoRoom) else ()
            lacking = {cause.detail for cause in causes if cause.kind is FilterKind.RESOURCE}
            lacking.update(*(cause.detail.split(" + ") for cause in causes if cause.kind is FilterKind.DEVICE))
            self.scarce = [meter for meter in self.charge if meter in short or meter[1] in lacking]

    def place(self) -> Plan | Blocker:
        """A plan, whatever is kept for others."""
        if short := self._withheld() or self._short_of_quota():
            return short
        plan = self.state.fleet.place(self.requests)
        return self.offer.short_of_nodes(self.waiter, plan) if isinstance(plan, NoRoom) else plan

    def place_now(self) -> Plan | Blocker:
        """A plan that leaves alone what is kept for others."""
        plan = self.place()
        if not isinstance(plan, tuple) or not self.state.keeps:
            return plan
        rivals = self.keeps_against(self.state.keeps.in_tree(self.account.root))
        rivals = [keep for keep in rivals if not self.charge.keys().isdisjoint(keep.holding.charge)]
        if rivals and not self._has_quota_beside(rivals):
            return self._kept(rivals)
        nodes, keeps = {node for places in plan for node, _ in places}, self.state.keeps.all()
        if not _reaches_across_nodes(self.waiter):
            keeps = [keep for keep in keeps if keep.is_social or not nodes.isdisjoint(keep.nodes)]
        if not (in_the_way := self.keeps_against(keeps)):
            return plan
        with self.on_nodes_beside(self.keeps_against()):
            elsewhere = self.state.fleet.place(self.requests)
        return self._kept(in_the_way) if isinstance(elsewhere, NoRoom) else elsewhere

    def keeps_against(self, among: Sequence[Keep] | None = None) -> list[Keep]:
        state = self.state
        if not (keeps := state.keeps.all() if among is None else among):
            return []
        state.ledger.shifts += len(keeps) // 16
        return state.keeps.against(keeps, self.waiter, self.queue.name, self.account.borrows(self.charge), state.now)

    @contextmanager
    def on_nodes_beside(self, keeps: Sequence[Keep], *, once_left: bool = False) -> Iterator[None]:
        """Supposes that the keeps' room is taken, and perhaps that all who are leaving have left. Quota stays."""
        ledger, kept = self.state.ledger, self.state.keeps.room
        if kept.is_exact_for(self.requests) and (not once_left or ledger.leaving_room.is_exact_for(self.requests)):
            load = kept.add_to({}, 1, kept.rows_of(keep.waiter.key for keep in keeps)) if keeps else {}
            with self.state.fleet.bearing(ledger.leaving_room.add_to(load, -1) if once_left else load):
                yield
        else:
            leaving = [each.room for each in ledger.soon_free()] if once_left else []
            with ledger.supposing(without=leaving, plus=[keep.holding.room for keep in keeps if keep.nodes]):
                yield

    def _has_quota_beside(self, keeps: Sequence[Keep]) -> bool:
        state, account, own = self.state, self.account, self.waiter.nomination
        if not (own and (own.preempting or own.scale_up)):
            stance = state.keeps.stance(self.waiter, account.name, account.borrows(self.charge), self.waiter.run_time)
            if any(n > state.keeps.most_quota(stance, account, meter, state.now) for meter, n in self.charge.items()):
                return False
        with state.ledger.supposing_quota(account.root, plus=map(self._binding_part, keeps)):
            return account.admits(self.charge)

    def _binding_part(self, keep: Keep) -> Holding:
        """Quota for every preemptor is there once all victims are gone, so none waits for the victims of a lesser."""
        own, other = self.waiter, keep.waiter
        goes_first = (-own.priority, own.submitted, own.key) < (-other.priority, other.submitted, other.key)
        if goes_first and own.nomination and own.nomination.preempting and self.is_nominated:
            return replace(keep.holding, charge={})
        return keep.holding

    def _competes_for_quota(self, keep: Keep) -> bool:
        account = self.state.catalog.accounts.get(keep.holding.queue)
        return bool(account and account.root is self.account.root and self.charge.keys() & keep.holding.charge.keys())

    def quota_kept(self, keeps: Sequence[Keep]) -> RoomKept:
        return self._kept([keep for keep in keeps if self._competes_for_quota(keep)])

    def _kept(self, keeps: Sequence[Keep]) -> RoomKept:
        times = [keep.nomination.start_by for keep in keeps]
        until = min(time for time in times if time is not None) if None not in times else None
        preempting, scaling = any(k.nomination.preempting for k in keeps), any(k.nomination.scale_up for k in keeps)
        return RoomKept(self.offer.flavors, preempting, until, scaling, self.offer.tier)

    def _short_of_quota(self) -> QuotaShort | None:
        account = self.account
        if account.admits(self.charge):
            return None
        for meter, needed in self.charge.items():
            if needed > (free := account.free(meter)):
                most = account.most(meter)
                borrows = most > account.nominal[meter]
                return QuotaShort(account.name, *meter, needed, max(free, 0), most, borrows, self.offer.tier)
        return None

    def impossibility(self) -> QuotaTooSmall | NodesTooSmall | None:
        """Why no wait or eviction could help, if so."""
        for meter, needed in self.charge.items():
            if needed > (most := self.account.most(meter)):
                return QuotaTooSmall(self.account.name, *meter, needed, most, self.offer.tier)
        if not self.may_scale_up and (no_room := self.state.fleet.never_fits(self.requests)):
            return NodesTooSmall(self.offer.short_of_nodes(self.waiter, no_room))
        return None


def _reaches_across_nodes(waiter: WorkloadInfo) -> bool:
    """Rules about other Pods can make two plans clash that share no node."""
    return any(pod_set.shape.is_social for pod_set in waiter.pod_sets)
