"""Holds intake and the planner against the real kube-scheduler: what one can place, so can the other."""

import asyncio
import copy
from collections import Counter

from msgspec.structs import replace

from muster.api.resources import NAMESPACES, NODES, PODS, VOLUME_CLAIMS, VOLUMES
from muster.api.wire import key_of
from muster.kube.watch import Watch
from muster.parse.nodes import read_node, read_occupant
from muster.parse.pod_dependencies import PodDependencies
from muster.parse.pods import read_template, shape_of, shape_of_pod, within
from muster.parse.reading import read_labels
from muster.sandbox.background import Background
from muster.scheduler.placement.node_cache import NodeCache
from muster.scheduler.placement.values import FilterKind, NoRoom, PlacementRequest
from tests.harness.waiting import eventually
from tests.parse import random_clusters
from tests.parse.random_clusters import HOST, REQUIRED, Case, Dice

SEEDS = range(320)
MUSTERS_OWN = {FilterKind.NO_NODES, FilterKind.LEVEL, FilterKind.SLICE, FilterKind.CHECK}
OF_DEVICES = {FilterKind.DEVICE, FilterKind.SHARED_CLAIM}  # tests/controllers/dra holds these against the scheduler
SCHEDULERS_FILTERS = set(FilterKind) - MUSTERS_OWN - OF_DEVICES


