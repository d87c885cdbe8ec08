"""The HTTP client of the http check: TLS, the token, and limits on time and size."""

import asyncio
import base64
import ssl
import time
from http import HTTPStatus

import aiohttp
from yarl import URL

from muster.api.check_settings import HttpSettings, SecretKey
from muster.api.duration import parse_duration
from muster.api.resources import SECRETS
from muster.api.wire import BadInputError, Key
from muster.controllers.checks.builtin.http_messages import MAX_REPLY_BYTES, NoAnswerError, read_retry_after
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, NotFoundError

MAX_TOKEN_BYTES = 8192


class HttpService:
    """Raises BadInputError for settings that cannot be used."""

    def __init__(self, settings: HttpSettings) -> None:
        self.token = ""
        self._settings = settings
        self._timeout = parse_duration(settings.request_timeout)
        if not 0.1 <= self._timeout <= 300:
            raise BadInputError("spec.http.requestTimeout must be from 100ms to 5m")
        try:
            self._url = URL(settings.url)
            (self._url.raw_host or "").encode("idna")
        except ValueError:
            raise BadInputError("spec.http.url has a host or a port that is not valid") from None
        try:
            self._tls = ssl.create_default_context(cadata=settings.ca_bundle) if settings.ca_bundle else None
        except (ssl.SSLError, ValueError, TypeError):
            raise BadInputError("spec.http.caBundle is not PEM text with certificates") from None

    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls or True, limit=self._settings.concurrency),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,  # a small reply could unpack to any size
            timeout=aiohttp.ClientTimeout(),
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity", "User-Agent": "muster"},
        )

    async def post(self, session: aiohttp.ClientSession, version: str, body: bytes) -> tuple[bytes, float | None]:
        """Returns the reply and its Retry-After, or raises NoAnswerError."""
        headers = {"Idempotency-Key": version} | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        try:
            async with (
                asyncio.timeout(self._timeout),
                session.post(self._url, data=body, headers=headers, allow_redirects=False) as reply,
            ):
                retry_after = read_retry_after(reply.headers.get("Retry-After", ""), time.time())
                if reply.status != HTTPStatus.OK:
                    is_busy = reply.status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
                    message = f"the service answered with status {reply.status}"
                    raise NoAnswerError("Busy" if is_busy else "BadStatus", message, retry_after)
                return await _read_bounded(reply), retry_after
        except TimeoutError:
            message = f"the service did not answer within {self._settings.request_timeout}"
            raise NoAnswerError("TimedOut", message) from None
        except aiohttp.ClientSSLError:
            raise NoAnswerError("Untrusted", "TLS with the service failed: is its certificate trusted?") from None
        except (aiohttp.ClientConnectionError, OSError):
            raise NoAnswerError("Unreachable", "the service cannot be reached, or hung up") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, ValueError):
            raise NoAnswerError("BadReply", "the service's reply is not HTTP") from None


async def _read_bounded(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise NoAnswerError("BadReply", f"the service's reply is larger than {MAX_REPLY_BYTES // 1024} KiB")
    return bytes(body)


async def read_token(client: Client, reference: SecretKey) -> str:
    key = Key(client.namespace, reference.name)
    where = f"spec.http.tokenSecretRef: Secret {key}"
    try:
        secret = await client.get(SECRETS, key)
    except NotFoundError:
        raise BadInputError(f"{where} does not exist") from None
    except ForbiddenError:
        raise BadInputError(f"{where} may not be read by the operator") from None
    token = base64.b64decode((secret.get("data") or {}).get(reference.key, "")).strip()
    if not token:
        raise BadInputError(f"{where} has nothing under the key {reference.key}")
    if len(token) > MAX_TOKEN_BYTES or not token.isascii() or not token.decode().isprintable():
        raise BadInputError(f"{where} must hold one line of ASCII, of at most {MAX_TOKEN_BYTES} bytes")
    return token.decode()
