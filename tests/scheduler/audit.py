"""Accounts of a World, worked out from its objects alone, so that they owe nothing to the scheduler's ledger."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf

from muster.scheduler.changes import ChangeKind
from tests.scheduler.builders import GPU


@dataclass
class Usage:
    quota: Counter = field(default_factory=Counter)  # GPUs by (queue, flavor)
    on_nodes: Counter = field(default_factory=Counter)  # GPUs by node

    def add(self, admission, sign=1):
        for assignment in admission.assignments:
            ((flavor, _, gpus),) = assignment.per_pod
            self.quota[admission.queue, flavor] += sign * gpus * assignment.count
            for node, pods in assignment.places:
                self.on_nodes[node] += sign * gpus * pods
        return self


def gpus_of(shape):
    return dict(shape.demand)[GPU]


def usage(world, *, leavers=True, without=()):
    """A run is charged its admission and displaced Pods, or all its Pods, and takes their nodes and its open places."""
    result, pods_by_run = Usage(), {}
    gone = set() if leavers else {pod.uid for name in world.leavers() for pod in world.surplus(name)}
    for pod in world.all(ChangeKind.POD):
        owner = pod.member.workload if pod.member else None
        if pod.uid not in gone and not (owner and owner.name in without):
            result.on_nodes[pod.occupant.node] += gpus_of(pod.occupant.shape)
            pods_by_run.setdefault(owner, []).append(pod)
    runs = {w.key: w for w in world.all(ChangeKind.WORKLOAD) if w.admission and w.key.name not in without}
    for key in (runs.keys() | pods_by_run.keys()) - {None}:
        pods, run, real, granted = pods_by_run.get(key, []), runs.get(key), Counter(), Counter()
        for pod in pods:
            ((flavor, _, gpus),) = pod.member.usage
            real[pod.member.queue, flavor] += gpus
        displaced = [pod for pod in world.displaced(key.name) if pod in pods] if run else []
        if run and (leavers or not run.evicting):
            granted = Usage().add(run.admission).quota
            for pod in displaced:
                ((flavor, _, gpus),) = pod.member.usage
                granted[pod.member.queue, flavor] += gpus
        if run and not run.evicting:
            for pod_set, assignment in run.parts():
                taken = [
                    pod.occupant.node for pod in pods if pod.member.belongs_to(assignment) and pod not in displaced
                ]
                for node in assignment.open_places(taken):
                    result.on_nodes[node] += gpus_of(pod_set.shape)
        result.quota.update(real | granted)
    return result


def overdrafts(world, quota):
    """By how much each queue and cohort is past what it may have of each flavor."""
    queues, cohorts = (
        world.all(ChangeKind.CLUSTER_QUEUE),
        {cohort.name: cohort for cohort in world.all(ChangeKind.COHORT)},
    )
    parents = {queue.name: queue.cohort for queue in queues} | {name: c.parent for name, c in cohorts.items()}
    parents |= {name: "" for name in parents.values() if name and name not in parents}
    terms = {(owner.name, q.flavor): q for owner in [*queues, *cohorts.values()] for q in owner.quotas}
    result = Counter()

    def visit(name, flavor):
        own = terms.get((name, flavor))
        supply, demand = own.nominal if own else 0, quota[name, flavor]
        for child in [child for child, parent in parents.items() if parent == name]:
            lent, drawn = visit(child, flavor)
            supply, demand = supply + lent, demand + drawn
        may_borrow = 0 if not parents[name] else inf if not own or own.borrowing_limit is None else own.borrowing_limit
        result[name, flavor] = max(0, demand - supply - may_borrow)
        kept = max(0, supply - own.lending_limit) if own and own.lending_limit is not None else 0
        return supply - kept, max(0, demand - kept)

    for root in [name for name, parent in parents.items() if not parent]:
        for flavor in world.all(ChangeKind.FLAVOR):
            visit(root, flavor.name)
    return +result


def affords(world, before, after):
    return not overdrafts(world, after) - overdrafts(world, before)


def free_gpus(world, on_nodes, name):
    node = world.get(ChangeKind.NODE, name)
    return dict(node.allocatable)[GPU] - on_nodes[name] if node else -1


def fits(world, held, admission):
    """Whether the admission fits on top of what is held."""
    after = Usage(held.quota.copy(), held.on_nodes.copy()).add(admission)
    nodes = [node for assignment in admission.assignments for node, _ in assignment.places]
    return affords(world, held.quota, after.quota) and all(
        free_gpus(world, after.on_nodes, node) >= 0 for node in nodes
    )