class Comparison:
    """Shows the same objects to the API server and to a Fleet."""

    def __init__(self, cluster):
        self.client, self.namespace = cluster.client, cluster.namespace
        self.fleet, self.pod_dependencies = NodeCache(), PodDependencies()
        self.pods = {}
        self._lanes = asyncio.Semaphore(16)

    def watch(self):
        return Watch(self.client, PODS, lambda key, pod: self.pods.update({key.name: pod}))

    async def each(self, act, items):
        async def in_lane(item):
            async with self._lanes:
                return await act(item)

        return await asyncio.gather(*map(in_lane, items))

    async def build(self, cases):
        for namespace in await self.client.list(NAMESPACES):
            self.fleet.set_namespace(namespace["metadata"]["name"], namespace["metadata"]["labels"])
        await self.each(self._add_volume, random_clusters.VOLUMES)
        await self.each(self._add_node, [node for case in cases for node in case.nodes])
        await self.each(self._add_stranger, [stranger for case in cases for stranger in case.strangers])
        await self._let_scheduler_catch_up()

    def request(self, case):
        labels = read_labels(case.template["metadata"]["labels"])
        shape = shape_of(read_template(case.template), self.namespace, labels, self.pod_dependencies)
        return PlacementRequest(shape, labels, case.count)

    async def submit(self, case, pins):
        """Makes a Pod for each pin; None leaves the choice to the scheduler."""
        for number, pin in enumerate(pins):
            pod = copy.deepcopy(case.template)
            pod["metadata"] |= {"name": f"{case.name}-p{number}", "namespace": self.namespace}
            stored = await self.client.create(PODS, _pinned(pod, pin) if pin else pod)
            assert pin or within(shape_of_pod(stored, self.pod_dependencies), self.request(case).shape), case

    def bound(self, case):
        """The nodes of a case's bound Pods, or None until the scheduler has tried them all."""
        pods = [self.pods.get(f"{case.name}-p{number}") for number in range(case.count)]
        if all(pod and pod["status"].get("conditions") for pod in pods):
            return [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]
        return None

    async def _add_node(self, node):
        self.fleet.set_node(read_node(await self.client.create(NODES, node)))

    async def _add_stranger(self, stranger):
        pod, fate = stranger
        pod = await self.client.create(PODS, pod)
        if fate == "terminating":
            pod = await self.client.delete(PODS, key_of(pod), grace_seconds=600)
        elif fate == "succeeded":
            pod = await self.client.patch(PODS, key_of(pod), {"status": {"phase": "Succeeded"}}, status=True)
        elif fate == "resizing":
            held = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "2"}}}
            pod = await self.client.patch(PODS, key_of(pod), {"status": {"containerStatuses": [held]}}, status=True)
        if occupant := read_occupant(pod):
            self.fleet.add(occupant)

    async def _add_volume(self, name):
        labels, terms = random_clusters.VOLUMES[name]
        both = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = both | {"capacity": {"storage": "1Gi"}, "csi": {"driver": "example.com", "volumeHandle": name}}
        volume |= {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if terms else {}
        claim = both | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
        stored = await self.client.create(VOLUMES, {"metadata": {"name": name, "labels": labels}, "spec": volume})
        self.pod_dependencies.update(VOLUMES, key := key_of(stored), stored)

        async def is_available():  # or the controller would take the claim for lost
            return (await self.client.get(VOLUMES, key))["status"].get("phase") == "Available"

        await eventually(is_available)
        bound = {"name": name, "namespace": self.namespace, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        stored = await self.client.create(VOLUME_CLAIMS, {"metadata": bound, "spec": claim})
        self.pod_dependencies.update(VOLUME_CLAIMS, key_of(stored), stored)

    async def _let_scheduler_catch_up(self):
        """Each watch is in order, so a last Pod that is bound to a last node shows that all before were seen."""
        labels = {"case": "last", "disk": "ssd", "age": "0"}
        await self._add_node({"metadata": {"name": "last", "labels": labels}, "status": {"capacity": {"pods": "1"}}})
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in random_clusters.VOLUMES]
        spec = {"containers": [{"name": "main", "image": "none"}], "volumes": volumes, "nodeSelector": labels}
        last = Case("last", [], [], {"metadata": {"labels": {}}, "spec": spec}, 1)
        await self.submit(last, [None])
        await eventually(lambda: self.bound(last))


def _pinned(pod, node):
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    for term in affinity.setdefault(REQUIRED, {"nodeSelectorTerms": [{}]})["nodeSelectorTerms"]:
        term.setdefault("matchFields", []).append({"key": "metadata.name", "operator": "In", "values": [node]})
    return pod


def _pins(case, plan):
    """A gang with a plan is pinned, last rank first. Anything else is the scheduler's to place."""
    if isinstance(plan, NoRoom) or case.count == 1:
        return [None] * case.count
    return [node for node, count in reversed(plan[0]) for _ in range(count)]


def _pin_narrows(request):
    return any(spread.honors_affinity and spread.min_domains > 1 for spread in request.shape.spread)


async def test_planner_and_scheduler_agree_on_random_clusters(bare_cluster):
    namespaces = [bare_cluster.namespace, await bare_cluster.add_namespace({"tier": "second"})]
    cases = [Dice(seed, namespaces).case() for seed in SEEDS]
    comparison = Comparison(bare_cluster)
    async with Background() as background:
        await background.follow(comparison.watch())
        await comparison.build(cases)
        plans = {case.name: comparison.fleet.place([comparison.request(case)]) for case in cases}
        await comparison.each(lambda case: comparison.submit(case, _pins(case, plans[case.name])), cases)

        def is_settled():
            for case in cases:
                bound, plan = comparison.bound(case), plans[case.name]
                assert bound is not None, case
                assert isinstance(plan, NoRoom) or len(bound) == case.count, (plan, case)
            return True

        await eventually(is_settled, "the scheduler to bind all that the planner placed", patience=90)

    outcomes, causes = Counter(), Counter()
    for case in cases:
        request, plan, bound = comparison.request(case), plans[case.name], comparison.bound(case)
        outcomes[case.count > 1, isinstance(plan, NoRoom)] += 1
        if isinstance(plan, NoRoom):
            causes.update({cause.kind for cause in plan.causes})
            assert len(bound) <= plan.fit or _pin_narrows(request), (plan, case)
        elif case.count == 1 and not _pin_narrows(request):
            others = tuple(node["metadata"]["name"] for node in case.nodes if node["metadata"]["name"] != bound[0])
            assert comparison.fleet.place([replace(request, avoid=others)]) == (((bound[0], 1),),), case
    assert len(outcomes) == 4
    assert min(outcomes.values()) >= 35, outcomes
    assert all(causes[kind] >= 4 for kind in SCHEDULERS_FILTERS), causes


async def test_pinned_pods_with_min_domains_cannot_share_a_node_beyond_the_skew(bare_cluster):
    """The one case in which the planner is stricter than the scheduler would be without a pin."""
    spread = {"maxSkew": 1, "minDomains": 2, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "x"}}
    spec = {"containers": [{"name": "main", "image": "none"}], "topologySpreadConstraints": [spread]}
    nodes = [
        {"metadata": {"name": name, "labels": {HOST: name}}, "status": {"capacity": {"pods": "9"}}} for name in "ab"
    ]
    case = Case("even", nodes, [], {"metadata": {"labels": {"app": "x"}}, "spec": spec}, 3)
    comparison = Comparison(bare_cluster)
    async with Background() as background:
        await background.follow(comparison.watch())
        await comparison.build([case])
        await comparison.submit(case, ["a", "b", "a"])
        assert sorted(await eventually(lambda: comparison.bound(case))) == ["a", "b"]
    assert comparison.fleet.place([comparison.request(case)]).fit == 2
