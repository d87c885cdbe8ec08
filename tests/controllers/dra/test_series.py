"""A run can outlive its queue and its policy. Their metric series must not."""

from prometheus_client import generate_latest

from muster.api.resources import CLUSTER_QUEUES, DEVICE_POLICIES, WORKLOADS
from muster.api.wire import Key
from muster.cache.changes import Changes, StopCause
from muster.controllers.dra import metrics
from muster.controllers.metrics import forget_queue
from tests.controllers.virtual import Virtual
from tests.harness.builders import manifest
from tests.harness.devices import claim_template, claiming, device_queue, dra_fleet, exactly


def test_a_run_does_not_bring_back_the_series_of_its_queue_or_policy():
    site = Virtual(fleet=dra_fleet("h100=1x4"))
    policy = manifest(DEVICE_POLICIES, "short-lived", spec={"tiers": [{"name": "h100", "architectures": ["Hopper"]}]})
    site.put(*device_queue("doomed"), policy, claim_template("one", exactly()))
    pod_sets = [{"name": "main", "count": 1, "template": claiming("", "one")["spec"]["template"]}]
    spec = {"queueName": "doomed", "devicePolicyName": "short-lived", "podSets": pod_sets}
    site.put(manifest(WORKLOADS, "train", spec=spec))

    def view():
        return site.feed.cache.view(Key("team", "train"), site.now)

    site.feed.device_counts.count_start(view(), 1.0)
    assert b'policy="short-lived"' in generate_latest()

    site.delete(DEVICE_POLICIES, "short-lived")
    metrics.forget_policy("short-lived")
    site.feed.device_counts.count_start(view(), 1.0)
    assert b'policy="short-lived"' not in generate_latest()

    site.delete(CLUSTER_QUEUES, "doomed")
    forget_queue("doomed")
    changes = Changes(running := view())
    changes.roll_back(StopCause.BIND_TIMEOUT, "BindTimeout", "")
    site.feed.device_counts.count_written(changes.applied_to(running), None)
    assert b'muster_device_run_failures_total{class="retryable",cluster_queue="",' in generate_latest()
    assert b'cluster_queue="doomed"' not in generate_latest()
