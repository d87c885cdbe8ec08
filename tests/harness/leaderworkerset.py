"""A stand-in for LeaderWorkerSet's controller, its Pod webhook and the StatefulSets that it makes.

The Pods have the real names, labels and rules, and come and go in the real order: workers belong to their leader, so
the garbage collector deletes them only after it, and by then the next leader is there. It has no surge and no volumes.
"""

import asyncio
import copy
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from hashlib import sha256

import orjson

from muster.api.resources import LEADER_WORKER_SETS, NODES, PODS
from muster.api.wire import Key, key_of
from muster.kube.errors import ApiError, NotFoundError
from muster.sandbox.definitions import install_crds
from muster.sandbox.job_view import condition_of, is_owned
from muster.sandbox.pod_script import is_running
from tests.harness.builders import deployment, manifest
from tests.harness.job_kinds import crd
from tests.kube.rig import running

PREFIX = "leaderworkerset.sigs.k8s.io/"
EXCLUSIVE, REVISION = PREFIX + "exclusive-topology", PREFIX + "template-revision-hash"


def leader_worker_set(name="llm", replicas=1, size=3, gpus=8, *, annotations=None, spec=None, group=None, **options):
    """`group` has more fields of the leaderWorkerTemplate. The other `options` are those of a `deployment`."""
    alike = deployment(name, gpus=gpus, **options)
    template = alike["spec"]["template"]
    templates = {"size": size, "leaderTemplate": copy.deepcopy(template), "workerTemplate": template} | (group or {})
    own = {"replicas": replicas, "leaderWorkerTemplate": {key: value for key, value in templates.items() if value}}
    metadata = alike["metadata"] | {"annotations": annotations or {}}
    return manifest(LEADER_WORKER_SETS, name, spec=own | (spec or {})) | {"metadata": metadata}


@dataclass
class _Workers:
    """One leader's StatefulSet."""

    size: int
    node_selector: dict
    made: set = field(default_factory=set)


