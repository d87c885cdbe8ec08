"""Reads Kueue's configuration from a cluster, and picks out what some queues need."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from muster.api.resources import Resource
from muster.api.wire import BadInputError
from muster.cli.importing.jobs import queue_named
from muster.cli.importing.objects import blocks
from muster.cli.importing.queues import CARRIED, PROVISIONING_CONFIG, VERSIONS, check_names, config_name
from muster.integrations.kueue_labels import KUEUE
from muster.kube.client import Client
from muster.parse.manifests import Manifest

_OTHERS = (PROVISIONING_CONFIG, "MultiKueueConfig", "MultiKueueCluster")
_LEADS_TO = {
    "cohort": "Cohort",
    "cohortName": "Cohort",
    "parent": "Cohort",
    "parentName": "Cohort",
    "topologyName": "Topology",
}


async def read_kueue(client: Client) -> list[Manifest]:
    """Each kind in the newest version that is served. Jobs and their Workloads finish where they are."""
    kinds = [replace(resource, group=KUEUE) for resource in CARRIED]
    kinds += [Resource(KUEUE, "", f"{kind.lower()}s", kind, False) for kind in _OTHERS]
    manifests, is_installed = [], False
    for kind in kinds:
        for resource in (replace(kind, version=version) for version in VERSIONS):
            if await client.serves(resource):
                manifests += [Manifest("cluster", obj) for obj in await client.list(resource)]
                is_installed = True
                break
    if not is_installed:
        raise BadInputError(f"the cluster does not serve {KUEUE}. Choose another --context, or give files with -f")
    return manifests


def select(manifests: Sequence[Manifest], queues: Collection[str]) -> list[Manifest]:
    """The ClusterQueues, all that they refer to, their LocalQueues and those queues' jobs, and the priority classes."""
    own = {(found.kind, found.key.name): found for found in reversed(manifests) if found.group == KUEUE}
    wanted = {("ClusterQueue", name) for name in queues}
    if missing := sorted(name for _, name in wanted - own.keys()):
        present = ", ".join(sorted(name for kind, name in own if kind == "ClusterQueue")) or "none"
        raise BadInputError(f"--queue: there is no ClusterQueue {missing[0]}. The input has: {present}")
    unvisited = list(wanted)
    while unvisited:
        if manifest := own.get(unvisited.pop()):
            further = set(_references(manifest)) - wanted
            wanted |= further
            unvisited += further
    local = {found.key for found in manifests if _leads_into(found, queues)}

    def is_wanted(found: Manifest) -> bool:
        if found.group != KUEUE:
            return (found.key.namespace, queue_named(found.obj)) in local
        is_shared = found.kind == "WorkloadPriorityClass"
        return is_shared or (found.kind, found.key.name) in wanted or _leads_into(found, queues)

    return list(filter(is_wanted, manifests))


def _leads_into(found: Manifest, queues: Collection[str]) -> bool:
    spec = found.obj.get("spec")
    is_local = (found.group, found.kind) == (KUEUE, "LocalQueue")
    return is_local and isinstance(spec, dict) and str(spec.get("clusterQueue")) in queues


def _references(manifest: Manifest) -> Iterator[tuple[str, str]]:
    yield from (("AdmissionCheck", name) for name in check_names(manifest.obj))
    yield PROVISIONING_CONFIG, config_name(manifest.obj)
    for path, found in blocks(manifest.obj.get("spec")):
        if not path:
            yield from ((kind, str(found[field])) for field, kind in _LEADS_TO.items() if field in found)
        elif path.rpartition(".")[2].startswith("flavors["):
            yield "ResourceFlavor", str(found.get("name"))
