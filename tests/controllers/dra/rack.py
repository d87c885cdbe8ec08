"""The scheduler's miniature cluster, fed from DRA manifests."""

from msgspec.structs import replace

from muster.api.resources import CLAIM_TEMPLATES, CLAIMS
from muster.parse.claims import ClaimSources, PodClaim
from muster.parse.devices import read_class, read_slice
from muster.sandbox.gpus import DRIVER, MIG_CLASS, device_classes, resource_slice
from muster.scheduler.changes import ChangeKind
from muster.scheduler.config import ClusterQueueInfo, FlavorInfo, LocalQueueInfo, QuotaLimits, ResourceGroupInfo
from muster.scheduler.dra.values import DeviceClaim
from tests.harness.devices import claim, claim_template
from tests.scheduler.builders import NAMESPACE, gang, key, node, pod_set
from tests.scheduler.world import World


def gpu_nodes(count, model="h100", gpus=2, **options):
    names = [f"{model}-{number}" for number in range(count)]
    return [[node(name, 0, model), read_slice(resource_slice(name, model, gpus, **options))] for name in names]


def rack(*values, quota=64, **fields):
    """`quota` may be a dict by flavor."""
    by_flavor = quota if isinstance(quota, dict) else {"any": quota}
    resources = (DRIVER, MIG_CLASS)
    quotas = tuple(
        QuotaLimits(flavor, resource, n, None, None) for flavor, n in by_flavor.items() for resource in resources
    )
    queue = ClusterQueueInfo("q", (ResourceGroupInfo(resources, tuple(by_flavor)),), quotas, **fields)
    return World(FlavorInfo("any"), queue, LocalQueueInfo(key("q"), "q"), [*map(read_class, device_classes())], *values)


def tiers(*requests, shared=None, **devices):
    sources, entries = ClaimSources(), []
    if requests:
        sources.update(CLAIM_TEMPLATES, key("gpus"), claim_template("gpus", *requests, **devices))
        entries.append(PodClaim("own", template="gpus"))
    if shared:
        sources.update(CLAIMS, key("common"), claim("common", shared) | {"metadata": {"uid": "1"}})
        entries.append(PodClaim("common", claim="common"))
    return sources.tiers(NAMESPACE, tuple(entries))


def wanting(name, listed, pods=1, **fields):
    return gang(name, pod_sets=(pod_set(pods, demand=(), tiers=listed),), **fields)


def tier_of(world, name):
    return world[name].admission.assignments[0].tier.name


def held(name, on, *devices, pods=()):
    return DeviceClaim(key(name), tuple((DRIVER, on, device) for device in devices), on, pods, "own")


def allocate(world, name, *devices):
    """Each Pod of the run gets these devices of its node."""
    claims = [held(pod.uid, pod.occupant.node, *devices, pods=(pod.uid,)) for pod in world.pods(name)]
    world.change(claims)
    return claims


def edit_devices(world, on, **fields):
    [before] = [each for each in world.all(ChangeKind.DEVICE_SLICE) if each.node == on]
    world.put(replace(before, devices=tuple(replace(device, **fields) for device in before.devices)))
