"""Which of Kueue's keys are copied to which place, and how the copies follow an edit."""

from copy import deepcopy

import orjson
import pytest

from muster.api import labels
from muster.integrations import kueue_labels as kueue
from muster.integrations.kind import Children
from muster.integrations.registry import JOB_KINDS, read_job
from muster.integrations.trainjob import TRAIN_JOBS
from tests.harness.builders import deployment, gang, pod, stateful_set
from tests.integrations.examples import EXAMPLES, example

K = "kueue.x-k8s.io/"
QUEUED = {f"{K}queue-name": "research"}
RACK = {f"{K}podset-required-topology": "rack"}
GROUP = {f"{K}pod-group-name": "sky"}
STORED = {"namespace": "team", "uid": "1", "resourceVersion": "1", "creationTimestamp": "2030-01-01T00:00:00Z"}
JOBS = {
    obj["kind"]: obj
    for file in sorted(EXAMPLES.glob("*/*.yaml"))
    for obj in example(file.parent.name, file.name)
    if obj and labels.QUEUE_NAME in obj["metadata"].get("labels", {})
}


def copied(obj, old=None):
    obj = deepcopy(obj)
    kueue.copy_keys(obj["kind"], obj, old)
    return obj


def own(holder):
    marks = holder["metadata"].get("labels", {}) | holder["metadata"].get("annotations", {})
    return {key.removeprefix(labels.PREFIX): value for key, value in marks.items() if key.startswith(labels.PREFIX)}


def topologies(job):
    return [part.get("topologyRequest") for part in orjson.loads(job.spec_json)["podSets"]]


@pytest.mark.parametrize("resource", [each for each in JOB_KINDS if not JOB_KINDS[each].wraps], ids=str)
def test_every_kind_asks_for_the_same_in_either_spelling(resource):
    job = deepcopy(JOBS[resource.kind])
    job["metadata"] = {"name": "a", "labels": QUEUED | {f"{K}priority-class": "high"}, **STORED}
    pods = [template for _, template in kueue.templates(job) if "containers" in template["spec"]]
    for template in pods:
        template["metadata"] = {"annotations": dict(RACK)}
    native = orjson.loads(orjson.dumps(job).replace(K.encode(), labels.PREFIX.encode()))
    read, expected = read_job(resource, copied(job)), read_job(resource, native)
    assert (read.spec.queue, read.spec.priority_class, read.spec.fault) == ("research", "high", "")
    assert topologies(read) == topologies(expected)
    assert topologies(read).count({"required": "rack"}) == len(pods) > 0


def test_a_train_job_gets_the_topology_that_its_runtime_asks_for():
    runtime, job = example("trainjob")
    job["metadata"] = {"name": "a", "labels": dict(QUEUED), **STORED}
    spec = runtime["spec"]["template"]["spec"]
    spec["replicatedJobs"][0]["template"]["spec"]["template"]["metadata"] = {"annotations": dict(RACK)}
    job_set = {"metadata": STORED | {"name": "a", "ownerReferences": [{"uid": "1", "controller": True}]}, "spec": spec}
    assert topologies(read_job(TRAIN_JOBS, copied(job), Children(job_set))) == [{"required": "rack"}]


def test_a_key_is_copied_only_where_it_counts():
    size = {f"{K}pod-group-total-count": "2"}
    everything = {"labels": QUEUED | GROUP, "annotations": RACK | size | {f"{K}job-min-parallelism": "1"}}
    found = {}
    for obj in (gang(), deployment(), stateful_set(), pod("a")):
        for holder in (obj, obj["spec"].get("template", obj)):
            holder["metadata"] = deepcopy(everything)
        obj = copied(obj)
        found[obj["kind"]] = [" ".join(sorted(own(holder))) for holder in (obj, obj["spec"].get("template", obj))]
    of_pod = "pod-group-name pod-group-total-count podset-required-topology queue-name"
    assert found == {
        "Job": ["job-min-parallelism queue-name", "podset-required-topology"],
        "Deployment": ["queue-name", of_pod],
        "StatefulSet": ["queue-name", "podset-required-topology queue-name"],
        "Pod": [of_pod, of_pod],
    }


def test_a_group_may_be_named_in_an_annotation_and_a_gated_job_is_paused():
    marks = GROUP | {f"{K}admission-gated-by": "example.com/data"}
    held = copied(pod("a", labels=QUEUED, annotations=marks))
    assert held["metadata"]["labels"][labels.POD_GROUP_NAME] == "sky"
    assert held["metadata"]["annotations"][labels.PAUSED] == "true"
    released = deepcopy(held)
    del released["metadata"]["annotations"][f"{K}admission-gated-by"]
    assert labels.PAUSED not in copied(released, held)["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("before", "edited", "expected"),
    [
        (None, ("low", "mine"), "mine"),
        (("low", "low"), ("high", "low"), "high"),
        (("low", "low"), ("low", None), "low"),  # an apply that replaces the whole map
        (("low", "low"), (None, "low"), None),
        (("low", "low"), ("low", "mine"), "mine"),
        (("low", "mine"), ("high", "mine"), "mine"),
        ((None, "mine"), (None, "mine"), "mine"),
        ((None, None), ("high", None), "high"),
        (("low", None), ("low", None), None),  # it was queued before the keys were read, and must not change
    ],
)
def test_a_copy_follows_its_original_and_musters_own_key_wins(before, edited, expected):
    def job(values):
        keys = (f"{K}priority-class", labels.PRIORITY_CLASS)
        return gang(labels=QUEUED | {key: value for key, value in zip(keys, values, strict=True) if value})

    assert own(copied(job(edited), before and job(before))).get("priority-class") == expected


def test_what_is_not_implemented_is_named_and_bookkeeping_is_not():
    asked = {f"{K}elastic-job": "true", f"provreq.{K}maxRunDurationSeconds": "60", f"not{K}a": "b", f"{K}workload": "w"}
    job = gang(labels=QUEUED | {f"{K}prebuilt-workload-name": "w"}, pod_annotations=asked | RACK)
    assert kueue.unimplemented(job) == [
        f"metadata.labels[{K}prebuilt-workload-name]",
        f"spec.template.metadata.annotations[{K}elastic-job]",
        f"spec.template.metadata.annotations[provreq.{K}maxRunDurationSeconds]",
    ]
