"""The http check: asks an outside service about each Workload, with retries, and keeps its last answer."""

import asyncio
import contextlib
import random
import time
from dataclasses import dataclass
from math import inf

from muster.api.admission_check import AdmissionCheck
from muster.api.check_settings import SecretKey
from muster.api.duration import parse_duration
from muster.api.wire import BadInputError, Key
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import CheckContext, CheckRequest
from muster.controllers.checks.builtin.http_service import (
    SHORTEST_WAIT,
    HttpService,
    NoAnswerError,
    read_reply,
    read_token,
    write_request,
)
from muster.controllers.checks.builtin.remote import REST_AFTER_FAILURE, RemoteCheck, RemoteSession, unanswered
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.queue import WorkQueue

TOKEN_SECONDS, MISSING_TOKEN_SECONDS = 30.0, 2.0


@dataclass(slots=True)
class _PendingRequest:
    """Only a reconcile of the Workload sends a request, so none is sent for one that has left the check."""

    version: str
    due: float = 0.0
    answer: CheckAnswer | None = None
    was_answered: bool = False
    tries: int = 0  # in a row that have decided nothing
    unsent: CheckRequest | None = None


class _Requests(RemoteSession):
    def __init__(self, check: AdmissionCheck, context: CheckContext) -> None:
        super().__init__(check, context)
        assert check.spec.http
        self._settings = settings = check.spec.http
        self._asked: dict[Key, _PendingRequest] = {}
        self._queue: WorkQueue[Key] = WorkQueue(self.queue_name, self._send, settings.concurrency)
        self._busy_until = 0.0
        self._has_token = asyncio.Event()
        try:
            self._service = HttpService(settings)
        except BadInputError as error:
            self.fault = str(error)
        self._interval = self.read_interval(settings.interval, "spec.http.interval")

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        view = request.view
        asked = self._asked.get(view.key)
        if not asked or asked.version != request.version:
            asked = self._asked[view.key] = _PendingRequest(request.version)
            if verdict := request.stored_verdict():
                spread = self._backoff(tries=3) if verdict.state == "Pending" else self._interval
                asked.was_answered, asked.due = True, view.now + spread * (1 - random.random())
        if asked.due < inf and request.due(asked.due):
            asked.due, asked.unsent = inf, request
            # One that holds quota, and may have to be stopped, does not queue behind those that wait.
            (self._queue.add_first if view.admission else self._queue.add)(view.key)
        return asked.answer

    def forget(self, key: Key) -> None:
        self._asked.pop(key, None)

    async def run(self, client: Client) -> None:
        if self.fault:
            return
        async with self._service.session() as self._session, asyncio.TaskGroup() as tasks:
            if reference := self._settings.token_secret_ref:
                tasks.create_task(self._follow_token(client, reference))
                await self._has_token.wait()
            await self._queue.run()

    async def _follow_token(self, client: Client, reference: SecretKey) -> None:
        """It polls, since a watch would need the permission to list Secrets."""
        while True:
            before = self.fault
            with contextlib.suppress(KubeError):
                try:
                    self._service.token, self.fault = await read_token(client, reference), ""
                    self._has_token.set()
                except BadInputError as error:
                    self.fault = str(error)
            if self.fault != before:
                self.context.report(self.name)
                self.context.requeue_all(self.name)
            await asyncio.sleep(TOKEN_SECONDS if self._service.token and not self.fault else MISSING_TOKEN_SECONDS)

    async def _send(self, key: Key, _lazy: bool) -> None:
        while (pause := self._busy_until - time.time()) > 0:  # noqa: ASYNC110 (another reply may extend it)
            await asyncio.sleep(pause)
        asked = self._asked.get(key)
        if not asked or not asked.unsent:
            return
        request, asked.unsent = asked.unsent, None
        try:
            body, retry_after = await self._service.post(self._session, asked.version, write_request(request))
            answer = read_reply(body, (self.name, asked.version), retry_after)
        except BadInputError as error:
            asked.answer = CheckAnswer("Rejected", "Unreadable", str(error))
        except NoAnswerError as error:
            self._note_failure(asked, error)
            self.context.requeue([key])
            await asyncio.sleep(REST_AFTER_FAILURE)
            return
        else:
            self.count(answer.state if self._asked.get(key) is asked else "Stale")
            self._note_answer(asked, answer)
        self.context.requeue([key])

    def _note_answer(self, asked: _PendingRequest, answer: CheckAnswer) -> None:
        asked.answer, asked.was_answered = answer, True
        asked.tries = asked.tries + 1 if answer.state == "Pending" else 0
        if answer.state == "Pending":
            asked.due = time.time() + (answer.retry_after or self._backoff(asked.tries))
        elif answer.state != "Retry":  # that is asked again under a new version
            asked.due = time.time() + self._interval * random.uniform(0.8, 1)

    def _note_failure(self, asked: _PendingRequest, error: NoAnswerError) -> None:
        """An earlier answer stands until its TTL ends."""
        self.count(error.outcome)
        asked.tries += 1
        asked.due = time.time() + (error.retry_after or self._backoff(asked.tries))
        if error.retry_after and error.outcome == "Busy":
            self._busy_until = max(self._busy_until, asked.due)
        if not asked.was_answered:
            asked.answer = unanswered(str(error))

    def _backoff(self, tries: int) -> float:
        retry = self.check.spec.retry
        delay = min(parse_duration(retry.backoff) * 2.0 ** min(tries - 1, 32), parse_duration(retry.max_backoff))
        return max(delay, SHORTEST_WAIT) * random.uniform(0.5, 1)


class HttpCheck(RemoteCheck):
    field = "http"
    session_class = _Requests
