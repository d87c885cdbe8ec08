"""Copies the leader's journal on a standby, takes it over with the Lease, and hands it to the next leader.

A leader that stops releases the Lease first and goes on serving, so whichever standby wins can fetch the last lines
before it writes its own. Every wait here is bounded: trouble with the journal must not stop admission or a rollout.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

import aiohttp
import msgspec
from prometheus_client import Counter, Gauge

from muster.app.replication.server import JournalEndpoint, JournalServer, ReplicaToken
from muster.app.settings import ReplicationSettings
from muster.journal import mirror
from muster.journal.segments import JournalLimits
from muster.journal.writer import BYTES
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.lease import Lease, holder_of

log = logging.getLogger(__name__)

COPY_FAILING = Gauge("muster_journal_copy_failing", "1 while this standby cannot copy the leader's journal.")
COPIED_BYTES = Counter("muster_journal_copied_bytes_total", "Bytes of the journal that were copied from a leader.")

COPY_ERRORS = (aiohttp.ClientError, OSError, KubeError, ValueError, msgspec.DecodeError)
TIMEOUT = aiohttp.ClientTimeout(total=15, sock_connect=5)
POLL_SECONDS = 0.2
READY_ANYWAY_SECONDS = 60.0
TAKEOVER_SECONDS = 10.0

T = TypeVar("T")


@asynccontextmanager
async def replicating(
    leaders_client: Client, lease: Lease, settings: ReplicationSettings
) -> AsyncIterator["JournalReplica"]:
    # The leader's client may write only under the Lease.
    async with Client(leaders_client.credentials) as client, aiohttp.ClientSession() as session:
        token = ReplicaToken(client, lease.key.namespace)
        server = JournalServer(settings.journal.folder, settings.listen, token)
        endpoint = JournalEndpoint(lease.identity, str(settings.listen), server.fingerprint)
        lease.annotations = endpoint.annotations()
        async with server.serving():
            yield JournalReplica(lease, endpoint, server, JournalFollower(settings.journal, session, token))


class JournalReplica:
    def __init__(
        self, lease: Lease, endpoint: JournalEndpoint, server: JournalServer, follower: "JournalFollower"
    ) -> None:
        self._lease, self._endpoint, self._server, self._follower = lease, endpoint, server, follower
        self.is_ready = False  # It never turns back: the webhooks must answer while there is no leader.
        self._has_copy = False
        self._is_failing = False

    async def acquire_lease(self) -> None:
        """Follows the leader until this replica has the Lease. Call `take_over` next."""
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(self._follow())
            await self._lease.acquire(gives_way=lambda: not self._has_copy and self._source() is not None)
            following.cancel()

    async def take_over(self) -> None:
        """Fetches the last lines of a leader that released the Lease. One that let it expire would not answer."""
        source = self._source()
        try:
            async with asyncio.timeout(TAKEOVER_SECONDS):
                await self._follower.settle()
                if source and not holder_of(self._lease.observed or {}):
                    await self._follower.copy(source)
                    with suppress(aiohttp.ClientError):  # It may exit before it has answered.
                        await self._follower.confirm_handover(source)
        except COPY_ERRORS as error:
            log.warning("Cannot fetch the end of the last leader's journal", extra={"error": _cause(error)})
        COPY_FAILING.set(0)
        self._server.is_leader = self.is_ready = True

    async def hand_over(self) -> None:
        """Call it once the journal is closed and the Lease released."""
        if self._server.is_leader and await self._server.wait_for_handover():
            log.info("Handed the journal over")

    def _source(self) -> JournalEndpoint | None:
        endpoint = JournalEndpoint.of(self._lease.observed or {})
        # If the leader was this container before a restart, it wrote this very folder.
        return endpoint if endpoint and not endpoint.is_same_pod(self._endpoint) else None

    async def _follow(self) -> None:
        self._follower.progressed_at = time.monotonic()
        while True:
            if source := self._source():
                await self._copy(source)
            elif self._lease.observed:
                self.is_ready = True
                COPY_FAILING.set(0)
            await asyncio.sleep(POLL_SECONDS)

    async def _copy(self, source: JournalEndpoint) -> None:
        try:
            await self._follower.copy(source)
        except COPY_ERRORS as error:
            if not self._is_failing:
                where = {"leader": source.address, "error": _cause(error)}
                log.warning("Cannot copy the leader's journal; trying again", extra=where)
            self._is_failing = True
            if not self.is_ready and time.monotonic() > self._follower.progressed_at + READY_ANYWAY_SECONDS:
                log.warning("Ready without a copy of the journal", extra={"error": _cause(error)})
                self.is_ready = True
        else:
            if self._is_failing or not self._has_copy:
                log.info("Caught up with the leader's journal", extra={"leader": source.address})
            self._is_failing, self._has_copy, self.is_ready = False, True, True
        COPY_FAILING.set(self._is_failing)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ServerFingerprintMismatch):
        return "its certificate is not the one that the Lease names"
    return str(error) or "no reply in time"


class JournalFollower:
    """Copies what is new in another replica's journal."""

    def __init__(self, limits: JournalLimits, session: aiohttp.ClientSession, token: ReplicaToken) -> None:
        self._limits, self._session, self._token = limits, session, token
        # One thread, so that a cancelled copy's last write ends before the next copy looks at the folder.
        self._thread = ThreadPoolExecutor(1, "journal-copy")
        self._pin: aiohttp.Fingerprint | None = None
        self.progressed_at = time.monotonic()

    async def copy(self, source: JournalEndpoint) -> None:
        """Returns once the folder has all that the source had when it was asked. Raises one of COPY_ERRORS."""
        while not await self._copy_listed(source):
            pass

    async def confirm_handover(self, source: JournalEndpoint) -> None:
        await self._request(source, "POST", "/handover")

    async def settle(self) -> None:
        """Waits for the last write of a cancelled copy."""
        await self._on_thread(lambda: None)

    async def _copy_listed(self, source: JournalEndpoint) -> bool:
        """False if a segment was pruned or replaced meanwhile."""
        folder = self._limits.folder
        ours = await self._on_thread(mirror.list_segments, folder)
        listed = msgspec.json.decode(await self._request(source, "GET", "/segments"), type=list[mirror.SegmentSummary])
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

    async def _request(self, source: JournalEndpoint, method: str, path: str) -> bytes:
        headers = {"Authorization": await self._token.authorization()}
        # The pin is checked before the token is sent. A connection is reused only for the very same object.
        if not self._pin or self._pin.fingerprint != source.fingerprint:
            self._pin = aiohttp.Fingerprint(source.fingerprint)
        url = f"https://{source.address}{path}"
        async with self._session.request(method, url, headers=headers, ssl=self._pin, timeout=TIMEOUT) as reply:
            reply.raise_for_status()
            return await reply.read()

    async def _on_thread(self, call: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)
