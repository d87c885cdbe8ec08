"""Who may evict whom, how few, and what becomes of the freed capacity."""

import pytest
from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.config import (
    ClusterQueueInfo,
    LocalQueueInfo,
    PreemptionInfo,
    QuotaLimits,
    ResourceGroupInfo,
    SchedulerConfig,
    VictimPriorities,
)
from muster.scheduler.reasons import PreemptionReason
from tests.scheduler.builders import GPU, LOWER, RECLAIM, cohort, gang, key, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World


def grounds(world):
    return [eviction.reason.grounds for eviction in world.evictions]


@pytest.mark.parametrize(
    ("reach", "priority", "older", "evicts"),
    [
        (VictimPriorities.NEVER, 2, False, False),
        (VictimPriorities.LOWER, 2, False, True),
        (VictimPriorities.LOWER, 1, True, False),
        (VictimPriorities.LOWER_OR_NEWER, 1, True, True),
        (VictimPriorities.LOWER_OR_NEWER, 1, False, False),
        (VictimPriorities.LOWER_OR_NEWER, 0, True, False),
    ],
)
def test_within_a_queue(reach, priority, older, evicts):
    world = World(nodes(2), queue(preemption=PreemptionInfo(within_queue=reach))).submit(gang("run", priority=1))
    world.change(gang("new", priority=priority, submitted=-1.0 if older else 1.0))
    assert grounds(world) == [PreemptionReason.IN_QUEUE] * evicts
    assert world.settle().running == ["new" if evicts else "run"]


@pytest.mark.parametrize(
    ("reach", "priority", "evicts"),
    [
        (VictimPriorities.NEVER, 2, False),
        (VictimPriorities.LOWER, 2, True),
        (VictimPriorities.LOWER, 1, False),
        (VictimPriorities.ANY, 0, True),
    ],
)
def test_reclaim_takes_back_only_what_was_borrowed(reach, priority, evicts):
    world = World(nodes(2), queue("a", cohort="c", preemption=PreemptionInfo(reclaim=reach)), queue("b", cohort="c"))
    world.submit(gang("b0", to="b", priority=1), gang("b1", to="b", priority=1))
    world.submit([gang(name, to="a", priority=priority) for name in ("a0", "a1")]).settle()
    assert grounds(world) == [PreemptionReason.RECLAIM] * evicts
    assert world.running == (["a0", "b0"] if evicts else ["b0", "b1"])


@pytest.mark.parametrize(
    ("reach", "threshold", "priority", "evicts"),
    [
        (VictimPriorities.NEVER, None, 9, False),
        (VictimPriorities.LOWER, None, 9, True),
        (VictimPriorities.LOWER, None, 5, False),
        (VictimPriorities.LOWER, 5, 9, True),
        (VictimPriorities.LOWER, 4, 9, False),
    ],
)
def test_borrow_within_cohort(reach, threshold, priority, evicts):
    policy = PreemptionInfo(reclaim=VictimPriorities.ANY, while_borrowing=reach, borrowing_threshold=threshold)
    world = World(nodes(1), cohort("c", 8), queue("a", 0, cohort="c", preemption=policy), queue("b", 0, cohort="c"))
    world.submit(gang("run", to="b", priority=5)).submit(gang("new", to="a", priority=priority)).settle()
    assert grounds(world) == [PreemptionReason.WHILE_BORROWING] * evicts


def test_fair_share_evicts_until_shares_are_even():
    queues = [queue(name, 0, cohort="c", preemption=RECLAIM) for name in "ab"]
    world = World(nodes(4), cohort("c", 32), queues, policy=SchedulerConfig(fair_sharing=True))
    for name in "ab":
        world.submit([gang(f"{name}{index}", to=name) for index in range(4)]).settle()
    assert world.running == ["a0", "a1", "b0", "b1"]
    assert grounds(world) == [PreemptionReason.FAIR_SHARE] * 2


def test_a_cohort_reclaims_for_its_child_that_borrows_from_it():
    queues = [queue("a", 0, cohort="left", preemption=RECLAIM), queue("b", 0, cohort="all")]
    world = World(nodes(1), cohort("left", 8, parent="all"), queues).submit(gang("run", to="b"))
    assert world.submit(gang("new", to="a")).settle().running == ["new"]


