"""Turns an admitted tier from its stored form into the scheduler's, and back."""

from msgspec.structs import asdict

from muster.api import device_tier as api
from muster.parse.claims import read_toleration, write_toleration
from muster.parse.reading import shared
from muster.scheduler.dra.values import ClaimAsk, DeviceRequest, Match, Origin, TierInfo


def read_tier(stored: api.Tier) -> TierInfo:
    claims = tuple(
        ClaimAsk(
            claim.name,
            tuple(map(_read_request, claim.requests)),
            tuple(Match(each.match_attribute, each.requests) for each in claim.constraints),
            claim.shared_claim or "",
            bool(claim.narrowed),
        )
        for claim in stored.claims
    )
    origin = Origin(**stored.origin.model_dump()) if stored.origin else None
    return shared(TierInfo(stored.name, claims, origin=origin))


def write_tier(tier: TierInfo) -> api.Tier:
    claims = tuple(
        api.TierClaim(
            name=claim.entry,
            requests=tuple(map(_write_request, claim.requests)),
            constraints=tuple(
                api.TierConstraint(match_attribute=m.attribute, requests=m.requests) for m in claim.matches
            ),
            shared_claim=claim.shared or None,
            narrowed=claim.narrowed or None,
        )
        for claim in tier.claims
    )
    origin = api.TierOrigin(**asdict(tier.origin)) if tier.origin else None
    return api.Tier(name=tier.name, claims=claims, origin=origin)


def _read_request(stored: api.TierRequest) -> DeviceRequest:
    return DeviceRequest(
        stored.name,
        stored.device_class_name,
        stored.count,
        stored.selectors,
        tuple(map(read_toleration, stored.tolerations)),
        bool(stored.all),
        stored.resource_name or "",
    )


def _write_request(request: DeviceRequest) -> api.TierRequest:
    return api.TierRequest(
        name=request.name,
        device_class_name=request.device_class,
        count=request.count,
        selectors=request.selectors,
        tolerations=tuple(map(write_toleration, request.tolerations)),
        all=request.takes_all or None,
        resource_name=request.resource or None,
    )
