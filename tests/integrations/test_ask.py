from muster.api.resources import WORKLOADS
from muster.cache.request import request_of
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.parse.admissions import write_admission
from muster.parse.workloads import read_workload
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.workloads import AdmissionInfo, Assignment
from tests.harness.builders import manifest

GPU = "nvidia.com/gpu"


def test_a_run_whose_template_no_longer_resolves_keeps_room_for_what_needs_no_quota():
    main = {"name": "main", "resources": {"limits": {GPU: 8, "cpu": 2}}}
    pod_set = {"name": "main", "template": {"spec": {"containers": [main], "runtimeClassName": "deleted"}}}
    admission = AdmissionInfo("research", (Assignment("main", 1, (("h100", GPU, 8),), (("n0", 1),)),), "")
    obj = manifest(WORKLOADS, "train", spec={"queueName": "research", "podSets": [pod_set]})
    obj["status"] = {"admission": write_admission(admission).to_json()}
    obj["metadata"] |= {
        "namespace": "a",
        "uid": "1",
        "resourceVersion": "1",
        "creationTimestamp": "2027-01-01T00:00:00Z",
    }
    cache = SchedulerFeed(SchedulerConfig()).cache
    ask = request_of(None, read_workload(obj), cache.config, cache.pod_dependencies)
    assert "deleted" in ask.fault
    assert ask.pod_sets[0].shape.demand == (("cpu", 2000), (GPU, 8))


def test_preferences_and_priority_leave_the_digest_of_a_released_run_alone():
    term = {"topologyKey": "rack", "labelSelector": {}}
    wishes = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]}
    spec = {"containers": [{"name": "main"}], "priority": 5, "affinity": {"podAffinity": wishes}}
    obj = manifest(WORKLOADS, "train", spec={"queueName": "research", "podSets": [{"template": {"spec": spec}}]})
    obj["metadata"] |= {
        "namespace": "a",
        "uid": "1",
        "resourceVersion": "1",
        "creationTimestamp": "2027-01-01T00:00:00Z",
    }
    cache = SchedulerFeed(SchedulerConfig()).cache
    ask = request_of(None, read_workload(obj), cache.config, cache.pod_dependencies)
    assert ask.pod_sets[0].shape.priority == 5
    assert ask.digest == "4fab750fdced5a99"
