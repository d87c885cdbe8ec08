"""Tells each member which devices it has, and finds out when one of them fails."""

from collections import Counter

from muster.api import labels
from muster.api.duration import format_time
from muster.api.resources import PODS
from muster.api.wire import Json, Key
from muster.cache.view import Case
from muster.controllers.dra.audit import stray_claims
from muster.kube.writes import EventNote, Step, Verb, Write
from muster.parse.failures import CLAIM_CHANGED, DEVICE_FAILED, FATAL_DEVICE_FAILURE, MemberProblem
from muster.parse.member_pods import MemberPod
from muster.scheduler.dra.values import DeviceId, TierInfo


def tier_of(case: Case, member: MemberPod) -> TierInfo | None:
    assignments = case.admission.assignments if case.admission else ()
    return next((each.tier for each in assignments if (each.pod_set, each.part) == (member.pod_set, member.part)), None)


def devices_of(case: Case, member: MemberPod) -> list[DeviceId]:
    """Empty until all its claims are known to be allocated."""
    claims = [case.claims.allocations.get(Key(member.key.namespace, claim.name)) for claim in member.claims]
    return [device for claim in claims if claim for device in claim.devices] if all(claims) else []


def failure_of(case: Case, member: MemberPod) -> str:
    tier = tier_of(case, member)
    for device in devices_of(case, member):
        if fault := case.devices.fault(device, tier):
            return f"{device[2]}, which {fault}"
    return ""


def device_trouble(case: Case, member: MemberPod) -> MemberProblem | None:
    """For a bound member. Only a policy makes a failed device a failed member."""
    if not member.claims:
        return None
    tier = tier_of(case, member)
    for claim in stray_claims(member, tier, case.claims):
        return MemberProblem(CLAIM_CHANGED, f"has ResourceClaim {claim.name}, which asks for more than was admitted")
    if not tier or not tier.origin or tier.origin.on_failure == "Continue" or not (words := failure_of(case, member)):
        return None
    return MemberProblem(
        FATAL_DEVICE_FAILURE if tier.origin.on_failure == "Fail" else DEVICE_FAILED, f"has device {words}"
    )


def foreseen_model(case: Case, tier: TierInfo, node: str) -> dict[str, str]:
    """An annotation for the pin, so that it is there before a container starts. None if the node leaves a choice."""
    choices = case.devices.choices(node, tier)
    is_certain = all(len(models) == 1 for models in choices)
    return {labels.DEVICE_MODEL: ", ".join(sorted({m for each in choices for m in each}))} if is_certain else {}


def tell_members(case: Case) -> Step | None:
    if not case.admission or not any(each.tier for each in case.admission.assignments) or not case.may_run:
        return None
    writes, notes = [], []
    for member in case.members:
        tier = tier_of(case, member) if member.generation == case.status.generation else None
        if not tier or not member.is_active or not member.is_bound or not (devices := devices_of(case, member)):
            continue
        models, failure = Counter(map(case.devices.model, devices)), failure_of(case, member)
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
            "lastTransitionTime": format_time(case.now),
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
