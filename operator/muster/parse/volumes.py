"""Works out from PersistentVolumeClaims and StorageClasses which nodes a Pod can use, as kube-scheduler does."""

from typing import NamedTuple

from muster.api.resources import STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, Resource
from muster.api.wire import BadInputError, Json, Key
from muster.parse.reading import parse, put, shared
from muster.parse.selectors import WireNodeSelector, selector_of
from muster.scheduler.placement.values import NodeAffinity, NodeTerm, Requirement, SelectorOperator

VOLUME_KINDS = (STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES)
_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"  # it outranks the field
# A volume's labels bind it to zones too. Where a node lacks the old spelling, the new one stands in.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": "",
    "topology.kubernetes.io/region": "",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_IN_NO_ZONE = NodeTerm(selector_of(Requirement(key, SelectorOperator.DOES_NOT_EXIST) for key in _ZONE_LABELS))


class _Claim(NamedTuple):
    volume: str
    storage_class: str


class VolumeIndex:
    def __init__(self) -> None:
        self._claims: dict[Key, _Claim] = {}
        self._volumes: dict[str, tuple[NodeAffinity, ...]] = {}
        self._late_classes: dict[str, tuple[NodeAffinity, ...]] = {}  # they make a volume only once its Pod has a node

    def update(self, resource: Resource, key: Key, obj: Json | None) -> bool:
        """Says whether any answer could have changed."""
        if resource == VOLUME_CLAIMS:
            return put(self._claims, key, None if obj is None else _read_claim(obj))
        if resource == VOLUMES:
            return put(self._volumes, key.name, None if obj is None else _read_volume(obj))
        return put(self._late_classes, key.name, None if obj is None else _read_late_class(obj))

    def affinity(
        self, namespace: str, claims: tuple[str, ...], *, bound_only: bool = False
    ) -> tuple[NodeAffinity, ...]:
        affinities: list[NodeAffinity] = []
        for name in claims:
            claim, subject = self._claims.get(Key(namespace, name)), f"PersistentVolumeClaim {name!r}"
            if claim is None:
                raise BadInputError(f"spec.volumes: {subject} does not exist, or is being deleted")
            if claim.volume:
                if claim.volume not in self._volumes:
                    raise BadInputError(f"spec.volumes: the volume of {subject} does not exist")
                affinities += self._volumes[claim.volume]
            elif not bound_only:
                if claim.storage_class not in self._late_classes:
                    raise BadInputError(f"spec.volumes: {subject} is not bound yet, and no Pod can be until it is")
                affinities += self._late_classes[claim.storage_class]
        return tuple(dict.fromkeys(affinities))


def _read_claim(obj: Json) -> _Claim | None:
    metadata, spec = obj["metadata"], obj.get("spec") or {}
    if metadata.get("deletionTimestamp"):
        return None
    storage_class = (metadata.get("annotations") or {}).get(_CLASS_ANNOTATION, spec.get("storageClassName", ""))
    return _Claim(spec.get("volumeName", ""), storage_class)


def _read_late_class(obj: Json) -> tuple[NodeAffinity, ...] | None:
    if obj.get("volumeBindingMode") != "WaitForFirstConsumer":
        return None
    allowed = (term.get("matchLabelExpressions") or () for term in obj.get("allowedTopologies") or ())
    terms = tuple(
        NodeTerm(
            selector_of(Requirement(each["key"], SelectorOperator.IN, tuple(sorted(each["values"]))) for each in term)
        )
        for term in allowed
    )
    return (terms,) if terms else ()


def _read_volume(obj: Json) -> tuple[NodeAffinity, ...]:
    labels = obj["metadata"].get("labels") or {}
    affinities = [_zone_affinity(key, labels[key]) for key in _ZONE_LABELS if labels.get(key)]
    if required := ((obj.get("spec") or {}).get("nodeAffinity") or {}).get("required"):
        terms = parse(required, WireNodeSelector, "spec.nodeAffinity.required").read()
        affinities.append(tuple(NodeTerm(term.labels) for term in terms))  # kube-scheduler skips a volume's matchFields
    return shared(tuple(affinities))


def _zone_affinity(key: str, value: str) -> NodeAffinity:
    zones = tuple(sorted(value.split("__")))
    terms = [_IN_NO_ZONE, NodeTerm(selector_of([Requirement(key, SelectorOperator.IN, zones)]))]
    if newer := _ZONE_LABELS[key]:
        instead = [Requirement(key, SelectorOperator.DOES_NOT_EXIST), Requirement(newer, SelectorOperator.IN, zones)]
        terms.append(NodeTerm(selector_of(instead)))
    return tuple(terms)