def test_queue_that_borrows_only_cpu_does_not_pay_for_one_that_borrows_gpus():
    def team(name, cpus, **fields):
        quotas = (QuotaLimits("h100", "cpu", cpus), QuotaLimits("h100", GPU, 8))
        groups = (ResourceGroupInfo(("cpu", GPU), ("h100",)),)
        return [ClusterQueueInfo(name, groups, quotas, cohort="c", **fields), LocalQueueInfo(key(name), name)]

    def job(name, to, **fields):
        return gang(name, to=to, pod_sets=(pod_set(demand=(("cpu", 4), (GPU, 8))),), **fields)

    world = World(nodes(3), team("a", 32, preemption=RECLAIM), team("b", 32), team("c", 0))
    world.submit(job("b0", "b", priority=1), job("b1", "b", priority=1), job("c0", "c"))
    assert world.submit(job("new", "a")).evicting == ["b1"]


def test_reclaim_reaches_a_small_run_beside_the_large_one_that_ends_the_borrowing():
    world = World(nodes(2), queue("a", 16, cohort="c", preemption=RECLAIM), queue("b", 4, cohort="c"))
    world.submit(gang("large", to="b"), gang("small", gpus=2, to="b", priority=1))
    assert world.submit(gang("new", 2, to="a")).evicting == ["large", "small"]


def test_victims_are_the_cheapest_that_free_one_rack():
    racks = [nodes(2, prefix=rack, rack=rack) for rack in "xy"]
    world = World(racks, queue(gpus=32, preemption=LOWER))
    for name, priority in {"x0": 0, "x1": 3, "y0": 1, "y1": 2}.items():
        world.submit(gang(name, pod_sets=(pod_set(node_selector=(("host", name),)),), priority=priority))
    assert world.submit(gang("new", 2, within="rack", priority=9)).evicting == ["y0", "y1"]


def test_nobody_is_evicted_for_a_gang_that_would_still_not_fit():
    world = World(nodes(2), stranger("n1", 1), queue(gpus=16, preemption=LOWER)).submit(gang("run"))
    assert not world.submit(gang("new", 2, priority=1)).evictions


def test_freed_capacity_stays_nominated_through_slow_victims_and_a_restart():
    world = World(nodes(3), queue(gpus=24, preemption=LOWER), queue("other", 24))
    world.submit(gang("v0"), gang("v1"), gang("v2")).submit(gang("new", 2, priority=1))
    assert world.evicting == ["v1", "v2"]
    world.let_go("v2")
    world.submit(gang("thief", to="other", priority=9)).wait(600).restart()
    assert world.step().why("thief").code == "RoomKeptForOther"
    assert world.settle().running == ["new", "v0"]
    assert len(world.evictions) == 2


def test_victim_keeps_its_place_in_the_queue():
    world = World(nodes(1), queue(preemption=LOWER)).submit(gang("victim"), gang("later"))
    assert world.submit(gang("new", priority=1)).settle().finish("new").running == ["victim"]


@pytest.mark.parametrize(("namespace", "named"), [("team", True), ("rival", False)])
def test_victim_learns_no_name_from_another_namespace(namespace, named):
    world = World(nodes(1), queue(preemption=LOWER), LocalQueueInfo(Key(namespace, "q"), "q")).submit(gang("run"))
    world.put(replace(gang("secret", priority=1), key=Key(namespace, "secret")))
    world.decide()
    words = world.evictions[0].reason.words()
    assert ("secret" in words, "rival" in words) == (named, False)


@pytest.mark.parametrize(("divisible", "left"), [(True, 2), (False, 0)])
def test_single_pods_go_only_where_the_gang_allows_it(divisible, left):
    world = World(nodes(3), queue(gpus=24, preemption=LOWER)).submit(gang("run", 3, divisible=divisible))
    world.submit(gang("new", priority=1)).settle()
    assert ("new" in world.running, len(world.pods("run"))) == (True, left)
    assert world.finish("new").size("run") == 3


def test_evicting_ones_own_to_borrow_does_not_go_in_a_circle():
    """Else the rival evicts large, small reclaims from the rival, and large evicts small again."""
    policy = PreemptionInfo(VictimPriorities.LOWER, VictimPriorities.ANY, VictimPriorities.LOWER)
    queues = [queue("a", 8, cohort="c", preemption=policy), queue("b", 8, cohort="c", preemption=policy)]
    world = World(node("n0", gpus=16), queues).submit(gang("small", to="a"))
    world.submit(gang("large", 2, to="a", priority=1), gang("rival", 2, to="b", priority=2)).settle()
    assert (world.running, world.evictions) == (["small"], [])
    assert world.finish("rival").settle().running == ["large"]
