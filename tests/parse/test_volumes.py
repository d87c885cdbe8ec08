"""Gangs whose volumes do not exist yet, with the real kube-scheduler."""

from muster.api.resources import STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES
from muster.api.wire import Key
from tests.harness.builders import gang, manifest, nodes, queue
from tests.harness.waiting import eventually

HOST = "kubernetes.io/hostname"
ACCESS = {"accessModes": ["ReadWriteMany"], "storageClassName": "disks"}


def storage(**fields):
    claim = manifest(VOLUME_CLAIMS, "data", spec=ACCESS | {"resources": {"requests": {"storage": "1Gi"}}})
    return [manifest(STORAGE_CLASSES, "disks") | {"provisioner": "example.com/disks", **fields}, claim]


def reader():
    return gang(pods=1, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


async def provision(cluster, on):
    """As a provisioner and Kubernetes' volume controller would."""
    there = {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOST, "operator": "In", "values": [on]}]}]}
    source = {"csi": {"driver": "example.com", "volumeHandle": "disk"}, "capacity": {"storage": "1Gi"}}
    await cluster.add(manifest(VOLUMES, "disk", spec=ACCESS | source | {"nodeAffinity": {"required": there}}))
    bound = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": "disk"}}
    await cluster.patch(VOLUME_CLAIMS, "data", bound)


async def test_gang_has_no_pods_until_its_claim_is_bound(cluster):
    await cluster.add(storage(), nodes(3), queue())
    job = await cluster.submit(reader())
    await job.waiting_reason(containing="PersistentVolumeClaim 'data' is not bound yet")
    assert await job.pods() == []
    await provision(cluster, on="n2")
    assert await job.nodes() == ["n2"]
    assert len(await job.ever_created()) == 1


async def test_gang_goes_where_its_class_may_make_the_volume(cluster):
    async def selected_node():
        claim = await cluster.client.get(VOLUME_CLAIMS, Key(cluster.namespace, "data"))
        return claim["metadata"].get("annotations", {}).get("volume.kubernetes.io/selected-node")

    allowed = [{"matchLabelExpressions": [{"key": HOST, "values": ["n1"]}]}]
    await cluster.add(storage(volumeBindingMode="WaitForFirstConsumer", allowedTopologies=allowed), nodes(3), queue())
    job = await cluster.submit(reader())
    assert await eventually(selected_node) == "n1"
    await provision(cluster, on="n1")
    assert await job.nodes() == ["n1"]
    assert len(await job.ever_created()) == 1
