"""Turns DevicePolicies into tiers of DRA requests. Each requirement becomes a selector that kube-scheduler obeys."""

import json
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from pydantic import ValidationError

from muster.api.caching import MIB, cached
from muster.api.device_policy import Canary, CanaryPhase, DevicePolicy, PolicyTier, Traits, revision_for
from muster.api.duration import parse_duration
from muster.api.wire import BadInputError, Json, Key
from muster.parse.claims import MOST_TIERS
from muster.parse.demand import ContainerRole, PodRequests
from muster.parse.reading import shared
from muster.scheduler.dra.values import MOST_PER_CLAIM, ClaimAsk, DeviceRequest, Match, Origin, TierInfo

CONVERTED_ENTRY = "muster-gpus"
MOST_SELECTORS = 32  # Kubernetes' limit
_TYPES = {"WholeDevice": "gpu", "Partition": "mig"}


class TierSpec(Struct, frozen=True):
    """One tier of a policy, with the requirements in it."""

    name: str
    device_class: str
    resource: str
    selectors: tuple[str, ...]
    shared_attributes: tuple[str, ...]
    wait: float


class ParsedPolicy(Struct, frozen=True, cache_hash=True):
    origin: Origin
    device_class: str
    tiers: tuple[TierSpec, ...]
    marks: tuple[tuple[str, tuple[str, ...]], ...]  # an attribute, and the values of it that mean unhealthy


def read_revision(policy: DevicePolicy) -> ParsedPolicy:
    spec = policy.spec
    marks = tuple((_qualified(mark.attribute, spec.driver), mark.values) for mark in spec.health.unhealthy_when)
    healthy = " && ".join(_lacks_mark(*mark) for mark in marks)

    def terms(tier: PolicyTier) -> TierSpec:
        both = (spec.requirements, tier)
        selectors = (each for traits in both for each in _selectors(traits, spec.driver))
        return TierSpec(
            tier.name,
            tier.device_class_name or spec.device_class_name,
            tier.resource_name or "",
            tuple(filter(None, (*selectors, healthy))),
            tuple(_qualified(traits.interconnect, spec.driver) for traits in both if traits.interconnect),
            parse_duration(tier.wait or "0"),
        )

    origin = Origin(policy.metadata.name, revision_for(policy)["metadata"]["name"], spec.health.on_failure, healthy)
    return ParsedPolicy(origin, spec.device_class_name, tuple(map(terms, spec.tiers)), marks)


def _selectors(traits: Traits, driver: str) -> Iterator[str]:
    """Whatever an administrator wrote goes in as a string literal."""
    attributes, capacity = (f"device.{group}[{json.dumps(driver)}]" for group in ("attributes", "capacity"))
    if traits.isolation:
        yield f'{attributes}.type == "{_TYPES[traits.isolation]}"'
    for name, values in (("productName", traits.models), ("architecture", traits.architectures)):
        if values:
            yield f"{attributes}.{name} in {json.dumps(values, ensure_ascii=False)}"
    if traits.min_memory is not None:
        yield f'{capacity}.memory.compareTo(quantity("{traits.min_memory}")) >= 0'
    floors = (("driverVersion", traits.min_driver_version), ("cudaComputeCapability", traits.min_compute_capability))
    for name, floor in floors:
        if floor:
            whole = ".".join(str(int(part)) for part in [*floor.split("."), "0", "0"][:3])
            yield f'{attributes}.{name}.compareTo(semver("{whole}")) >= 0'
    yield from traits.selectors


def _qualified(attribute: str, driver: str) -> str:
    return attribute if "/" in attribute else f"{driver}/{attribute}"


def _lacks_mark(attribute: str, values: tuple[str, ...]) -> str:
    domain, name = map(json.dumps, attribute.split("/"))
    held = f"device.attributes[{domain}]"
    return f"!({name} in {held} && string({held}[{name}]) in {json.dumps(values, ensure_ascii=False)})"


