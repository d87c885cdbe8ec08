"""For judges that have to ask somebody: each check has workers of its own, so a slow one holds up no other."""

import asyncio
from functools import partial

from prometheus_client import Counter

from muster.api.admission_check import AdmissionCheck
from muster.api.wire import Key
from muster.api.workload import Verdict
from muster.cache.answer import UNANSWERED, CheckAnswer
from muster.cache.view import WorkloadView
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest
from muster.kube.client import Client
from muster.kube.queue import DEPTH, DURATION, ERRORS

REQUESTS = Counter(
    "muster_check_requests_total",
    "Requests made by http and dataAccess checks, by their outcome.",
    ["check", "outcome"],
)

SHORTEST_INTERVAL = 1.0
REST_AFTER_FAILURE = 0.2  # failing can be very quick, and there may be a great many questions


class RemoteSession:
    """What is known and under way for one generation of one check."""

    def __init__(self, check: AdmissionCheck, court: CheckContext) -> None:
        self.check, self.name, self.court = check, check.metadata.name, court
        self.fault = ""

    def answer(self, question: CheckRequest) -> CheckAnswer | None:
        raise NotImplementedError

    def forget(self, key: Key) -> None:
        raise NotImplementedError

    async def run(self, client: Client) -> None:
        raise NotImplementedError


class RemoteCheck(BuiltinCheck):
    inquiry: type[RemoteSession]

    def __init__(self, court: CheckContext) -> None:
        super().__init__(court)
        self._inquiries: dict[str, RemoteSession] = {}
        self._running: dict[RemoteSession, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        before = self._inquiries.get(name)
        if not check:
            self._inquiries.pop(name, None)
            self._forget_series(name)
        elif not before or _edition(before.check) != _edition(check):
            self._inquiries[name] = self.inquiry(check, self.court)
        self._changed.set()

    def fault(self, check: AdmissionCheck) -> str:
        return self._inquiries[check.metadata.name].fault

    def answer(self, question: CheckRequest) -> CheckAnswer | None:
        inquiry = self._inquiries[question.check.metadata.name]
        return inquiry.answer(question) if inquiry in self._running and not question.case.is_over else None

    def observe(self, key: Key, case: WorkloadView | None) -> None:
        if not case or case.is_over:
            for inquiry in self._inquiries.values():
                inquiry.forget(key)

    async def run(self, client: Client) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                self._reseat(tasks, client)
                await self._changed.wait()

    def _reseat(self, tasks: asyncio.TaskGroup, client: Client) -> None:
        wanted = set(self._inquiries.values())
        for inquiry in self._running.keys() - wanted:
            self._running.pop(inquiry).cancel()
        for inquiry in wanted - self._running.keys():
            self._running[inquiry] = tasks.create_task(inquiry.run(client))
            self._running[inquiry].add_done_callback(partial(self._forget_series, inquiry.name))
            self.court.look_again_at_all(inquiry.name)

    def _forget_series(self, name: str, _workers: object = None) -> None:
        """Of a deleted check. Also called when its workers have stopped, since until then they may count a reply."""
        if name not in self._inquiries:
            REQUESTS.remove_by_labels({"check": name})
            for metric in (DEPTH, DURATION, ERRORS):
                metric.remove_by_labels({"work_queue": queue_name(name)})


def answer_on_record(question: CheckRequest) -> Verdict | None:
    """What an earlier process was told. It stands, so a restart sets off no burst of requests."""
    for verdict in question.case.status.verdicts:
        if verdict.version == question.version and verdict.actor and verdict.reason != UNANSWERED:
            return verdict
    return None


def queue_name(check: str) -> str:
    return f"check/{check}"


def unanswered(why: str) -> CheckAnswer:
    return CheckAnswer("Pending", UNANSWERED, why, is_undecided=True)


def _edition(check: AdmissionCheck) -> tuple[str | None, int | None]:
    return check.metadata.uid, check.metadata.generation
