"""`next_step` edits nothing that it is given, and a conflict between controllers is settled by the table."""

import copy
from itertools import permutations

from muster.api.resources import PODS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.changes import Changes, StopCause
from muster.controllers.next_step import ReconcileResult, next_step
from muster.controllers.precedence import STOPS
from tests.controllers.podgroup.test_plain_failures import Ring
from tests.controllers.virtual import Virtual, workload


def test_every_cause_of_a_stop_has_one_row():
    assert sorted(STOPS, key=lambda cause: cause.value) == list(StopCause)


def test_the_table_decides_between_stops_whatever_the_order_of_calls():
    site = Virtual()
    site.put(workload("train"))
    view = site.feed.cache.view(Key("team", "train"), site.now)
    paused, failed, bystander = Changes(view), Changes(view), Changes(view)
    paused.evict(StopCause.OWNER, "SuspendedByOwner", "")
    failed.roll_back(StopCause.MEMBER_FAILED, "NodeLost", "", avoid=["n0"])
    bystander.avoid_nodes(["n1"])

    for order in permutations((paused, failed, bystander)):
        result = ReconcileResult(view)
        merged = result.merge(*order)
        assert merged.true_condition(Is.EVICTED).reason == "SuspendedByOwner"
        assert (merged.status.avoid_nodes, merged.status.requeue_state) == (("n1",), None)
        assert [event.reason for event in result.events] == ["SuspendedByOwner"]


def test_a_failure_is_found_again_until_its_result_is_kept():
    ring = Ring("a", "b")
    ring.put(ring.objects[PODS, Key("team", "a")] | {"status": {"phase": "Failed"}}, settle=False)
    [key] = ring.feed.cache.workloads
    view = ring.feed.cache.view(key, ring.now)
    run = copy.deepcopy(view.local.run)

    first, second = (next_step(view, None, None, ring.feed.inputs) for _ in range(2))

    assert first.failures
    assert (first.step, first.failures, first.local) == (second.step, second.failures, second.local)
    assert ring.feed.cache.local(key) is view.local
    assert view.local.run == run
