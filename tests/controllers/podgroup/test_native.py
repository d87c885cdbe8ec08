"""The native back end, against stand-ins for the kinds of scheduling.k8s.io/v1alpha2. No scheduler reads them."""

from dataclasses import replace

import pytest
import yaml

from muster.api import labels, resources
from muster.cache.view import Timeouts
from muster.controllers.podgroup.native import group_terms
from muster.kube.transport import Transport
from muster.sandbox.autoscaler import fields, many, small_crd
from muster.sandbox.credentials import OPERATOR
from muster.sandbox.definitions import ROLES, install_crds
from muster.sandbox.job_view import condition_of
from muster.scheduler.placement.values import PodShape, Spanning
from muster.scheduler.workloads import PodSetInfo
from tests.harness.builders import gang, nodes, queue
from tests.harness.in_process import leading
from tests.harness.waiting import eventually

# A CRD cannot be served in a built-in group, so the stand-ins have a group of their own.
GROUP = "stand-in.example.com"
NATIVE_WORKLOADS = replace(resources.NATIVE_WORKLOADS, group=GROUP)
NATIVE_POD_GROUPS = replace(resources.NATIVE_POD_GROUPS, group=GROUP)
TEXT = {"type": "string"}
TERMS = {
    "schedulingPolicy": fields(basic=fields(), gang=fields("minCount", minCount={"type": "integer", "minimum": 1})),
    "schedulingConstraints": fields(topology=many(fields("key", key=TEXT), 1)),
    "resourceClaims": many(fields("name", name=TEXT, resourceClaimName=TEXT, resourceClaimTemplateName=TEXT), 4),
    "disruptionMode": TEXT | {"enum": ["Pod", "PodGroup"]},
    "priorityClassName": TEXT,
}
WORKLOAD = fields(
    "podGroupTemplates",
    controllerRef=fields("kind", "name", apiGroup=TEXT, kind=TEXT, name=TEXT),
    podGroupTemplates=many(fields("name", "schedulingPolicy", name=TEXT, **TERMS), 8),
)
REFERENCE = fields("workloadName", "podGroupTemplateName", workloadName=TEXT, podGroupTemplateName=TEXT)
POD_GROUP = fields("schedulingPolicy", podGroupTemplateRef=fields(workload=REFERENCE), **TERMS)
GANG = {"schedulingPolicy": {"gang": {"minCount": 2}}, "disruptionMode": "PodGroup"}
SHARED, OWN = {"name": "link", "resourceClaimName": "fabric"}, {"name": "gpu", "resourceClaimTemplateName": "one"}


@pytest.mark.parametrize(
    ("spanning", "pod", "is_gang", "divisible", "differences"),
    [
        (Spanning(preferred="rack"), {}, True, False, {}),
        (Spanning(required="rack"), {}, True, False, {"schedulingConstraints": {"topology": [{"key": "rack"}]}}),
        (Spanning(), {"priorityClassName": "high"}, True, False, {"priorityClassName": "high"}),
        (Spanning(), {"resourceClaims": [OWN, SHARED]}, True, False, {"resourceClaims": [SHARED]}),
        (Spanning(), {}, True, True, {"disruptionMode": "Pod"}),
        (Spanning(), {}, False, False, {"schedulingPolicy": {"basic": {}}, "disruptionMode": "Pod"}),
    ],
)
def test_terms_of_a_group(spanning, pod, is_gang, divisible, differences):
    pod_set = PodSetInfo("main", PodShape("team"), 4, 2, spanning=spanning)
    assert group_terms(pod_set, pod, is_gang=is_gang, divisible=divisible) == GANG | differences


class ToStandIns(Transport):
    def send(self, request):
        return super().send(_redirected(request))

    def stream(self, request, **options):
        return super().stream(_redirected(request), **options)


def _redirected(request):
    real, stand_in = "scheduling.k8s.io/v1alpha2", f"{GROUP}/v1alpha2"
    if real not in request.target:
        return request
    body = request.body and request.body.replace(real.encode(), stand_in.encode())
    return request._replace(target=request.target.replace(real, stand_in), body=body)


@pytest.fixture
async def redirected(bare_cluster, control_plane, monkeypatch):
    """The operator's reconciler runs in this process, and its calls for the native kinds go to the stand-ins."""
    monkeypatch.setattr("muster.kube.client.Transport", ToStandIns)
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "stand-ins"}}
    [granted] = [
        rule
        for role in yaml.safe_load_all(ROLES.read_bytes())
        for rule in role.get("rules", ())
        if rule["apiGroups"] == [resources.NATIVE_POD_GROUPS.group] and "podgroups" in rule["resources"]
    ]
    bound = {"roleRef": {"kind": "ClusterRole", "name": "stand-ins"}, "subjects": [{"kind": "User", "name": OPERATOR}]}
    await bare_cluster.add(
        rbac | {"kind": "ClusterRole", "rules": [granted | {"apiGroups": [GROUP]}]},
        rbac | {"kind": "ClusterRoleBinding", **bound},
    )
    async with leading(control_plane, Timeouts(bind_timeout=60)):
        yield bare_cluster
    await bare_cluster.remove_crds(NATIVE_WORKLOADS, NATIVE_POD_GROUPS)


async def test_waits_for_the_api_then_makes_groups_and_keeps_them_after_a_switch(redirected):
    cluster = redirected
    await cluster.add(nodes(4), queue(gangBackend="Native"))
    job = await cluster.submit(gang(pods=2))
    assert "scheduling.k8s.io/v1alpha2" in (await cluster.queue_active(status=False))["message"]
    await job.waiting_reason(containing="spec.gangBackend is Native, but the cluster does not serve")

    await install_crds(cluster.client, [small_crd(NATIVE_WORKLOADS, WORKLOAD), small_crd(NATIVE_POD_GROUPS, POD_GROUP)])
    pods = await job.running()
    [workload], [group] = await cluster.list(NATIVE_WORKLOADS), await cluster.list(NATIVE_POD_GROUPS)
    assert workload["spec"] == {
        "controllerRef": {"apiGroup": "batch", "kind": "Job", "name": "train"},
        "podGroupTemplates": [{"name": "main"} | GANG],
    }
    reference = {"workloadName": workload["metadata"]["name"], "podGroupTemplateName": "main"}
    assert group["spec"] == GANG | {"podGroupTemplateRef": {"workload": reference}}
    assert group["metadata"]["ownerReferences"][0]["uid"] == (await job.pod_groups())[0]["metadata"]["uid"]
    assert {pod["metadata"]["annotations"][labels.NATIVE_GROUP] for pod in pods} == {group["metadata"]["name"]}
    await job.event("NativeGroupNotJoined")  # this API server has no such field

    await cluster.add(queue(gangBackend="Gates"))
    await cluster.queue_active()
    later = await cluster.submit(gang("later", pods=1))
    assert labels.NATIVE_GROUP not in (await later.running())[0]["metadata"]["annotations"]
    assert len(await cluster.list(NATIVE_POD_GROUPS)) == 1

    verdict = {"type": "PodGroupScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    await cluster.patch(group, {"status": {"conditions": [verdict]}}, status=True)

    async def mirrored():
        condition = condition_of((await job.pod_groups())[0], "PodGroupScheduled", "False")
        return condition and (condition["reason"], condition["message"]) == ("Unschedulable", "no room")

    await eventually(mirrored, "the scheduler's verdict on Muster's PodGroup")
