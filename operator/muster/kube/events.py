"""Posts Kubernetes Events in the background. They only explain, so under pressure they are dropped."""

import asyncio
import logging
import time
from collections import OrderedDict
from typing import NamedTuple

from prometheus_client import Counter

from muster.api.duration import format_time
from muster.api.resources import EVENTS
from muster.api.wire import Json
from muster.kube.client import Client
from muster.kube.errors import NotFoundError

log = logging.getLogger(__name__)

DROPPED = Counter("muster_events_dropped_total", "Events that were not posted: too many waited, or the post failed.")

PER_SECOND = 20
MAX_WAITING = 1000  # of each type
MAX_REMEMBERED = 4096
REPEAT_AFTER_SECONDS = 600.0
MAX_MESSAGE_LENGTH = 1024

_REFERENCE_FIELDS = ("apiVersion", "kind", "namespace", "name", "uid")


class _Topic(NamedTuple):
    about: tuple[str, ...]  # the values of _REFERENCE_FIELDS
    reason: str


class EventRecorder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._warnings: OrderedDict[_Topic, str] = OrderedDict()
        self._notices: OrderedDict[_Topic, str] = OrderedDict()
        self._posted: OrderedDict[tuple[_Topic, str], float] = OrderedDict()
        self._wake = asyncio.Event()
        self._failing = False

    def emit(self, about: Json, reason: str, message: str, *, warning: bool = False) -> None:
        """Queue an Event, unless it was posted lately. It replaces a waiting one with the same object and reason."""
        topic = _Topic(tuple(about.get(field) or "" for field in _REFERENCE_FIELDS), reason)
        message = message[:MAX_MESSAGE_LENGTH]
        waiting = self._warnings if warning else self._notices
        posted_at = self._posted.get((topic, message))
        if posted_at is not None and time.monotonic() - posted_at < REPEAT_AFTER_SECONDS:
            return
        waiting[topic] = message
        if len(waiting) > MAX_WAITING:
            waiting.popitem(last=False)
            DROPPED.inc()
        self._wake.set()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            while waiting := self._warnings or self._notices:
                await self._post(*waiting.popitem(last=False), warning=waiting is self._warnings)
                await asyncio.sleep(1 / PER_SECOND)
            self._wake.clear()

    async def _post(self, topic: _Topic, message: str, *, warning: bool) -> None:
        self._posted[topic, message] = time.monotonic()
        self._posted.move_to_end((topic, message))
        if len(self._posted) > MAX_REMEMBERED:
            self._posted.popitem(last=False)
        try:
            await self._client.create(EVENTS, _event(topic, message, warning))
        except Exception as error:
            del self._posted[topic, message]
            DROPPED.inc()
            if not self._failing and not isinstance(error, NotFoundError):  # NotFound: the namespace is gone
                self._failing = True
                log.warning("Cannot post Events", extra={"reason": topic.reason, "error": str(error)})
        else:
            self._failing = False


def _event(topic: _Topic, message: str, warning: bool) -> Json:
    about = {field: value for field, value in zip(_REFERENCE_FIELDS, topic.about, strict=True) if value}
    now = format_time(time.time())
    return {
        "metadata": {
            "namespace": about.get("namespace", "default"),
            "name": f"{about['name'][:230].rstrip('.-')}.{time.time_ns():x}",
        },
        "involvedObject": about,
        "type": "Warning" if warning else "Normal",
        "reason": topic.reason,
        "message": message,
        "source": {"component": "muster"},
        "reportingComponent": "muster",
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
