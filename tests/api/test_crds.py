"""What a real API server accepts, fills in and refuses once it has the CRDs."""

import json
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import yaml

from muster.api.crds import KINDS, UNIMPLEMENTED, crds
from muster.api.wire import key_of
from muster.kube.errors import InvalidError

RESOURCES = {resource.kind: resource for resource in KINDS}
KUEUE_TEXT = Path(__file__).with_name("kueue_shaped.yaml").read_text()
SWAPPED = list(yaml.safe_load_all(KUEUE_TEXT.replace("kueue.x-k8s.io", "muster.dev").replace("v1beta2", "v1alpha1")))
NOW = "2027-01-09T02:00:00Z"
HOST = "kubernetes.io/hostname"


def manifest(kind, **spec):
    return {"apiVersion": "muster.dev/v1alpha1", "kind": kind, "metadata": {"name": "schema-probe"}, "spec": spec}


def group(flavors=("a",), covered=("cpu",), listed=None, **quota):
    resources = [{"name": name, "nominalQuota": 8} | quota for name in listed or covered]
    return {"coveredResources": covered, "flavors": [{"name": name, "resources": resources} for name in flavors]}


def queue(*groups, **spec):
    return manifest("ClusterQueue", resourceGroups=groups, **spec)


def pod_set(**fields):
    return {"template": {"spec": {"containers": [{"name": "main"}]}}} | fields


def workload(*pod_sets, **spec):
    return manifest("Workload", podSets=pod_sets or [pod_set()], **spec)


def flavor(**spec):
    return manifest("ResourceFlavor", **spec)


def topology(*labels):
    return manifest("Topology", levels=[{"nodeLabel": label} for label in labels])


def pod_group(**policy):
    return manifest("PodGroup", schedulingPolicy=policy)


def read(obj):
    return KINDS[RESOURCES[obj["kind"]]].model_validate(obj)


def without_metadata(obj):
    return {name: value for name, value in obj.items() if name != "metadata"}


async def try_create(client, obj):
    return await client.create(RESOURCES[obj["kind"]], obj, dry_run=True)


@asynccontextmanager
async def stored(client, obj):
    """Yields a function that patches the object."""
    resource = RESOURCES[obj["kind"]]
    key = key_of(await client.create(resource, obj))
    try:
        yield lambda patch: client.patch(resource, key, patch, status="status" in patch)
    finally:
        await client.delete(resource, key)


@pytest.mark.parametrize("obj", SWAPPED, ids=lambda obj: obj["kind"])
async def test_a_kueue_manifest_applies_whole_with_the_group_swapped(client, obj):
    created = await try_create(client, obj)
    for own_default in ("disruptionMode", "timeout", "retry", "maxGracePeriod", "quotaCheckStrategy"):
        created.get("spec", {}).pop(own_default, None)
    assert without_metadata(created) == without_metadata(obj)


@pytest.mark.parametrize("obj", [*SWAPPED, pod_group(basic={}), queue()], ids=lambda obj: obj["kind"])
async def test_what_a_model_writes_is_accepted_and_reads_back_the_same(client, obj):
    written = read(obj).to_json()
    assert without_metadata(read(await try_create(client, written)).to_json()) == without_metadata(written)


QUEUE_DEFAULTS = {
    "queueingStrategy": "BestEffortFIFO",
    "stopPolicy": "None",
    "maxGracePeriod": "1h",
    "quotaCheckStrategy": "BlockUndeclared",
    "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
    "preemption": {
        "withinClusterQueue": "Never",
        "reclaimWithinCohort": "Never",
        "borrowWithinCohort": {"policy": "Never"},
    },
}


@pytest.mark.parametrize(
    ("obj", "filled_in"),
    [
        (manifest("ClusterQueue") | {"spec": None}, QUEUE_DEFAULTS),
        (queue(aging={"reserveAfter": "Never", "priorityPerHour": 0}, maxWait="Never"), QUEUE_DEFAULTS),
        (queue(aging={"reserveAfter": "1h30m", "priorityPerHour": 10}, maxGangSize=512, maxWait="24h"), QUEUE_DEFAULTS),
        (
            manifest("LocalQueue", clusterQueue="q", fairSharing={}),
            {"stopPolicy": "None", "fairSharing": {"weight": 1}},
        ),
        (workload(), {"active": True, "disruptionMode": "PodGroup", "podSets": [pod_set(name="main", count=1)]}),
        (pod_group(gang={"minCount": 4}), {"disruptionMode": "PodGroup", "onMemberFailure": "RestartMember"}),
        (
            manifest("AdmissionCheck", controllerName="example.com/scanner", owner="platform"),
            {"timeout": {"after": "10m", "action": "Retry"}, "retry": {"backoff": "10s", "maxBackoff": "10m"}},
        ),
    ],
)
async def test_defaults(client, obj, filled_in):
    created = await try_create(client, obj)
    assert created["spec"] == json.loads(json.dumps(obj["spec"] or {})) | filled_in
    assert "status" not in created


