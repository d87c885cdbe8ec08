"""The base of checks that make requests. Each AdmissionCheck has its own workers, so a slow one delays no other."""

import asyncio
from functools import partial
from math import inf

from prometheus_client import Counter

from muster.api.admission_check import AdmissionCheck
from muster.api.duration import parse_duration
from muster.api.wire import Key
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import UNANSWERED, CheckAnswer
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest
from muster.kube.client import Client
from muster.kube.queue import DEPTH, DURATION, ERRORS

REQUESTS = Counter(
    "muster_check_requests_total",
    "Requests made by http and dataAccess checks, by their outcome.",
    ["check", "outcome"],
)

SHORTEST_INTERVAL = 1.0
REST_AFTER_FAILURE = 0.2  # failing can be very quick, and there may be a great many requests


class RemoteSession:
    """The answers and the requests in flight of one generation of one AdmissionCheck."""

    def __init__(self, check: AdmissionCheck, context: CheckContext) -> None:
        self.check, self.name, self.context = check, check.metadata.name, context
        self.queue_name, self.fault = _queue_name(self.name), ""

    def read_interval(self, text: str | None, field: str) -> float:
        interval = parse_duration(text) if text else inf
        if interval < SHORTEST_INTERVAL:
            self.fault = f"{field} must be at least 1s"
        return interval

    def count(self, outcome: str) -> None:
        REQUESTS.labels(self.name, outcome).inc()

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        raise NotImplementedError

    def forget(self, key: Key) -> None:
        raise NotImplementedError

    async def run(self, client: Client) -> None:
        raise NotImplementedError


class RemoteCheck(BuiltinCheck):
    session_class: type[RemoteSession]

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._sessions: dict[str, RemoteSession] = {}
        self._running: dict[RemoteSession, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        before = self._sessions.get(name)
        if not check:
            self._sessions.pop(name, None)
            self._forget_series(name)
        elif not before or _uid_and_generation(before.check) != _uid_and_generation(check):
            self._sessions[name] = self.session_class(check, self.context)
        self._changed.set()

    def fault(self, check: AdmissionCheck) -> str:
        return self._sessions[check.metadata.name].fault

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        session = self._sessions[request.check.metadata.name]
        return session.answer(request) if session in self._running and not request.view.is_over else None

    def observe(self, key: Key, view: WorkloadView | None) -> None:
        if not view or view.is_over:
            for session in self._sessions.values():
                session.forget(key)

    async def run(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                self._start_and_stop_sessions(tasks, client)
                await self._changed.wait()

    def _start_and_stop_sessions(self, tasks: asyncio.TaskGroup, client: Client) -> None:
        wanted = set(self._sessions.values())
        for session in self._running.keys() - wanted:
            self._running.pop(session).cancel()
        for session in wanted - self._running.keys():
            self._running[session] = tasks.create_task(session.run(client))
            self._running[session].add_done_callback(partial(self._forget_series, session.name))
            self.context.requeue_all(session.name)

    def _forget_series(self, name: str, _workers: object = None) -> None:
        """Of a deleted check. Also called when its workers have stopped, since until then they may count a reply."""
        if name not in self._sessions:
            REQUESTS.remove_by_labels({"check": name})
            for metric in (DEPTH, DURATION, ERRORS):
                metric.remove_by_labels({"work_queue": _queue_name(name)})


def _queue_name(check: str) -> str:
    return f"check/{check}"


def unanswered(why: str) -> CheckAnswer:
    return CheckAnswer("Pending", UNANSWERED, why, is_undecided=True)


def _uid_and_generation(check: AdmissionCheck) -> tuple[str | None, int | None]:
    return check.metadata.uid, check.metadata.generation
