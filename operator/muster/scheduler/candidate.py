"""One way to admit a waiting Workload (a flavor assignment and a size), and whether it fits quota and nodes."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.placement.values import FilterKind, NoRoom, PlacementRequest, Places
from muster.scheduler.preemption.nominations import Nominee
from muster.scheduler.quota.flavor_assignment import Counts, FlavorAssignment
from muster.scheduler.quota.runs import Holding
from muster.scheduler.reasons import Blocker, NodesTooSmall, QuotaShort, QuotaTooSmall, RoomKept, TierWithheld
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import AdmissionInfo, FlavorResource, WorkloadInfo

Plan = tuple[Places, ...]


class AdmissionCandidate:
    """A waiter with one flavor assignment and one number of Pods for each PodSet. `charge` is the quota it needs."""

    __slots__ = ("_requests", "account", "charge", "counts", "flavor_assignment", "queue", "scarce", "state", "waiter")

    def __init__(
        self,
        state: SchedulerState,
        waiter: WorkloadInfo,
        queue: ClusterQueueInfo,
        flavor_assignment: FlavorAssignment,
        counts: Counts,
    ) -> None:
        self.state, self.waiter, self.queue = state, waiter, queue
        self.flavor_assignment, self.counts = flavor_assignment, counts
        self.account = state.catalog.accounts[queue.name]
        self.charge = flavor_assignment.charge(counts)
        self.scarce: Collection[FlavorResource] = self.charge
        self._requests: list[PlacementRequest] | None = None

    @property
    def requests(self) -> list[PlacementRequest]:
        if self._requests is None:
            self._requests = self.flavor_assignment.requests(self.waiter, self.counts)
        return self._requests

    def admission(self, plan: Sequence[Places]) -> AdmissionInfo:
        return self.flavor_assignment.admission(self.waiter, self.queue.name, self.counts, plan)

    @property
    def is_nominated(self) -> bool:
        nomination = self.waiter.nomination
        if not nomination or nomination.admission.ask != self.waiter.ask:
            return False
        held = nomination.admission
        return held.counts == self.counts and held.queue == self.queue.name and self.flavor_assignment.made(held)

    @property
    def may_scale_up(self) -> bool:
        if not self.queue.autoscales or not self.waiter.may_scale_up or not any(self.counts) or self._withheld():
            return False
        return tuple(sorted({flavor for flavor, _ in self.charge})) not in self.waiter.no_scale_up

    def levels_borrowed(self) -> int:
        return self.account.levels_borrowed(self.charge)

    def fits(self) -> bool:
        """Whether quota and nodes would do, ignoring nominations."""
        return not self._withheld() and self.account.admits(self.charge) and self.state.node_cache.fits(self.requests)

    def _withheld(self) -> TierWithheld | None:
        for option in self.flavor_assignment.options:
            if option.opens_after and self.state.now < self.waiter.submitted + option.opens_after:
                return TierWithheld(self.flavor_assignment.tier, option.opens_after)
        return None

    def find_scarce(self) -> None:
        """Narrows `scarce` to what is lacking. A queue that borrows only other things has taken nothing from it."""
        short = [fr for fr, needed in self.charge.items() if needed > self.account.free(fr)]
        if 0 < len(short) < len(self.charge):
            plan = self.state.node_cache.place(self.requests)
            causes = plan.causes if isinstance(plan, NoRoom) else ()
            lacking = {cause.detail for cause in causes if cause.kind is FilterKind.RESOURCE}
            lacking.update(*(cause.detail.split(" + ") for cause in causes if cause.kind is FilterKind.DEVICE))
            self.scarce = [fr for fr in self.charge if fr in short or fr[1] in lacking]

    def place(self) -> Plan | Blocker:
        """Nodes for its Pods, ignoring nominations."""
        if short := self._withheld() or self._short_of_quota():
            return short
        plan = self.state.node_cache.place(self.requests)
        return self.flavor_assignment.short_of_nodes(self.waiter, plan) if isinstance(plan, NoRoom) else plan

    def place_now(self) -> Plan | Blocker:
        """Nodes for its Pods, without using quota or nodes that are nominated for other Workloads."""
        plan = self.place()
        if not isinstance(plan, tuple) or not self.state.nominations:
            return plan
        rivals = self.nominees_against(self.state.nominations.in_tree(self.account.root))
        rivals = [nominee for nominee in rivals if not self.charge.keys().isdisjoint(nominee.holding.charge)]
        if rivals and not self._has_quota_beside(rivals):
            return self._blocked_by(rivals)
        nodes, nominees = {node for places in plan for node, _ in places}, self.state.nominations.all()
        if not self.waiter.has_inter_pod_rules:  # Such rules can make two plans clash that share no node.
            nominees = [each for each in nominees if each.has_inter_pod_rules or not nodes.isdisjoint(each.nodes)]
        if not (in_the_way := self.nominees_against(nominees)):
            return plan
        with self.on_nodes_beside(self.nominees_against()):
            elsewhere = self.state.node_cache.place(self.requests)
        return self._blocked_by(in_the_way) if isinstance(elsewhere, NoRoom) else elsewhere

    def nominees_against(self, among: Sequence[Nominee] | None = None) -> list[Nominee]:
        state = self.state
        if not (nominees := state.nominations.all() if among is None else among):
            return []
        state.ledger.work += len(nominees) // 16
        borrows = self.account.borrows(self.charge)
        return state.nominations.against(nominees, self.waiter, self.queue.name, borrows, state.now)

    @contextmanager
    def on_nodes_beside(self, nominees: Sequence[Nominee], *, once_left: bool = False) -> Iterator[None]:
        """Assumes that the nominees run and, if `once_left`, that all leaving Pods are gone. Quota is untouched."""
        ledger, nominated = self.state.ledger, self.state.nominations.occupants
        leavers = ledger.leaving_occupants
        if nominated.is_exact_for(self.requests) and (not once_left or leavers.is_exact_for(self.requests)):
            load = nominated.add_to({}, 1, nominated.rows_of(each.waiter.key for each in nominees)) if nominees else {}
            with self.state.node_cache.under_load(leavers.add_to(load, -1) if once_left else load):
                yield
        else:
            leaving = [each.on_nodes for each in ledger.soon_free()] if once_left else []
            with ledger.assuming(without=leaving, plus=[each.holding.on_nodes for each in nominees if each.nodes]):
                yield

    def _has_quota_beside(self, nominees: Sequence[Nominee]) -> bool:
        state, account, own = self.state, self.account, self.waiter.nomination
        if not (own and (own.preempting or own.scale_up)):
            borrows = account.borrows(self.charge)
            profile = state.nominations.profile(self.waiter, account.name, borrows, self.waiter.run_time)
            if any(n > state.nominations.most_quota(profile, account, fr, state.now) for fr, n in self.charge.items()):
                return False
        with state.ledger.assuming_quota(account.root, plus=map(self._binding_part, nominees)):
            return account.admits(self.charge)

    def _binding_part(self, nominee: Nominee) -> Holding:
        """Quota for every preemptor is there once all victims are gone, so none waits for the victims of a lesser."""
        own = self.waiter.nomination
        if own and own.preempting and self.waiter.priority_order < nominee.waiter.priority_order and self.is_nominated:
            return replace(nominee.holding, charge={})
        return nominee.holding

    def quota_blocked_by(self, nominees: Sequence[Nominee]) -> RoomKept:
        tree, frs = self.state.catalog.accounts_beside(self.account), self.charge.keys()
        return self._blocked_by([n for n in nominees if n.holding.queue in tree and frs & n.holding.charge.keys()])

    def _blocked_by(self, nominees: Sequence[Nominee]) -> RoomKept:
        times = [nominee.nomination.start_by for nominee in nominees]
        until = min(time for time in times if time is not None) if None not in times else None
        preempting = any(nominee.nomination.preempting for nominee in nominees)
        scaling = any(nominee.nomination.scale_up for nominee in nominees)
        return RoomKept(self.flavor_assignment.flavors, preempting, until, scaling, self.flavor_assignment.tier)

    def _short_of_quota(self) -> QuotaShort | None:
        account = self.account
        if account.admits(self.charge):
            return None
        for fr, needed in self.charge.items():
            if needed > (free := account.free(fr)):
                most = account.most(fr)
                borrows = most > account.nominal[fr]
                return QuotaShort(account.name, *fr, needed, max(free, 0), most, borrows, self.flavor_assignment.tier)
        return None

    def impossibility(self) -> QuotaTooSmall | NodesTooSmall | None:
        """Why no wait or eviction could help, if so."""
        for fr, needed in self.charge.items():
            if needed > (most := self.account.most(fr)):
                return QuotaTooSmall(self.account.name, *fr, needed, most, self.flavor_assignment.tier)
        if not self.may_scale_up and (no_room := self.state.node_cache.never_fits(self.requests)):
            return NodesTooSmall(self.flavor_assignment.short_of_nodes(self.waiter, no_room))
        return None
