"""What `muster import` makes of Kueue's objects, and what it says of those that it cannot carry over."""

import subprocess
import sys
from pathlib import Path

import orjson
import pytest
import yaml

from muster.api.resources import CRDS, PODS, Resource
from muster.api.wire import BadInputError
from muster.cli.importing.conversion import convert
from muster.cli.importing.sources import select
from muster.parse.manifests import parse_manifests, read_manifests
from muster.sandbox.definitions import defined_by, install_crds
from muster.sandbox.pod_script import is_running
from tests.harness.builders import nodes
from tests.harness.job import SubmittedJob
from tests.harness.waiting import eventually

SAMPLE = Path(__file__).with_name("kueue.yaml")
K = "kueue.x-k8s.io/"
QUEUED = {f"{K}queue-name": "research"}
POD = {"containers": [{"name": "main", "image": "busybox:1.37", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}
JOB = {"template": {"spec": POD}}


def obj(kind, spec=None, api=f"{K}v1beta2", name="x", **metadata):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec or {}}


def converted(*objects, **options):
    return convert(parse_manifests(yaml.safe_dump_all(objects), "in"), **options)


def member(name, size="2"):
    labels, annotations = QUEUED | {f"{K}pod-group-name": "ring"}, {f"{K}pod-group-total-count": size}
    return obj("Pod", POD, "v1", name, labels=labels, annotations=annotations)


def test_a_quoted_number_becomes_one_but_a_quantity_stays_as_written():
    flavors = [{"name": "a", "resources": [{"name": "cpu", "nominalQuota": "8"}]}]
    spec = {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}
    within = {"policy": "LowerPriority", "maxPriorityThreshold": "5"}
    spec["preemption"] = {"reclaimWithinCohort": "Any", "borrowWithinCohort": within}
    priority = obj("WorkloadPriorityClass") | {"value": "100", "spec": None}
    queue, priority = converted(obj("ClusterQueue", spec), priority).objects
    assert priority["value"] == 100
    assert queue["spec"]["preemption"]["borrowWithinCohort"]["maxPriorityThreshold"] == 5
    assert queue["spec"]["resourceGroups"] == spec["resourceGroups"]


def test_v1beta1_is_brought_up_to_date():
    conversion = convert(read_manifests([SAMPLE]))
    specs = {(found["kind"], found["metadata"]["name"]): found.get("spec") for found in conversion.objects}
    research, burst = specs["ClusterQueue", "research"], specs["ClusterQueue", "burst"]
    assert research["cohortName"] == "lab"
    assert set(research["flavorFungibility"].values()) == {"MayStopSearch"}
    assert "cohortName" not in burst
    assert burst["admissionChecksStrategy"] == {"admissionChecks": [{"name": "scan"}]}
    assert burst["autoscaling"]["backoff"] == "90s"
    assert specs["AdmissionCheck", "scan"] == {"controllerName": "example.com/scanner"}
    assert conversion.is_whole
    assert "kueue" not in str(conversion.objects)


@pytest.mark.parametrize(
    ("given", "kinds", "note"),
    [
        (obj("Workload"), [], "left out: in:1: Workload x: Muster makes a Workload"),
        (obj("MultiKueueCluster"), [], "its own cluster only"),
        (obj("AdmissionCheck", {"controllerName": f"{K}multikueue"}), [], "is a part of Kueue"),
        (obj("ProvisioningRequestConfig"), [], "no ClusterQueue here leads to it"),
        (obj("Cohort", api=f"{K}v2"), [], "v2 is not one of"),
        (obj("ClusterQueue", {"cohort": "lab"}), [], "x: spec.cohort: there is no such field; did you mean cohortName"),
        (obj("ClusterQueue", {"stopPolicy": "Stop"}), [], "spec.stopPolicy: Input should be"),
        (obj("ClusterQueue", ["a"]), [], "spec: expected keys with values"),
        (obj("ClusterQueue", {"admissionChecks": "a"}, f"{K}v1beta1"), [], "expected a list of names"),
        (obj("ClusterQueue", {"admissionChecks": ["a"]}, f"{K}v1beta1"), ["ClusterQueue"], "a is not in the input"),
        (obj("ClusterQueue", {"concurrentAdmissionPolicy": {}}), ["ClusterQueue"], "dropped: in:1: ClusterQueue x: "),
        (obj("RayService", JOB, "ray.io/v1", labels=QUEUED), [], "does not queue the kind RayService"),
        (obj("Deployment", JOB | {"selector": {"matchLabels": QUEUED}}, "apps/v1", labels=QUEUED), [], "spec.selector"),
        (obj("Deployment", {"template": 3}, "apps/v1", labels=QUEUED), [], "not a valid Deployment"),
        (obj("Pod", POD | {"nodeName": "n0"}, "v1", labels=QUEUED), [], "bound to a node already"),
        (
            obj("Pod", POD, "v1", labels=QUEUED, annotations={f"{K}admission-gated-by": "a/b"}),
            ["Pod"],
            "a/b must remove",
        ),
        (
            obj("LocalQueue", {"clusterQueue": "a"}, name="default", namespace="vision"),
            ["LocalQueue"],
            "`kubectl label namespace vision muster.dev/default-queue=default`",
        ),
        (obj("Job", JOB, "batch/v1", labels=QUEUED, annotations={f"{K}elastic-job": "true"}), ["Job"], "elastic-job]"),
        (obj("Job", JOB | {"managedBy": f"{K}multikueue"}, "batch/v1", labels=QUEUED), ["Job"], "managedBy"),
        (obj("Job", JOB, "batch/v1", labels=QUEUED | {f"{K}max-exec-time-seconds": "x"}), ["Job"], "will hold it"),
        (obj("Job", {"template": 3}, "batch/v1", labels=QUEUED), [], "not a valid Job"),
        (member("a", size="many"), ["Pod"], "'many' is not a whole number"),
        (obj("ConfigMap", {"a": f"{K}x"}, "v1"), ["ConfigMap"], "copied as it is"),
    ],
)
def test_what_cannot_be_carried_over_is_listed_and_stops_nothing_else(given, kinds, note):
    conversion = converted(given, obj("ResourceFlavor"))
    assert [found["kind"] for found in conversion.objects] == [*kinds, "ResourceFlavor"]
    [only] = conversion.notes
    assert note in str(only)


def test_a_queue_keeps_naming_a_check_that_is_left_out():
    strategy = {"admissionChecksStrategy": {"admissionChecks": [{"name": "x"}]}}
    conversion = converted(obj("ClusterQueue", strategy), obj("AdmissionCheck", {"controllerName": f"{K}multikueue"}))
    assert [found["spec"] for found in conversion.objects] == [strategy]
    assert "inactive until you remove" in str(conversion.notes[0])


def test_a_job_from_kubectl_get_can_be_created_again():
    marks = {"labels": {"batch.kubernetes.io/controller-uid": "1", f"{K}podset": "main", "app": "a"}}
    marks["annotations"] = {f"{K}podset-required-topology": "rack", f"{K}workload": "job-x"}
    template = {"metadata": marks, "spec": POD | {"schedulingGates": [{"name": f"{K}topology"}, {"name": "a/b"}]}}
    spec = {"suspend": False, "selector": {"matchLabels": {}}, "template": template}
    tracked = {"argocd.argoproj.io/tracking-id": "old"}
    stored = obj("Job", spec, "batch/v1", uid="1", resourceVersion="7", labels=QUEUED, annotations=tracked)
    [job] = converted(stored | {"status": {"active": 1}}).objects
    marks = {"labels": {"app": "a"}, "annotations": {"muster.dev/podset-required-topology": "rack"}}
    spec = {"suspend": True, "template": {"metadata": marks, "spec": POD | {"schedulingGates": [{"name": "a/b"}]}}}
    assert job == obj("Job", spec, "batch/v1", labels={"muster.dev/queue-name": "research"})


def test_a_cron_job_suspends_its_jobs_and_not_itself():
    [cron] = converted(
        obj("CronJob", {"jobTemplate": {"metadata": {"labels": QUEUED}, "spec": JOB}}, "batch/v1")
    ).objects
    queued = {"labels": {"muster.dev/queue-name": "research"}}
    assert cron["spec"] == {"jobTemplate": {"metadata": queued, "spec": JOB | {"suspend": True}}}


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "LeaderWorkerSet"])
def test_what_serves_is_converted_as_kueue_stored_it(kind):
    def serving(labels, annotations):
        template = {"metadata": {"labels": labels, "annotations": annotations}, "spec": POD}
        if kind == "LeaderWorkerSet":
            return {"leaderWorkerTemplate": {"workerTemplate": template}}, "leaderworkerset.x-k8s.io/v1"
        return {"template": template}, "apps/v1"

    annotations = {f"{K}pod-suspending-parent": kind.lower(), f"{K}podset-required-topology": "rack"}
    conversion = converted(obj(kind, *serving({f"{K}managed": "true"}, annotations), uid="1", labels=QUEUED))
    own = {"muster.dev/queue-name": "research"}
    assert conversion.notes == []
    assert conversion.objects == [obj(kind, *serving(own, {"muster.dev/podset-required-topology": "rack"}), labels=own)]


