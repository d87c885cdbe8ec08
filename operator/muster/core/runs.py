"""What one run holds, worked out from its Workload and its Pods. `ledger` books it.

A run is charged the larger of its admission and its live Pods, so quota comes back only when both are gone.
It occupies its Pods' nodes, plus each planned place that no member has taken yet.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

from muster.api.wire import Key
from muster.core.devices.values import DeviceId
from muster.core.placement.values import Occupant, Standing
from muster.core.quota import Charge
from muster.core.workloads import Pod, Workload, total_usage


@dataclass(frozen=True, slots=True, eq=False)
class Holding:
    """Quota of one queue, and room on nodes."""

    queue: str
    charge: Charge
    occupants: Sequence[Occupant]
    devices: Sequence[DeviceId] = ()  # those that no occupant holds

    @property
    def quota(self) -> "Holding":
        """The same without its room, for what-ifs that do not look at nodes."""
        return Holding(self.queue, self.charge, ())

    @property
    def room(self) -> "Holding":
        return Holding("", {}, self.occupants, self.devices)


NOTHING_HELD = Holding("", {}, ())


@dataclass(slots=True, eq=False)
class Run:
    """An admitted Workload, the Pods that it left behind, or both."""

    key: Key
    workload: Workload | None = None
    pods: dict[str, Pod] = field(default_factory=dict)
    holding: Holding = NOTHING_HELD
    open_places: tuple[Occupant, ...] = ()
    unbound_on: frozenset[str] = frozenset()
    local_queue: Key | None = None
    ends: float = -inf

    def members(self, pod_set: str) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.member and pod.member.pod_set == pod_set]

    def taken(self, pod_set: str) -> list[str]:
        return [pod.occupant.node for pod in self.members(pod_set)]


def end_of(workload: Workload | None) -> float:
    """By its own word. A run that is on its way out could be gone at any time."""
    if not workload or workload.evicting:
        return -inf
    return inf if workload.run_time is None else workload.admitted_at + workload.run_time


def open_places_of(run: Run) -> Iterator[Occupant]:
    workload = run.workload
    if not workload or not workload.admission or workload.evicting:
        return
    pod_sets = {pod_set.name: pod_set for pod_set in workload.pod_sets}
    for assignment in workload.admission.assignments:
        if pod_set := pod_sets.get(assignment.pod_set):
            for node, count in assignment.open_counts(run.taken(pod_set.name)).items():
                yield Occupant(node, pod_set.shape, pod_set.labels, count, Standing.PLANNED, assignment.tier)


def charge_for(run: Run) -> tuple[str, Charge]:
    members = [pod.member for pod in run.pods.values() if pod.member]
    charge = total_usage(member.usage for member in members)
    admission = run.workload.admission if run.workload else None
    if not admission:
        return min((member.queue for member in members), default=""), charge
    for meter, amount in admission.usage.items():
        charge[meter] = max(amount, charge.get(meter, 0))
    return admission.queue, charge


def leaving_part(run: Run) -> Holding | None:
    """The part of a run that is on its way out, and needs no eviction."""
    workload = run.workload
    if not workload or not workload.admission or workload.evicting:
        return run.holding if workload or run.pods else None
    occupants: list[Occupant] = []
    for assignment in workload.admission.assignments:
        members = run.members(assignment.pod_set)
        if len(members) > assignment.count:
            for node in assignment.surplus([pod.occupant.node for pod in members]):
                members.remove(pod := next(pod for pod in members if pod.occupant.node == node))
                occupants.append(pod.occupant)
    if not occupants:
        return None
    admitted = workload.admission.usage
    charge = {meter: amount - admitted.get(meter, 0) for meter, amount in run.holding.charge.items()}
    return Holding(run.holding.queue, charge, occupants)
