"""Warns of an object that names a queue and is not queued. The admission policies refuse most, where installed."""

from muster.api import labels
from muster.api.resources import JOBS, PODS, Resource
from muster.api.wire import Json, Key
from muster.controllers.writer import EventPoster
from muster.integrations.queue_label import stray_queue_key
from muster.integrations.registry import SERVING_KINDS
from muster.kube.writes import EventNote

_BY_HAND = f"the label {labels.QUEUE_NAME}, and, without Muster's webhooks, the scheduling gate {labels.GATE}"
_HOW = {JOBS: f"put {labels.QUEUE_NAME} in its metadata.labels", PODS: f"create it with {_BY_HAND}"}


class UnqueuedWarnings:
    def __init__(self, poster: EventPoster) -> None:
        self._poster, self._is_leading = poster, False
        self._strays: dict[tuple[Resource, Key], tuple[str, str]] = {}  # with the UID and the field

    def take(self, resource: Resource, key: Key, obj: Json | None) -> None:
        before = self._strays.pop((resource, key), None)
        kind = SERVING_KINDS.get(resource)
        if obj and (field := kind.stray_queue_key(obj) if kind else stray_queue_key(obj)):
            stray = self._strays[resource, key] = obj["metadata"]["uid"], field
            if self._is_leading and stray != before:
                self._warn(resource, key, *stray)

    def lead(self) -> None:
        self._is_leading = True
        for (resource, key), stray in self._strays.items():
            self._warn(resource, key, *stray)

    def _warn(self, resource: Resource, key: Key, uid: str, field: str) -> None:
        how = _HOW.get(resource, f"give its Pod templates {_BY_HAND}")
        message = f"{field} does not queue it, so it is outside every quota. To queue a {resource.kind}, {how}"
        self._poster.post(resource, key, uid, [EventNote("NotQueued", message, warning=True)])
