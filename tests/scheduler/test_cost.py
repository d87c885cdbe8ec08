"""The work of a cycle follows what changed, not how many wait. Work is counted in function calls."""

import cProfile

import pytest
from msgspec.structs import replace

from muster.scheduler.config import PreemptionInfo, SchedulerConfig, VictimPriorities
from muster.scheduler.cycle import REFRESHED_AT_ONCE
from tests.scheduler.builders import GPU, gang, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World

TERMS = {
    "plain": {},
    "strict": {"strict": True},
    "preempting": {"preemption": PreemptionInfo(VictimPriorities.LOWER, VictimPriorities.ANY), "weight": 1.0},
    "aging": {"reserve_after": 60.0, "priority_per_hour": 10, "orders_by_past_use": True},
}


def with_memory(plain):
    return replace(plain, allocatable=tuple(sorted([*plain.allocatable, ("memory", 10_000)])))


def calls_by_event(backlog, terms, shapes):
    world = World(
        [with_memory(each) for each in nodes(4)],
        [queue(name, 16, cohort="c", ignores_undeclared=True, **terms) for name in "ab"],
        policy=SchedulerConfig(refresh_after=None),
    )
    for i in range(backlog):
        asked = pod_set(1 + i // 2 % 2, demand=((GPU, 8), ("memory", 1 + i // 4 % shapes)))
        world.enqueue(gang(f"w{i}", pod_sets=(asked,), to="ab"[i % 2], run_time=900.0))
    world.step()
    world.wait(100)
    events = {
        "nothing": lambda: None,
        "an arrival": lambda: world.enqueue(gang("new", to="a", run_time=900.0)),
        "a waiter leaves": lambda: world.delete(world["w70"]),
        "a run ends": lambda: world.delete(world["w0"], pods),
        "a stranger's Pod": lambda: world.put(stranger("n9", 1)),
        "a node": lambda: world.put(with_memory(node("n4"))),
        "a quota change": lambda: world.put(queue("a", 24, cohort="c", ignores_undeclared=True, **terms)),
    }
    pods, calls = world.pods("w0"), {}
    for name, event in events.items():
        with cProfile.Profile() as profile:
            event()
            world.decide()
        calls[name] = sum(entry.callcount for entry in profile.getstats())
    return calls


@pytest.mark.parametrize("case", TERMS)
def test_work_does_not_grow_with_the_backlog(case):
    small, large = (calls_by_event(backlog, TERMS[case], 1) for backlog in (200, 2000))
    assert small["a run ends"] > 3 * small["nothing"]
    assert not {event: (calls, large[event]) for event, calls in small.items() if large[event] > 1.1 * calls + 20}


@pytest.mark.parametrize("case", TERMS)
def test_work_does_not_grow_with_the_number_of_shapes(case):
    """A change of quota tries every class anew. Otherwise a class costs a few calls, and an attempt hundreds."""
    few, many = (calls_by_event(800, TERMS[case], shapes) for shapes in (REFRESHED_AT_ONCE, 200))
    assert many.pop("a quota change") > 2 * few.pop("a quota change")
    more_classes = 4 * (200 - REFRESHED_AT_ONCE)
    assert not {event: (calls, many[event]) for event, calls in few.items() if many[event] > calls + 4 * more_classes}