REFUSED = [
    (queue(group(nominalQuota=-1)), "nominalQuota.*must not be negative"),
    (queue(group(borrowingLimit="-1Gi"), cohortName="c"), "borrowingLimit.*must not be negative"),
    (queue(group(nominalQuota="8GB")), "nominalQuota.*must be a quantity"),
    (queue(group(nominalQuota="1e-1000", lendingLimit=1), cohortName="c"), "nominalQuota.*must be a quantity"),
    (queue(group(lendingLimit="8001m"), cohortName="c"), "lendingLimit must not be greater than nominalQuota"),
    (queue(group(borrowingLimit=1)), "need cohortName"),
    (queue(group(lendingLimit=1)), "need cohortName"),
    (queue(group(listed=["memory"])), "exactly the resources in coveredResources"),
    (queue(group(covered=["cpu", "memory"], listed=["cpu"])), "exactly the resources in coveredResources"),
    (queue(group(covered=["a gpu"])), r"coveredResources\[0\]"),
    (queue(group(flavors=["a", "a"])), r"flavors\[1\]: Duplicate"),
    (queue(group(), group(covered=["memory"])), "a flavor may appear in only one"),
    (queue(group(), group(flavors=["b"])), "a resource may be covered by only one"),
    (queue(group(), admissionChecksStrategy={"admissionChecks": [{"name": "c", "onFlavors": ["b"]}]}), "onFlavors"),
    (queue(maxWait="2d"), "maxWait.*must be a duration"),
    (queue(aging={"reserveAfter": "-1h"}), "reserveAfter.*must be a duration"),
    (queue(maxWait="9999999999h"), "maxWait.*must be a duration"),
    (queue(maxGangSize=0), "maxGangSize"),
    (queue(queueingStrategy="LIFO"), "queueingStrategy.*StrictFIFO"),
    (queue(fairSharing={"weight": -1}), "weight.*must not be negative"),
    (queue(flavorFungibility={"preference": "BorrowingOverPreemption"}), "preference needs"),
    (queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}), "needs reclaimWithinCohort"),
    (queue(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}), "In and NotIn need values"),
    (manifest("Cohort", resourceGroups=[group(borrowingLimit=1)]), "need parentName"),
    (manifest("Cohort", parentName="schema-probe"), "own name"),
    (manifest("LocalQueue"), "clusterQueue: Required"),
    (manifest("AdmissionCheck"), "needs exactly one of controllerName"),
    (flavor(topologyName="hall"), "at least one entry in nodeLabels"),
    (flavor(nodeLabels={"a b": "c"}), "must be a label name"),
    (flavor(nodeLabels={"a": "b c"}), "nodeLabels.a"),
    (flavor(nodeTaints=[{"key": "a", "effect": "Never"}]), "effect.*NoSchedule"),
    (flavor(tolerations=[{"value": "a"}]), "operator must be Exists"),
    (flavor(tolerations=[{"key": "a", "operator": "Exists", "value": "b"}]), "takes no value"),
    (flavor(tolerations=[{"key": "a", "tolerationSeconds": 1}]), "needs the effect NoExecute"),
    (topology(), "at least 1"),
    (topology("rack", "rack"), "only once"),
    (topology(HOST, "rack"), "must be the last level"),
    (workload(pod_set(count=2, minCount=3)), "minCount that is not greater"),
    (workload(pod_set(), pod_set()), "a name of its own"),
    (workload(pod_set(count=16385)), "count.*16384"),
    (workload(*(pod_set(name=f"s{i}") for i in range(19))), "at most 18"),
    (workload(priorityClassRef={"group": "muster.dev", "kind": "PriorityClass", "name": "a"}, priority=1), "group"),
    (workload(priorityClassRef={"group": "scheduling.k8s.io", "kind": "PriorityClass", "name": "a"}), "needs priority"),
    (pod_group(), "schedulingPolicy.*at least 1"),
    (pod_group(gang={"minCount": 1}, basic={}), "schedulingPolicy.*at most 1"),
    (pod_group(gang={"minCount": 0}), "minCount"),
]


