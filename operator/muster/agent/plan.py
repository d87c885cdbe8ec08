"""Works out what each cgroup should hold. It is pure: applier.py makes the kernel agree.

Limits come first, because nothing is protected above its limit. Protection is claimed by containers, summed for
each Pod, scaled to fit the tenant and then the node, and handed down again. Ancestors get the sum of their children.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from muster.agent.cgroups import HIGH, LOW, MAX, MIN, OOM_GROUP, PROTECTIONS, whole_pages
from muster.agent.pods import LocalContainer, LocalNode, LocalPod
from muster.agent.tree import INNER, PodCgroup, Tree, parent_of
from muster.api.matching import selects
from muster.api.memory_policy import Amount, MemoryBudget, MemoryRules
from muster.api.quantity import amount, format_amount

LEAST_WEIGHT = 64 * 2**20  # in a tenant's limit, a Pod with a smaller request, or none, counts as this


@dataclass(frozen=True, slots=True)
class PolicyRevision:
    name: str
    revision: str
    rules: MemoryRules

    def governs(self, pod: LocalPod) -> bool:
        rules = self.rules
        return (not rules.namespaces or pod.namespace in rules.namespaces) and selects(rules.pod_selector, pod.labels)


@dataclass(slots=True)
class Goal:
    """What one cgroup should hold, and whose it is."""

    policy: PolicyRevision
    pod: LocalPod | None = None
    container: str | None = None
    request: int = 0  # what the kubelet's MemoryQoS would protect here
    limit: int | None = None  # the kubelet's
    values: dict[str, int] = field(default_factory=dict)

    def cap(self, file: str, size: int | None) -> None:
        """Sets a limit, unless there is a lower one already. One that the kubelet's makes idle is left out."""
        if size is not None and (self.limit is None or size < whole_pages(self.limit)):
            self.values[file] = min(size, self.values.get(file, size))

    def claim(self, size: int | None) -> int:
        return least(size or 0, self.limit, self.values.get(HIGH), self.values.get(MAX)) or 0


@dataclass(frozen=True, slots=True)
class CgroupPlan:
    goals: dict[str, Goal] = field(default_factory=dict)  # by path
    shortfalls: list[str] = field(default_factory=list)  # each budget that was oversubscribed


@dataclass(frozen=True, slots=True)
class _GovernedPod:
    pod: LocalPod
    budget: MemoryBudget  # for each container
    path: str
    goal: Goal
    containers: dict[str, Goal]  # of every container, by name
    present: dict[str, str]  # the path of each that has a cgroup now, by name


def on_node(policies: Iterable[PolicyRevision], host: LocalNode) -> list[PolicyRevision]:
    """In the order in which they are tried."""
    here = (policy for policy in policies if selects(policy.rules.node_selector, host.labels))
    return sorted(here, key=lambda policy: (-policy.rules.priority, policy.name))


def plan(policies: Sequence[PolicyRevision], host: LocalNode, pods: Iterable[LocalPod], tree: Tree) -> CgroupPlan:
    made = CgroupPlan()
    if not policies:
        return made
    placed = [(pod, tree.pods[pod.cgroup_uid]) for pod in pods if pod.cgroup_uid in tree.pods]
    claimants = Counter(pod.cgroup_uid for pod, _ in placed)  # of two mirrors of one static Pod, one is false
    placed = [(pod, cgroup) for pod, cgroup in placed if claimants[pod.cgroup_uid] == 1]
    governed_pods = [
        _governed(policy, pod, cgroup)
        for pod, cgroup in placed
        if (policy := next((policy for policy in policies if policy.governs(pod)), None))
    ]
    for governed in governed_pods:
        made.goals[governed.path] = governed.goal
        made.goals.update({path: governed.containers[name] for name, path in governed.present.items()})
    for path in (tree.root, *tree.classes):
        below = sum(pod.request for pod, cgroup in placed if cgroup.path.startswith(f"{path}/"))
        made.goals[path] = Goal(policies[0], request=below)

    node, root = policies[0].rules.node, made.goals[tree.root]
    pool = max(host.allocatable - amount("memory", node.headroom), 0)
    tenants = _tenants(governed_pods)
    for file in (HIGH, MAX):
        if pool:
            root.cap(file, resolve(_size(node, file), root.request, pool))
        for _, budget, group in tenants:
            if (total := _for_group(budget, file, group)) is not None:
                weights = {governed.path: max(governed.pod.request, LEAST_WEIGHT) for governed in group}
                for path, share in divide(total, weights).items():
                    made.goals[path].cap(file, share)

    for file in PROTECTIONS:
        grants = {governed.path: _claim(governed, file) for governed in governed_pods if _size(governed.budget, file)}
        for name, budget, group in tenants:
            claims = {governed.path: grants[governed.path] for governed in group if governed.path in grants}
            grants |= _fit(made, name, file, _for_group(budget, file, group), claims)
        room = root.claim(least(pool, resolve(_size(node, file), root.request, pool)))
        grants = _fit(made, "the node", file, room, grants)
        for governed in governed_pods:
            if governed.path in grants:
                _hand_down(governed, file, grants[governed.path])
                for path in {parent_of(governed.path), tree.root}:
                    values = made.goals[path].values
                    values[file] = values.get(file, 0) + grants[governed.path]
    for governed in governed_pods:
        made.goals.update(_inner_goals(governed, tree))
    return made


