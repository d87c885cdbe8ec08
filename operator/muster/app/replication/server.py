"""Serves the leader's journal over TLS, to those who have the replicas' token."""

import asyncio
import hashlib
import hmac
import math
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from muster.app.endpoints import Address, listening
from muster.app.replication.access import Token
from muster.journal import mirror
from muster.kube.errors import KubeError
from muster.webhooks.certificates import make_pair

HANDOVER_SECONDS = 20.0  # A Pod has 30 s to stop.
STANDBY_SILENCE_SECONDS = 10.0


class Server:
    def __init__(self, folder: Path, address: Address, token: Token) -> None:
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
