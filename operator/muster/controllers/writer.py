"""Sends writes, and shows each reply to the cache at once, so that the next step starts from it."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from muster.api.resources import WORKLOADS, Resource
from muster.api.wire import Json, Key
from muster.cache.view import WorkloadView
from muster.kube.client import Client
from muster.kube.errors import ConflictError, InvalidError, NotFoundError
from muster.kube.events import EventRecorder
from muster.kube.feed import Feed
from muster.kube.writes import EventNote, Verb, Write

MOST_AT_ONCE = 32  # more would only open connections, and each costs a TLS handshake
MOST_OF_ONE_STEP = 24  # a large gang leaves room for the others


class Writer:
    def __init__(self, client: Client, watches: Mapping[Resource, Feed]) -> None:
        self._client, self._watches = client, watches
        self._slots = asyncio.Semaphore(MOST_AT_ONCE)

    async def send_all(self, writes: Sequence[Write]) -> None:
        """Tries every write, and then raises the first failure."""
        if len(writes) == 1:
            await self.send(writes[0])
            return
        slots = asyncio.Semaphore(MOST_OF_ONE_STEP)

        async def in_turn(write: Write) -> None:
            async with slots, self._slots:
                await self.send(write)

        for result in await asyncio.gather(*map(in_turn, writes), return_exceptions=True):
            if result:
                raise result

    async def send(self, write: Write) -> None:
        reply = await self._request(write)
        if reply and (watch := self._watches.get(write.resource)):
            watch.observe(reply)
        if write.then:
            await self.send(write.then)

    async def _request(self, write: Write) -> Json | None:
        client, resource, key, body = self._client, write.resource, write.key, write.body
        match write.verb:
            case Verb.CREATE:
                return await client.create(resource, body)
            case Verb.DELETE:
                with suppress(NotFoundError):
                    await client.delete(resource, key, uid=body["uid"], grace_seconds=body.get("grace_seconds"))
                return None
            case Verb.REPLACE if write.status:
                return await client.replace_status(resource, key, body["version"], body["status"])
            case Verb.REPLACE:
                return await client.replace(resource, body)
            case Verb.JSON:
                return await client.patch(resource, key, body["operations"], status=write.status, kind="json")
        try:
            kind: Literal["strategic", "merge"] = "strategic" if write.verb is Verb.STRATEGIC else "merge"
            return await client.patch(resource, key, body, status=write.status, kind=kind)
        except InvalidError as error:
            # The API server says this, not 409, when a namesake has replaced the object.
            if "metadata.uid" in error.message:
                raise ConflictError(409, "Conflict", error.message) from None
            raise


class EventPoster:
    def __init__(self, events: EventRecorder) -> None:
        self._events = events

    def post_about(self, view: WorkloadView, notes: Sequence[EventNote]) -> None:
        """On the job, where its owner looks, and on the Workload."""
        if notes and view.job:
            self.post(view.job.resource, view.job.key, view.job.uid, notes)
        if notes and view.workload:
            self.post(WORKLOADS, view.key, view.workload.uid, notes)

    def post(self, resource: Resource, key: Key, uid: str, notes: Sequence[EventNote]) -> None:
        about = {"apiVersion": resource.api_version, "kind": resource.kind, "uid": uid, **key._asdict()}
        for note in notes:
            self._events.emit(about, note.reason, note.message, warning=note.warning)
