"""Dask's operator, with the DaskCluster of docs/clients.md. Nothing scales down: that would call Dask's scheduler."""

import pytest
import yaml

from muster.api.resources import DEPLOYMENTS, PODS, WORKLOADS
from muster.api.wire import key_of
from muster.sandbox.definitions import defined_by, install_crds
from muster.sandbox.processes import Component
from tests.clients.confined import REFUSAL
from tests.harness.builders import gang, nodes, queue
from tests.harness.pods import HIGH, PREEMPTS, PRIORITIES, none_left, running, set_quota, uids, waits
from tests.harness.waiting import eventually

IMPORT_PATIENCE = 120  # the first import compiles Dask


@pytest.fixture
async def dask(cluster, clients, confined):
    plane, files = cluster.control_plane, clients.glob("lib/*/site-packages/dask_kubernetes/**/crds/*.yaml")
    crds = [yaml.load(file.read_bytes(), yaml.CSafeLoader) for file in files]
    await install_crds(cluster.client, crds)
    plane.controller_manager.kill()  # Its garbage collector would take up to 30 s to learn of them.
    await plane.controller_manager.start()
    kopf = [
        "kopf",
        "run",
        "--standalone",
        f"--namespace={cluster.namespace}",
        "-m",
        "dask_kubernetes.operator.controller",
    ]
    env = {"KUBECONFIG": str(plane.kubeconfig), "POD_ID": "dask"}  # Without an ID, kopf looks up the name of the host.
    operator = Component(plane.group, "dask", [*confined, *kopf], env=env)
    operator.launch()
    yield operator
    operator.kill()
    print(operator.log_tail(40))
    for resource in map(defined_by, crds):
        for left in await cluster.list(resource):
            await cluster.client.patch(resource, key_of(left), {"metadata": {"finalizers": None}})
    await cluster.remove_crds(*map(defined_by, crds))
    assert REFUSAL not in operator.log.read_text()


async def test_as_many_workers_run_as_the_quota_allows(cluster, dask, documented):
    etl = yaml.safe_load(documented["yml"])
    await cluster.add(PRIORITIES, nodes(5), queue(gpus=16, preemption=PREEMPTS), etl)
    await eventually(
        lambda: dask.require_alive() or cluster.list(DEPLOYMENTS), "Dask's operator to start", IMPORT_PATIENCE
    )
    await running(cluster, "etl-scheduler", 1)
    first = await running(cluster, "etl-default-worker", 2)
    await waits(cluster, "pod-etl-default-worker", "0 of 16 free", count=2)
    assert len(await cluster.list(WORKLOADS)) == 4  # and none for the scheduler
    assert await cluster.history.peak_gpus() == 16

    await set_quota(cluster, 32)
    assert uids(first) < uids(await running(cluster, "etl-default-worker", 4))
    urgent = await cluster.submit(gang("urgent", pods=1, labels=HIGH))
    await urgent.running()
    await waits(cluster, "pod-etl-default-worker", "0 of 32 free")
    await cluster.kubectl("delete", "job/urgent")
    await running(cluster, "etl-default-worker", 4)
    await cluster.delete(etl)
    await none_left(cluster, DEPLOYMENTS, PODS, WORKLOADS)

    etl["metadata"] |= etl["spec"]["worker"].pop("metadata")
    await cluster.add(etl)
    await running(cluster, "etl", 5)
    assert len(await cluster.list(WORKLOADS)) == 5  # With the label on the DaskCluster, the scheduler has one too.
    await cluster.delete(etl)
    await none_left(cluster, DEPLOYMENTS, PODS, WORKLOADS)
