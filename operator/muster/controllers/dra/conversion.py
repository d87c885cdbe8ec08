"""A canary's Pods. The webhook swaps their requests to the device plugin for the name of a claim; Muster makes it."""

from collections.abc import Iterable
from secrets import token_hex

from muster.api import labels
from muster.api.device_policy import CanaryPhase
from muster.api.quantity import parse_quantity
from muster.api.resources import CLAIMS, PODS
from muster.api.wire import Json, Key
from muster.cache.changes import evict
from muster.cache.view import WorkloadView
from muster.controllers.dra.claims import narrowed_devices
from muster.kube.writes import Step, Verb, Write, step
from muster.parse.device_policies import CONVERTED_ENTRY, request_name
from muster.parse.devices import ENTRY
from muster.parse.member_pods import MemberPod
from muster.scheduler.dra.values import ClaimAsk, TierInfo

CANARY_ROLLED_BACK = "CanaryRolledBack"


def replaced_resource(view: WorkloadView) -> str:
    cohort = view.request.cohort
    return cohort.resource if cohort and cohort.is_converted else ""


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
    if not tier or not tier.origin or not (ask := _converted_claim(tier)):
        return spec
    counts = {request.name: str(request.count) for request in ask.requests}
    for container in spec["containers"]:
        resources = container.get("resources") or {}
        for use in [use for use in resources.get("claims") or () if use["name"] == CONVERTED_ENTRY]:
            resources["claims"].remove(use)
            resources.setdefault("limits", {})[tier.origin.replaces] = counts.get(use.get("request"), "0")
    return spec | {"resourceClaims": [e for e in spec.get("resourceClaims") or () if e["name"] != CONVERTED_ENTRY]}


def _converted_claim(tier: TierInfo | None) -> ClaimAsk | None:
    claims = tier.claims if tier and tier.origin and tier.origin.replaces else ()
    return next((claim for claim in claims if claim.entry == CONVERTED_ENTRY), None)


def make_claims(view: WorkloadView, unbound: Iterable[tuple[MemberPod, TierInfo]]) -> Step | None:
    if not replaced_resource(view) or view.local.commitments:
        return None
    writes = []
    for member, tier in unbound:
        if not (ask := _converted_claim(tier)):
            continue
        keys = (Key(member.key.namespace, claim.name) for claim in member.claims if claim.entry == CONVERTED_ENTRY)
        if (key := next(keys, None)) and key not in view.claims.uids:
            owner = {"apiVersion": "v1", "kind": PODS.kind, "name": member.key.name, "uid": member.uid}
            metadata = {
                "namespace": key.namespace,
                "name": key.name,
                "annotations": {ENTRY: CONVERTED_ENTRY, labels.WORKLOAD: view.key.name},
                "ownerReferences": [owner | {"controller": True}],
            }
            spec = {"devices": narrowed_devices(ask, [])}
            body = {"apiVersion": CLAIMS.api_version, "kind": CLAIMS.kind, "metadata": metadata, "spec": spec}
            writes.append(Write(Verb.CREATE, CLAIMS, key, body))
    return step(*writes)


def follow_rollback(view: WorkloadView) -> None:
    """The next run of a job that is evicted here goes back to the device plugin."""
    cohort = view.request.cohort
    if not cohort or not view.admission or not (known := view.devices.policies.by_name.get(cohort.policy)):
        return
    canary, report = known.stored.spec.canary, known.stored.status.canary
    if not cohort.is_converted or not canary or not report or report.revision != known.revision.origin.revision:
        return
    if report.phase is CanaryPhase.ROLLED_BACK:
        is_bound = any(m.generation == view.status.generation and m.is_bound for m in view.members)
        if canary.rollback.bound_jobs == "Stop" or not is_bound:
            evict(view, CANARY_ROLLED_BACK, f"DevicePolicy {cohort.policy} was rolled back: {report.message}")
