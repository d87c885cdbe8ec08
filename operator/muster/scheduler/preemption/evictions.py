"""Turns the victims of a clearing into decisions: a run stops whole, or goes on without some of its Pods."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.decisions import Evict, Replan
from muster.scheduler.preemption.planning import PreemptionPlan
from muster.scheduler.preemption.victims import Victim
from muster.scheduler.reasons import Grounds, Preempted
from muster.scheduler.workloads import AdmissionInfo, WorkloadInfo


def evictions(waiter: WorkloadInfo, clearing: PreemptionPlan) -> Iterator[Evict | Replan]:
    by_run: dict[Key, list[tuple[Victim, Grounds]]] = {}
    for victim, grounds in clearing.victims:
        by_run.setdefault(victim.workload.key, []).append((victim, grounds))
    for key, victims in by_run.items():
        first, grounds = victims[0]
        reason = Preempted(grounds, waiter.key, waiter.priority, key.namespace == waiter.key.namespace)
        rest = _without(first.workload.admission, [victim for victim, _ in victims]) if first.assignment else None
        yield Replan(key, rest, reason) if rest and rest.count else Evict(key, reason)


def _without(admission: AdmissionInfo | None, victims: list[Victim]) -> AdmissionInfo | None:
    if not admission:
        return None
    assignments = []
    for assignment in admission.assignments:
        nodes = [victim.holding.occupants[0].node for victim in victims if victim.assignment is assignment]
        places = Counter(dict(assignment.places)) - Counter(nodes)
        assignments.append(replace(assignment, count=assignment.count - len(nodes), places=tuple(places.items())))
    return replace(admission, assignments=tuple(assignments))
