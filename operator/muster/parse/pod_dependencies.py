"""The objects that affect a Pod besides its template: LimitRanges, RuntimeClasses, volumes, claims, DevicePolicies."""

from typing import NamedTuple

from muster.api.resources import LIMIT_RANGES, RUNTIME_CLASSES, STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES, Resource
from muster.api.wire import BadInputError, Json, Key
from muster.parse.claims import ClaimSources
from muster.parse.demand import Millis, largest, read_millis, with_defaults
from muster.parse.device_policies import DevicePolicies
from muster.parse.reading import put, read_labels
from muster.parse.selectors import read_tolerations
from muster.parse.volumes import Volumes
from muster.scheduler.placement.values import Labels, TolerationInfo

VOLUME_KINDS = (STORAGE_CLASSES, VOLUME_CLAIMS, VOLUMES)


class RuntimeClass(NamedTuple):
    overhead: Millis = ()
    node_selector: Labels = ()
    tolerations: tuple[TolerationInfo, ...] = ()


class PodDependencies:
    def __init__(self) -> None:
        self.device_claims = ClaimSources()
        self.device_policies = DevicePolicies()
        self.volumes = Volumes()
        self._limit_ranges: dict[str, dict[str, Millis]] = {}
        self._default_requests: dict[str, Millis] = {}
        self._runtime_classes: dict[str, RuntimeClass] = {}

    def update(self, resource: Resource, key: Key, obj: Json | None) -> bool:
        """Takes in an object, or None for its deletion. Says whether any shape could have changed."""
        if resource == LIMIT_RANGES:
            return self._update_limit_range(key, obj)
        if resource == RUNTIME_CLASSES:
            return put(self._runtime_classes, key.name, None if obj is None else _read_runtime_class(obj))
        return self.volumes.update(resource, key, obj)

    def default_requests(self, namespace: str) -> Millis:
        return self._default_requests.get(namespace, ())

    def runtime_class(self, name: str) -> RuntimeClass:
        if name and name not in self._runtime_classes:
            raise BadInputError(f"spec.runtimeClassName: RuntimeClass {name!r} does not exist")
        return self._runtime_classes[name] if name else RuntimeClass()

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