def test_a_kind_that_only_labels_its_pods_is_converted():
    conversion = converted(obj("Workflow", {"podMetadata": {"labels": QUEUED}}, "argoproj.io/v1alpha1"))
    assert conversion.objects[0]["spec"] == {"podMetadata": {"labels": {"muster.dev/queue-name": "research"}}}
    assert conversion.is_whole


def test_one_queue_brings_what_it_needs_and_may_be_held():
    manifests = read_manifests([SAMPLE])
    names = [found.key.name for found in select(manifests, ["research"])]
    assert names == ["h100", "lab", "company", "research", "high", "research", "train"]
    burst = convert(select(manifests, ["burst"]), hold=True).objects
    assert [found["metadata"]["name"] for found in burst] == ["spot", "burst", "scan", "high"]
    assert burst[1]["spec"]["stopPolicy"] == "Hold"
    with pytest.raises(BadInputError, match=r"no ClusterQueue reserch\. The input has: burst, research"):
        select(manifests, ["reserch"])


def test_the_command_reads_crlf_from_stdin_and_can_be_strict():
    text = "\ufeff" + (SAMPLE.read_text() + "---\n" + yaml.safe_dump(obj("Workload", name="a\x1b[2J")))
    argv = [sys.executable, "-m", "muster", "import", "--strict", "-f", "-"]
    result = subprocess.run(argv, input=text.replace("\n", "\r\n").encode(), capture_output=True)
    assert result.returncode == 1
    assert list(yaml.safe_load_all(result.stdout)) == convert(read_manifests([SAMPLE])).objects
    assert b"nominalQuota: '1e3'" in result.stdout
    assert rb"Workload a\x1b[2J" in result.stderr


