"""Who goes first: priority, age, fair shares, past use, and nominations for the overdue."""

from collections import Counter

import pytest

from muster.scheduler.config import LocalQueueInfo, PastUse, SchedulerConfig
from muster.scheduler.workloads import WorkloadInfo
from tests.scheduler.builders import GPU, LOWER, cohort, gang, key, nodes, queue
from tests.scheduler.world import World

HOUR = 3600


def singles(to, count=24):
    return [gang(f"{to}{index}", gpus=1, to=to) for index in range(count)]


def shares(world):
    return Counter(world[name].local_queue for name in world.running)


def test_priority_goes_before_age():
    world = World(nodes(2), queue(gpus=16)).submit(gang("z-old"), gang("new"), gang("urgent", priority=1))
    assert world.running == ["urgent", "z-old"]


@pytest.mark.parametrize(("strict", "running"), [(True, ["first"]), (False, ["first", "small"])])
def test_only_a_strict_queue_waits_for_its_head(strict, running):
    world = World(nodes(2), queue(gpus=16, strict=strict)).submit(gang("first"), gang("large", 2), gang("small"))
    assert world.running == running
    assert world.finish("large").running == ["first", "small"]


def test_owner_goes_before_a_borrower_of_higher_priority():
    world = World(nodes(2), queue("a", 0, cohort="c"), queue("b", 8, cohort="c"))
    assert world.submit(gang("borrower", to="a", priority=9), gang("owner", to="b")).running == ["owner"]


@pytest.mark.parametrize(
    ("fair", "weights", "gpus"),
    [(False, (None, None), (24, 0)), (True, (None, None), (12, 12)), (True, (1, 2), (8, 16)), (True, (0, 1), (0, 24))],
)
def test_idle_quota_is_shared_by_weight(fair, weights, gpus):
    queues = [queue(name, 0, cohort="c", weight=weight) for name, weight in zip("ab", weights, strict=True)]
    world = World(nodes(3), queues, cohort("c", 24), policy=SchedulerConfig(fair_sharing=fair))
    assert shares(world.submit(singles("a"), singles("b"))) == Counter(dict(zip("ab", gpus, strict=True)))


def test_shares_are_fair_between_cohorts_first():
    queues = [queue("a", 0, cohort="left"), queue("b", 0, cohort="left"), queue("c", 0, cohort="right")]
    cohorts = [cohort("all", 24), cohort("left", parent="all"), cohort("right", parent="all")]
    world = World(nodes(3), queues, cohorts, policy=SchedulerConfig(fair_sharing=True))
    assert shares(world.submit([singles(name) for name in "abc"])) == {"a": 6, "b": 6, "c": 12}


@pytest.mark.parametrize(("by_past_use", "next_up"), [(False, "a-again"), (True, "b-first")])
def test_local_queue_that_used_less_goes_first(by_past_use, next_up):
    world = World(nodes(1), queue(orders_by_past_use=by_past_use), [LocalQueueInfo(key(name), "q") for name in "ab"])
    world.submit(gang("a-first", to="a"), gang("a-again", to="a")).submit(gang("b-first", to="b"))
    assert world.wait(HOUR).finish("a-first").running == [next_up]


@pytest.mark.parametrize(("days_ago", "weight", "first"), [(0, 1, "b"), (3, 1, "a"), (0, 8, "a")])
def test_stored_use_decays_and_is_weighted(days_ago, weight, first):
    a = LocalQueueInfo(key("a"), "q", weight=weight, past_use=PastUse(((GPU, 8.0),), -days_ago * 24 * HOUR))
    b = LocalQueueInfo(key("b"), "q", past_use=PastUse(((GPU, 2.0),), 0.0))
    world = World(nodes(1), queue(orders_by_past_use=True), a, b)
    assert world.submit(gang("b", to="b"), gang("a", to="a")).running == [first]


@pytest.mark.parametrize(("hours", "next_up"), [(1, "urgent"), (3, "patient")])
def test_aging_raises_the_place_in_the_queue(hours, next_up):
    world = World(nodes(1), queue(priority_per_hour=10))
    world.submit(gang("run", priority=20), gang("patient")).wait(hours * HOUR).submit(gang("urgent", priority=20))
    assert world.finish("run").running == [next_up]


@pytest.mark.parametrize("reserve_after", [None, 60])
def test_aged_waiter_evicts_nobody_and_is_not_started_only_to_be_evicted(reserve_after):
    world = World(nodes(1), queue(priority_per_hour=10, preemption=LOWER, reserve_after=reserve_after))
    world.submit(gang("run", priority=20), gang("patient")).wait(3 * HOUR).submit(gang("urgent", priority=20))
    assert (world.finish("run").running, world.evictions) == (["urgent"], [])


@pytest.mark.parametrize(("reserve_after", "starts"), [(None, False), (60, True)])
def test_large_gang_is_not_starved_by_a_stream_of_small_ones(reserve_after, starts):
    world = World(nodes(2), queue(gpus=16, reserve_after=reserve_after))
    world.submit(gang("s0"), gang("s1")).submit(gang("large", 2))
    for index in range(2, 10):
        if "large" not in world.running:
            world.wait(30).submit(gang(f"s{index}")).finish(world.running[0])
    assert ("large" in world.running) == starts


@pytest.mark.parametrize(("run_time", "backfilled"), [(500, True), (950, False), (None, False)])
def test_only_a_run_that_ends_in_time_is_backfilled(run_time, backfilled):
    world = World(nodes(2), queue(gpus=16, reserve_after=60))
    world.submit(gang("run", run_time=1000), gang("large", 2)).wait(100).restart()
    world.submit(gang("endless"), gang("filler", run_time=run_time))
    assert world.running == ["filler"] * backfilled + ["run"]
    assert world.why("endless").code == ("WaitingForQuota" if backfilled else "RoomKeptForOther")
    assert world.finish("filler", "run").running == ["large"]


def test_a_victim_is_overdue_by_the_time_since_its_preemption():
    world = World(nodes(2), queue(gpus=16, reserve_after=60.0)).submit(gang("stays")).wait(1000)
    world.change(gang("victim", 2, submitted=0.0, preempted_at=world.now))
    assert not world.wait(59)["victim"].nomination
    assert world.wait(2)["victim"].nomination


def test_a_victim_does_not_hide_an_overdue_waiter_of_its_shape():
    world = World(nodes(2), queue(gpus=16, reserve_after=60.0)).submit(gang("stays")).wait(1000)
    world.change(gang("victim", 2, submitted=0.0, preempted_at=world.now), gang("overdue", 2, submitted=1.0))
    assert world["overdue"].nomination


def test_a_waiter_with_no_pod_sets_holds_nobody_up():
    world = World(nodes(1), queue(strict=True)).submit(gang("first"), gang("second"))
    assert "second" in world.submit(WorkloadInfo(key("empty"), "q", ())).finish("first").running


def test_the_nomination_that_a_start_frees_goes_to_the_oldest_overdue_waiter():
    world = World(nodes(4), queue("a", 32, reserve_after=60.0))
    world.submit([gang(f"run{i}", 1, to="a") for i in range(4)])
    world.submit(gang("first", 1, to="a")).wait(1).submit(gang("second", 4, to="a")).wait(30)
    world.submit(gang("third", 2, to="a")).wait(31)
    world.now += 30  # The third becomes overdue in the cycle in which the first starts.
    world.finish("run0")
    assert "first" in world.running
    assert [each.waiter.key.name for each in world.scheduler.state.nominations.all()] == ["second"]
