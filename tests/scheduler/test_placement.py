"""What the cycle makes of unqueued victims, of volumes that come and go, and of ranks."""

import pytest
from msgspec.structs import replace

from muster.scheduler.placement.values import Spanning, UnboundClaim, VolumeInfo
from tests.scheduler.builders import LOWER, gang, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World


def spare(on, gpus, priority):
    pod = stranger(on, gpus, priority=priority)
    return replace(pod, occupant=replace(pod.occupant, yields=True))


def test_preemptor_counts_on_both_kinds_of_victim():
    world = World(node("n0"), queue(preemption=LOWER), spare("n0", 4, priority=0)).submit(gang("run", gpus=4))
    world.submit(gang("urgent", priority=1, pod_sets=(pod_set(priority=1),)))
    assert world.settle().running == ["urgent"]
    assert len(world.evictions) == 1


@pytest.mark.parametrize(("victim", "other_gpus", "place"), [(0, 8, "other"), (0, 4, "best"), (-10, 8, "best")])
def test_free_room_on_a_later_flavor_goes_before_unqueued_work_but_not_placeholders(victim, other_gpus, place):
    fleet = [node("best"), node("other", other_gpus, model="a100")]
    world = World(fleet, queue(gpus={"h100": 8, "a100": 8}), spare("best", 8, priority=victim))
    world.enqueue(gang("urgent", pod_sets=(pod_set(priority=1),))).decide()
    assert world["urgent"].admission.assignments[0].places == ((place, 1),)


def test_plan_is_given_up_when_its_volume_goes():
    def reader(*volumes):
        return (pod_set(claims=(UnboundClaim("data", tuple(map(VolumeInfo, volumes))),)),)

    world = World(nodes(2), queue()).enqueue(gang("reader", pod_sets=reader("disk")))
    world.decide()
    world.decide()
    assert world.running == ["reader"]
    world.put(replace(world["reader"], pod_sets=reader()))
    world.decide()
    assert world.evicting == ["reader"]


def sliced_run_that_loses(*lost):
    """Slices of two ranks share a rack. The ranks 0 to 3 run on a0 to a3."""
    world = World(nodes(4, "a", rack="a"), queue(gpus=99))
    world.submit(gang("run", pod_sets=(replace(pod_set(4, least=2), spanning=Spanning("", "", "rack", 2)),)))
    for pod in world.pods("run"):
        rank = int(pod.occupant.node[1])
        world.delete(pod) if rank in lost else world.put(replace(pod, occupant=replace(pod.occupant, rank=rank)))
    world.delete([node(f"a{rank}") for rank in lost])
    return world


def test_halves_of_two_slices_are_not_replaced_as_one():
    world = sliced_run_that_loses(1, 2).change(nodes(2, "b", rack="b"))
    assert (world.size("run"), len(world.pods("run"))) == (4, 2)
    world.change(nodes(2, "new", rack="a"))
    assert sorted(pod.occupant.node for pod in world.pods("run")) == ["a0", "a3", "new0", "new1"]


@pytest.mark.parametrize(("lost", "size"), [((0, 1), 2), ((1, 2), 4), ((3,), 4)])
def test_gang_shrinks_only_to_whole_slices(lost, size):
    assert sliced_run_that_loses(*lost).step().size("run") == size
