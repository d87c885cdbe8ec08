"""What a DevicePolicy's status says: its revision, what keeps any tier from ever getting a device, and its canary."""

from muster.api.conditions import with_condition
from muster.api.device_policy import CanaryPhase, CanaryStatus, DevicePolicyStatus, TierStatus
from muster.parse.device_policies import KnownPolicy, ParsedPolicy, convert
from muster.scheduler.dra.inventory import Inventory
from muster.scheduler.dra.values import TierInfo

ACTIVE, TIERS_USABLE, CANARY_RUNNING, POOLS_APART = "Active", "TiersUsable", "CanaryRunning", "PoolsApart"
MOST_NODES_TOLD = 5


def _probes(revision: ParsedPolicy) -> tuple[TierInfo, ...]:
    """Each tier, as it is for a Pod that asks for one device."""
    return convert(revision, "", (1,), ())


def tier_statuses(revision: ParsedPolicy, inventory: Inventory) -> tuple[TierStatus, ...]:
    return tuple(TierStatus(name=tier.name, problem=inventory.fault(tier) or None) for tier in _probes(revision))


def pool_size(revision: ParsedPolicy, inventory: Inventory) -> int:
    """How many devices some tier may use."""
    claims = tuple(claim for tier in _probes(revision) if not inventory.fault(tier) for claim in tier.claims)
    lens, total = inventory.index(claims), 0
    for node in inventory.pools.nodes():
        pattern, usable = lens.pattern(inventory.pools.devices_on(node)), 0
        for claim in claims:
            usable |= pattern.masks(claim.requests[0]).usable
        total += usable.bit_count()
    return total


def next_status(
    known: KnownPolicy, tiers: tuple[TierStatus, ...], canary: CanaryStatus | None, doubled: list[str], now: float
) -> DevicePolicyStatus:
    policy, revision = known.stored, known.revision.origin.revision
    problems = " | ".join(f"tier {tier.name} {tier.problem}" for tier in tiers if tier.problem)
    is_active = not all(tier.problem for tier in tiers)
    wanted = {
        ACTIVE: (True, "Ready", f"new runs get revision {revision}")
        if is_active
        else (False, "NoUsableTier", problems),
        TIERS_USABLE: (not problems, "NoMatchingDevice" if problems else "DevicesFound", problems),
    }
    if canary and policy.spec.canary:
        wanted[CANARY_RUNNING] = canary.phase is CanaryPhase.RUNNING, canary.reason, canary.message
        names = ", ".join(doubled[:MOST_NODES_TOLD]) + (" and others" if len(doubled) > MOST_NODES_TOLD else "")
        words = f"no claim is planned on {names}, where a device plugin offers {policy.spec.canary.resource_name} too"
        wanted[POOLS_APART] = (False, "OfferedTwice", words) if doubled else (True, "OfferedOnce", "")
    conditions = tuple(condition for condition in policy.status.conditions if condition.type in wanted)
    for type, (holds, reason, message) in wanted.items():
        conditions = with_condition(conditions, type, holds, reason, message, now)
    return DevicePolicyStatus(
        observed_generation=policy.metadata.generation,
        conditions=conditions,
        active_revision=revision,
        tiers=tiers,
        canary=canary,
    )
