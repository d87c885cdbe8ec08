"""Writes can lag behind decisions. A victim that has not been told yet is spared if its room is no longer needed."""

import pytest

from muster.api.resources import WORKLOADS
from muster.api.wire import Key
from tests.controllers.virtual import Virtual, workload


@pytest.mark.parametrize(("leaver", "is_spared"), [("other", True), ("urgent", True), (None, False)])
def test_victim_is_evicted_only_while_the_newcomer_needs_its_room(leaver, is_spared):
    site = Virtual(gpus=32, preemption={"withinClusterQueue": "LowerPriority"})
    site.put(workload("victim"), workload("other", priority=5))
    site.put(workload("urgent", priority=9), settle=False)
    site.feed.decide(site.now)
    site.feed.decide(site.now)
    assert site.feed.scheduler.workloads[Key("team", "victim")].evicting
    assert not site.feed.scheduler.workloads[Key("team", "urgent")].admission

    if leaver:
        site.delete(WORKLOADS, leaver)
    site.settle()

    assert any(note.reason == "Preempted" for note in site.notes) != is_spared
    assert ("admission" in site.status("victim")) == is_spared
    assert leaver == "urgent" or "admission" in site.status("urgent")