def test_an_empty_export_is_an_error():
    result = subprocess.run([sys.executable, "-m", "muster", "import", "-f", "-"], input=b"---\n", capture_output=True)
    assert (result.returncode, result.stderr) == (1, b"error: the input has no objects\n")


async def test_imported_queues_run_imported_jobs(cluster):
    await cluster.add(nodes(4))
    refused = await cluster.muster("import")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "does not serve kueue.x-k8s.io" in refused.stderr

    pods = yaml.safe_dump_all([member("a"), member("b")])
    from_files = await cluster.muster("import", "--strict", "-f", SAMPLE, "-f", "-", stdin=pods)
    assert from_files.returncode == 0, from_files.stderr
    applied = await cluster.kubectl("apply", "-f", "-", "-o=json", stdin=from_files.stdout)
    assert applied.returncode == 0, applied.stderr
    job = next(found for found in orjson.loads(applied.stdout)["items"] if found["kind"] == "Job")
    assert (await SubmittedJob(cluster.client, cluster.history, job).condition("Admitted"))["status"] == "True"

    # Kueue's place is taken by a CRD of its name that keeps whatever it is given.
    crd = kueue_crd(Resource("kueue.x-k8s.io", "v1beta1", "clusterqueues", "ClusterQueue", False))
    await install_crds(cluster.client, [crd])
    try:
        await cluster.add(obj("ClusterQueue", {"cohort": "lab"}, f"{K}v1beta1"))
        from_cluster = await cluster.muster("import", "-o", "json")
    finally:
        await cluster.remove_crds(defined_by(crd))
    assert orjson.loads(from_cluster.stdout)["items"] == [
        obj("ClusterQueue", {"cohortName": "lab"}, "muster.dev/v1alpha1")
    ]

    await cluster.delete(job)

    async def ring_runs():
        return sum(map(is_running, await cluster.list(PODS, labels="muster.dev/pod-group-name=ring"))) == 2

    await eventually(ring_runs)


def kueue_crd(resource):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": resource.version, "served": True, "storage": True, "schema": schema}
    names = {"kind": resource.kind, "plural": resource.plural}
    spec = {"group": resource.group, "scope": "Cluster", "names": names, "versions": [version]}
    metadata = {"name": str(resource), "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    return {"apiVersion": CRDS.api_version, "kind": CRDS.kind, "metadata": metadata, "spec": spec}
