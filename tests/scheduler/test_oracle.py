"""Holds the scheduler's answer to one newcomer against a search of every plan and every set of victims."""

import random
from collections import Counter
from itertools import combinations, combinations_with_replacement

from msgspec.structs import replace

from muster.scheduler.changes import ChangeKind
from muster.scheduler.config import PreemptionInfo, VictimPriorities
from muster.scheduler.workloads import AdmissionInfo, Assignment
from tests.scheduler import audit
from tests.scheduler.builders import GPU, gang, node, queue
from tests.scheduler.world import World

RACKS = {"n0": "r0", "n1": "r0", "n2": "r1"}


def crowded(rng, preemption):
    """Three queues of one cohort with a few runs. The newcomer is for queue a, which alone may preempt."""
    world = World([node(name, rack=rack) for name, rack in RACKS.items()])
    terms = {
        name: {
            "gpus": rng.choice([4, 8, 8, 12, 16]),
            "borrow": rng.choice([None, None, 8]),
            "lend": rng.choice([None, None, None, 4]),
            "cohort": "all",
        }
        for name in "abc"
    }
    world.put([queue(name, **terms[name]) for name in "abc"])
    for index in range(8):
        size = rng.choice([1, 1, 2]), rng.choice([2, 4, 4, 6])
        world.submit(gang(f"w{index}", *size, to=rng.choice("abbc"), priority=rng.randint(0, 2)))
    world.delete([workload for workload in world.all(ChangeKind.WORKLOAD) if not workload.admission])
    world.finish(*rng.sample(world.running, min(len(world.running), rng.randint(0, 1))))
    world.put(queue("a", preemption=preemption, **terms["a"]))
    size = rng.choice([1, 1, 2, 3]), rng.choice([4, 4, 6, 8])
    return world.submit(gang("new", *size, to="a", priority=2, within=rng.choice(["", "rack"])))


def fits(world, without=()):
    (asked,) = world["new"].pod_sets
    held = audit.usage(world, without={"new", *without})
    for names in combinations_with_replacement(RACKS, asked.count):
        if not asked.spanning.required or len({RACKS[name] for name in names}) == 1:
            per_pod = (("h100", GPU, audit.gpus_of(asked.shape)),)
            assignment = Assignment("main", asked.count, per_pod, tuple(Counter(names).items()))
            if audit.fits(world, held, AdmissionInfo("a", (assignment,), "")):
                return True
    return False


def is_allowed(world, victims):
    """Another queue loses a run only while it borrows, and only to a queue that then does not."""
    nominal = {each.name: each.quotas[0].nominal for each in world.all(ChangeKind.CLUSTER_QUEUE)}
    left = audit.usage(world, without={"new", *victims}).quota
    (asked,) = world["new"].pod_sets
    borrows = left["a", "h100"] + asked.count * audit.gpus_of(asked.shape) > nominal["a"]
    for name in "bc":
        sizes = [sum(world[v].admission.usage.values()) for v in victims if world[v].local_queue == name]
        if sizes and (borrows or left[name, "h100"] + max(sizes) <= nominal[name]):
            return False
    return True


def subsets(names):
    return (subset for size in range(len(names) + 1) for subset in combinations(names, size))


def within_reach(world, preemption):
    def reaches(run):
        reach = preemption.within_queue if run.local_queue == "a" else preemption.reclaim
        return reach is VictimPriorities.ANY or (
            reach is VictimPriorities.LOWER and run.priority < world["new"].priority
        )

    return [run.key.name for run in world.all(ChangeKind.WORKLOAD) if run.admission and reaches(run)]


def check_newcomer(seed):
    rng = random.Random(seed)
    preemption = PreemptionInfo(
        rng.choice([VictimPriorities.NEVER, VictimPriorities.LOWER]),
        rng.choice([VictimPriorities.NEVER, VictimPriorities.LOWER, VictimPriorities.ANY]),
    )
    world = crowded(rng, preemption)
    victims, others = world.evicting, [w.key.name for w in world.all(ChangeKind.WORKLOAD)]
    assert ("new" in world.running) == fits(world)
    if "new" in world.running:
        assert not victims
        return
    assert world.why("new").rejected == (not fits(world, others))

    def would_do(names):
        return is_allowed(world, names) and fits(world, names)

    if victims:
        assert set(victims) <= set(within_reach(world, preemption))
        assert would_do(victims)
        assert not [fewer for fewer in subsets(victims) if len(fewer) < len(victims) and would_do(fewer)], "spare"
        world.put([replace(world[name], local_queue="elsewhere") for name in victims])
        assert "new" in world.settle().running
        assert len(world.evictions) == len(victims)
    elif world["new"].pod_sets[0].count * audit.gpus_of(world["new"].pod_sets[0].shape) <= _nominal(world):
        assert not [names for names in subsets(within_reach(world, preemption)) if would_do(names)], "missed"


def _nominal(world):
    """A gang larger than this preempts only with borrowWithinCohort."""
    return world.get(ChangeKind.CLUSTER_QUEUE, "a").quotas[0].nominal


def test_newcomer_starts_preempts_or_waits_exactly_as_it_could():
    for seed in [*range(200), 346, 381, 438, 1310]:  # the last four need an unusual order or choice of victims
        check_newcomer(seed)
