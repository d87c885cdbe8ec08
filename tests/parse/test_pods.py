import re
from contextlib import nullcontext

import pytest

from muster.api.resources import LIMIT_RANGES, PODS, RUNTIME_CLASSES, VOLUME_CLAIMS, VOLUMES
from muster.api.wire import BadInputError, Key, key_of
from muster.parse.nodes import read_occupant
from muster.parse.pod_dependencies import PodDependencies
from muster.parse.pods import read_template, shape_of, shape_of_pod, within
from muster.scheduler.placement.values import HostPort, OccupantState

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
MI = 2**20


def container(name="main", requests=None, limits=None, **fields):
    return {"name": name, "image": "none", "resources": {"requests": requests, "limits": limits}, **fields}


def template(**spec):
    return {"spec": {"containers": [container()], **spec}}


def shape(pod_dependencies=None, labels=(), **spec):
    return shape_of(read_template(template(**spec)), "team", labels, pod_dependencies or PodDependencies())


def bound_pod(metadata=None, status=None, **spec):
    return template(nodeName="n0", **spec) | {"metadata": {"namespace": "team", **(metadata or {})}, "status": status}


SIDECAR = container("sidecar", {"cpu": "1"}, restartPolicy="Always")
# In a namespace whose default request is 100m of cpu and 64Mi of memory.
DEMANDS = [
    ({}, 100, 64 * MI),
    ({"containers": [container(limits={"cpu": 2})]}, 2000, 64 * MI),
    ({"containers": [container(requests={"cpu": 0.3, "memory": "0"}, limits={"cpu": "3e0"})]}, 300, 0),
    ({"containers": [container(name, {"cpu": "0.0001", "memory": "400m"}) for name in "ab"]}, 2, 1),
    ({"initContainers": [container("init", {"cpu": "2"}), SIDECAR]}, 2000, 128 * MI),
    ({"initContainers": [SIDECAR, container("init", {"cpu": "2"})]}, 3000, 128 * MI),
    ({"runtimeClassName": "boxed"}, 350, 64 * MI),
    ({"resources": {"requests": {"cpu": "3"}}, "runtimeClassName": "boxed"}, 3250, 64 * MI),
    ({"resources": {"limits": {"cpu": "8"}}}, 8000, 64 * MI),
    ({"resources": {"limits": {"cpu": "8"}}, "containers": [container(requests={"cpu": "1"})]}, 1000, 64 * MI),
    ({"hostNetwork": True, "containers": [container(ports=[{"containerPort": 80}])]}, 100, 64 * MI),
]


async def test_template_has_the_shape_of_the_pod_that_the_api_server_makes(bare_cluster):
    client, namespace, pod_dependencies = bare_cluster.client, bare_cluster.namespace, PodDependencies()
    limits = [{"type": "Container", "defaultRequest": {"cpu": "100m"}, "default": {"memory": "64Mi"}}]
    runtime = {"handler": "boxed", "overhead": {"podFixed": {"cpu": "250m"}}}
    runtime["scheduling"] = {"nodeSelector": {"box": "yes"}, "tolerations": [{"key": "box", "operator": "Exists"}]}
    for resource, obj in (
        (LIMIT_RANGES, {"metadata": {"name": "usual", "namespace": namespace}, "spec": {"limits": limits}}),
        (RUNTIME_CLASSES, {"metadata": {"name": "boxed"}, **runtime}),
    ):
        assert pod_dependencies.update(resource, key_of(obj), obj)
        assert not pod_dependencies.update(resource, key_of(obj), await client.create(resource, obj))
    for spec, cpu, memory in DEMANDS:
        planned = shape_of(read_template(template(**spec)), namespace, (), pod_dependencies)
        pod = template(**spec) | {"metadata": {"name": "p", "namespace": namespace}}
        pod = await client.create(PODS, pod, dry_run=True)
        real = shape_of_pod(pod, pod_dependencies)
        pod["spec"]["nodeName"] = "n0"
        expected = tuple((resource, n) for resource, n in (("cpu", cpu), ("memory", memory)) if n)
        assert planned.demand == real.demand == read_occupant(pod).shape.demand == expected, spec
        assert (planned.ports, planned.node_selector) == (real.ports, real.node_selector)
        assert within(real, planned)


