"""A gang that resizes itself, as a Ray cluster does: basic once it runs, and never preempted in part."""

from msgspec.structs import replace

from muster.scheduler.changes import ChangeKind
from muster.scheduler.placement.values import Spanning
from tests.scheduler.builders import gang, nodes, pod_set, queue
from tests.scheduler.world import World


def started(world, *groups):
    world.submit(gang("ray", pod_sets=(pod_set(1, 1, name="head"), *groups)))
    return world.change(replace(world["ray"], basic=True))


def scale(world, **counts):
    pod_sets = tuple(replace(each, count=counts.get(each.name, each.count)) for each in world["ray"].pod_sets)
    admission = world.change(replace(world["ray"], pod_sets=pod_sets))["ray"].admission
    return {name: admission.count_of(name) for name in counts}


def test_a_group_that_has_no_room_holds_up_no_other():
    world = started(World(nodes(1), queue(gpus=8)), pod_set(0, 8, name="large"), pod_set(0, 2, name="small"))
    assert scale(world, large=1, small=5) == {"large": 0, "small": 3}


def test_an_empty_group_within_a_rack_takes_the_flavor_that_has_room_unless_its_check_has_not_passed():
    world = World(nodes(1), nodes(3, prefix="a", model="a100"), queue(gpus={"h100": 8, "a100": 16}))
    started(world, pod_set(0, 8, name="gpu", within="rack"))
    world.put(replace(world["ray"], checked_flavors=("a100",)))
    assert scale(world, gpu=3) == {"gpu": 0}
    world.put(replace(world["ray"], checked_flavors=()))
    assert scale(world, gpu=3) == {"gpu": 2}
    assert world["ray"].admission.usage["a100", "nvidia.com/gpu"] == 16


def test_max_gang_size_lets_in_no_part_of_a_replica():
    world = World(nodes(5), queue(gpus=40, max_gang_size=4))
    started(world, replace(pod_set(0, 8, name="hosts"), spanning=Spanning(slice_size=2)))
    assert scale(world, hosts=4) == {"hosts": 2}


def test_a_replica_that_has_lost_a_host_gives_up_all_its_places_and_the_others_stay():
    world = World(nodes(5), queue(gpus=40))
    started(world, replace(pod_set(0, 8, name="hosts"), spanning=Spanning(slice_size=2)))
    assert scale(world, hosts=6) == {"hosts": 4}
    lost, partner, *others = (pod for pod in world.pods("ray") if pod.member.pod_set == "hosts")
    world.delete(world.get(ChangeKind.NODE, lost.occupant.node), lost)
    world.decide()
    assert not world.surplus("ray")
    world.delete(partner)
    world.decide()
    assert dict(world["ray"].admission.assignments[1].places) == {pod.occupant.node: 1 for pod in others}
