"""How replicas find and trust each other: the Lease names the leader's endpoint, and a Secret holds a bearer token."""

import asyncio
import base64
import math
import secrets
import time
from contextlib import suppress
from typing import Self

import msgspec
from msgspec import Struct

from muster.api.resources import SECRETS
from muster.api.wire import Json, Key
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFoundError
from muster.kube.lease import holder_of

ANNOTATION = "muster.dev/journal-endpoint"
SECRET_NAME = "muster-journal"
REFRESH_SECONDS = 5.0


class Endpoint(Struct, frozen=True):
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


class Token:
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
        with suppress(NotFoundError):
            return await self._client.get(SECRETS, self._key)
        data = {"token": base64.b64encode(secrets.token_bytes(32)).decode()}
        return await self._client.create(SECRETS, {"metadata": self._key._asdict(), "data": data})
