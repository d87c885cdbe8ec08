"""Elects one leader with a Lease, and fences the client so that only the leader writes.

No two clocks are compared. The leader may write for two thirds of the Lease's duration, counted from before it
sent its last renewal. A standby waits the whole duration, counted from after it saw that renewal. The last third
is for writes in flight, and the server drops an admission that takes longer. A leader whose time has run out goes on
if a renewal shows that nobody led in between.
"""

import asyncio
import logging
import math
import socket
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from muster.api.resources import LEASES
from muster.api.wire import Json, Key
from muster.kube.client import Client
from muster.kube.errors import ConfigError, ConflictError, ForbiddenError, KubeError, NotFoundError, NotLeaderError

log = logging.getLogger(__name__)

DURATION_SECONDS = 15
POLL_SECONDS = 0.2
RELEASE_TIMEOUT_SECONDS = 2.0


def _clock() -> float:
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)  # monotonic, and counts while the machine is suspended
    else:  # noqa: RET505
        return time.monotonic()


class Lease:
    """Making one fences the client: from then on it writes only while the Lease is held."""

    def __init__(self, client: Client, key: Key, *, duration: int = DURATION_SECONDS) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:12]}"
        self.key = key
        self.annotations: dict[str, str] = {}  # written with each claim
        self.observed: Json | None = None  # as `acquire` last read it
        self._client = client
        self._duration = duration
        self._valid_until = -math.inf
        self._has_claimed = False
        self._seen: Json | None = None
        self._seen_at = -math.inf
        self._written: Json | None = None
        client.fence, client.grace_seconds = self._fence, duration / 3

    @property
    def held(self) -> bool:
        return _clock() < self._valid_until

    async def acquire(self, gives_way: Callable[[], bool] = lambda: False) -> None:
        """Wait until this process leads. Call `keep` next.

        While `gives_way`, a free Lease is left to other candidates for a third of its duration.
        """
        reached, free_since = False, math.inf
        while not self.held:
            try:
                async with asyncio.timeout(self._duration * 2 / 3):
                    lease = self.observed = await self._read()
                    is_free = self._is_free(lease)
                    free_since = min(free_since, _clock()) if is_free else math.inf
                    if is_free and (not gives_way() or _clock() >= free_since + self._duration / 3):
                        await self._claim(lease)
                        continue
                    reached = True
            except ConflictError:
                pass  # another candidate was quicker
            except (KubeError, TimeoutError) as error:
                if isinstance(error, ForbiddenError | NotFoundError) and not reached:
                    raise self._unusable(error) from error
                self._warn("Cannot run for leader; trying again", error)
            await asyncio.sleep(POLL_SECONDS)
        log.info("Took the Lease", extra={"lease": str(self.key), "identity": self.identity})

    async def keep(self) -> None:
        """Renew until cancelled. Raises NotLeaderError once another process has led."""
        pause = self._duration / 5
        while True:
            await asyncio.sleep(pause)
            due = _clock() + self._duration / 5
            try:
                async with asyncio.timeout(self._duration * 2 / 5):  # leaves time for one more try while it is held
                    await self._renew()
                pause = due - _clock()
            except NotLeaderError:
                raise
            except (KubeError, TimeoutError) as error:
                pause = POLL_SECONDS
                self._warn("Cannot renew the Lease" if self.held else "Writes stop until the Lease is renewed", error)

    async def release(self) -> None:
        """Stop writing and let a standby take over at once. Cancel `keep` and all writers first."""
        self._valid_until = -math.inf
        if not self._has_claimed:
            return
        try:
            async with asyncio.timeout(RELEASE_TIMEOUT_SECONDS):
                lease = self._written or await self._read()
                while lease and holder_of(lease) == self.identity:
                    try:
                        await self._write(lease, {"holderIdentity": None})
                        log.info("Released the Lease", extra={"lease": str(self.key)})
                        return
                    except (ConflictError, NotFoundError):
                        lease = await self._read()  # a cancelled renewal may have landed after all
        except (KubeError, TimeoutError) as error:
            self._warn("Cannot release the Lease; it will expire", error)

    def _fence(self) -> None:
        if not self.held:
            raise NotLeaderError(f"not writing without the Lease {self.key}")

    def _is_free(self, lease: Json | None) -> bool:
        if lease is not None:
            if holder_of(lease) in ("", self.identity):
                return True
            if self._seen is None or self._seen["spec"] != lease["spec"]:
                if self._seen is None or holder_of(self._seen) != holder_of(lease):
                    log.info("Standing by", extra={"lease": str(self.key), "leader": holder_of(lease)})
                self._seen, self._seen_at = lease, _clock()
        elif self._seen is None:
            return True
        elif holder_of(self._seen):
            # The holder of a deleted Lease may have renewed it since we last looked.
            self._seen, self._seen_at = {"spec": self._seen["spec"] | {"holderIdentity": ""}}, _clock()
        duration: int = self._seen["spec"].get("leaseDurationSeconds", self._duration)
        return _clock() >= self._seen_at + duration

    async def _renew(self) -> None:
        """One request, so that a slow API server is not too slow. The version proves that nobody led in between."""
        if written := self._written:
            self._written = None
            with suppress(ConflictError, NotFoundError):
                await self._claim(written)
                return
        lease = await self._read()
        if lease is None and self.held:
            await self._claim(None)
        elif lease and holder_of(lease) == self.identity:
            await self._claim(lease)
        else:
            self._valid_until = -math.inf
            successor = f" to {holder_of(lease)}" if lease and holder_of(lease) else ""
            raise NotLeaderError(f"lost the Lease {self.key}{successor}")

    async def _claim(self, lease: Json | None) -> None:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec: Json = {"holderIdentity": self.identity, "leaseDurationSeconds": self._duration, "renewTime": now}
        if lease is None:
            spec |= {"acquireTime": now, "leaseTransitions": 0}
        elif holder_of(lease) != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": lease.get("spec", {}).get("leaseTransitions", 0) + 1}
        self._has_claimed = True
        sent_at = _clock()
        self._written = await self._write(lease, spec)
        self._valid_until = sent_at + self._duration * 2 / 3

    async def _read(self) -> Json | None:
        return await self._client.get_or_none(LEASES, self.key)

    async def _write(self, lease: Json | None, spec: Json) -> Json:
        metadata = {"annotations": self.annotations} if self.annotations else {}
        if lease is None:
            return await self._client.create(LEASES, {"metadata": self.key._asdict() | metadata, "spec": spec})
        unchanged = {"resourceVersion": lease["metadata"]["resourceVersion"]}
        return await self._client.patch(LEASES, self.key, {"metadata": unchanged | metadata, "spec": spec})

    def _unusable(self, error: ForbiddenError | NotFoundError) -> KubeError:
        if isinstance(error, ForbiddenError):
            return error.with_remedy("get, create and patch", LEASES)
        return ConfigError(f"cannot make the Lease {self.key}: {error}; create it or pass --lease-namespace")

    def _warn(self, message: str, error: Exception) -> None:
        log.warning(message, extra={"lease": str(self.key), "error": str(error) or "no reply in time"})


def holder_of(lease: Json) -> str:
    return lease.get("spec", {}).get("holderIdentity") or ""
