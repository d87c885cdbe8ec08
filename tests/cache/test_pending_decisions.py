"""Writes can overtake each other. Quota that a run gives up is not stored as another's before the smaller run is."""

from muster.api.wire import Key
from muster.scheduler.decisions import Admit, Evict, Replan
from tests.controllers.virtual import Virtual, workload
from tests.harness.builders import nodes

BIG, HEIR = Key("team", "big"), Key("team", "heir")


def shrinking(gpus=32, **spec):
    """Nothing is written yet of a run's going from four Pods to three, nor of the admission of one more."""
    site = Virtual(gpus=gpus, fleet=nodes(6), **spec)
    site.put(workload("big", pods=4, least=2))
    site.put(workload("big", pods=3, least=2), workload("heir", pods=1, priority=5), settle=False)
    site.feed.decide(site.now)
    assert site.feed.scheduler.workloads[HEIR].admission
    return site


def stored_pods(site, name):
    return sum(part["count"] for part in site.status(name).get("admission", {}).get("podSetAssignments", ()))


def test_the_heir_is_written_after_the_shrink():
    site = shrinking()
    assert site.feed.decisions.next(HEIR) is None
    assert isinstance(site.feed.decisions.next(BIG), Replan)
    assert not site.feed.decisions.shrinks.released_by(BIG)

    site.settle()

    assert (stored_pods(site, "big"), stored_pods(site, "heir")) == (3, 1)
    assert site.feed.decisions.shrinks.released_by(BIG) == {HEIR}


def test_the_heir_waits_too_if_the_larger_run_is_still_on_its_way():
    site = Virtual(gpus=32, fleet=nodes(6))
    site.put(workload("big", pods=4, least=2), settle=False)
    site.feed.decide(site.now)
    site.put(workload("big", pods=3, least=2), workload("heir", pods=1), settle=False)
    site.feed.decide(site.now)

    assert site.feed.scheduler.workloads[HEIR].admission
    assert site.feed.decisions.next(HEIR) is None
    assert site.feed.decisions.next(BIG).admission.count == 4
    site.settle()
    assert (stored_pods(site, "big"), stored_pods(site, "heir")) == (3, 1)


def test_an_admission_that_fits_anyway_does_not_wait():
    assert isinstance(shrinking(gpus=40).feed.decisions.next(HEIR), Admit)


def test_the_shrink_is_still_written_if_the_run_is_then_evicted():
    site = shrinking(preemption={"withinClusterQueue": "LowerPriority"})
    site.put(workload("urgent", pods=3, priority=9), settle=False)
    site.feed.decide(site.now)

    assert [type(commitment) for commitment in site.feed.cache.local(BIG).commitments] == [Replan, Evict]
    assert site.feed.decisions.next(HEIR) is None
    site.settle()
    assert [stored_pods(site, name) for name in ("big", "heir", "urgent")] == [0, 1, 3]
