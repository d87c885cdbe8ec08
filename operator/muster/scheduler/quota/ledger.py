"""Who holds what. The only writer of quota charges and of occupants on nodes. `runs` says what each holds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from muster.api.wire import Key
from muster.scheduler.dra.tenure import Tenure
from muster.scheduler.dra.values import EVERY_NODE, SOME_NODES, DeviceClaim, DeviceClass, DeviceSlice, TierInfo
from muster.scheduler.placement.fleet import NodeCache
from muster.scheduler.placement.values import Occupant, OccupantState
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.runs import Holding, Run, charge_for, end_of, is_divisible, leaving_part, open_places_of
from muster.scheduler.quota.tree import Charge, QuotaAccount
from muster.scheduler.workloads import AdmissionInfo, FlavorResource, PodInfo, WorkloadInfo

Owner = TypeVar("Owner", str, Key)


@dataclass(slots=True)
class Movement:
    """What has happened since it was last read, as far as waiters care."""

    freed_queues: set[str] = field(default_factory=set)
    charged_queues: set[str] = field(default_factory=set)
    rights_changed: set[str] = field(default_factory=set)  # queues whose runs may be evicted on other terms
    queues_with_other_runs: set[str] = field(default_factory=set)  # in any respect
    eased_nodes: set[str] = field(default_factory=set)  # where room came free, or is about to
    room_freed: bool = False
    began_to_leave: bool = False
    pods_arrived: bool = False
    capacity_changed: bool = False
    aversions_changed: bool = False  # those of permanent Pods


class Ledger:
    def __init__(self, catalog: Catalog, fleet: NodeCache) -> None:
        self.catalog, self.fleet = catalog, fleet
        self.pods: dict[str, PodInfo] = {}
        self.tenure = Tenure(fleet.devices, self.pods)
        self.runs: dict[Key, Run] = {}
        self.runs_by_queue: dict[str, dict[Key, Run]] = {}
        self.used: dict[str, dict[FlavorResource, int]] = {}
        self.used_locally: dict[Key, dict[FlavorResource, int]] = {}
        self.leaving: dict[Key, Holding] = {}
        self.silent: set[str] = set()  # nodes whose kubelet confirms no stop
        self.running_room = fleet.layer(marks=1)  # with when each run ends
        self.leaving_room = fleet.layer()
        self.movement = Movement()
        self.shifts = 0  # the work of what-ifs, in holdings and occupants moved; long scans add their like
        self.changed_local_queues: set[Key] = set()
        self.unforeseen_queues: set[str] = set()  # for `Foresight`
        self._unbound_on: dict[str, set[Key]] = {}
        self._suspects: set[Key] = set()
        self._stale: dict[Key, Run] = {}

    def set_workload(self, key: Key, workload: WorkloadInfo | None) -> None:
        if not workload and key not in self.runs:
            return
        run = self._touch(key)
        if _terms(run.workload) != _terms(workload):
            self.movement.rights_changed.add(run.holding.queue)
        if run.workload and workload and _bars(run.workload) != _bars(workload):
            self._suspects.add(key)
        before, run.workload, run.ends = run.workload, workload, end_of(workload)
        if _tiers(before) != _tiers(workload):
            for pod in list(run.pods.values()):
                self.set_pod(pod.uid, pod)

    def open_run(self, workload: WorkloadInfo, admission: AdmissionInfo) -> None:
        """A short cut for `set_workload` and `settle`, for a waiter with no Pods whose plan has just been made."""
        key, queue, local_queue = workload.key, admission.queue, workload.local_queue_key
        places = tuple([
            Occupant(node, pod_set.shape, pod_set.labels, count, OccupantState.PLANNED, assignment.tier)
            for pod_set, assignment in zip(workload.pod_sets, admission.assignments, strict=True)
            for node, count in assignment.places
        ])  # fmt: skip
        for place in places:
            self.fleet.add(place)
            self._unbound_on.setdefault(place.node, set()).add(key)
        holding, nodes = Holding(queue, admission.usage, places), frozenset([place.node for place in places])
        run = self.runs[key] = Run(key, workload, {}, holding, places, nodes, local_queue, end_of(workload))
        self.runs_by_queue.setdefault(queue, {})[key] = run
        self.running_room.set(key, places, run.ends)
        self._book(holding, local_queue, 1)
        self.unforeseen_queues.add(queue)
        self.movement.queues_with_other_runs.add(queue)
        self.movement.charged_queues.add(queue)
        self.movement.rights_changed.add(queue)

    def set_claim(self, key: Key, claim: DeviceClaim | None) -> None:
        before = self.tenure.claims.get(key)
        if before == claim:
            return
        for uid in self.tenure.set_claim(key, claim):
            self.set_pod(uid, self.pods[uid])
        if claim and claim.node in (EVERY_NODE, SOME_NODES):
            self.suspect_all()
        elif claim:
            self.suspect(claim.node)
        # A claim that only one Pod uses frees nothing by being allocated. A shared one may need no more devices then.
        self.movement.room_freed |= bool(before) or not (claim and claim.entry)

    def set_slice(self, name: str, new: DeviceSlice | None) -> None:
        if self.fleet.inventory.shelves.slices.get(name) != new:
            nodes = self.fleet.set_slice(name, new)
            for node in list(self._unbound_on) if EVERY_NODE in nodes else nodes:
                self.suspect(node)
            self.movement.capacity_changed = self.movement.room_freed = True

    def set_device_class(self, name: str, new: DeviceClass | None) -> None:
        if self.fleet.inventory.classes.get(name) != new:
            self.fleet.set_device_class(name, new)
            self.suspect_all()
            self.movement.capacity_changed = self.movement.room_freed = True

    def _tier_of(self, pod: PodInfo) -> TierInfo | None:
        run = self.runs.get(pod.member.workload) if pod.member else None
        if not run or not pod.member or pod.occupant.standing is OccupantState.TERMINATING:
            return None
        return _tiers(run.workload).get((pod.member.pod_set, pod.member.part))

    def set_silent(self, node: str, is_silent: bool) -> None:
        if is_silent == (node in self.silent):
            return
        (self.silent.add if is_silent else self.silent.discard)(node)
        for run in self.runs.values():
            if any(pod.occupant.node == node for pod in run.pods.values()):
                self.movement.rights_changed.add(self._touch(run.key).holding.queue)

    def set_pod(self, uid: str, pod: PodInfo | None) -> None:
        before = self.pods.pop(uid, None)
        if pod:
            pod = self.pods[uid] = self.tenure.equip(pod, self._tier_of(pod))
        self.tenure.note_pod(uid)
        if before == pod:
            return
        if before:
            self.fleet.remove(before.occupant)
            self.movement.eased_nodes.add(before.occupant.node)
            if before.member:
                del self._touch(before.member.workload).pods[uid]
            # A member that is bound where it was pinned frees nothing.
            self.movement.room_freed |= not (pod and before.occupant.standing is OccupantState.PLANNED)
        if pod:
            self.fleet.add(pod.occupant)
            if pod.member:
                self._touch(pod.member.workload).pods[uid] = pod
            self.movement.pods_arrived = True
            self.suspect(pod.occupant.node)
        for each in before, pod:
            if each and each.occupant.standing is OccupantState.PERMANENT:
                self.movement.capacity_changed = True
                self.movement.aversions_changed |= bool(each.occupant.shape.anti_affinity)

    def suspect(self, node: str) -> None:
        """Something happened on the node that may have cost a plan its place."""
        self._suspects.update(self._unbound_on.get(node, ()))

    def suspect_all(self) -> None:
        self._suspects.update(*self._unbound_on.values())

    def take_suspects(self) -> set[Key]:
        suspects, self._suspects = self._suspects, set()
        return suspects

    def _touch(self, key: Key) -> Run:
        run = self._stale[key] = self.runs.get(key) or self.runs.setdefault(key, Run(key))
        return run

    def settle(self) -> list[Run]:
        """Brings the accounts up to date with the runs that changed, and returns those."""
        stale, self._stale = list(self._stale.values()), {}
        for run in stale:
            self._settle(run)
        return stale

    def used_when_settled(self) -> dict[str, dict[FlavorResource, int]]:
        """What `used` will be in the next pass."""
        used = {queue: dict(charge) for queue, charge in self.used.items()}
        for run in self._stale.values():
            _tally(used, run.holding.queue, run.holding.charge, -1)
            _tally(used, *charge_for(run), 1)
        return used

    def _settle(self, run: Run) -> None:
        before, open_before, local_before = run.holding, run.open_places, run.local_queue
        run.open_places = tuple(open_places_of(run))
        if run.open_places != open_before:
            for occupant in open_before:
                self.fleet.remove(occupant)
            for occupant in run.open_places:
                self.fleet.add(occupant)
            if sum(o.count for o in run.open_places) > sum(o.count for o in open_before):
                self._suspects.add(run.key)
        queue, charge = charge_for(run)
        run.holding = Holding(queue, charge, [*run.open_places, *(pod.occupant for pod in run.pods.values())])
        run.local_queue = run.workload.local_queue_key if run.workload else local_before
        if open_before and not _footprint(before.occupants) <= _footprint(run.holding.occupants):
            self.movement.room_freed = True
            self.movement.eased_nodes.update(occupant.node for occupant in open_before)
        if (before.queue, before.charge, local_before) != (queue, charge, run.local_queue):
            self._book(before, local_before, -1)
            self._book(run.holding, run.local_queue, 1)
            if before.queue != queue or any(amount > charge.get(meter, 0) for meter, amount in before.charge.items()):
                self.movement.freed_queues.add(before.queue)
            self.movement.charged_queues.add(queue)
            self.movement.rights_changed |= {before.queue, queue}
        self.unforeseen_queues.update((before.queue, queue))
        self.movement.queues_with_other_runs.update((before.queue, queue))
        self._index(run, before.queue)

    def _book(self, holding: Holding, local_queue: Key | None, sign: int) -> None:
        if not holding.charge:
            return
        _tally(self.used, holding.queue, holding.charge, sign)
        if local_queue:
            _tally(self.used_locally, local_queue, holding.charge, sign)
            self.changed_local_queues.add(local_queue)
        if account := self.catalog.accounts.get(holding.queue):
            account.charge_all(holding.charge, sign)

    def _index(self, run: Run, queue_before: str) -> None:
        key = run.key
        unbound_on = frozenset(o.node for o in run.holding.occupants if o.standing is OccupantState.PLANNED)
        for node in run.unbound_on - unbound_on:
            self._unbound_on[node].discard(key)
            if not self._unbound_on[node]:
                del self._unbound_on[node]
        for node in unbound_on - run.unbound_on:
            self._unbound_on.setdefault(node, set()).add(key)
            self._suspects.add(key)
        run.unbound_on = unbound_on
        if (runs := self.runs_by_queue.get(queue_before)) and runs.pop(key, None) and not runs:
            del self.runs_by_queue[queue_before]
        self.running_room.set(key, run.holding.occupants, run.ends)
        leaving = leaving_part(run, self.silent)
        self.leaving_room.set(key, leaving.occupants if leaving else ())
        if leaving:
            self.movement.eased_nodes.update(occupant.node for occupant in leaving.occupants)
            # Those who preempt count on room that is about to be free.
            self.movement.began_to_leave |= key not in self.leaving
            if key not in self.leaving or self.leaving[key].charge != leaving.charge:
                self.movement.rights_changed.add(leaving.queue)
            self.leaving[key] = leaving
        elif left := self.leaving.pop(key, None):
            self.movement.rights_changed.add(left.queue)
            self.movement.room_freed = True
        if run.workload or run.pods:
            self.runs_by_queue.setdefault(run.holding.queue, {})[key] = run
        else:
            del self.runs[key]

    def shift(self, holding: Holding, sign: int) -> None:
        """For a what-if: takes a holding away (-1) or puts it in (1). The caller must undo it."""
        self.shifts += 1 + len(holding.occupants)
        if account := self.catalog.accounts.get(holding.queue):
            account.charge_all(holding.charge, sign)
        move = self.fleet.add if sign > 0 else self.fleet.remove
        for occupant in holding.occupants:
            move(occupant)
        if holding.devices:
            self.fleet.devices.hold(holding.devices, sign)

    def soon_free(self) -> list[Holding]:
        """All that is on its way out, and needs no eviction."""
        lingering = self.tenure.lingering()
        return [*self.leaving.values(), *([Holding("", {}, (), lingering)] if lingering else [])]

    @contextmanager
    def supposing_quota(
        self, root: QuotaAccount, *, without: Iterable[Holding] = (), plus: Iterable[Holding] = ()
    ) -> Iterator[None]:
        """Leaves alone the nodes, and the quota of other trees."""
        ours = self.catalog.accounts_beside(root)
        shifts = [(ours[each.queue], each.charge, -1) for each in without if each.queue in ours]
        shifts += [(ours[each.queue], each.charge, 1) for each in plus if each.queue in ours]
        self.shifts += len(shifts) // 2
        for account, charge, sign in shifts:
            account.charge_all(charge, sign)
        try:
            yield
        finally:
            for account, charge, sign in shifts:
                account.charge_all(charge, -sign)

    @contextmanager
    def supposing(self, *, without: Sequence[Holding] = (), plus: Sequence[Holding] = ()) -> Iterator[None]:
        shifts = [(holding, -1) for holding in without] + [(holding, 1) for holding in plus]
        for holding, sign in shifts:
            self.shift(holding, sign)
        try:
            yield
        finally:
            for holding, sign in shifts:
                self.shift(holding, -sign)


def _bars(workload: WorkloadInfo) -> list[object]:
    return [pod_set.shape.barred for pod_set in workload.pod_sets]


def _terms(workload: WorkloadInfo | None) -> tuple[int, bool, bool] | None:
    """What decides whether a run may be evicted, and in what parts."""
    return (workload.priority, workload.evicting, is_divisible(workload)) if workload else None


def _tiers(workload: WorkloadInfo | None) -> dict[tuple[str, int], TierInfo]:
    assignments = workload.admission.assignments if workload and workload.admission else ()
    return {(each.pod_set, each.part): each.tier for each in assignments if each.tier}


def _footprint(occupants: Iterable[Occupant]) -> Counter[tuple[str, str]]:
    footprint: Counter[tuple[str, str]] = Counter()
    for occupant in occupants:
        footprint[occupant.node, ""] += occupant.count
        for resource, amount in occupant.shape.demand:
            footprint[occupant.node, resource] += amount * occupant.count
    return footprint


def _tally(totals: dict[Owner, dict[FlavorResource, int]], owner: Owner, charge: Charge, sign: int) -> None:
    total = totals.setdefault(owner, {})
    for meter, amount in charge.items():
        if after := total.get(meter, 0) + sign * amount:
            total[meter] = after
        else:
            total.pop(meter, None)
    if not total:
        del totals[owner]
