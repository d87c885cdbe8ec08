"""Rules by which a manifest written for Kueue means the same here: who borrows, who reclaims and who is evicted."""

import pytest
from msgspec.structs import replace

from muster.scheduler.config import (
    ClusterQueueInfo,
    FlavorInfo,
    LocalQueueInfo,
    PreemptionInfo,
    QuotaLimits,
    ResourceGroupInfo,
    SchedulerConfig,
    TopologyInfo,
    VictimPriorities,
)
from muster.scheduler.placement.values import Spanning
from tests.scheduler.builders import GPU, LOWER, RECLAIM, cohort, gang, key, node, nodes, pod_set, queue
from tests.scheduler.world import World

FAIR = SchedulerConfig(fair_sharing=True)
BOTH = PreemptionInfo(VictimPriorities.LOWER, VictimPriorities.ANY)


def with_cpu(name, gpus, cpu, **fields):
    quotas = QuotaLimits("h100", GPU, gpus), QuotaLimits("h100", "cpu", cpu)
    groups = (ResourceGroupInfo((GPU, "cpu"), ("h100",)),)
    return [ClusterQueueInfo(name, groups, quotas, "all", **fields), LocalQueueInfo(key(name), name)]


def job(name, gpus, cpu, **fields):
    return gang(
        name, pod_sets=(pod_set(demand=tuple(each for each in (("cpu", cpu), (GPU, gpus)) if each[1])),), **fields
    )


def test_borrowing_cpu_leaves_the_right_to_preempt_in_the_own_queue():
    world = World(nodes(2), with_cpu("q", 6, 0, preemption=LOWER), with_cpu("lender", 0, 32))
    assert world.submit(job("low", 6, 0)).submit(job("high", 6, 3, priority=1)).evicting == ["low"]


@pytest.mark.parametrize(("policy", "victims"), [(FAIR, ["guest"]), (SchedulerConfig(), [])])
def test_borrowing_cpu_leaves_the_right_to_reclaim_only_under_fair_sharing(policy, victims):
    world = World(nodes(2), with_cpu("q", 6, 0, preemption=RECLAIM), with_cpu("b", 0, 32), policy=policy)
    assert world.submit(job("guest", 1, 0, to="b")).submit(job("owner", 6, 30)).evicting == victims


def test_a_lending_limit_leaves_the_right_to_reclaim():
    world = World(nodes(2), cohort("lab", 5, parent="all"), queue("q", 2, lend=0, cohort="lab", preemption=RECLAIM))
    world.change(queue("b", 0, cohort="all")).submit(gang("guest", 1, 3, to="b"))
    assert world.submit(gang("owner", 1, 7)).evicting == ["guest"]


def test_borrowers_of_both_resources_that_a_node_lacks_are_evicted():
    world = World(nodes(1), with_cpu("q", 8, 500, preemption=RECLAIM), with_cpu("b", 0, 0))
    world.submit(job("cores", 0, 50, to="b"), job("gpus", 8, 0, to="b"))
    assert world.submit(job("owner", 8, 40)).evicting == ["cores", "gpus"]


@pytest.mark.parametrize("policy", [FAIR, SchedulerConfig()])
def test_a_cohorts_quota_goes_to_its_members_first(policy):
    world = World(nodes(2), cohort("lab", 8, parent="all"), queue("in", 0, cohort="lab"), policy=policy)
    world.put(queue("out", 0, cohort="all"))
    assert world.submit(gang("foreign", to="out", priority=5), gang("local", to="in")).running == ["local"]


def test_of_two_queues_of_weight_zero_the_one_that_borrows_less_goes_first():
    world = World(nodes(3), cohort("all", 16), [queue(name, 0, cohort="all", weight=0.0) for name in "ab"])
    world.submit(gang("first", to="a"))
    assert world.submit(gang("second", to="a"), gang("other", to="b")).running == ["first", "other"]


def test_a_cohort_picks_among_its_children_before_it_competes():
    """Charged with the smaller job of `hog`, the department's share would be the smaller."""
    world = World(nodes(3), cohort("all", 12), cohort("dept", parent="all"), queue("far", 0, cohort="all"), policy=FAIR)
    world.change([queue(name, 0, cohort="dept") for name in ("hog", "modest")])
    world.submit(gang("has", 1, 3, to="hog"), gang("much", 1, 6, to="far"))
    assert "turn" in world.submit(gang("more", 1, 1, to="hog"), gang("turn", 1, 3, to="modest")).running
    assert "more" not in world.running


@pytest.mark.parametrize("restarts", [False, True])
def test_what_the_first_of_a_strict_queue_waits_for_is_not_lent(restarts):
    world = World(nodes(3), queue("q", 8, cohort="all", strict=True), queue("b", 0, cohort="all"))
    world.submit(gang("early", 1, 2, to="b")).submit(gang("owner")).enqueue(gang("late", 1, 2, to="b"))
    if restarts:
        world.restart()
    assert "is not lent while the first in line" in world.step().why("late").words()
    assert world.finish("early").running == ["owner"]