def _governed(policy: PolicyRevision, pod: LocalPod, cgroup: PodCgroup) -> _GovernedPod:
    workload = policy.rules.workload
    goal = Goal(policy, pod, None, pod.request, pod.limit)
    containers = {c.name: _container_goal(policy, pod, c) for c in pod.containers}
    # The Pod's cgroup is there before any container is, so its limit holds from a container's first instruction.
    ceilings = {name: part.values.get(MAX, part.limit) for name, part in containers.items()}
    if any(MAX in part.values for part in containers.values()) and None not in ceilings.values():
        goal.cap(MAX, whole_pages(pod.at_most(lambda c: ceilings[c.name])))
    if pod.own_request or pod.own_limit:
        for file in (HIGH, MAX):
            goal.cap(file, _share_of_pod(_size(workload, file), pod))
    present = {c.name: cgroup.containers[c.id] for c in pod.containers if c.id in cgroup.containers}
    return _GovernedPod(pod, workload, cgroup.path, goal, containers, present)


def _container_goal(policy: PolicyRevision, pod: LocalPod, container: LocalContainer) -> Goal:
    workload = policy.rules.workload
    goal = Goal(policy, pod, container.name, container.request or 0, container.limit)
    goal.cap(MAX, resolve(workload.max, container.request, container.limit))
    high = resolve(workload.high, container.request, container.limit)
    if high is not None and high > container.tmpfs:  # or filling its own volume would stall it for good
        goal.cap(HIGH, high)
    if workload.oom_group is not None:
        goal.values[OOM_GROUP] = int(workload.oom_group)
    return goal


def _share_of_pod(size: Amount | None, pod: LocalPod) -> int | None:
    """Percentages also apply to resources that are given for the Pod as a whole. Quantities are per container."""
    if size is None or size.quantity is not None:
        return None
    return resolve(size, pod.own_request and pod.request, pod.own_limit and pod.limit)


def _container_claims(governed: _GovernedPod, file: str) -> dict[str, int]:
    size = _size(governed.budget, file)
    return {name: part.claim(resolve(size, part.request, part.limit)) for name, part in governed.containers.items()}


def _claim(governed: _GovernedPod, file: str) -> int:
    claims = _container_claims(governed, file)
    whole = _share_of_pod(_size(governed.budget, file), governed.pod) or 0
    return governed.goal.claim(max(whole, governed.pod.at_most(lambda c: claims[c.name])))


def _hand_down(governed: _GovernedPod, file: str, grant: int) -> None:
    governed.goal.values[file] = grant
    claims = _container_claims(governed, file)
    for name, share in fit(grant, {name: claims[name] for name in governed.present}).items():
        governed.containers[name].values[file] = share


def _inner_goals(governed: _GovernedPod, tree: Tree) -> Iterator[tuple[str, Goal]]:
    """A limit binds a whole subtree. Protection and group kill must be where the processes are."""
    for name, path in governed.present.items():
        if (inner := f"{path}/{INNER}") in tree.inodes:
            part = governed.containers[name]
            values = {file: value for file, value in part.values.items() if file not in (HIGH, MAX)}
            yield inner, replace(part, values=values)


def _tenants(governed_pods: Iterable[_GovernedPod]) -> list[tuple[str, MemoryBudget, list[_GovernedPod]]]:
    groups: dict[str, list[_GovernedPod]] = defaultdict(list)
    budgets: dict[str, MemoryBudget] = {}
    for governed in governed_pods:
        policy = governed.goal.policy
        if tenant := next((t for t in policy.rules.tenants if governed.pod.namespace in t.namespaces), None):
            name = f"tenant {tenant.name} of {policy.name}"
            budgets[name] = tenant
            groups[name].append(governed)
    return [(name, budgets[name], groups[name]) for name in sorted(groups)]


def _for_group(budget: MemoryBudget, file: str, group: Sequence[_GovernedPod]) -> int | None:
    limits = [governed.goal.limit or 0 for governed in group]
    request = sum(governed.goal.request for governed in group)
    return resolve(_size(budget, file), request, sum(limits) if all(limits) else None)


def _fit(made: CgroupPlan, whose: str, file: str, budget: int | None, claims: dict[str, int]) -> dict[str, int]:
    claimed = sum(claims.values())
    if budget is not None and claimed > budget:
        made.shortfalls.append(
            f"{whose} has {format_amount('memory', budget)} of {file} for claims of "
            f"{format_amount('memory', claimed)}: each Pod gets {100 * budget // claimed}% of its claim"
        )
    return fit(claimed if budget is None else budget, claims)


def _size(budget: MemoryBudget, file: str) -> Amount | None:
    return {MIN: budget.min, LOW: budget.low, HIGH: budget.high, MAX: budget.max}[file]


# The arithmetic of budgets. Every result is a whole number of pages, rounded down.


def resolve(size: Amount | None, request: int | None, limit: int | None) -> int | None:
    """None if nothing is asked for, or a share of something that is absent."""
    if size is None:
        return None
    if size.quantity is not None:
        return whole_pages(amount("memory", size.quantity))
    if size.percent_of_request is not None and request:
        return whole_pages(request * size.percent_of_request // 100)
    if size.percent_of_limit is not None and limit:
        return whole_pages(limit * size.percent_of_limit // 100)
    return None


def divide(budget: int, weights: Mapping[str, int]) -> dict[str, int]:
    total = sum(weights.values()) or 1
    return {key: whole_pages(budget * weight // total) for key, weight in weights.items()}


def fit(budget: int, claims: Mapping[str, int]) -> dict[str, int]:
    """The claims if they fit the budget, or else each scaled down by the same factor."""
    return divide(min(budget, sum(claims.values())), claims)


def least(*sizes: int | None) -> int | None:
    return min((size for size in sizes if size is not None), default=None)
