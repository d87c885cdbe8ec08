"""Copies what is new in another replica's journal."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import aiohttp
import msgspec
from prometheus_client import Counter

from muster.app.replication.access import Endpoint, Token
from muster.journal import mirror
from muster.journal.segments import JournalLimits
from muster.journal.writer import BYTES
from muster.kube.errors import KubeError

COPIED_BYTES = Counter("muster_journal_copied_bytes_total", "Bytes of the journal that were copied from a leader.")
COPY_ERRORS = (aiohttp.ClientError, OSError, KubeError, ValueError, msgspec.DecodeError)
TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)

P = ParamSpec("P")
T = TypeVar("T")


class Follower:
    def __init__(self, limits: JournalLimits, session: aiohttp.ClientSession, token: Token) -> None:
        self._limits, self._session, self._token = limits, session, token
        # One thread, so that a cancelled copy's last write ends before the next copy looks at the folder.
        self._thread = ThreadPoolExecutor(1, "journal-copy")
        self._pin: aiohttp.Fingerprint | None = None
        self.progressed_at = time.monotonic()

    async def copy(self, source: Endpoint) -> None:
        """Returns once the folder has all that the source had when it was asked. Raises one of COPY_ERRORS."""
        while not await self._copy_listed(source):
            pass

    async def confirm_handover(self, source: Endpoint) -> None:
        await self._request(source, "POST", "/handover")

    async def settle(self) -> None:
        """Waits for the last write of a cancelled copy."""
        await self._on_thread(lambda: None)

    async def _copy_listed(self, source: Endpoint) -> bool:
        """False if a segment was pruned or replaced meanwhile."""
        folder = self._limits.folder
        ours = await self._on_thread(mirror.list_segments, folder)
        listed = msgspec.json.decode(await self._request(source, "GET", "/segments"), type=list[mirror.SegmentInfo])
        wanted = mirror.newest_within(self._limits, listed)
        sizes = await self._on_thread(mirror.trim, folder, ours, wanted)
        for segment in wanted:  # Oldest first, so that a copy that is cut short has no gap.
            offset = sizes.get(segment.number, 0)
            if not segment.size and segment.number not in sizes:
                await self._on_thread(mirror.write_chunk, folder, segment.number, 0, b"")
            while offset < segment.size:
                path = f"/segments/{segment.number}/{offset}?header={segment.header}"
                if not (chunk := await self._request(source, "GET", path)):
                    return False
                await self._on_thread(mirror.write_chunk, folder, segment.number, offset, chunk)
                offset += len(chunk)
                COPIED_BYTES.inc(len(chunk))
                self.progressed_at = time.monotonic()
        BYTES.set(sum(segment.size for segment in wanted or ours))
        return True

    async def _request(self, source: Endpoint, method: str, path: str) -> bytes:
        headers = {"Authorization": await self._token.authorization()}
        # The pin is checked before the token is sent. A connection is reused only for the very same object.
        if not self._pin or self._pin.fingerprint != source.fingerprint:
            self._pin = aiohttp.Fingerprint(source.fingerprint)
        url = f"https://{source.address}{path}"
        async with self._session.request(method, url, headers=headers, ssl=self._pin, timeout=TIMEOUT) as reply:
            reply.raise_for_status()
            return await reply.read()

    async def _on_thread(self, call: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
        return await asyncio.wrap_future(self._thread.submit(call, *arguments, **options))
