"""Warns of a Job or a Pod that names a queue and is not queued. The admission policies refuse most, where installed."""

from muster.api import labels
from muster.api.resources import JOBS, Resource
from muster.api.wire import Json, Key
from muster.controllers.writer import EventPoster
from muster.integrations.queue_label import HOW_TO_QUEUE_A_POD, stray_queue_key
from muster.kube.writes import EventNote


class UnqueuedWarnings:
    def __init__(self, poster: EventPoster) -> None:
        self._poster, self._is_leading = poster, False
        self._strays: dict[tuple[Resource, Key], tuple[str, str]] = {}  # with the UID and the field

    def take(self, resource: Resource, key: Key, obj: Json | None) -> None:
        before = self._strays.pop((resource, key), None)
        if obj and (field := stray_queue_key(obj)):
            stray = self._strays[resource, key] = obj["metadata"]["uid"], field
            if self._is_leading and stray != before:
                self._warn(resource, key, *stray)

    def lead(self) -> None:
        self._is_leading = True
        for (resource, key), stray in self._strays.items():
            self._warn(resource, key, *stray)

    def _warn(self, resource: Resource, key: Key, uid: str, field: str) -> None:
        how = f"put {labels.QUEUE_NAME} in its metadata.labels" if resource is JOBS else HOW_TO_QUEUE_A_POD
        message = f"{field} does not queue it, so it is outside every quota. To queue a {resource.kind}, {how}"
        self._poster.post(resource, key, uid, [EventNote("NotQueued", message, warning=True)])
