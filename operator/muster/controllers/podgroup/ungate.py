"""The one write that gives a gated member its node, its flavors and its charge, and lets kube-scheduler have it.

Flavors go on the Pod and not on the job's template, so every run starts from what the user wrote.
"""

from collections import Counter
from collections.abc import Iterator

import orjson

from muster.api import labels
from muster.api.duration import format_time
from muster.api.resources import PODS
from muster.api.wire import Json
from muster.api.workload import PodSetUpdate
from muster.cache.members import AssignmentMembers
from muster.cache.view import WorkloadView
from muster.controllers.dra.controller import foreseen_model
from muster.controllers.provisioning.requests import consume_annotations
from muster.kube.writes import Verb, Write
from muster.parse.admissions import write_charge
from muster.parse.member_pods import GatedPodState, MemberPod

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def pins(view: WorkloadView, part: AssignmentMembers) -> list[Write]:
    additions = _additions(view, part)
    return [_pin(member, node, additions + _model(view, part, node)) for member, node in _seat(part)]


def _model(view: WorkloadView, part: AssignmentMembers, node: str) -> list[PodSetUpdate]:
    tier = part.assignment.tier
    return [PodSetUpdate(name=part.pod_set.name, annotations=foreseen_model(view, tier, node))] if tier else []


def _seat(part: AssignmentMembers) -> Iterator[tuple[MemberPod, str]]:
    """A member with a rank gets that rank's place if it is open, so that consecutive ranks sit together."""
    free = Counter(part.open_places)
    by_rank = [node for node, count in part.assignment.places for _ in range(count)]
    others: list[MemberPod] = []
    for member in part.waiting:
        if member.rank is not None and member.rank < len(by_rank) and free[node := by_rank[member.rank]] > 0:
            free[node] -= 1
            yield member, node
        else:
            others.append(member)
    yield from zip(others, free.elements(), strict=False)


def _additions(view: WorkloadView, part: AssignmentMembers) -> list[PodSetUpdate]:
    assert view.admission
    name, per_pod = part.pod_set.name, part.assignment.per_pod
    additions = [
        update for verdict in view.status.verdicts for update in verdict.pod_set_updates if update.name == name
    ]
    for flavor_name in dict.fromkeys(flavor for flavor, _, _ in per_pod):
        if flavor := view.config.flavors.get(flavor_name):
            additions.append(
                PodSetUpdate(name=name, node_selector=flavor.spec.node_labels, tolerations=flavor.spec.tolerations)
            )
    charge = write_charge(view.admission.queue, per_pod, part.assignment.part)
    stamps = {labels.CHARGE: charge, labels.PINNED_AT: format_time(view.now)}
    return [*additions, PodSetUpdate(name=name, annotations=stamps | consume_annotations(view))]


def _pin(member: MemberPod, node: str, additions: list[PodSetUpdate]) -> Write:
    assert member.gated
    metadata, spec = orjson.loads(member.gated.metadata), orjson.loads(member.gated.spec)
    selector, tolerations = spec.get("nodeSelector") or {}, spec.get("tolerations") or []
    # A plain Pod has had no template to give it these.
    pod_labels = {labels.GENERATION: str(member.generation), labels.POD_SET: member.pod_set}
    annotations = {labels.WORKLOAD: member.workload.name}
    for addition in additions:
        pod_labels |= {key: value for key, value in addition.labels.items() if not key.startswith(labels.PREFIX)}
        annotations |= addition.annotations
        selector = addition.node_selector | selector  # a gated Pod's own entries cannot be changed
        tolerations += [added for t in addition.tolerations if (added := _toleration(t.to_json())) not in tolerations]
    metadata["labels"] = metadata.get("labels", {}) | pod_labels
    metadata["annotations"] = metadata.get("annotations", {}) | annotations
    if _is_tracked_for_nobody(member.gated, metadata):
        metadata["managedFields"] = [{}]
    node_affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    node_affinity[_REQUIRED] = {"nodeSelectorTerms": _pinned_terms(node_affinity, node)}
    spec |= {"schedulingGates": None, "nodeSelector": selector, "tolerations": tolerations}
    body = {"apiVersion": PODS.api_version, "kind": PODS.kind, "metadata": metadata, "spec": spec}
    return Write(Verb.REPLACE, PODS, member.key, body)


def _is_tracked_for_nobody(pod: GatedPodState, metadata: Json) -> bool:
    """Who wrote which field matters only to server-side apply, yet the server tracks it in each write to a Pod."""
    return not pod.has_appliers and any(owner.get("controller") for owner in metadata.get("ownerReferences", ()))


def _toleration(toleration: Json) -> Json:
    return {field: value for field, value in toleration.items() if value != ""}


def _pinned_terms(node_affinity: Json, node: str) -> list[Json]:
    """Terms are alternatives, so the pin goes into each. An empty one matches nothing, and stays so."""
    pin = {"key": "metadata.name", "operator": "In", "values": [node]}
    terms = node_affinity.get(_REQUIRED, {}).get("nodeSelectorTerms")
    if not terms:
        return [{"matchFields": [pin]}]
    return [term | {"matchFields": [*term.get("matchFields", ()), pin]} if term else term for term in terms]
