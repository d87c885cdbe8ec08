"""What quota, cohorts, flavors and stop policies let a queue run."""

import pytest
from msgspec.structs import replace

from muster.scheduler.changes import ChangeKind
from muster.scheduler.config import (
    ClusterQueueInfo,
    CohortInfo,
    FlavorInfo,
    Fungibility,
    LocalQueueInfo,
    NamespaceInfo,
    QueueStop,
    QuotaLimits,
    ResourceGroupInfo,
)
from muster.scheduler.placement.values import Requirement, Selector, SelectorOperator
from muster.scheduler.reasons import QuotaShort
from tests.scheduler.builders import GPU, LOWER, NAMESPACE, cohort, gang, key, node, nodes, pod_set, queue, stranger
from tests.scheduler.world import World


def fill(world, to, most=40):
    """How many single GPUs the queue gets."""
    world.submit([gang(f"{to}{index}", gpus=1, to=to) for index in range(most)])
    return sum(world[name].local_queue == to for name in world.running)


def tree(**left):
    return [queue("a", 4, cohort="left"), queue("b", 8, cohort="right"), cohort("left", 2, parent="all", **left)]


LIMITS = {
    "alone": ([queue("a", 4), queue("b", 8)], 4),
    "borrows what is idle": ([queue("a", 4, cohort="c"), queue("b", 8, cohort="c")], 12),
    "borrowingLimit": ([queue("a", 4, borrow=3, cohort="c"), queue("b", 8, cohort="c")], 7),
    "borrowingLimit of zero": ([queue("a", 4, borrow=0, cohort="c"), queue("b", 8, cohort="c")], 4),
    "lendingLimit": ([queue("a", 4, cohort="c"), queue("b", 8, lend=2, cohort="c")], 6),
    "its own lendingLimit costs it nothing": ([queue("a", 4, lend=1, cohort="c"), queue("b", 8, cohort="c")], 12),
    "a cohort's own quota": ([queue("a", 0, cohort="c"), cohort("c", 5)], 5),
    "across the tree": ([tree(), cohort("right", parent="all")], 14),
    "not from another tree": (tree(), 6),
    "a cohort's borrowingLimit": ([tree(borrow=1), cohort("right", parent="all")], 7),
    "a cohort's lendingLimit": ([tree(), cohort("right", lend=3, parent="all")], 9),
}


@pytest.mark.parametrize("case", LIMITS)
def test_queue_gets_what_the_limits_allow(case):
    setup, gpus = LIMITS[case]
    assert fill(World(nodes(4), setup), "a") == gpus


def test_lender_keeps_what_it_does_not_lend():
    world = World(nodes(4), queue("a", 4, cohort="c"), queue("b", 8, lend=2, cohort="c"))
    assert (fill(world, "a"), fill(world, "b")) == (6, 6)


def test_cycle_of_cohorts_stops_admission_but_no_run_and_heals():
    world = World(nodes(2), queue(gpus=16, cohort="x"), CohortInfo("x", "y")).submit(gang("old"))
    world.change(CohortInfo("y", "x")).submit(gang("new"))
    assert world.running == ["old"]
    assert "cycle" in world.why("new").words()
    assert world.change(CohortInfo("y")).running == ["new", "old"]


def test_use_follows_a_queue_into_another_cohort():
    world = World(nodes(4), queue("a", 0, cohort="x"), cohort("x", 8), queue("b", 12, cohort="y"))
    world.submit(gang("old", to="a")).change(queue("a", 0, cohort="y"))
    assert fill(world, "b") == 4


def test_shrunk_quota_evicts_nobody_and_admits_nobody_until_use_is_below_it():
    world = World(nodes(4), queue(gpus=24)).submit(gang("a"), gang("b"), gang("c"))
    world.change(queue(gpus=9)).submit(gang("small", gpus=1))
    assert world.running == ["a", "b", "c"]
    assert "has 0 of 9 free" in world.why("small").words()
    assert world.finish("a").running == ["b", "c"]
    assert world.finish("b").running == ["c", "small"]


def test_quota_comes_back_only_when_the_pods_are_gone():
    world = World(nodes(2), queue()).submit(gang("old"), gang("new"))
    world.delete(world["old"])
    assert world.step().running == []
    assert world.settle().running == ["new"]


FUNGIBILITY = {
    "borrows rather than move on": (8, Fungibility(), "h100", []),
    "whenCanBorrow: TryNextFlavor": (8, Fungibility(stops_at_borrowing=False), "a100", []),
    "moves on rather than preempt": (0, Fungibility(), "a100", []),
    "whenCanPreempt: MayStopSearch": (0, Fungibility(stops_at_preemption=True), "h100", ["low"]),
}


@pytest.mark.parametrize("case", FUNGIBILITY)
def test_fungibility_decides_when_the_next_flavor_is_tried(case):
    lent, taste, flavor, victims = FUNGIBILITY[case]
    setup = queue(gpus={"h100": 8, "a100": 8}, cohort="c", preemption=LOWER, fungibility=taste)
    world = World(nodes(2), node("a0", model="a100"), setup, cohort("c", lent))
    world.submit(gang("low")).submit(gang("high", priority=1))
    assert world.evicting == victims
    assert world.settle().flavor("high") == flavor