class _Controller:
    def __init__(self, client):
        self._client = client
        self._revisions, self._workers = {}, {}
        self._settled = {}  # by UID: the revision of the replicas that a rolling update has yet to reach

    async def reconcile(self, obj):
        name, uid, group = obj["metadata"]["name"], obj["metadata"]["uid"], obj["spec"]["leaderWorkerTemplate"]
        newest = sha256(orjson.dumps(group, option=orjson.OPT_SORT_KEYS)).hexdigest()[:10]
        self._revisions[newest] = group
        listed = await self._client.list(PODS, obj["metadata"]["namespace"], labels=f"{PREFIX}name={name}")
        pods, replicas = {pod["metadata"]["name"]: pod for pod in listed}, obj["spec"].get("replicas", 1)
        for pod in listed:
            if is_owned(pod, {uid}) and int(pod["metadata"]["labels"][PREFIX + "group-index"]) >= replicas:
                await self._delete(pod)
        ready, has_turn, is_updating = 0, True, False
        for index in reversed(range(replicas)):
            leader, is_ready = pods.get(f"{name}-{index}"), False
            revision = newest if has_turn else self._settled.setdefault(uid, newest)
            is_outdated = leader and leader["metadata"]["labels"][REVISION] != newest
            if not leader:
                await self._create(obj, obj, index, 0, revision, self._revisions[revision].get("size", 1))
            elif is_outdated and has_turn:
                await self._delete(leader)
            elif "deletionTimestamp" not in leader["metadata"]:
                is_ready = await self._keep_workers(obj, index, leader, pods)
            ready, has_turn = ready + is_ready, has_turn and is_ready and not is_outdated
            is_updating |= bool(is_outdated)
        if has_turn:
            self._settled[uid] = newest
        status = {"readyReplicas": ready, "conditions": [{"type": "UpdateInProgress", "status": str(is_updating)}]}
        if obj.get("status") != status:
            await self._client.patch(LEADER_WORKER_SETS, key_of(obj), {"status": status}, status=True)

    async def _keep_workers(self, obj, index, leader, pods):
        """Returns whether the replica is ready."""
        metadata, group = leader["metadata"], obj["spec"]["leaderWorkerTemplate"]
        if not (workers := self._workers.get(metadata["uid"])):
            level, node = obj["metadata"].get("annotations", {}).get(EXCLUSIVE), leader["spec"].get("nodeName")
            awaits_leader = obj["spec"].get("startupPolicy") == "LeaderReady" and not condition_of(leader, "Ready")
            if awaits_leader or (level and not node):
                return False
            of_node = (await self._client.get(NODES, Key("", node)))["metadata"]["labels"] if level else {}
            workers = _Workers(group.get("size", 1), {level: of_node[level]} if level else {})
            self._workers[metadata["uid"]] = workers
        is_ready = is_running(leader)
        for number in range(1, workers.size):
            pod = pods.get(f"{metadata['name']}-{number}")
            is_lost = number in workers.made and (not pod or "deletionTimestamp" in pod["metadata"])
            if is_lost and group.get("restartPolicy") != "None":
                await self._delete(leader)
                return False
            if not pod:
                revision = metadata["labels"][REVISION]
                await self._create(obj, leader, index, number, revision, workers.size, workers.node_selector)
                workers.made.add(number)
            is_ready &= bool(pod) and is_owned(pod, {metadata["uid"]}) and is_running(pod)
        return is_ready

    async def _create(self, obj, owner, index, number, revision, size, node_selector=None):
        group, (namespace, name) = self._revisions[revision], key_of(obj)
        template = copy.deepcopy((not number and group.get("leaderTemplate")) or group["workerTemplate"])
        metadata, spec, replica = template.get("metadata", {}), template["spec"], f"{name}-{index}"
        own = {"name": name, "group-index": str(index), "worker-index": str(number), "group-key": replica}
        metadata["labels"] = metadata.get("labels", {}) | {PREFIX + key: value for key, value in own.items()}
        metadata["labels"][REVISION] = revision
        metadata["annotations"] = metadata.get("annotations", {}) | {PREFIX + "size": str(size)}
        if level := obj["metadata"].get("annotations", {}).get(EXCLUSIVE):
            spec["affinity"] = _exclusive(level, replica)
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | (node_selector or {})
        reference = {"apiVersion": owner.get("apiVersion", "v1"), "kind": owner.get("kind", "Pod")}
        metadata["ownerReferences"] = [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]
        metadata |= {"namespace": namespace, "name": f"{replica}-{number}" if number else replica}
        await self._client.create(PODS, {"metadata": metadata, "spec": spec})

    async def _delete(self, pod):
        if "deletionTimestamp" not in pod["metadata"]:
            await self._client.delete(PODS, key_of(pod))


def _exclusive(level, replica):
    def rule(*expressions):
        selector = {"matchExpressions": [{"key": PREFIX + "group-key"} | each for each in expressions]}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [{"labelSelector": selector, "topologyKey": level}]}

    return {
        "podAffinity": rule({"operator": "In", "values": [replica]}),
        "podAntiAffinity": rule({"operator": "Exists"}, {"operator": "NotIn", "values": [replica]}),
    }


@asynccontextmanager
async def leader_worker_sets(cluster):
    """Runs the stand-in. The CRD stays, so later tests need not wait for it."""
    client, controller = cluster.client, _Controller(cluster.client)
    await install_crds(client, [crd(LEADER_WORKER_SETS)])

    async def run():
        while True:
            for obj in await cluster.list(LEADER_WORKER_SETS):
                with suppress(ApiError):  # as when the operator restarts, and its webhook with it
                    await controller.reconcile(obj)
            await asyncio.sleep(0.1)

    try:
        async with running(run()):
            yield
    finally:
        for obj in await cluster.list(LEADER_WORKER_SETS):
            with suppress(NotFoundError):
                await cluster.delete(obj)
