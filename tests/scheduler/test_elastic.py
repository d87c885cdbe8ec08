"""Runs that start small, grow, shrink, or lose a place."""

import pytest
from msgspec.structs import replace

from muster.scheduler.changes import ChangeKind
from tests.scheduler.builders import LOWER, RECLAIM, gang, node, nodes, queue, stranger
from tests.scheduler.world import World

PARTIAL = {
    "by quota": ([nodes(6), queue(gpus=24)], 3, queue(gpus=48)),
    "by nodes": ([nodes(4), queue(gpus=48)], 4, nodes(6)),
    "by maxGangSize": ([nodes(6), queue(gpus=48, max_gang_size=5)], 5, queue(gpus=48)),
}


@pytest.mark.parametrize("case", PARTIAL)
def test_starts_as_large_as_it_can_and_grows_without_a_restart(case):
    setup, size, more = PARTIAL[case]
    world = World(setup).submit(gang("job", 6, least=2))
    first_pods = world.pods("job")
    assert len(first_pods) == size
    assert world.change(more).size("job") == 6
    assert world.pods("job")[:size] == first_pods


def test_waits_whole_below_its_minimum():
    world = World(nodes(3), stranger("n0"), queue(gpus=48)).submit(gang("job", 6, least=3))
    assert "2 of 3 Pods fit" in world.why("job").words()


def test_waiters_go_before_growth():
    world = World(nodes(2), queue(gpus=16)).submit(gang("run")).submit(gang("job", 2, least=1), gang("next"))
    assert (world.finish("run").running, world.size("job")) == (["job", "next"], 1)


def test_evicts_for_the_largest_size_within_reach():
    world = World(nodes(3), queue(gpus=24, preemption=LOWER)).submit(gang("a"), gang("b"), gang("c", priority=5))
    assert world.submit(gang("job", 3, least=1, priority=1)).evicting == ["a", "b"]
    assert world.settle().size("job") == 2


def test_shrinks_rather_than_pass_over_a_victim_to_reach_a_dearer_one():
    world = World(
        node("small", 3), node("large", 5), queue("a", 4, cohort="c"), queue("b", 4, cohort="c", preemption=RECLAIM)
    )
    world.submit(gang("dear", 4, 1, to="a", priority=3, within="host"), gang("cheap", 3, 1, to="a", within="host"))
    assert world.submit(gang("job", 4, 1, least=3, to="b", within="host")).evicting == ["cheap"]


def test_more_parallelism_is_charged_and_waits_for_quota():
    world = World(nodes(4), queue(gpus=24)).submit(gang("job", 2), gang("other"))
    assert world.resize("job", 3).step().size("job") == 2
    assert world.finish("other").size("job") == 3
    assert world.submit(gang("late")).why("late").code == "WaitingForQuota"


def test_quota_of_pods_that_are_done_comes_back_once_they_are_gone():
    world = World(nodes(4), queue(gpus=24)).submit(gang("job", 3), gang("next"))
    world.put(replace(world["job"], pod_sets=(replace(world["job"].pod_sets[0], count=2),)))
    assert world.step().running == ["job"]
    world.delete(world.pods("job")[0])
    assert (world.step().running, world.size("job")) == (["job", "next"], 2)


def test_replacement_gets_a_new_place_in_the_same_rack():
    world = World(nodes(2), queue(gpus=16)).submit(gang("job", 2, within="rack"))
    world.put(node("elsewhere", rack="r1"))
    world.delete(world.get(ChangeKind.NODE, "n0"), [pod for pod in world.pods("job") if pod.occupant.node == "n0"])
    assert world.step().places("job") == {"n1": 1}
    assert world.change(node("n2")).places("job") == {"n1": 1, "n2": 1}


def test_gang_does_not_grow_into_another_rack_while_its_node_is_missing():
    world = World(node("n0"), queue(gpus=16)).submit(gang("job", 2, least=1, within="rack"))
    world.delete(world.get(ChangeKind.NODE, "n0"))
    assert world.change(node("elsewhere", rack="r1")).places("job") == {"n0": 1}


def test_place_that_was_taken_is_not_offered_to_a_replacement():
    world = World(node("n0"), queue()).submit(gang("job"))
    world.delete(world.pods("job"))
    world.pin("job")
    world.put(stranger("n0"), node("n1"))
    world.decide()
    world.delete(world.pods("job"))
    assert world.step().places("job") == {"n1": 1}
