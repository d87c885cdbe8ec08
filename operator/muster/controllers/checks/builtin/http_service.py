"""The client of the http check: the JSON that it sends and accepts, TLS, the token, and limits on time and size."""

import asyncio
import base64
import ssl
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Annotated

import aiohttp
import msgspec
from msgspec import Meta, Struct
from yarl import URL

from muster.api.check_settings import HttpSettings, SecretKey
from muster.api.duration import parse_duration
from muster.api.resources import SECRETS
from muster.api.wire import BadInputError, Json, Key
from muster.api.workload import MAX_VERDICT_MESSAGE, CheckState
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import CheckRequest
from muster.controllers.checks.builtin.pod_parts import read_pod_parts
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, NotFoundError

API_VERSION = "check.muster.dev/v1"
MAX_REPLY_BYTES = 64 * 1024
MAX_TOKEN_BYTES = 8192
SHORTEST_WAIT, LONGEST_WAIT = 1.0, 3600.0


class NoAnswerError(Exception):
    """Tenants read the message, so it holds neither the URL nor anything that the service sent."""

    def __init__(self, outcome: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.outcome, self.retry_after = outcome, retry_after


class _Reply(Struct, rename="camel"):
    api_version: str
    version: str
    state: CheckState
    message: str = ""
    actor: Annotated[str, Meta(max_length=200)] = ""
    retry_after_seconds: Annotated[float, Meta(ge=0)] | None = None


def write_request(request: CheckRequest) -> bytes:
    """Fields are picked one by one, so commands, arguments, variables and annotations never leave the cluster."""
    view, check = request.view, request.check
    assert view.workload
    admission = view.admission if check.spec.asked == "AfterQuota" else None
    workload = {
        "namespace": view.key.namespace,
        "name": view.key.name,
        "uid": view.workload.uid,
        "job": view.job.reference if view.job else None,
        "queueName": view.request.spec.queue,
        "maximumExecutionTimeSeconds": view.request.spec.max_seconds,
        "flavors": sorted({flavor for flavor, _ in admission.usage}) if admission else [],
        "podSets": [_pod_set(pod_set) for pod_set in request.pod_sets()],
    }
    envelope = {"apiVersion": API_VERSION, "check": check.metadata.name, "version": request.version}
    return msgspec.json.encode(envelope | {"workload": workload})


def _pod_set(pod_set: Json) -> Json:
    pod = read_pod_parts(pod_set)
    return {
        "name": pod_set.get("name", "main"),
        "count": pod_set.get("count", 1),
        "serviceAccountName": pod.service_account,
        "labels": pod.metadata.labels or {},
        "containers": [
            {
                "name": container.name,
                "image": container.image,
                "requests": (container.resources.limits or {}) | (container.resources.requests or {}),
            }
            for container in pod.containers
        ],
    }


def read_reply(body: bytes, request: tuple[str, str], retry_after: float | None = None) -> CheckAnswer:
    """`request` is the check and the version. `retry_after` is the header's, and gives way to the body's."""
    check, version = request
    try:
        reply = msgspec.json.decode(body, type=_Reply)
    except msgspec.ValidationError as error:
        field = str(error).rpartition("`")[0].rpartition("`")[2].removeprefix("$.")
        problem = f"has no valid {field}" if field in _Reply.__struct_encode_fields__ else "is not a JSON object"
        raise NoAnswerError("BadReply", f"the service's reply {problem}") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise NoAnswerError("BadReply", "the service's reply is not JSON") from None
    if reply.api_version != API_VERSION:
        raise NoAnswerError("BadReply", f"the service's reply does not have the apiVersion {API_VERSION}")
    if reply.version != version:
        raise NoAnswerError("Stale", "the service answered another version of the question")
    return CheckAnswer(
        reply.state,
        "Answered",
        _one_line(reply.message[:MAX_VERDICT_MESSAGE]),
        # The service's claim is marked as such, so that it cannot pass for a user of the cluster.
        actor=f"{check}:{_one_line(reply.actor)}" if reply.actor else "",
        is_undecided=reply.state == "Pending",
        retry_after=retry_after if reply.retry_after_seconds is None else _bounded(reply.retry_after_seconds),
    )


def read_retry_after(header: str, now: float) -> float | None:
    """Seconds or an HTTP date. Anything else is ignored."""
    if header.isascii() and header.isdecimal():
        return _bounded(float(header))
    try:
        date = parsedate_to_datetime(header)
        return _bounded(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now)
    except (ValueError, OverflowError, IndexError):
        return None


def _bounded(seconds: float) -> float:
    return min(max(seconds, SHORTEST_WAIT), LONGEST_WAIT)


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text).strip()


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
