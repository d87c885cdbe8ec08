"""Gives each member a claim that holds only the gang's tier, before it is ungated.

A claim's spec never changes. So Muster makes another, owned by the Pod, deletes the one from the template, and points
the Pod's status at its own. Should Kubernetes' own controller point the Pod back, nothing can be allocated until
Muster has put that right.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import blake2b

import msgspec
import orjson

from muster.api import labels
from muster.api.caching import cached
from muster.api.resources import CLAIMS, PODS
from muster.api.wire import Json, Key
from muster.cache.view import WorkloadView
from muster.kube.writes import Step, Verb, Write, delete, step
from muster.parse.claims import write_toleration
from muster.parse.devices import ENTRY
from muster.parse.member_pods import MemberClaim, MemberPod
from muster.scheduler.dra.values import ClaimAsk, DeviceRequest, TierInfo


def narrow(view: WorkloadView, unbound: Iterable[tuple[MemberPod, TierInfo]]) -> Step | None:
    if view.local.commitments:
        return None
    return step(*(write for member, tier in unbound for write in _narrow(view, member, tier)))


def is_narrowed(member: MemberPod, tier: TierInfo | None) -> bool:
    """Whether kube-scheduler would find the member's claims, and only the tier in them."""
    if not tier:
        return True
    return all(c.name for c in member.claims) and all(c.name == name for c, _, name in _wanted(member, tier))


def claim_name(member: MemberPod, ask: ClaimAsk) -> str:
    digest = blake2b(member.uid.encode() + _encoded(ask), digest_size=5).hexdigest()
    return f"{member.key.name[:170].rstrip('.-')}-{ask.entry}-{digest}"


@cached()
def _encoded(ask: ClaimAsk) -> bytes:
    return msgspec.json.encode(ask)


def _wanted(member: MemberPod, tier: TierInfo | None) -> Iterator[tuple[MemberClaim, ClaimAsk, str]]:
    asks = {ask.entry: ask for ask in tier.claims if ask.narrowed} if tier else {}
    for claim in member.claims:
        if claim.template and (ask := asks.get(claim.entry)):
            yield claim, ask, claim_name(member, ask)


def _narrow(view: WorkloadView, member: MemberPod, tier: TierInfo | None) -> list[Write | None]:
    if not all(claim.name for claim in member.claims):
        return []  # Kubernetes has yet to make them from their templates, and would overwrite the status.
    namespace, uids = member.key.namespace, view.claims.uids
    wrong = [(claim, ask, name) for claim, ask, name in _wanted(member, tier) if claim.name != name]
    if missing := [each for each in wrong if Key(namespace, each[2]) not in uids]:
        return [_create(view, member, *each) for each in missing]
    replaced = [Key(namespace, claim.name) for claim, _, _ in wrong]
    if not wrong or any(key in view.claims.allocations for key in replaced):
        return []
    statuses = [{"name": claim.entry, "resourceClaimName": name} for claim, _, name in wrong]
    body = {"metadata": {"uid": member.uid}, "status": {"resourceClaimStatuses": statuses}}
    write = Write(Verb.STRATEGIC, PODS, member.key, body, status=True)
    # Deletions go first: once the status has moved on, nothing says what it pointed at.
    for key in replaced:
        if key in uids:
            write = replace(delete(CLAIMS, key, uids[key]), then=write)
    return [write]


def _create(view: WorkloadView, member: MemberPod, claim: MemberClaim, ask: ClaimAsk, name: str) -> Write | None:
    namespace = member.key.namespace
    if not (stored := view.claims.templates.get(Key(namespace, claim.template))):
        return None
    template = orjson.loads(stored)
    given = template.get("metadata") or {}
    owner = {"apiVersion": "v1", "kind": PODS.kind, "name": member.key.name, "uid": member.uid, "controller": True}
    metadata = {
        "namespace": namespace,
        "name": name,
        "labels": given.get("labels") or {},
        "annotations": (given.get("annotations") or {}) | {ENTRY: ask.entry, labels.WORKLOAD: view.key.name},
        "ownerReferences": [owner],
    }
    devices = narrowed_devices(ask, (template["spec"].get("devices") or {}).get("config") or [])
    body = {"apiVersion": CLAIMS.api_version, "kind": CLAIMS.kind, "metadata": metadata, "spec": {"devices": devices}}
    return Write(Verb.CREATE, CLAIMS, Key(namespace, name), body)


def narrowed_devices(ask: ClaimAsk, config: list[Json]) -> Json:
    """A chosen subrequest stays a list of one, so that all that refers to it by name still does."""
    names = {name for request in ask.requests for name in (request.name, request.name.partition("/")[0])}
    kept = []
    for entry in config:
        still = [name for name in entry.get("requests") or () if name in names]
        if still or not entry.get("requests"):
            kept.append(entry | {"requests": still})
    return {
        "requests": [_request(request) for request in ask.requests],
        "constraints": [{"matchAttribute": match.attribute, "requests": match.requests} for match in ask.matches],
        "config": kept,
    }


def _request(request: DeviceRequest) -> Json:
    name, _, chosen = request.name.partition("/")
    terms: Json = {
        "deviceClassName": request.device_class,
        "selectors": [{"cel": {"expression": expression}} for expression in request.selectors],
        "tolerations": [write_toleration(toleration) for toleration in request.tolerations],
    }
    terms |= {"allocationMode": "All"} if request.takes_all else {"count": request.count}
    return {"name": name, "firstAvailable": [{"name": chosen, **terms}]} if chosen else {"name": name, "exactly": terms}
