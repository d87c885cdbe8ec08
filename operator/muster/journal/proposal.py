"""Reads the manifests of `muster replay --with` into the scheduler's values."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from muster.api import resources
from muster.api.cluster_queue import ClusterQueue
from muster.api.cohort import Cohort
from muster.api.local_queue import LocalQueue
from muster.api.resource_flavor import ResourceFlavor
from muster.api.topology import Topology
from muster.api.wire import BadInputError, Key
from muster.parse import config
from muster.parse.manifests import Manifest, read_manifests
from muster.scheduler.changes import Configuration


def read_proposal(paths: Iterable[Path], namespace: str) -> list[Configuration]:
    """`namespace` is for LocalQueues that name none."""
    return [_read(manifest, namespace) for manifest in read_manifests(paths)]


def _read(manifest: Manifest, namespace: str) -> Configuration:
    if manifest.is_a(resources.CLUSTER_QUEUES):
        queue = manifest.parse(ClusterQueue)
        with manifest.blamed():
            return config.read_cluster_queue(queue)
    if manifest.is_a(resources.COHORTS):
        cohort = manifest.parse(Cohort)
        with manifest.blamed():
            return config.read_cohort(cohort)
    if manifest.is_a(resources.FLAVORS):
        return config.read_flavor(manifest.parse(ResourceFlavor))
    if manifest.is_a(resources.TOPOLOGIES):
        return config.read_topology(manifest.parse(Topology))
    if manifest.is_a(resources.LOCAL_QUEUES):
        key = Key(manifest.key.namespace or namespace, manifest.key.name)
        return replace(config.read_local_queue(manifest.parse(LocalQueue)), key=key)
    kinds = "ClusterQueue, Cohort, LocalQueue, ResourceFlavor and Topology"
    raise BadInputError(f"{manifest}: --with takes only {kinds}, of the group {resources.CLUSTER_QUEUES.group}")
