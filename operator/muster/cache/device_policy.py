"""What a job asks for under a DevicePolicy: the one that it names, a canary's, or the one that its run began under."""

import dataclasses
from secrets import token_hex

from msgspec.structs import replace

from muster.api.quantity import parse_quantity
from muster.api.queues import ClusterQueue
from muster.api.wire import BadInputError, Json
from muster.cache.view import CanaryCohort, WorkloadRequest
from muster.integrations.generic_job import GenericJob
from muster.parse.device_policies import (
    CONVERTED_ENTRY,
    DevicePolicies,
    ParsedPolicy,
    apply_policy,
    bucket,
    convert,
    plugin_counts,
    request_name,
)
from muster.scheduler.dra.values import ClaimAsk, Origin, TierInfo
from muster.scheduler.workloads import AdmissionInfo, PodSetInfo


def origin_of(admission: AdmissionInfo | None) -> Origin | None:
    tiers = (assignment.tier for assignment in admission.assignments) if admission else ()
    return next((tier.origin for tier in tiers if tier and tier.origin), None)


def under_policy(
    request: WorkloadRequest,
    job: GenericJob | None,
    admission: AdmissionInfo | None,
    queue: ClusterQueue | None,
    policies: DevicePolicies,
) -> WorkloadRequest:
    if admission and (origin := origin_of(admission)):
        kept: dict[str, tuple[TierInfo, ...]] = {}
        for part in admission.assignments:
            if part.tier and part.tier.origin and all(part.tier.name != t.name for t in kept.get(part.pod_set, ())):
                kept[part.pod_set] = (*kept.get(part.pod_set, ()), part.tier)
        return _under(request, origin, [kept.get(pod_set.name) for pod_set in request.pod_sets])
    if request.fault:
        return request
    if request.spec.device_policy:
        try:
            return request if admission else _named(request, policies)
        except BadInputError as error:
            return dataclasses.replace(request, fault=str(error))
    # Plain Pods exist before they are admitted, and a Pod's requests cannot be changed.
    if not job or job.pods_exist or not queue:
        return request
    for canary, revision in policies.canaries:
        if canary.namespaces and job.key.namespace not in canary.namespaces:
            continue
        if tiers := _converted(request, revision, canary.resource_name, queue):
            origin = revision.origin
            if admission or bucket(origin.policy, job.key) >= canary.percent:
                cohort = CanaryCohort(origin.policy, origin.revision, canary.resource_name, False)
                return dataclasses.replace(request, cohort=cohort)
            return _under(request, replace(origin, replaces=canary.resource_name), tiers)
    return request


def _named(request: WorkloadRequest, policies: DevicePolicies) -> WorkloadRequest:
    name = request.spec.device_policy
    if not (known := policies.by_name.get(name)):
        raise BadInputError(f"DevicePolicy {name} does not exist")
    tiers = [apply_policy(known.revision, pod_set.shape.tiers) for pod_set in request.pod_sets]
    if not any(tiers):
        wanted = known.revision.device_class
        raise BadInputError(f"spec.resourceClaims: DevicePolicy {name} needs a claim for the DeviceClass {wanted}")
    return _under(request, known.revision.origin, tiers)


def _converted(
    request: WorkloadRequest, revision: ParsedPolicy, resource: str, queue: ClusterQueue
) -> list[tuple[TierInfo, ...] | None]:
    """Empty unless the whole gang could be converted, and its queue has quota for what it would then ask."""
    covered = {name for group in queue.spec.resource_groups for name in group.covered_resources}
    if covered.isdisjoint(terms.resource or terms.device_class for terms in revision.tiers):
        return []
    tiers = []
    for written, pod_set in zip(request.spec.pod_sets, request.pod_sets, strict=True):
        counts = plugin_counts(written.template.asks, resource) if written.template else None
        if counts is None or sum(counts) != dict(pod_set.shape.demand).get(resource, 0):
            return []
        try:
            tiers.append(convert(revision, resource, counts, pod_set.shape.tiers) if counts else None)
        except BadInputError:
            return []
    return tiers if any(tiers) else []


def _under(request: WorkloadRequest, origin: Origin, tiers: list[tuple[TierInfo, ...] | None]) -> WorkloadRequest:
    def reshaped(pod_set: PodSetInfo, own: tuple[TierInfo, ...]) -> PodSetInfo:
        demand = tuple(entry for entry in pod_set.shape.demand if entry[0] != origin.replaces)
        return replace(pod_set, shape=replace(pod_set.shape, demand=demand, tiers=own))

    pod_sets = tuple(reshaped(p, own) if own else p for p, own in zip(request.pod_sets, tiers, strict=True))
    cohort = CanaryCohort(origin.policy, origin.revision, origin.replaces, True) if origin.replaces else None
    # The digest of a run whose template no longer resolves is the stored one, which has the revision in it already.
    digest = f"{request.digest.partition('-')[0]}-{origin.revision.rpartition('-')[2]}"
    return dataclasses.replace(request, pod_sets=pod_sets, digest=digest, cohort=cohort)


def convert_pod(spec: Json, resource: str, workload: str) -> None:
    """A Pod has no name yet, so its claim gets one by chance. The Pod's spec then keeps it for every retry."""
    position = 0
    for container in spec["containers"]:
        resources = container.get("resources") or {}
        amounts = [(resources.get(field) or {}).pop(resource, 0) for field in ("limits", "requests")]
        if any(map(parse_quantity, amounts)):
            use = {"name": CONVERTED_ENTRY, "request": request_name(position)}
            resources["claims"] = [*(resources.get("claims") or ()), use]
            position += 1
    if position:
        entry = {"name": CONVERTED_ENTRY, "resourceClaimName": f"{workload}-gpus-{token_hex(8)}"}
        spec["resourceClaims"] = [*(spec.get("resourceClaims") or ()), entry]


def as_written(spec: Json, tier: TierInfo | None) -> Json:
    """Undoes `convert_pod`, for a Pod that is to stand in for its template."""
    if not tier or not tier.origin or not (request := converted_claim(tier)):
        return spec
    counts = {request.name: str(request.count) for request in request.requests}
    for container in spec["containers"]:
        resources = container.get("resources") or {}
        for use in [use for use in resources.get("claims") or () if use["name"] == CONVERTED_ENTRY]:
            resources["claims"].remove(use)
            resources.setdefault("limits", {})[tier.origin.replaces] = counts.get(use.get("request"), "0")
    return spec | {"resourceClaims": [e for e in spec.get("resourceClaims") or () if e["name"] != CONVERTED_ENTRY]}


def converted_claim(tier: TierInfo | None) -> ClaimAsk | None:
    claims = tier.claims if tier and tier.origin and tier.origin.replaces else ()
    return next((claim for claim in claims if claim.entry == CONVERTED_ENTRY), None)
