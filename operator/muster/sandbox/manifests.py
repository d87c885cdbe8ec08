"""Flavors, queues and Jobs for the simulated nodes, as a user would write them."""

from collections.abc import Mapping

from muster.api import labels
from muster.api.resources import CLUSTER_QUEUES, FLAVORS, JOBS, LOCAL_QUEUES, Resource
from muster.api.wire import Json

GPU = "nvidia.com/gpu"
PRODUCT_LABEL = "nvidia.com/gpu.product"


def manifest(resource: Resource, name: str, **fields: object) -> Json:
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": {"name": name}, **fields}


def flavor(name: str, model: str | None = None, **spec: object) -> Json:
    return manifest(FLAVORS, name, spec={"nodeLabels": {PRODUCT_LABEL: model or name}, **spec})


def cluster_queue(name: str, gpus: Mapping[str, int], **spec: object) -> Json:
    """Open to every namespace. `gpus` gives each flavor's quota, best flavor first."""
    flavors = [{"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota}]} for flavor, quota in gpus.items()]
    groups = [{"coveredResources": [GPU], "flavors": flavors}]
    return manifest(CLUSTER_QUEUES, name, spec={"namespaceSelector": {}, "resourceGroups": groups, **spec})


def local_queue(name: str, cluster_queue: str | None = None, **spec: object) -> Json:
    return manifest(LOCAL_QUEUES, name, spec={"clusterQueue": cluster_queue or name, **spec})


def gpu_pod_spec(gpus: int) -> Json:
    container = {"name": "main", "image": "simulated", "resources": {"limits": {GPU: str(gpus)} if gpus else {}}}
    return {"restartPolicy": "Never", "containers": [container]}


def queued_job(name: str, queue: str, pods: int, template: Json) -> Json:
    job = manifest(JOBS, name, spec={"suspend": True, "parallelism": pods, "completions": pods, "template": template})
    job["metadata"]["labels"] = {labels.QUEUE_NAME: queue}
    return job