@pytest.mark.parametrize(("prefers_preemption", "flavor"), [(False, "a100"), (True, "h100")])
def test_preference_decides_between_borrowing_and_preempting(prefers_preemption, flavor):
    taste = Fungibility(stops_at_borrowing=False, prefers_preemption=prefers_preemption)
    setup = queue(gpus={"h100": 8, "a100": 0}, cohort="c", preemption=LOWER, fungibility=taste)
    world = World(nodes(1), node("a0", model="a100"), setup, queue("lender", {"a100": 8}, cohort="c"))
    assert world.submit(gang("low")).submit(gang("high", priority=1)).settle().flavor("high") == flavor


@pytest.mark.parametrize("first_choice", [[node("n0"), stranger("n0")], node("n0", unschedulable=True), []])
def test_flavor_with_quota_but_full_nodes_is_passed_over(first_choice):
    world = World(first_choice, node("a0", model="a100"), queue(gpus={"h100": 8, "a100": 8})).submit(gang("job"))
    assert (world.flavor("job"), world.places("job")) == ("a100", {"a0": 1})


@pytest.mark.parametrize(("barred", "told"), [("h100", "flavor h100 needs an admission check"), ("a100", "")])
def test_a_flavor_that_a_check_rules_out_is_named_if_it_was_the_better(barred, told):
    world = World(nodes(1), node("a0", model="a100"), queue(gpus={"h100": 8, "a100": 8}))
    (admit,) = world.enqueue(gang("job", barred_flavors=(barred,))).decide()
    assert told in admit.passed_over.words() if told else admit.passed_over is None


def test_each_resource_group_is_charged_to_its_own_flavor():
    groups = (ResourceGroupInfo((GPU,), ("h100",)), ResourceGroupInfo(("cpu",), ("any",)))
    setup = ClusterQueueInfo("q", groups, (QuotaLimits("h100", GPU, 8), QuotaLimits("any", "cpu", 6)))
    world = World(nodes(1), FlavorInfo("any"), setup, LocalQueueInfo(key("q"), "q"))
    world.submit([gang(name, pod_sets=(pod_set(demand=(("cpu", 4), (GPU, 1))),)) for name in "ab"])
    assert world["a"].admission.usage == {("any", "cpu"): 4, ("h100", GPU): 1}
    assert world.why("b").blockers == (QuotaShort("q", "any", "cpu", needed=4, free=2, most=6),)


@pytest.mark.parametrize("kind", [ChangeKind.CLUSTER_QUEUE, ChangeKind.LOCAL_QUEUE])
@pytest.mark.parametrize(("stop", "left"), [(QueueStop.HOLD, ["running"]), (QueueStop.DRAIN, [])])
def test_stopped_queue_admits_nobody_and_resumes(kind, stop, left):
    world = World(nodes(3), queue(gpus=24)).submit(gang("running"))
    world.enqueue(gang("reserving")).decide()
    (before,) = world.all(kind)
    world.change(replace(before, stop=stop)).submit(gang("waiting")).settle()
    assert world.running == left
    assert world.why("waiting").code == "QueueStopped"
    assert world.change(before).running == ["reserving", "running", "waiting"]


def test_namespace_selector_follows_the_labels():
    selector = Selector((Requirement("tier", SelectorOperator.IN, ("gold",)),))
    world = World(nodes(1), queue(namespaces=selector), NamespaceInfo(NAMESPACE)).submit(gang("job"))
    assert "namespaceSelector" in world.why("job").words()
    assert world.change(NamespaceInfo(NAMESPACE, (("tier", "gold"),))).running == ["job"]


NEVER = {
    "ExceedsQuota": (gang("huge", 3), {"gpus": 16}, queue(gpus=24, strict=True)),
    "ExceedsNodes": (gang("huge", 5), {"gpus": 48}, nodes(6)),
    "ExceedsMaxGangSize": (gang("huge", 3), {"gpus": 32, "max_gang_size": 2}, queue(gpus=32, max_gang_size=3)),
    "ExceedsMaxPriority": (gang("huge", priority=11), {"max_priority": 10}, queue(max_priority=11)),
    "ResourceNotCovered": (
        gang("huge", pod_sets=(pod_set(demand=(("cpu", 40), (GPU, 8))),)),
        {},
        queue(ignores_undeclared=True),
    ),
}


@pytest.mark.parametrize("code", NEVER)
def test_what_can_never_run_is_rejected_blocks_nobody_and_comes_back(code):
    huge, terms, cure = NEVER[code]
    world = World(nodes(4), queue(strict=True, **terms)).submit(huge, gang("next"))
    assert (world.why("huge").rejected, world.why("huge").code, world.running) == (True, code, ["next"])
    assert world.finish("next").change(cure).running == ["huge"]