@cached(8 * MIB)
def apply_policy(revision: ParsedPolicy, own: tuple[TierInfo, ...]) -> tuple[TierInfo, ...] | None:
    """Each tier of the policy, laid over each of the Pod's own. None if it claims nothing of the policy's class."""
    claims = [claim for tier in own for claim in tier.claims if _covered_requests(revision, claim)]
    if not claims:
        return None
    name = revision.origin.policy
    if common := next((claim.shared for claim in claims if claim.shared), ""):
        raise BadInputError(f"DevicePolicy {name} cannot narrow the shared ResourceClaim {common}; use a template")
    if len(own) * len(revision.tiers) > MOST_TIERS:
        raise BadInputError(f"DevicePolicy {name} and the firstAvailable lists make more than {MOST_TIERS} tiers")
    return tuple(
        shared(
            TierInfo(
                f"{terms.name}+{tier.name}" if len(own) > 1 else terms.name,
                tuple(_narrowed(revision, terms, claim) for claim in tier.claims),
                terms.wait if tier is own[-1] else 0.0,
                revision.origin,
            )
        )
        for terms in revision.tiers
        for tier in own
    )


def _covered_requests(revision: ParsedPolicy, claim: ClaimAsk) -> tuple[str, ...]:
    return tuple(request.name for request in claim.requests if request.device_class == revision.device_class)


def _narrowed(revision: ParsedPolicy, terms: TierSpec, claim: ClaimAsk) -> ClaimAsk:
    if not (names := _covered_requests(revision, claim)):
        return claim
    requests = tuple(
        replace(r, device_class=terms.device_class, resource=terms.resource, selectors=terms.selectors + r.selectors)
        if r.name in names
        else r
        for r in claim.requests
    )
    if any(len(request.selectors) > MOST_SELECTORS for request in requests):
        raise BadInputError(f"with DevicePolicy {revision.origin.policy} a request has over {MOST_SELECTORS} selectors")
    matches = (*claim.matches, *(Match(attribute, names) for attribute in terms.shared_attributes))
    return replace(claim, requests=requests, matches=matches, narrowed=True)


def plugin_counts(asks: PodRequests, resource: str) -> tuple[int, ...] | None:
    """What each container that asks for the resource asks. None if one claim cannot stand in for that."""
    asking = [(role, n // 1000) for role, millis in asks.containers for name, n in millis if name == resource and n]
    counts = tuple(count for _, count in asking)
    return counts if all(role is ContainerRole.MAIN for role, _ in asking) and sum(counts) <= MOST_PER_CLAIM else None


def request_name(position: int) -> str:
    """By position among the containers that ask for GPUs, which an injected sidecar does not change."""
    return f"gpu-{position}"


@cached()
def convert(
    revision: ParsedPolicy, resource: str, counts: tuple[int, ...], own: tuple[TierInfo, ...]
) -> tuple[TierInfo, ...]:
    """The tiers of a Pod whose requests to a device plugin become one claim."""
    requests = tuple(DeviceRequest(request_name(i), revision.device_class, n) for i, n in enumerate(counts))
    claim = ClaimAsk(CONVERTED_ENTRY, requests)
    with_claim = tuple(replace(tier, claims=(*tier.claims, claim)) for tier in own or (TierInfo("", ()),))
    return apply_policy(replace(revision, origin=replace(revision.origin, replaces=resource)), with_claim) or ()


class KnownPolicy(NamedTuple):
    stored: DevicePolicy
    revision: ParsedPolicy

    @property
    def phase(self) -> CanaryPhase | None:
        status = self.stored.status.canary
        return status.phase if status and self.stored.spec.canary else None


class DevicePolicies:
    """Those that exist, and the canaries that are running."""

    def __init__(self) -> None:
        self.by_name: dict[str, KnownPolicy] = {}
        # Replaced whole, since the webhooks' thread reads it.
        self.canaries: tuple[tuple[Canary, ParsedPolicy], ...] = ()

    def take(self, name: str, obj: Json | None) -> bool:
        """Says whether any job's tiers could have changed."""
        before = self.by_name.get(name)
        if obj:
            try:
                stored = DevicePolicy.model_validate(obj)
            except ValidationError as error:
                raise BadInputError(str(error)) from None
            self.by_name[name] = KnownPolicy(stored, read_revision(stored))
        else:
            self.by_name.pop(name, None)
        self.canaries = tuple(
            (known.stored.spec.canary, known.revision)
            for _, known in sorted(self.by_name.items())
            if known.stored.spec.canary and known.phase is CanaryPhase.RUNNING
        )
        after = self.by_name.get(name)
        return (before and (before.revision, before.phase)) != (after and (after.revision, after.phase))


def bucket(policy: str, job: Key) -> int:
    """From 0 to 99. A job keeps it when it is submitted again, and stays in the canary when the share grows."""
    return int.from_bytes(blake2b(f"{policy}/{job.namespace}/{job.name}".encode(), digest_size=8).digest()) % 100