def node_affinity(*expressions):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


GARBAGE = [
    ([], "template: expected `object`"),
    ({}, "template: object missing required field `spec`"),
    (template(containers=[]), "template.spec.containers: a Pod needs"),
    (template(containers="main"), "template.spec.containers: expected `array`"),
    (template(containers=[None]), "template.spec.containers[0]: expected `object`"),
    (template(containers=[container(limits={"cpu": "lots"})]), "containers[0].resources.limits[cpu]: 'lots' is not"),
    (template(containers=[container(requests={"cpu": -1})]), "containers[0].resources.requests[cpu]: -1 is negative"),
    (template(containers=[container(ports=[{"hostPort": 70000}])]), "containers[0].ports[0].hostPort"),
    (template(nodeSelector={"a": 1}), "template.spec.nodeSelector"),
    (template(tolerations=[{"operator": "Maybe"}]), "template.spec.tolerations[0].operator"),
    (template(affinity=node_affinity({"key": "a", "operator": "In"})), "matchExpressions[0]: the operator In needs"),
    (template(topologySpreadConstraints=[{"maxSkew": 0}]), "topologySpreadConstraints[0].maxSkew"),
    (template(nodeName="n0"), "template.spec.nodeName"),
    (template(resourceClaims=[{"name": ""}]), "template.spec.resourceClaims"),
]


@pytest.mark.parametrize(("garbage", "message"), GARBAGE)
def test_bad_template_names_the_field(garbage, message):
    with pytest.raises(BadInputError, match=re.escape(message)):
        read_template(garbage)


def test_templates_that_differ_only_in_what_does_not_matter_are_one():
    plain = read_template(template())
    assert read_template(template(containers=[container("other", env=[])], schedulerName="x", affinity=None)) is plain
    assert shape(labels=(("job", "a"),)) is shape(labels=(("job", "b"),))


def test_own_labels_narrow_a_rule():
    term = {"topologyKey": "rack", "labelSelector": {}, "matchLabelKeys": ["job"], "mismatchLabelKeys": ["role"]}
    [read] = shape(labels=(("job", "a"), ("role", "x")), affinity={"podAffinity": {REQUIRED: [term]}}).affinity
    candidates = [{"job": "a", "role": "y"}, {"job": "a", "role": "x"}, {"job": "b"}]
    assert [read.selector.matches(labels) for labels in candidates] == [True, False, False]
    assert read.namespaces == ("team",)


def test_missing_runtime_class_is_named():
    with pytest.raises(BadInputError, match="RuntimeClass 'boxed' does not exist"):
        shape(runtimeClassName="boxed")


def test_claim_limits_the_nodes_once_it_is_bound():
    pod_dependencies, key = PodDependencies(), Key("team", "data")
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    assert read_template(template(volumes=volumes)).uses_volumes
    with pytest.raises(BadInputError, match="PersistentVolumeClaim 'data' does not exist"):
        shape(pod_dependencies, volumes=volumes)
    assert pod_dependencies.update(VOLUME_CLAIMS, key, {"metadata": {}, "spec": {}})
    with pytest.raises(BadInputError, match="PersistentVolumeClaim 'data' is not bound yet"):
        shape(pod_dependencies, volumes=volumes)
    assert pod_dependencies.update(VOLUME_CLAIMS, key, {"metadata": {}, "spec": {"volumeName": "pv"}})
    assert pod_dependencies.update(
        VOLUMES, Key("", "pv"), {"metadata": {"labels": {"topology.kubernetes.io/zone": "a__b"}}}
    )
    [terms] = shape(pod_dependencies, volumes=volumes).volume_affinity
    reachable = [any(term.labels.matches({"topology.kubernetes.io/zone": zone}) for term in terms) for zone in "abc"]
    assert reachable == [True, True, False]


