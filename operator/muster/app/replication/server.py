"""Serves the leader's journal to the standbys, over TLS.

The Lease names the leader's endpoint and certificate, and a Secret holds the token that the standbys present.
"""

import asyncio
import base64
import hashlib
import hmac
import math
import secrets
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Self

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from muster.api.resources import SECRETS
from muster.api.wire import Json, Key
from muster.app.endpoints import Address, listening
from muster.journal import mirror
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.lease import holder_of
from muster.webhooks.certificates import make_pair

ANNOTATION = "muster.dev/journal-endpoint"
SECRET_NAME = "muster-journal"
REFRESH_SECONDS = 5.0
HANDOVER_SECONDS = 20.0  # A Pod has 30 s to stop.
STANDBY_SILENCE_SECONDS = 10.0


class JournalEndpoint(Struct, frozen=True):
    """`fingerprint` is the SHA-256 of the certificate that `holder` made when it started."""

    holder: str
    address: str
    fingerprint: bytes

    @classmethod
    def of(cls, lease: Json) -> Self | None:
        """Of the Lease's holder, or of the one that released it. None if that serves no journal."""
        try:
            endpoint = msgspec.json.decode(lease["metadata"]["annotations"][ANNOTATION], type=cls)
        except (KeyError, msgspec.DecodeError):
            return None
        # A holder that serves no journal leaves its predecessor's annotation in place.
        return endpoint if holder_of(lease) in ("", endpoint.holder) else None

    def is_same_pod(self, other: Self) -> bool:
        """An identity begins with the Pod's name. The address alone may have passed to a new Pod."""
        return (self.holder.rpartition("_")[0], self.address) == (other.holder.rpartition("_")[0], other.address)

    def annotations(self) -> dict[str, str]:
        return {ANNOTATION: msgspec.json.encode(self).decode()}


class ReplicaToken:
    """The first replica that needs it makes it. It is read again and again, so deleting the Secret rotates it."""

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._key = client, Key(namespace, SECRET_NAME)
        self._value, self._read_at = "", -math.inf

    async def authorization(self) -> str:
        """The header's value. While the API server does not answer, the last token stands."""
        if time.monotonic() >= self._read_at + REFRESH_SECONDS:
            self._read_at = time.monotonic()
            try:
                async with asyncio.timeout(REFRESH_SECONDS):
                    secret = await self._read_or_create()
                self._value = (secret.get("data") or {}).get("token", "")  # Base64 is fit for a header.
            except (KubeError, TimeoutError):
                if not self._value:
                    raise
        if not self._value:
            raise PermissionError(f"no token from the Secret {self._key}")
        return f"Bearer {self._value}"

    async def _read_or_create(self) -> Json:
        if secret := await self._client.get_or_none(SECRETS, self._key):
            return secret
        data = {"token": base64.b64encode(secrets.token_bytes(32)).decode()}
        return await self._client.create(SECRETS, {"metadata": self._key._asdict(), "data": data})


class JournalServer:
    def __init__(self, folder: Path, address: Address, token: ReplicaToken) -> None:
        self._folder, self._address, self._token = folder, address, token
        self._pair = make_pair(["muster-journal"])
        self.fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(self._pair.certificate.decode())).digest()
        self.is_leader = False
        self._asked_at = -math.inf
        self._handed_over = asyncio.Event()

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        app = web.Application(middlewares=[self._authorize])
        app.router.add_get("/segments", self._list)
        app.router.add_get("/segments/{number:[0-9]{1,10}}/{offset:[0-9]{1,15}}", self._read)
        app.router.add_post("/handover", self._confirm)
        async with listening(app, self._address, "--journal-listen", self._pair.context()):
            yield

    async def wait_for_handover(self) -> bool:
        """Until the next leader has it all, or no standby asks any more."""
        deadline = time.monotonic() + HANDOVER_SECONDS
        while (left := min(deadline, self._asked_at + STANDBY_SILENCE_SECONDS) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return await asyncio.wait_for(self._handed_over.wait(), left)
        return False

    @web.middleware
    async def _authorize(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            given = request.headers.get("Authorization", "")
            if not (given.isascii() and hmac.compare_digest(given, await self._token.authorization())):
                raise web.HTTPUnauthorized
            self._asked_at = time.monotonic()
            if not self.is_leader:  # Its own copy may still be behind the caller's.
                raise web.HTTPServiceUnavailable
            return await handler(request)
        except (KubeError, OSError) as error:
            raise web.HTTPServiceUnavailable from error

    async def _list(self, _: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await asyncio.to_thread(mirror.list_segments, self._folder)))

    async def _read(self, request: web.Request) -> web.Response:
        number, offset = int(request.match_info["number"]), int(request.match_info["offset"])
        header = request.query.get("header", "")
        return web.Response(body=await asyncio.to_thread(mirror.read_chunk, self._folder, number, header, offset))

    async def _confirm(self, _: web.Request) -> web.Response:
        self._handed_over.set()
        return web.Response()
