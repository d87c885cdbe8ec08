"""The policy that governs the job's devices, its tiers, and the devices that it got."""

from collections import Counter

from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section
from muster.reports.text import counted

MOST_POOLS_TOLD = 8


def section(inquiry: ExplainInput) -> Section | None:
    case, health = inquiry.case, inquiry.snapshot.cache.devices
    stored, cohort = case.status.admission, case.ask.cohort
    listed = [tier for pod_set in case.ask.pod_sets for tier in pod_set.shape.tiers]
    taken = [part.tier.name for part in stored.pod_set_assignments if part.tier] if stored else []
    origin = next((tier.origin for tier in listed if tier.origin), None)
    if not listed and not taken and not cohort:
        return None
    lines = [f"DevicePolicy {origin.policy}, revision {origin.revision}"] if origin else []
    if cohort and cohort.is_converted:
        lines.append(f"in the canary: its Pods get a claim in place of {cohort.resource}")
    elif cohort:
        lines.append(f"stays on the device plugin, in the control cohort of DevicePolicy {cohort.policy}")
    passed, pools = (stored.passed_tiers, stored.devices) if stored else ((), ())
    lines += [f"passed over tier {tier.name}: {tier.message}" for tier in passed]
    if taken:
        lines.append(f"got tier {', '.join(dict.fromkeys(taken))}")
    elif listed:
        lines.append(f"tiers, best first: {', '.join(dict.fromkeys(tier.name for tier in listed))}")
    received = [(pool.driver, pool.pool, name) for pool in pools for name in pool.names]
    models = Counter(filter(None, map(health.model, received)))
    lines += [f"received {count} x {model}" for model, count in sorted(models.items())]
    lines += [f"{pool.pool}: {', '.join(pool.names)}" for pool in pools[:MOST_POOLS_TOLD]]
    if untold := len(pools[MOST_POOLS_TOLD:]):
        lines.append(f"and {counted(untold, 'more pool')}")
    tier = next((part.tier for part in case.admission.assignments if part.tier), None) if case.admission else None
    lines += [f"{id[2]} of {id[1]} {fault}" for id in received if (fault := health.fault(id, tier))][:MOST_POOLS_TOLD]
    facts = {
        "policy": origin.policy if origin else cohort.policy if cohort else None,
        "revision": origin.revision if origin else None,
        "cohort": ("converted" if cohort.is_converted else "control") if cohort else None,
        "tiers": taken or list(dict.fromkeys(tier.name for tier in listed)),
        "passedTiers": [each.to_json() for each in passed],
        "models": dict(models),
        "devices": [pool.to_json() for pool in pools],
    }
    return Section(name="devices", title="Devices", lines=tuple(lines), facts=facts)