def test_it_is_lent_again_when_that_waiter_leaves():
    world = World(nodes(3), queue("q", 8, cohort="all", strict=True), queue("b", 0, cohort="all"))
    world.submit(gang("early", 1, 2, to="b")).submit(gang("owner")).submit(gang("late", 1, 2, to="b"))
    assert world.finish("owner").running == ["early", "late"]


def test_a_borrower_and_a_small_job_go_rather_than_a_better_job_of_the_own_queue():
    world = World(nodes(3), queue("q", 8, cohort="all", preemption=BOTH), queue("b", 2, cohort="all"))
    world.submit(gang("least", 1, 2), gang("better", 1, 4, priority=1)).submit(gang("guest", 1, 4, to="b"))
    assert world.submit(gang("urgent", 1, 4, priority=2)).evicting == ["guest", "least"]


def test_one_victim_of_the_own_queue_gives_the_right_to_one_of_another():
    world = World(nodes(4), cohort("all", 6), queue("q", 6, cohort="all", preemption=BOTH), policy=FAIR)
    world.change(queue("b", 6, cohort="all")).submit(
        gang("own", 1, 6), gang("x", 1, 6, to="b"), gang("y", 1, 6, to="b")
    )
    assert world.submit(gang("urgent", 1, 7, priority=1)).evicting == ["own", "y"]


def test_the_smaller_victim_goes_whatever_its_flavor():
    spot = FlavorInfo("spot", (("model", "h100"),), topology="racks")
    world = World(nodes(1), spot, queue("q", {"h100": 4, "spot": 7}, preemption=LOWER))
    world.submit(gang("large", 1, 7), gang("small", 1, 1))
    assert world.submit(gang("urgent", 1, 1, priority=1)).evicting == ["small"]


def test_pod_sets_of_one_group_get_one_flavor():
    group = Spanning(required="rack", group="replica")
    roles = (replace(pod_set(1, 1, name="leader"), spanning=group), replace(pod_set(2, 3), spanning=group))
    world = World(node("a", model="a100"), node("h"), queue("q", {"a100": 2, "h100": 8}))
    assert world.submit(gang("job", pod_sets=roles))["job"].admission.flavors == ("h100",)


def test_pods_that_ask_for_no_topology_take_a_flavor_with_one_last():
    world = World(node("h"), node("a", model="a100"), queue("q", {"h100": 8, "a100": 8}))
    world.change(FlavorInfo("a100", (("model", "a100"),))).submit(gang("first"), gang("second"))
    assert (world.flavor("first"), world.flavor("second")) == ("a100", "h100")


MODELS = [f"m{number}" for number in range(6)]


def many_flavors():
    flavors = [FlavorInfo(model, (("model", model),)) for model in MODELS]
    return World(flavors, [node(model, model=model) for model in MODELS], queue("q", dict.fromkeys(MODELS, 8)))


def test_roles_find_their_flavors_among_more_combinations_than_are_listed():
    roles = tuple(pod_set(name=f"role{number}") for number in range(5))
    world = many_flavors().submit(gang("first"), gang("second")).submit(gang("job", pod_sets=roles))
    assert not world.why("job").rejected
    assert world.finish("second").places("job") == dict.fromkeys(MODELS[1:], 1)


def test_a_search_that_was_cut_short_rejects_nothing():
    roles = tuple(pod_set(name=f"role{number}") for number in range(7))
    waiting = many_flavors().submit(gang("job", pod_sets=roles)).why("job")
    assert not waiting.rejected
    assert "too many combinations" in waiting.words()


def test_room_that_is_kept_for_another_does_not_stop_a_job_from_preempting():
    world = World(
        nodes(3), queue("q", 8, cohort="all", preemption=LOWER), queue("b", 16, cohort="all", reserve_after=60)
    )
    world.submit(gang("low"), gang("stays", to="b")).submit(gang("large", 2, to="b")).wait(61)
    assert world["large"].nomination
    assert world.submit(gang("urgent", priority=1)).evicting == ["low"]
    assert world.settle().finish("stays").running == ["large", "urgent"]


def cpu_apart(topology):
    """A queue whose CPUs have a flavor of their own."""
    groups = ResourceGroupInfo((GPU,), ("h100",)), ResourceGroupInfo(("cpu",), ("cores",))
    quotas = QuotaLimits("h100", GPU, 16), QuotaLimits("cores", "cpu", 64)
    flavor = [TopologyInfo("aisles", ("aisle", "rack")), FlavorInfo("cores", topology=topology)]
    return [*flavor, ClusterQueueInfo("q", groups, quotas), LocalQueueInfo(key("q"), "q")]


@pytest.mark.parametrize(("topology", "running"), [("racks", ["job"]), ("", ["job"]), ("aisles", [])])
def test_the_flavors_of_pods_that_ask_for_a_level_have_one_topology(topology, running):
    world = World(nodes(1), cpu_apart(topology))
    world.submit(gang("job", pod_sets=(pod_set(within="rack", demand=(("cpu", 3), (GPU, 2))),)))
    assert world.running == running
    assert running or "two topologies" in str(world.why("job"))


