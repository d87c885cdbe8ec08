"""The JSON that the http check sends, and the replies that it accepts."""

from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from muster.api.wire import Json
from muster.api.workload import MAX_VERDICT_MESSAGE, CheckState
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import CheckRequest
from muster.controllers.checks.builtin.pod_parts import read_pod_parts

API_VERSION = "check.muster.dev/v1"
MAX_REPLY_BYTES = 64 * 1024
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
