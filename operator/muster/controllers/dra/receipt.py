"""What the admission records about devices besides the tier: the better tiers passed over, and the devices received."""

from itertools import groupby, islice

from muster.api.device_tier import MAX_RECORDED_POOLS, PassedTier, ReceivedDevices
from muster.api.wire import Key
from muster.cache.view import WorkloadView
from muster.scheduler.decisions import Admit
from muster.scheduler.reasons import Blocker, tier_of

_LONGEST_MESSAGE = 1024


def note_passed_tiers(view: WorkloadView, decision: Admit) -> None:
    taken = [assignment.tier.name for assignment in decision.admission.assignments if assignment.tier]
    if not taken or not decision.passed_over or not view.status.admission:
        return
    ranked = list(dict.fromkeys(tier.name for pod_set in view.request.pod_sets for tier in pod_set.shape.tiers))
    passed: dict[str, list[Blocker]] = {name: [] for name in ranked}
    for blocker in decision.passed_over.blockers:
        if (name := tier_of(blocker)) and name != ", ".join(dict.fromkeys(taken)):
            passed.setdefault(name, []).append(blocker)
    tiers = tuple(
        PassedTier(name=name, reason=why[0].code, message=" | ".join(b.words() for b in why)[:_LONGEST_MESSAGE])
        for name, why in passed.items()
        if why
    )
    view.update(admission=view.status.admission.model_copy(update={"passed_tiers": tiers}))


def note_received(view: WorkloadView) -> None:
    """Once for a gang that starts, and again when a new member gets other devices."""
    stored = view.status.admission
    if not stored or not any(part.tier for part in stored.pod_set_assignments) or not view.may_run:
        return
    members = [m for m in view.members if m.generation == view.status.generation and m.is_active and m.node]
    keys = {Key(view.key.namespace, claim.name) for member in members for claim in member.claims}
    if not all(member.is_bound for member in members) or not keys <= view.claims.allocations.keys():
        return
    devices = sorted({device for key in keys for device in view.claims.allocations[key].devices})
    received = tuple(
        ReceivedDevices(driver=driver, pool=pool, names=tuple(name for _, _, name in group))
        for (driver, pool), group in islice(groupby(devices, key=lambda device: device[:2]), MAX_RECORDED_POOLS)
    )
    known = {(each.driver, each.pool, name) for each in stored.devices for name in each.names}
    if any((each.driver, each.pool, name) not in known for each in received for name in each.names):
        view.update(admission=stored.model_copy(update={"devices": received}))
