"""One replica's part in keeping the journal: follow the leader, take over from it, and hand over to the next.

A leader that stops releases the Lease first and goes on serving, so whichever standby wins can fetch the last lines
before it writes its own. Every wait here is bounded: trouble with the journal must not stop admission or a rollout.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from prometheus_client import Gauge

from muster.app.replication.access import Endpoint, Token
from muster.app.replication.follower import COPY_ERRORS, Follower
from muster.app.replication.server import Server
from muster.app.settings import Replication
from muster.kube.client import Client
from muster.kube.lease import Lease, holder_of

log = logging.getLogger(__name__)

COPY_FAILING = Gauge("muster_journal_copy_failing", "1 while this standby cannot copy the leader's journal.")

POLL_SECONDS = 0.2
READY_ANYWAY_SECONDS = 60.0
TAKEOVER_SECONDS = 10.0


@asynccontextmanager
async def replicating(leaders_client: Client, lease: Lease, settings: Replication) -> AsyncIterator["Replica"]:
    # The leader's client may write only under the Lease.
    async with Client(leaders_client.credentials) as client, aiohttp.ClientSession() as session:
        token = Token(client, lease.key.namespace)
        server = Server(settings.journal.folder, settings.listen, token)
        endpoint = Endpoint(lease.identity, str(settings.listen), server.fingerprint)
        lease.annotations = endpoint.annotations()
        async with server.serving():
            yield Replica(lease, endpoint, server, Follower(settings.journal, session, token))


class Replica:
    def __init__(self, lease: Lease, endpoint: Endpoint, server: Server, follower: Follower) -> None:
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

    def _source(self) -> Endpoint | None:
        endpoint = Endpoint.of(self._lease.observed or {})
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

    async def _copy(self, source: Endpoint) -> None:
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
