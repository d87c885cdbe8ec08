"""An operator runs for months, so what has come and gone must leave the scheduler, even while others wait on."""

import re

import numpy as np
import pytest
from msgspec import Struct
from msgspec.structs import astuple

from muster.api.wire import Key
from muster.journal.segments import JournalLimits
from muster.scheduler.changes import ChangeKind
from muster.scheduler.config import LocalQueueInfo, NamespaceInfo, PreemptionInfo, VictimPriorities
from muster.scheduler.dra.values import DeviceClaim
from muster.scheduler.placement import cluster_state, fast_path, node_cache
from muster.scheduler.placement.values import TolerationInfo
from muster.scheduler.quota import flavor_assignment
from muster.scheduler.quota.tree import QuotaAccount
from tests.journal.recorded import record
from tests.scheduler.builders import LOWER, gang, key, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World

ROUNDS, RECENT = 20, 10


def reachable(root):
    """All that the object holds on to. The garbage collector cannot tell, since it does not see into every value."""
    found, todo = {}, [root]
    while todo:
        if id(value := todo.pop()) in found:
            continue
        found[id(value)] = value
        if isinstance(value, dict):
            todo += [*value, *value.values()]
        elif isinstance(value, Struct):
            todo += astuple(value)
        elif isinstance(value, np.ndarray):
            todo += value.tolist() if value.dtype == object else []
        elif isinstance(value, list | tuple | set | frozenset):
            todo += value
        elif not callable(value):
            todo += [getattr(value, slot, None) for slot in getattr(value, "__slots__", ())]
            todo += getattr(value, "__dict__", {}).values()
    return found.values()


def rounds_remembered(world):
    """Everything that comes in round 7 has "guest-7" in its name."""
    names = (value for value in reachable(world.scheduler) if isinstance(value, str))
    return {int(number) for name in names for number in re.findall(r"guest-(\d+)", name)}


def guest(name, pods=1, gpus=8, **fields):
    """No other round has its shape."""
    asked = pod_set(pods, gpus, labels=(("job", name),), tolerations=(TolerationInfo(name),))
    return gang(name, pod_sets=(asked,), **fields)


@pytest.fixture(autouse=True)
def small_caches(monkeypatch):
    bounds = {node_cache: "_MOST_ANSWERS", cluster_state: "_MOST_FILTER_RESULTS", flavor_assignment: "_MOST_CACHED"}
    for module, bound in (bounds | {fast_path: "_MOST_MASKS"}).items():
        monkeypatch.setattr(module, bound, 2)


def assert_forgets(world, visit):
    for number in range(ROUNDS):
        visit(f"guest-{number}")
    world.submit(guest(f"guest-{ROUNDS}", priority=-9))
    remembered = rounds_remembered(world)
    assert ROUNDS in remembered, "the search misses one who is still there"
    assert min(remembered) >= ROUNDS - RECENT


@pytest.mark.parametrize("with_tenants", [True, False])
@pytest.mark.parametrize("reserve_after", [None, 1.0, 86400.0])
def test_jobs_with_their_pods_claims_and_namespaces(with_tenants, reserve_after):
    world = World(nodes(2), queue(gpus=16, preemption=LOWER, reserve_after=reserve_after, orders_by_past_use=True))
    world.submit(gang("resident", priority=9), gang("patient", 2, priority=-1))

    def visit(name):
        run, waiter, urgent = f"{name}-run", f"{name}-waiter", f"{name}-urgent"
        tenant = [NamespaceInfo(name, (("team", name),)), LocalQueueInfo(Key(name, "q"), "q")] if with_tenants else []
        world.change(tenant).submit(guest(run, priority=1), guest(waiter, 2)).wait(2)
        (pod,) = world.pods(run)
        claim = DeviceClaim(key(name), (("driver", pod.occupant.node, name),), pod.occupant.node, (pod.uid,), "own")
        world.change(claim).submit(guest(urgent, priority=2)).delete(claim)
        assert world.settle().running == [urgent, "resident"]
        world.finish(waiter, run, urgent).delete(tenant)

    assert_forgets(world, visit)


def test_nodes():
    world = World(nodes(2), queue(gpus=800, preemption=LOWER), stranger("n0"), stranger("n1"))

    def visit(name):
        world.change(node(name)).submit(guest(name), gang("large", 2, priority=1))
        assert world.running == [name]
        world.finish("large", name).delete(world.get(ChangeKind.NODE, name))

    assert_forgets(world, visit)


def test_waiters_that_gave_way_to_a_rival():
    policy = PreemptionInfo(VictimPriorities.LOWER, VictimPriorities.ANY, VictimPriorities.LOWER)
    world = World(node("n0", gpus=16), [queue(name, 8, cohort="c", preemption=policy) for name in "ab"])
    world.submit(gang("small", to="a")).submit(gang("rival", 2, to="b", priority=2))

    def visit(name):
        assert world.submit(guest(name, 2, to="a", priority=1)).running == ["small"]
        world.finish(name)

    assert_forgets(world, visit)


def test_quota_trees_of_earlier_journal_segments(tmp_path):
    world = record(World(nodes(1), queue()), JournalLimits(tmp_path))
    for number in range(5):
        world.scheduler.start_segment(world.now)
        world.submit(gang(f"w{number}")).finish(f"w{number}")
    assert sum(isinstance(value, QuotaAccount) for value in reachable(world.scheduler)) == 1
