from muster.api import labels
from muster.api.resources import POD_GROUPS
from muster.api.wire import Key
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.scheduler.config import SchedulerConfig
from tests.harness.builders import manifest

RING, OTHER = Key("a", "ring"), Key("a", "other")


def group(key, **metadata):
    built = manifest(POD_GROUPS, key.name, spec={"schedulingPolicy": {"gang": {"minCount": 2}}})
    stored = {"uid": key.name, "resourceVersion": "1", "creationTimestamp": "2027-01-01T00:00:00Z"}
    built["metadata"] |= {"namespace": key.namespace, **stored, **metadata}
    return built


def test_a_users_group_outlives_another_that_names_its_workload():
    cache = SchedulerFeed(SchedulerConfig()).cache
    cache.take(POD_GROUPS, RING, group(RING), 0)
    workload = cache.plain.workload_of(RING)
    cache.take(POD_GROUPS, OTHER, group(OTHER, annotations={labels.WORKLOAD: workload.name}), 0)
    cache.take(POD_GROUPS, OTHER, None, 0)
    assert cache.view(workload, 0).job.key == RING

    cache.take(POD_GROUPS, RING, None, 0)
    assert cache.view(workload, 0) is None
