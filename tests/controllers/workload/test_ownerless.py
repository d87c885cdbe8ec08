"""Pods that are still seen to run after their job has ended."""

from muster.api import labels
from muster.api.resources import JOBS
from muster.api.wire import Key
from muster.controllers.scheduler_feed import OWNERLESS_AFTER
from muster.integrations.generic_job import workload_key
from muster.parse.admissions import write_charge
from muster.sandbox.manifests import GPU
from muster.scheduler.decisions import Evict
from tests.controllers.virtual import Virtual, workload
from tests.harness.builders import gang, pod


def test_a_pod_whose_end_is_seen_after_its_jobs_is_not_evicted_for_a_waiter():
    site = Virtual(gpus=8, preemption={"withinClusterQueue": "LowerPriority"})
    job = gang(pods=1) | {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    site.put(job, settle=False)
    stored = site.objects[JOBS, Key("team", "train")]
    key = workload_key("Job", Key("team", "train"), stored["metadata"]["uid"])
    site.feed.cache.take(JOBS, Key("team", "train"), None, site.now)
    site.put(workload(key.name, pods=1), workload("waiter", pods=1))
    marks = {labels.WORKLOAD: key.name, labels.CHARGE: write_charge("research", (("h100", GPU, 8),), 0)}
    member = pod("member", labels={labels.GENERATION: "1", labels.POD_SET: "main"}, annotations=marks, nodeName="n0")
    site.put(member | {"status": {"phase": "Running"}})

    def evicted(after):
        return [each.key for each in site.feed.decide(site.now + after) if isinstance(each, Evict)]

    site.put(job, settle=False)
    assert evicted(0) == []
    assert evicted(OWNERLESS_AFTER) == [key]
