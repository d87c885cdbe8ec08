"""What the cycle makes of unqueued victims, of volumes that come and go, and of ranks."""

from msgspec.structs import replace

from muster.scheduler.placement.values import UnboundClaim, VolumeInfo
from tests.scheduler.builders import LOWER, gang, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World


def spare(on, gpus, priority):
    pod = stranger(on, gpus, priority=priority)
    return replace(pod, occupant=replace(pod.occupant, yields=True))


def test_preemptor_counts_on_both_kinds_of_victim():
    world = World(node("n0"), queue(preemption=LOWER), spare("n0", 4, priority=0)).submit(gang("run", gpus=4))
    world.submit(gang("urgent", priority=1, pod_sets=(pod_set(priority=1),)))
    assert world.running == ["urgent"]
    assert len(world.evictions) == 1


def test_plan_is_given_up_when_its_volume_goes():
    def reader(*volumes):
        return (pod_set(claims=(UnboundClaim("data", tuple(map(VolumeInfo, volumes))),)),)

    world = World(nodes(2), queue()).change(gang("reader", pod_sets=reader("disk")))
    assert world["reader"].admission
    world.change(replace(world["reader"], pod_sets=reader()))
    assert world.evicting == ["reader"]
