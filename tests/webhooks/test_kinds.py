"""The custom job kinds and plain groups with the webhooks on. Stand-ins play the kinds' controllers."""

import copy
from functools import partial

import pytest

from muster.api import labels
from muster.api.resources import CLUSTER_QUEUES, JOBS, POD_GROUPS, PODS
from muster.integrations.raycluster import RAY_CLUSTERS
from muster.integrations.registry import JOB_KINDS
from muster.kube.errors import ApiError
from muster.sandbox.pod_script import is_running
from tests.harness.builders import manifest, nodes, pod
from tests.harness.job_kinds import STAND_INS, job_controllers
from tests.harness.waiting import eventually
from tests.integrations.examples import KINDS, example, ray_queue
from tests.integrations.test_kinds import has_condition, running

KIND = {resource.kind: resource for resource in JOB_KINDS}
FORGED = {"metadata": {"annotations": {labels.CHARGE: "another-queue"}}}
REPLICATED = [{"name": "node", "template": {"spec": {"template": FORGED}}}]
HEAD = {"headGroupSpec": {"template": {}}}
FORGERIES = {
    "JobSet": {"replicatedJobs": REPLICATED},
    "PyTorchJob": {"pytorchReplicaSpecs": {"Worker": {"template": FORGED}}},
    "TFJob": {"tfReplicaSpecs": {"PS": {"template": FORGED}}},
    "JAXJob": {"jaxReplicaSpecs": {"Worker": {"template": FORGED}}},
    "XGBoostJob": {"xgbReplicaSpecs": {"Worker": {"template": FORGED}}},
    "PaddleJob": {"paddleReplicaSpecs": {"Worker": {"template": FORGED}}},
    "RayCluster": {"headGroupSpec": {"template": FORGED}},
    "MPIJob": {"mpiReplicaSpecs": {"Worker": {"template": FORGED}}},
    "RayJob": {"rayClusterSpec": HEAD | {"workerGroupSpecs": [{"groupName": "gpu", "template": FORGED}]}},
    "TrainJob": {"runtimePatches": [{"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": REPLICATED}}}}]},
}


def written(name, *, suspend):
    *others, job = example(name)
    JOB_KINDS[KIND[job["kind"]]].set_suspended(job, True)
    if not suspend:
        del job["spec"].get("runPolicy", job["spec"])["suspend"]
    return [*others, job]


def redis_cleanup(ray_job, parent):
    """KubeRay makes this Job from the head's template, marks and all, and keeps the RayCluster until it has ended."""
    template = ray_job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]
    job = manifest(JOBS, "redis-cleanup", spec={"template": template})
    owner = {"apiVersion": RAY_CLUSTERS.api_version, "kind": parent, "name": "tune", "uid": "1", "controller": True}
    job["metadata"] |= template["metadata"] | {
        "namespace": ray_job["metadata"]["namespace"],
        "ownerReferences": [owner],
    }
    return job


async def test_every_kind_is_held_runs_and_can_be_applied_again_but_not_cheated_with(bare_cluster):
    cluster = bare_cluster
    async with job_controllers(cluster, STAND_INS):
        await cluster.add(ray_queue(74))
        await cluster.operator.start()
        jobs = {name: (await cluster.add(written(name, suspend=False)))[-1] for name in KINDS}
        for job in jobs.values():
            kind = KIND[job["kind"]]
            assert JOB_KINDS[kind].is_suspended(job)
            resumed = {}
            JOB_KINDS[kind].set_suspended(resumed, False)
            with pytest.raises(ApiError, match="only Muster starts"):
                await cluster.patch(job, resumed)
            unqueued = {"apiVersion": job["apiVersion"], "kind": job["kind"], "metadata": {"name": "forged"}}
            with pytest.raises(ApiError, match="in a Pod template"):
                await cluster.add(unqueued | {"spec": FORGERIES[job["kind"]]})

        group = manifest(POD_GROUPS, "mine", spec={"schedulingPolicy": {"gang": {"minCount": 2}}})
        group["metadata"]["labels"] = {labels.QUEUE_NAME: "research"}
        plain = [group, *(pod(f"mine-{n}", 1, labels={labels.POD_GROUP: "mine"}) for n in range(2))]
        await cluster.add(plain, nodes(11))

        async def group_runs():
            return sum(map(is_running, await cluster.list(PODS, labels=f"{labels.POD_GROUP}=mine"))) == 2

        await eventually(group_runs)
        await cluster.add(plain)
        for name, job in jobs.items():
            await running(cluster, job, 1)
            before = await cluster.get(job)
            for suspend in (False, True):
                again = written(name, suspend=suspend)[-1]
                # As a client-side apply, a merge patch replaces whole lists.
                for after in ((await cluster.add(again))[0], await cluster.patch(job, again)):
                    assert after["spec"] == before["spec"], name
                    assert after["metadata"]["generation"] == before["metadata"]["generation"]
            assert await eventually(partial(has_condition, cluster, job, "Admitted"))

        grown = copy.deepcopy(example("pytorchjob")[-1])
        roles = grown["spec"]["pytorchReplicaSpecs"]
        with pytest.raises(ApiError, match="cannot get a new role"):
            await cluster.patch(jobs["pytorchjob"], {"spec": {"pytorchReplicaSpecs": {"Extra": roles["Worker"]}}})
        before = await running(cluster, jobs["pytorchjob"], 1)
        roles["Worker"]["replicas"] += 1
        await cluster.patch(jobs["pytorchjob"], grown)
        quota = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"
        await cluster.patch(CLUSTER_QUEUES, "research", [{"op": "add", "path": quota, "value": 82}], kind="json")

        async def has_grown():
            pods = await cluster.list(
                PODS, labels=f"{labels.POD_GROUP}={before[0]['metadata']['labels'][labels.POD_GROUP]}"
            )
            return sum(map(is_running, pods)) == len(before) + 1

        await eventually(has_grown)
        for size in (3, None):
            with pytest.raises(ApiError, match="cannot grow past its admission"):
                await cluster.patch(jobs["trainjob"], {"spec": {"trainer": {"numNodes": size}}})

        ray_job = await cluster.get(jobs["rayjob"])
        with pytest.raises(ApiError, match="in a Pod template"):
            await cluster.client.create(JOBS, redis_cleanup(ray_job, "RayCronJob"))
        assert not (await cluster.client.create(JOBS, redis_cleanup(ray_job, "RayCluster")))["spec"]["suspend"]