@pytest.mark.parametrize(("obj", "complaint"), REFUSED, ids=[complaint for _, complaint in REFUSED])
async def test_refused_at_apply(client, obj, complaint):
    with pytest.raises(InvalidError, match=complaint):
        await try_create(client, obj)


@pytest.mark.parametrize("field", UNIMPLEMENTED, ids=lambda field: field.path)
async def test_an_unimplemented_field_is_refused_by_name(client, field):
    obj = parent = {"ClusterQueue": queue, "Workload": workload}[field.kind]()
    *steps, name = field.path.split(".")
    for step in steps:
        parent = parent[step[:-2]][0] if step.endswith("[]") else parent.setdefault(step, {})
    parent[name] = {"any": "thing"} if field.type == "object" else [{"any": "thing"}]
    with pytest.raises(InvalidError, match=f"Muster does not implement {name}"):
        await try_create(client, obj)


@pytest.mark.parametrize(
    ("obj", "change"),
    [
        (pod_group(gang={"minCount": 2}), {"schedulingPolicy": {"gang": {"minCount": 3}}}),
        (manifest("LocalQueue", clusterQueue="a"), {"clusterQueue": "b"}),
        (manifest("AdmissionCheck", controllerName="a"), {"controllerName": "b"}),
        (flavor(nodeLabels={"a": "b"}, topologyName="hall"), {"topologyName": None}),
        (topology("rack"), topology("block")["spec"]),
    ],
)
async def test_immutable_fields(client, obj, change):
    async with stored(client, obj) as patch:
        with pytest.raises(InvalidError, match="be changed"):
            await patch({"spec": change})


async def test_an_admitted_workload_keeps_its_whole_status_and_can_be_changed(client):
    assignment = {"name": "main", "count": 1, "flavors": {"cpu": "a"}, "resourceUsage": {"cpu": "500m"}}
    plan = {"podSetAssignments": [assignment | {"nodes": [{"name": "n0", "count": 1}]}]}
    admission = {"clusterQueue": "q", "askHash": "f00d"} | plan
    admission["passedTiers"] = [{"name": "whole", "reason": "NoRoom", "message": "All are taken."}]
    admission["devices"] = [{"driver": "gpu.example.com", "pool": "n0", "names": ["gpu-0"]}]
    update = {"name": "main", "labels": {"a": "b"}, "annotations": {}, "nodeSelector": {}, "tolerations": []}
    since = {"message": "", "lastTransitionTime": NOW}
    verdict = {"name": "scan", "state": "Retry", "requeueAfterSeconds": 5, "retryCount": 1, "podSetUpdates": [update]}
    accepted = {"check": "scan", "version": "f00d-1", "attempt": 1, "run": 2, "state": "Retry", "reason": "Answered"}
    accepted |= {"message": "", "actor": "a", "since": NOW, "retries": 1, "stopsRun": True, "podSetUpdates": [update]}
    status = {
        "observedGeneration": 1,
        "generation": 2,
        "conditions": [{"type": "QuotaReserved", "status": "True", "reason": "QuotaReserved"} | since],
        "admission": admission,
        "nomination": {"admission": admission, "reason": "Aging", "startBy": NOW},
        "admissionChecks": [verdict | since],
        "verdicts": [accepted],
        "avoidNodes": ["n1"],
        "requeueState": {"count": 1, "requeueAt": NOW},
        "reclaimablePods": [{"name": "main", "count": 0}],
        "accumulatedPastExecutionTimeSeconds": 7,
    }
    change = {"podSets": [pod_set(name="main", count=4)], "priority": 5, "active": False, "queueName": "other"}
    async with stored(client, workload(queueName="q")) as patch:
        await patch({"status": status})
        changed = await patch({"spec": change})
    assert changed["spec"].items() >= change.items()
    assert changed["status"] == read(changed).status.to_json() == status


def test_each_crd_fits_the_annotation_of_client_side_apply():
    assert max(len(json.dumps(crd)) for crd in crds()) < 256 * 1024