def led(*demands):
    """A group in one rack, whose leader asks for nothing."""
    roles = [pod_set(name="leader", demand=()), *(pod_set(2, name=f"w{n}", demand=(d,)) for n, d in enumerate(demands))]
    return gang("job", pod_sets=tuple(replace(r, spanning=Spanning(required="rack", group="replica")) for r in roles))


def test_a_leader_that_asks_for_nothing_joins_the_domain_of_its_group():
    world = World(node("a", 2, rack="r0"), nodes(2, rack="r1"), node("z", 2, rack="r2"), queue("q", 16))
    leader, workers = world.submit(led((GPU, 8)))["job"].admission.assignments
    assert {name for name, _ in leader.places} < {name for name, _ in workers.places} == {"n0", "n1"}


@pytest.mark.parametrize(("topology", "demands"), [("", [("cpu", 1)]), ("aisles", [("cpu", 1), (GPU, 1)])])
def test_such_a_leader_needs_a_group_with_one_topology(topology, demands):
    world = World(nodes(1), cpu_apart(topology)).submit(led(*demands))
    assert not world.running


def test_roles_shrink_in_proportion_and_a_part_of_a_pod_is_kept():
    roles = pod_set(10, 1, name="actors", least=2), pod_set(4, 1, name="learners", least=1)
    assert World(nodes(2), queue("q", 13)).submit(gang("job", pod_sets=roles))["job"].admission.counts == (9, 4)


@pytest.mark.parametrize(("cheap", "dear"), ["ab", "ba"])
def test_of_two_queues_with_one_share_the_cheaper_victim_goes(cheap, dear):
    world = World(nodes(2), queue("q", 10, cohort="all", preemption=RECLAIM), policy=FAIR)
    world.change([queue(name, 0, cohort="all") for name in "ab"])
    world.submit(gang("cheap", 1, 5, to=cheap), gang("dear", 1, 5, to=dear, priority=7))
    assert world.submit(gang("owner", 1, 5)).evicting == ["cheap"]


def test_a_waiter_whose_room_is_promised_is_no_reason_for_a_dearer_victim():
    world = World(nodes(4), queue("q", 12, cohort="all", preemption=LOWER), queue("idle", 2, cohort="all"))
    world.change(queue("b", 6, cohort="all", preemption=RECLAIM))
    world.submit(gang("least", 1, 8), gang("low", 1, 4, priority=1), gang("better", 1, 8, priority=2))
    world.submit(gang("owner", 1, 3, to="b"), gang("urgent", 1, 6, priority=3))
    assert world.evicting == ["least", "low"]


def test_no_job_goes_only_to_lower_the_share_while_another_frees_enough():
    spot = FlavorInfo("spot", (("model", "h100"),), topology="racks")
    world = World(nodes(4), spot, queue("q", {"h100": 6, "spot": 0}, cohort="all", preemption=BOTH), policy=FAIR)
    world.change(queue("b", {"h100": 0}, cohort="all"), queue("idle", {"h100": 5, "spot": 5}, cohort="all"))
    world.submit(gang("guest", 1, 4, to="b", priority=9)).submit(gang("own", 1, 2, priority=1))
    world.submit(gang("elsewhere", 1, 5, barred_flavors=("h100",)))
    assert world.submit(gang("urgent", 1, 7, priority=2)).evicting == ["own"]


def test_all_that_may_go_of_a_borrower_goes_before_a_second_job_of_the_own_queue():
    policy = replace(BOTH, while_borrowing=VictimPriorities.LOWER)
    world = World(nodes(4), cohort("all", 8), queue("q", 4, cohort="all", preemption=policy))
    world.change(queue("b", 4, cohort="all")).submit(gang("large", 1, 6, priority=3), gang("small", 1, 2, priority=3))
    world.submit([gang(f"guest-{n}", 1, gpus, to="b", priority=n) for n, gpus in enumerate((2, 2, 4))])
    assert world.submit(gang("urgent", 2, 5, priority=4)).evicting == ["guest-0", "guest-1", "large"]


def test_a_small_job_of_the_own_queue_goes_where_a_second_foreign_one_could_preempt_back():
    world = World(
        nodes(5), cohort("all", 8), cohort("dept", parent="all", weight=2.0), queue("b", 6, cohort="dept"), policy=FAIR
    )
    world.change(queue("q", 6, cohort="all", preemption=BOTH, weight=2.0))
    world.submit(gang("own", 1, 2))
    sizes = {"big": (8, 1), "bit": (2, 1), "kept": (6, 8), "too": (2, 8)}
    world.submit([gang(name, 1, gpus, to="b", priority=priority) for name, (gpus, priority) in sizes.items()])
    assert world.submit(gang("urgent", 2, 5, priority=4)).evicting == ["big", "own"]


def test_a_role_takes_a_free_flavor_though_another_role_must_evict():
    world = World(nodes(2), nodes(1, "a", model="a100"), queue("q", {"h100": 14, "a100": 3}, preemption=LOWER))
    world.submit(gang("x", 1, 7), gang("y", 1, 7, priority=1))
    roles = pod_set(1, 7, name="trainer"), pod_set(1, 3, name="judge")
    assert world.submit(gang("urgent", pod_sets=roles, priority=2)).evicting == ["x"]