@pytest.mark.parametrize(
    "tighter",
    [
        {"containers": [container(requests={"cpu": "1"})]},
        {"containers": [container(ports=[{"hostPort": 80}])]},
        {"nodeSelector": {"a": "b"}},
        {"affinity": node_affinity({"key": "a", "operator": "Exists"})},
        {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": "rack", "labelSelector": {}}]}}},
        {"tolerations": [{"key": "a", "value": "b"}]},
    ],
)
def test_place_is_good_for_a_looser_shape_only(tighter):
    loose = {"tolerations": [{"key": "a", "operator": "Exists"}]}
    assert within(shape(**loose), shape(**loose | tighter))
    assert not within(shape(**loose | tighter), shape(**loose))


@pytest.mark.parametrize(
    ("metadata", "standing"),
    [
        ({}, OccupantState.POD),
        ({"deletionTimestamp": "2027-01-01T00:00:00Z"}, OccupantState.TERMINATING),
        ({"ownerReferences": [{"kind": "DaemonSet", "controller": True}]}, OccupantState.PERMANENT),
        ({"annotations": {"kubernetes.io/config.mirror": "x"}}, OccupantState.PERMANENT),
    ],
)
def test_standing(metadata, standing):
    assert read_occupant(bound_pod(metadata)).standing == standing


def test_pod_that_is_unbound_or_has_ended_holds_nothing():
    assert read_occupant(template() | {"metadata": {"namespace": "team"}}) is None
    assert read_occupant(bound_pod(status={"phase": "Failed"})) is None


def test_occupant_keeps_only_what_affects_others():
    inits = [container("init", ports=[{"hostPort": 1}]), SIDECAR | {"ports": [{"hostPort": 2, "hostIP": "0.0.0.0"}]}]
    one = read_occupant(bound_pod(initContainers=inits, nodeSelector={"a": "b"}, tolerations=[{"operator": "Exists"}]))
    assert one.shape is read_occupant(bound_pod(initContainers=inits)).shape
    assert one.shape.ports == (HostPort(2),)


@pytest.mark.parametrize(
    ("wanted", "reason", "held"), [("1", "", 2000), ("3", "Deferred", 3000), ("3", "Infeasible", 2000)]
)
def test_resize_in_place(wanted, reason, held):
    status = {
        "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "2"}}}],
        "conditions": [{"type": "PodResizePending", "reason": reason}],
    }
    pod = bound_pod(status=status, containers=[container(requests={"cpu": wanted})])
    assert read_occupant(pod).shape.demand == (("cpu", held),)
    whole = {"resources": {"requests": {"cpu": "2", "memory": "1"}}, "conditions": status["conditions"]}
    pod = bound_pod(status=whole, resources={"requests": {"cpu": wanted}})
    assert read_occupant(pod).shape.demand == (("cpu", held),)


@pytest.mark.parametrize(
    ("limit", "resources", "words"),
    [
        (
            {"type": "Container", "max": {"cpu": "2"}},
            {"requests": {"cpu": "3"}},
            "cpu is above the max for a Container",
        ),
        (
            {"type": "Container", "max": {"cpu": "2"}},
            {"requests": {"cpu": "1"}, "limits": {"cpu": "3"}},
            "above the max",
        ),
        ({"type": "Container", "min": {"memory": "1Gi"}}, {"requests": {"memory": "1Mi"}}, "memory is below the min"),
        ({"type": "Pod", "max": {"cpu": "3"}}, {"requests": {"cpu": "2"}}, "above the max for a Pod of LimitRange 'r'"),
        ({"type": "Pod", "min": {"cpu": "5"}}, {"requests": {"cpu": "2"}}, None),
        ({"type": "Container", "max": {"cpu": "2"}}, {"requests": {"cpu": "2"}}, None),
        ({"type": "Container"}, {"requests": {"cpu": "2"}, "limits": {"cpu": "1"}}, "it is above its limit"),
    ],
)
def test_a_pod_that_the_api_server_is_sure_to_refuse_is_named(limit, resources, words):
    dependencies = PodDependencies()
    dependencies.update(LIMIT_RANGES, Key("team", "r"), {"spec": {"limits": [limit]}})
    template = {"spec": {"containers": [{"name": name, "resources": resources} for name in "ab"]}}
    with pytest.raises(BadInputError, match=words) if words else nullcontext():
        dependencies.check_limit_ranges("team", read_template(template).asks)


def test_pod_that_kueue_has_started_does_not_give_way():
    marks = {"app": "notebook"}, {"kueue.x-k8s.io/podset": "main"}
    assert [read_occupant(bound_pod({"labels": each})).yields for each in marks] == [True, False]
