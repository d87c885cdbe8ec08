"""The objects that affect a Pod besides its template: LimitRanges, RuntimeClasses, volumes, claims, DevicePolicies."""

from typing import NamedTuple

from muster.api.resources import LIMIT_RANGES, RUNTIME_CLASSES, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, Resource
from muster.api.wire import BadInputError, Json, Key
from muster.parse.claims import ClaimSources
from muster.parse.demand import Millis, largest, read_millis, with_defaults
from muster.parse.device_policies import DevicePolicies
from muster.parse.reading import parse, put, read_labels, shared
from muster.parse.selectors import WireNodeSelector, read_tolerations, selector_of
from muster.scheduler.placement.values import (
    Labels,
    NodeAffinity,
    NodeTerm,
    Requirement,
    SelectorOperator,
    TolerationInfo,
)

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


class RuntimeClass(NamedTuple):
    overhead: Millis = ()
    node_selector: Labels = ()
    tolerations: tuple[TolerationInfo, ...] = ()


class _Claim(NamedTuple):
    volume: str
    storage_class: str


class PodDependencies:
    def __init__(self) -> None:
        self.device_claims = ClaimSources()
        self.device_policies = DevicePolicies()
        self._claims: dict[Key, _Claim] = {}
        self._volumes: dict[str, tuple[NodeAffinity, ...]] = {}
        self._late_classes: dict[str, tuple[NodeAffinity, ...]] = {}  # they make a volume only once its Pod has a node
        self._limit_ranges: dict[str, dict[str, Millis]] = {}
        self._default_requests: dict[str, Millis] = {}
        self._runtime_classes: dict[str, RuntimeClass] = {}

    def update(self, resource: Resource, key: Key, obj: Json | None) -> bool:
        """Takes in an object, or None for its deletion. Says whether any shape could have changed."""
        if resource == LIMIT_RANGES:
            return self._update_limit_range(key, obj)
        if resource == RUNTIME_CLASSES:
            return put(self._runtime_classes, key.name, None if obj is None else _read_runtime_class(obj))
        if resource == VOLUME_CLAIMS:
            return put(self._claims, key, None if obj is None else _read_claim(obj))
        if resource == VOLUMES:
            return put(self._volumes, key.name, None if obj is None else _read_volume(obj))
        return put(self._late_classes, key.name, None if obj is None else _read_late_class(obj))

    def default_requests(self, namespace: str) -> Millis:
        return self._default_requests.get(namespace, ())

    def runtime_class(self, name: str) -> RuntimeClass:
        if name and name not in self._runtime_classes:
            raise BadInputError(f"spec.runtimeClassName: RuntimeClass {name!r} does not exist")
        return self._runtime_classes[name] if name else RuntimeClass()

    def volume_affinity(
        self, namespace: str, claims: tuple[str, ...], *, bound_only: bool = False
    ) -> tuple[NodeAffinity, ...]:
        """Which nodes a Pod with these PersistentVolumeClaims can use, as kube-scheduler works it out."""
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

    def _update_limit_range(self, key: Key, obj: Json | None) -> bool:
        ranges = self._limit_ranges.setdefault(key.namespace, {})
        put(ranges, key.name, None if obj is None else _read_default_requests(obj))
        if not ranges:
            del self._limit_ranges[key.namespace]
        # Which of several LimitRanges the API server applies is not defined, so plan for the largest.
        return put(self._default_requests, key.namespace, largest(*ranges.values()) or None)


def _read_default_requests(limit_range: Json) -> Millis:
    defaults: Millis = ()
    for limit in (limit_range.get("spec") or {}).get("limits") or ():
        if limit.get("type") == "Container":
            for field in ("defaultRequest", "default", "max", "min"):  # each stands in for the one before
                defaults = with_defaults(defaults, read_millis(limit.get(field) or {}, f"spec.limits.{field}"))
    return defaults


def _read_runtime_class(obj: Json) -> RuntimeClass:
    scheduling = obj.get("scheduling") or {}
    return RuntimeClass(
        read_millis((obj.get("overhead") or {}).get("podFixed") or {}, "overhead.podFixed"),
        read_labels(scheduling.get("nodeSelector")),
        read_tolerations(scheduling.get("tolerations"), "scheduling.tolerations"),
    )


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
