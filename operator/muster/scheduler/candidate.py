"""One way to admit a waiting Workload (a flavor assignment and a size), and whether it fits quota and nodes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from muster.scheduler.config import ClusterQueueInfo
from muster.scheduler.placement.allocatable import Load
from muster.scheduler.placement.values import FilterKind, NoRoom, PlacementRequest, Places
from muster.scheduler.preemption.nominations import Nominee
from muster.scheduler.quota.flavor_assignment import Counts, FlavorAssignment
from muster.scheduler.quota.runs import Holding, SharedClaim, less, shared_claims
from muster.scheduler.quota.tree import Charge
from muster.scheduler.reasons import Blocker, NodesTooSmall, QuotaShort, QuotaTooSmall, RoomKept, TierWithheld
from muster.scheduler.state import SchedulerState
from muster.scheduler.workloads import AdmissionInfo, FlavorResource, WorkloadInfo

Plan = tuple[Places, ...]


class AdmissionCandidate:
    """A waiter with one flavor assignment and one number of Pods for each PodSet. `charge` is the quota it needs."""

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
        self.claims_in_use: Collection[SharedClaim] = ()  # which it joins, and need not pay for
        if state.ledger.sharers and flavor_assignment.tier:
            claims, ledger = shared_claims(waiter, self.admission([()] * len(counts))), state.ledger
            self.claims_in_use = [each for each in claims if ledger.sharers.get(each, set()) - ledger.leaving.keys()]
            self.charge = less(self.charge, self.claims_in_use)
        self.short: Charge = {}  # the part of the charge that quota is lacking for, once `find_scarce` has looked
        self.scarce: Collection[FlavorResource] = self.charge
        self._requests: list[PlacementRequest] | None = None

    @property
    def requests(self) -> list[PlacementRequest]:
        if self._requests is None:
            self._requests = self.flavor_assignment.requests(self.waiter, self.counts)
        return self._requests

    @cached_property
    def by_resource(self) -> dict[str, int]:
        return {name: sum(n for (_, other), n in self.charge.items() if other == name) for _, name in self.charge}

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

    def strain(self) -> tuple[int, int]:
        """If it takes several flavors, or one for several PodSets: how many of those lack quota, and borrow."""
        so_far, parts = Counter[FlavorResource](), []
        for option, count in zip(self.flavor_assignment.options, self.counts, strict=True):
            own = {(flavor, resource): amount * count for flavor, resource, amount in option.per_pod}
            so_far.update(own)
            parts += [{fr: so_far[fr] for fr in own if fr[0] == flavor} for flavor in option.flavors if count]
        if len(parts) < 2:
            return 0, 0
        return sum(not self.account.admits(part) for part in parts), sum(map(self.account.borrows, parts))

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
        self.short = {fr: needed for fr, needed in self.charge.items() if needed > self.account.free(fr)}
        if 0 < len(self.short) < len(self.charge):
            lacking = self._lacking_on_nodes(self.requests)
            self.scarce = [fr for fr in self.charge if fr in self.short or fr[1] in lacking]

    def _lacking_on_nodes(self, requests: Sequence[PlacementRequest]) -> set[str]:
        """A node is ruled out by the first thing that it lacks, so this asks again without what it has found."""
        plan = self.state.node_cache.place(requests)
        causes = plan.causes if isinstance(plan, NoRoom) else ()
        lacking = {cause.detail for cause in causes if cause.kind is FilterKind.RESOURCE}
        devices = [name for cause in causes if cause.kind is FilterKind.DEVICE for name in cause.detail.split(" + ")]
        if not lacking:
            return set(devices)
        demands = (tuple(need for need in request.shape.demand if need[0] not in lacking) for request in requests)
        rest = [replace(each, shape=replace(each.shape, demand=d)) for each, d in zip(requests, demands, strict=True)]
        return lacking.union(devices, self._lacking_on_nodes(rest))

    def place(self) -> Plan | Blocker:
        """Nodes for its Pods, ignoring nominations."""
        if short := self._withheld() or self._short_of_quota():
            return short
        plan = self.state.node_cache.place(self.requests)
        return self.flavor_assignment.short_of_nodes(self.waiter, plan) if isinstance(plan, NoRoom) else plan

    def place_now(self) -> Plan | Blocker:
        """Nodes for its Pods, without using quota or nodes that are nominated for other Workloads."""
        plan = self.place()
        if not isinstance(plan, tuple) or not (self.state.nominations or self.state.pending.first_in_line):
            return plan
        rivals, owed = self._rivals_for_quota(), self.owed_to_lenders()
        if rivals and not self._has_quota_beside([nominee.holding for nominee in rivals]):
            return self._blocked_by(rivals)
        if owed and not self._has_quota_beside([*(nominee.holding for nominee in rivals), *owed]):
            return RoomKept(self.flavor_assignment.flavors, False, tier=self.flavor_assignment.tier, for_owner=True)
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

    def owed_to_lenders(self) -> list[Holding]:
        """The quota that it may not borrow."""
        own = self.waiter.nomination
        if (own and (own.preempting or own.scale_up)) or not self.account.borrows(self.charge):
            return []
        return [each for each in self.state.owed_in(self.account.root) if each.queue != self.queue.name]

    def _rivals_for_quota(self) -> list[Nominee]:
        """Quota for every preemptor is there once all victims are gone, so none waits for the victims of a lesser."""
        rivals = self.nominees_against(self.state.nominations.in_tree(self.account.root))
        if (own := self.waiter.nomination) and own.preempting:
            rivals = [each for each in rivals if each.nomination.preempting]
            if self.is_nominated:
                rivals = [each for each in rivals if each.waiter.priority_order < self.waiter.priority_order]
        return [nominee for nominee in rivals if not self.charge.keys().isdisjoint(nominee.holding.charge)]

    def _has_quota_beside(self, holdings: Sequence[Holding]) -> bool:
        account, at_root = self.account, self._at_root(holdings)
        if any(n > account.unlent(fr) + max(0, account.root.free(fr) - at_root[fr]) for fr, n in self.charge.items()):
            return False  # a short cut
        with self.state.ledger.assuming_quota(account.root, plus=holdings):
            return account.admits(self.charge)

    def _at_root(self, holdings: Sequence[Holding]) -> Charge:
        """The least that the holdings would take of what the whole tree has."""
        accounts = self.state.catalog.accounts
        return {
            fr: sum(max(0, n - accounts[each.queue].unlent(fr)) for each in holdings if (n := each.charge.get(fr)))
            for fr in self.charge
        }

    @contextmanager
    def soon(self) -> Iterator[None]:
        """The cluster as a preemptor sees it: those who are leaving have left, and the other preemptors run.

        What is then free but kept for somebody else counts as used. What its victims free is its own.
        """
        state, root, key = self.state, self.account.root, self.waiter.key
        overdue = [nominee for nominee in self.nominees_against() if not nominee.nomination.preempting]
        rivals = [nominee.holding for nominee in self._rivals_for_quota() if not nominee.nomination.preempting]
        wanted = self._at_root(rivals + self.owed_to_lenders())
        with (
            state.future_quota.applied(root),
            state.ledger.assuming_quota(root, without=state.nominations.promised_to(key)),
            self.on_nodes_beside(state.nominations.preemptors(but=key), once_left=True, keeping=overdue),
        ):
            kept = {fr: max(0, min(amount, root.free(fr))) for fr, amount in wanted.items()}
            root.charge_all(kept)
            try:
                yield
            finally:
                root.charge_all(kept, -1)

    @contextmanager
    def on_nodes_beside(
        self, nominees: Sequence[Nominee], *, once_left: bool = False, keeping: Sequence[Nominee] = ()
    ) -> Iterator[None]:
        """Assumes that the nominees run and, if `once_left`, that all leaving Pods are gone. Quota is untouched.

        Those in `keeping` take only what is then free on their nodes.
        """
        ledger, nominations, node_cache = self.state.ledger, self.state.nominations, self.state.node_cache
        leavers = ledger.leaving_occupants
        with ExitStack() as assumed:
            load: Load = {}
            if nominations.occupants.is_exact_for(self.requests) and (
                not once_left or leavers.is_exact_for(self.requests)
            ):
                load = nominations.load_of(nominees)
                load = leavers.add_to(load, -1) if once_left else load
            else:
                leaving = [each.on_nodes for each in ledger.soon_free()] if once_left else []
                coming = [each.holding.on_nodes for each in nominees if each.nodes]
                assumed.enter_context(ledger.assuming(without=leaving, plus=coming))
            if wanted := nominations.load_of(keeping):
                left = node_cache.left(load)
                load |= {r: load.get(r, 0) + np.clip(left[r], 0, wanted[r]) for r in wanted.keys() & left.keys()}
            assumed.enter_context(node_cache.under_load(load))
            yield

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
