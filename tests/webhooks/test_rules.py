"""The rules, on a cache that was filled by hand."""

import base64
import copy

import orjson
import pytest

from muster.admission.desk import Desk
from muster.api import labels, resources
from muster.api.wire import Key
from muster.core.config import Policy
from muster.jobs.kinds import READERS
from muster.jobs.marks import run_marks
from muster.records.companions import FOR_NATIVE
from muster.records.owner import Release
from muster.webhooks.kinds import JOB_KINDS
from muster.webhooks.review import Review
from muster.webhooks.rules import answer
from muster.webhooks.view import View
from tests.harness.builders import gang, local_queue, manifest, pod, queue

CONFIGURATION = {kind.kind: kind for kind in (resources.FLAVORS, resources.CLUSTER_QUEUES, resources.LOCAL_QUEUES)}


def put(desk, objects):
    for obj in objects:
        resource = CONFIGURATION[obj["kind"]]
        key = Key("team" if resource.namespaced else "", obj["metadata"]["name"])
        metadata = {"name": key.name, "namespace": key.namespace, "uid": key.name}
        desk.cache.take(resource, key, obj | {"metadata": metadata}, 0)


@pytest.fixture
def desk():
    """It never decides, as on a standby."""
    desk = Desk(Policy())
    desk.cache.directory.note_served(FOR_NATIVE[0], False)
    put(desk, queue(gpus=32, maxGangSize=8))
    put(desk, queue("private", namespaceSelector={"matchLabels": {"team": "other"}}))
    put(desk, [*queue("stopped", stopPolicy="Hold"), *queue("native", gangBackend="Native"), local_queue("dangling")])
    return desk


def ask(view, obj, old=None):
    return answer(Review(obj["apiVersion"].rpartition("/")[0], obj["kind"], "team", {}, obj, old, view))


def pod_group(least, queue="research"):
    group = manifest(resources.POD_GROUPS, "mine", spec={"schedulingPolicy": {"gang": {"minCount": least}}})
    group["metadata"]["labels"] = {labels.QUEUE_NAME: queue}
    return group


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (gang(annotations={labels.SCHEDULING_POLICY: "gangs"}), "Job train: metadata.annotations[muster.dev/sched"),
        (gang(annotations={"muster.dev/pause": "true"}), "did you mean muster.dev/paused?"),
        (gang(queue="private"), "does not select namespace team; use another queue"),
        (gang(pods=9, gpus=1), "maxGangSize of 8; ask for fewer"),
        (pod_group(9), "maxGangSize of 8"),
    ],
)
def test_refused(desk, obj, words):
    response = ask(View(desk), obj)
    assert not response["allowed"]
    assert words in response["status"]["message"]


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        (gang(), None),
        (gang(pods=9, gpus=1, annotations={labels.MIN_PARALLELISM: "2"}), None),
        (gang(queue="typo"), "LocalQueue typo does not exist in namespace team"),
        (pod_group(2, "typo"), "LocalQueue typo does not exist"),
        (gang(queue="dangling"), "ClusterQueue dangling, which does not exist"),
        (gang(queue="stopped"), "stopPolicy"),
        (gang(queue="native"), "gangBackend is Native, but"),
        (gang(labels={labels.PRIORITY_CLASS: "high"}), "WorkloadPriorityClass high does not exist"),
        (gang(labels={labels.DEVICE_POLICY: "typo"}), "DevicePolicy typo does not exist"),
        (gang(pods=5), "needs 40 nvidia.com/gpu of flavor h100; queue research can never have more than 32"),
        (gang(containers=[{"name": "a", "resources": {"limits": {"cpu": "1"}}}]), "asks for cpu, which no resource"),
        (gang(job_spec={"template": 7}), None),  # for the API server to refuse
    ],
)
def test_what_may_heal_only_warns(desk, obj, words):
    response = ask(View(desk), obj)
    assert response["allowed"]
    assert [words in warning for warning in response["warnings"]] == ([True] if words else [])


def test_a_cold_cache_holds_the_job_and_says_nothing_of_queues(desk):
    response = ask(View(desk, is_warm=lambda: False), gang(queue="typo", job_spec={"suspend": False}))
    assert response["warnings"] == []
    assert orjson.loads(base64.b64decode(response["patch"])) == [{"op": "add", "path": "/spec/suspend", "value": True}]


def test_a_stored_job_can_be_edited_after_its_queue_has_tightened(desk):
    old = gang(pods=9, gpus=1)
    new = copy.deepcopy(old)
    new["metadata"]["labels"]["note"] = "x"
    assert ask(View(desk), new, old) == {"allowed": True, "warnings": []}


def test_a_job_paused_before_the_webhooks_came_resumes_into_the_line(desk):
    old = gang() | {"status": {"startTime": "2027-01-01T00:00:00Z"}}
    response = ask(View(desk), old | {"spec": old["spec"] | {"suspend": False}}, old)
    edits = {edit["path"]: edit["value"] for edit in orjson.loads(base64.b64decode(response["patch"]))}
    assert edits == {"/spec/suspend": True, "/metadata/annotations/muster.dev~1state": "Held"}


def test_a_member_of_a_native_run_joins_its_group_at_birth(desk):
    desk.cache.workloads[Key("team", "job-train")] = None
    marks = run_marks("job-train", "main", Release(1, "job-train-1", (2,), is_native=True))
    response = ask(View(desk), pod("train-0", schedulingGates=[{"name": labels.GATE}], **marks))
    edit = {"op": "add", "path": "/spec/schedulingGroup", "value": {"podGroupName": "job-train-1-main"}}
    assert orjson.loads(base64.b64decode(response["patch"])) == [edit]


def test_the_api_server_is_told_of_every_kind_that_is_queued():
    assert set(READERS) == {kind.resource for kind in JOB_KINDS}
