"""Works out what each cgroup should hold. It is pure: applier.py makes the kernel agree.

Limits come first, because nothing is protected above its limit. Protection is claimed by containers, summed for
each Pod, scaled to fit the tenant and then the node, and handed down again. Ancestors get the sum of their children.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from muster.agent.cgroups import HIGH, LOW, MAX, MIN, OOM_GROUP, PROTECTIONS, whole_pages
from muster.agent.pods import LocalContainer, LocalNode, LocalPod
from muster.agent.shares import divide, fit, least, resolve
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
class Plan:
    goals: dict[str, Goal] = field(default_factory=dict)  # by path
    shortfalls: list[str] = field(default_factory=list)  # each budget that was oversubscribed


@dataclass(frozen=True, slots=True)
class _Member:
    pod: LocalPod
    path: str
    goal: Goal
    parts: dict[str, Goal]  # of every container, by name
    present: dict[str, str]  # the path of each that has a cgroup now, by name


def on_node(policies: Iterable[PolicyRevision], host: LocalNode) -> list[PolicyRevision]:
    """In the order in which they are tried."""
    here = (policy for policy in policies if selects(policy.rules.node_selector, host.labels))
    return sorted(here, key=lambda policy: (-policy.rules.priority, policy.name))


def plan(policies: Sequence[PolicyRevision], host: LocalNode, pods: Iterable[LocalPod], tree: Tree) -> Plan:
    made = Plan()
    if not policies:
        return made
    placed = [(pod, tree.pods[pod.cgroup_uid]) for pod in pods if pod.cgroup_uid in tree.pods]
    claimants = Counter(pod.cgroup_uid for pod, _ in placed)  # of two mirrors of one static Pod, one is false
    placed = [(pod, cgroup) for pod, cgroup in placed if claimants[pod.cgroup_uid] == 1]
    members = [
        _member(policy, pod, cgroup)
        for pod, cgroup in placed
        if (policy := next((policy for policy in policies if policy.governs(pod)), None))
    ]
    for member in members:
        made.goals[member.path] = member.goal
        made.goals.update({path: member.parts[name] for name, path in member.present.items()})
    for path in (tree.root, *tree.classes):
        below = sum(pod.request for pod, cgroup in placed if cgroup.path.startswith(f"{path}/"))
        made.goals[path] = Goal(policies[0], request=below)

    node, root = policies[0].rules.node, made.goals[tree.root]
    pool = max(host.allocatable - amount("memory", node.headroom), 0)
    tenants = _tenants(members)
    for file in (HIGH, MAX):
        if pool:
            root.cap(file, resolve(_size(node, file), root.request, pool))
        for _, budget, group in tenants:
            if (total := _for_group(budget, file, group)) is not None:
                weights = {member.path: max(member.pod.request, LEAST_WEIGHT) for member in group}
                for path, share in divide(total, weights).items():
                    made.goals[path].cap(file, share)

    for file in PROTECTIONS:
        grants = {member.path: _claim(member, file) for member in members if _size(_workload(member), file)}
        for name, budget, group in tenants:
            claims = {member.path: grants[member.path] for member in group if member.path in grants}
            grants |= _fit(made, name, file, _for_group(budget, file, group), claims)
        room = root.claim(least(pool, resolve(_size(node, file), root.request, pool)))
        grants = _fit(made, "the node", file, room, grants)
        for member in members:
            if member.path in grants:
                _hand_down(member, file, grants[member.path])
                for path in {parent_of(member.path), tree.root}:
                    values = made.goals[path].values
                    values[file] = values.get(file, 0) + grants[member.path]
    for member in members:
        made.goals.update(_inner_goals(member, tree))
    return made


def _member(policy: PolicyRevision, pod: LocalPod, cgroup: PodCgroup) -> _Member:
    workload = policy.rules.workload
    goal = Goal(policy, pod, None, pod.request, pod.limit)
    parts = {c.name: _part(policy, pod, c) for c in pod.containers}
    # The Pod's cgroup is there before any container is, so its limit holds from a container's first instruction.
    ceilings = {name: part.values.get(MAX, part.limit) for name, part in parts.items()}
    if any(MAX in part.values for part in parts.values()) and None not in ceilings.values():
        goal.cap(MAX, whole_pages(pod.at_most(lambda c: ceilings[c.name])))
    if pod.own_request or pod.own_limit:
        for file in (HIGH, MAX):
            goal.cap(file, _share_of_pod(_size(workload, file), pod))
    present = {c.name: cgroup.containers[c.id] for c in pod.containers if c.id in cgroup.containers}
    return _Member(pod, cgroup.path, goal, parts, present)


def _part(policy: PolicyRevision, pod: LocalPod, container: LocalContainer) -> Goal:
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


def _claims_of_parts(member: _Member, file: str) -> dict[str, int]:
    size = _size(_workload(member), file)
    return {name: part.claim(resolve(size, part.request, part.limit)) for name, part in member.parts.items()}


def _claim(member: _Member, file: str) -> int:
    claims = _claims_of_parts(member, file)
    whole = _share_of_pod(_size(_workload(member), file), member.pod) or 0
    return member.goal.claim(max(whole, member.pod.at_most(lambda c: claims[c.name])))


def _hand_down(member: _Member, file: str, grant: int) -> None:
    member.goal.values[file] = grant
    claims = _claims_of_parts(member, file)
    for name, share in fit(grant, {name: claims[name] for name in member.present}).items():
        member.parts[name].values[file] = share


def _inner_goals(member: _Member, tree: Tree) -> Iterator[tuple[str, Goal]]:
    """A limit binds a whole subtree. Protection and group kill must be where the processes are."""
    for name, path in member.present.items():
        if (inner := f"{path}/{INNER}") in tree.inodes:
            part = member.parts[name]
            values = {file: value for file, value in part.values.items() if file not in (HIGH, MAX)}
            yield inner, replace(part, values=values)


def _tenants(members: Iterable[_Member]) -> list[tuple[str, MemoryBudget, list[_Member]]]:
    groups: dict[str, list[_Member]] = defaultdict(list)
    budgets: dict[str, MemoryBudget] = {}
    for member in members:
        policy = member.goal.policy
        if tenant := next((t for t in policy.rules.tenants if member.pod.namespace in t.namespaces), None):
            name = f"tenant {tenant.name} of {policy.name}"
            budgets[name] = tenant
            groups[name].append(member)
    return [(name, budgets[name], groups[name]) for name in sorted(groups)]


def _for_group(budget: MemoryBudget, file: str, group: Sequence[_Member]) -> int | None:
    limits = [member.goal.limit or 0 for member in group]
    request = sum(member.goal.request for member in group)
    return resolve(_size(budget, file), request, sum(limits) if all(limits) else None)


def _fit(made: Plan, whose: str, file: str, budget: int | None, claims: dict[str, int]) -> dict[str, int]:
    claimed = sum(claims.values())
    if budget is not None and claimed > budget:
        made.shortfalls.append(
            f"{whose} has {format_amount('memory', budget)} of {file} for claims of "
            f"{format_amount('memory', claimed)}: each Pod gets {100 * budget // claimed}% of its claim"
        )
    return fit(claimed if budget is None else budget, claims)


def _workload(member: _Member) -> MemoryBudget:
    return member.goal.policy.rules.workload


def _size(budget: MemoryBudget, file: str) -> Amount | None:
    return {MIN: budget.min, LOW: budget.low, HIGH: budget.high, MAX: budget.max}[file]
