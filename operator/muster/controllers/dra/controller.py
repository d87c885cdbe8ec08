"""Tells each member which devices it has, and finds out when one of them fails."""

from collections import Counter
from itertools import groupby, islice

from muster.api import labels
from muster.api.device_tier import MAX_RECORDED_POOLS, PassedTier, ReceivedDevices
from muster.api.duration import format_time
from muster.api.resources import PODS
from muster.api.wire import Json, Key
from muster.cache.member_claims import stray_claims
from muster.cache.view import WorkloadView
from muster.kube.writes import EventNote, Step, Verb, Write
from muster.parse.failures import CLAIM_CHANGED, DEVICE_FAILED, FATAL_DEVICE_FAILURE, MemberProblem
from muster.parse.member_pods import MemberPod
from muster.scheduler.decisions import Admit
from muster.scheduler.dra.values import DeviceId, TierInfo
from muster.scheduler.reasons import Blocker, tier_of


def tier_of(view: WorkloadView, member: MemberPod) -> TierInfo | None:
    assignments = view.admission.assignments if view.admission else ()
    return next((each.tier for each in assignments if (each.pod_set, each.part) == (member.pod_set, member.part)), None)


def devices_of(view: WorkloadView, member: MemberPod) -> list[DeviceId]:
    """Empty until all its claims are known to be allocated."""
    claims = [view.claims.allocations.get(Key(member.key.namespace, claim.name)) for claim in member.claims]
    return [device for claim in claims if claim for device in claim.devices] if all(claims) else []


def failure_of(view: WorkloadView, member: MemberPod) -> str:
    tier = tier_of(view, member)
    for device in devices_of(view, member):
        if fault := view.devices.fault(device, tier):
            return f"{device[2]}, which {fault}"
    return ""


def device_trouble(view: WorkloadView, member: MemberPod) -> MemberProblem | None:
    """For a bound member. Only a policy makes a failed device a failed member."""
    if not member.claims:
        return None
    tier = tier_of(view, member)
    for claim in stray_claims(member, tier, view.claims):
        return MemberProblem(CLAIM_CHANGED, f"has ResourceClaim {claim.name}, which asks for more than was admitted")
    if not tier or not tier.origin or tier.origin.on_failure == "Continue" or not (words := failure_of(view, member)):
        return None
    return MemberProblem(
        FATAL_DEVICE_FAILURE if tier.origin.on_failure == "Fail" else DEVICE_FAILED, f"has device {words}"
    )


def foreseen_model(view: WorkloadView, tier: TierInfo, node: str) -> dict[str, str]:
    """An annotation for the pin, so that it is there before a container starts. None if the node leaves a choice."""
    choices = view.devices.choices(node, tier)
    is_certain = all(len(models) == 1 for models in choices)
    return {labels.DEVICE_MODEL: ", ".join(sorted({m for each in choices for m in each}))} if is_certain else {}


def tell_members(view: WorkloadView) -> Step | None:
    if not view.admission or not any(each.tier for each in view.admission.assignments) or not view.may_run:
        return None
    writes, notes = [], []
    for member in view.members:
        tier = tier_of(view, member) if member.generation == view.status.generation else None
        if not tier or not member.is_active or not member.is_bound or not (devices := devices_of(view, member)):
            continue
        models, failure = Counter(map(view.devices.model, devices)), failure_of(view, member)
        if not failure and "" in models:
            continue
        received = ", ".join(f"{count} x {model}" for model, count in sorted(models.items()))
        message = f"it has device {failure}" if failure else f"{received}, in tier {tier.name}"
        if message == member.device_message:
            continue
        condition = {
            "type": labels.DEVICES_CONDITION,
            "status": str(not failure),
            "reason": DEVICE_FAILED.code if failure else "Allocated",
            "message": message,
            "lastTransitionTime": format_time(view.now),
        }
        metadata: Json = {"uid": member.uid}
        if "" not in models:
            metadata["annotations"] = {labels.DEVICE_MODEL: ", ".join(sorted(models))}
        body = {"metadata": metadata, "status": {"conditions": [condition]}}
        writes.append(Write(Verb.STRATEGIC, PODS, member.key, body, status=True))
        if failure:
            notes.append(
                EventNote(DEVICE_FAILED.code, f"Pod {member.key.name} goes on with device {failure}", warning=True)
            )
    return Step(tuple(writes), tuple(notes), lazy=True) if writes else None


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
