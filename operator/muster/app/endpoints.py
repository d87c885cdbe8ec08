"""Serves /metrics, /healthz and /readyz."""

import os
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple, Self

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from muster.api.wire import BadInputError
from muster.kube.feed import Feed


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, flag: str = "--listen") -> Self:
        """HOST:PORT. As in Go, an empty host means every interface, and IPv6 goes in brackets."""
        host, colon, port = text.rpartition(":")
        if not (colon and port.isdecimal() and len(port) <= 5 and int(port) < 2**16):
            raise BadInputError(f"{flag}: {text!r} is not an address: write HOST:PORT, like 127.0.0.1:8080")
        return cls(host.strip("[]"), int(port))

    def refusal(self, error: OSError, flag: str = "--listen") -> BadInputError:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
        return BadInputError(f"cannot listen on {self}: {cause.lower()}; choose another with {flag}")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@asynccontextmanager
async def serving(
    address: Address, feeds: Sequence[Feed], has_journal: Callable[[], bool] = lambda: True
) -> AsyncIterator[None]:
    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        if unread := [str(feed.resource) for feed in feeds if not feed.synced.is_set()]:
            return web.Response(status=503, text=f"still reading {', '.join(unread)}\n")
        if not has_journal():
            return web.Response(status=503, text="still copying the leader's journal\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), web.get("/healthz", healthz), web.get("/readyz", readyz)])
    async with listening(app, address, "--listen"):
        yield


@asynccontextmanager
async def listening(
    app: web.Application, address: Address, flag: str, tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            raise address.refusal(error, flag) from error
        yield
    finally:
        await runner.cleanup()
