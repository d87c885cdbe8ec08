"""The interface of a built-in admission check: it is given a Workload, and returns an answer."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import orjson

from muster.api.admission_check import AdmissionCheck, AdmissionCheckStatus
from muster.api.resources import Resource
from muster.api.wire import Json, Key
from muster.api.workload import Verdict
from muster.cache.changes import DueCheck
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import UNANSWERED, CheckAnswer
from muster.kube.client import Client


@dataclass(frozen=True, slots=True)
class CheckRequest:
    """`version` covers the Workload's UID, the check's spec, the PodSets and the attempt."""

    check: AdmissionCheck
    view: WorkloadView
    version: str
    due: DueCheck  # whether a time has come; if not, the check is asked again then

    def pod_sets(self) -> list[Json]:
        """As in the Workload's spec, templates included. They are parsed anew, so keep what you learn by `version`."""
        pod_sets: list[Json] = orjson.loads(self.view.spec_json)["podSets"]
        return pod_sets

    def stored_verdict(self) -> Verdict | None:
        """What an earlier process was told. It stands, so a restart sets off no burst of requests."""
        for verdict in self.view.status.verdicts:
            if verdict.version == self.version and verdict.actor and verdict.reason != UNANSWERED:
                return verdict
        return None


@dataclass(frozen=True, slots=True)
class CheckContext:
    """What a built-in check may call in the operator."""

    requeue: Callable[[Iterable[Key]], None]  # the answers for these Workloads may have changed
    requeue_all: Callable[[str], None]  # and for every Workload under this check
    report: Callable[[str], None]  # this check's `fault` or `status` may have changed
    node_labels: Callable[[str], Mapping[str, str]]
    is_served: Callable[[Resource], bool]  # of a kind that it `watches`
    is_listed: Callable[[Resource], bool] = lambda _: True  # so that what it has not been shown does not exist


class BuiltinCheck:
    """One instance answers every check of its kind. Only `run` does I/O, so `muster explain` can call `answer`."""

    field: ClassVar[str]  # of AdmissionCheckSpec
    watches: ClassVar[tuple[Resource, ...]] = ()  # watched once such a check exists; listed before any `answer`

    def __init__(self, context: CheckContext) -> None:
        self.context = context
        self._faults: dict[str, str] = {}  # by the check's name; `configure` keeps it

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        """Called with each stored version of a check, status included. None is its deletion."""

    def fault(self, check: AdmissionCheck) -> str:
        """Why the check cannot be Active, with the field named."""
        return self._faults.get(check.metadata.name, "")

    def status(self, check: AdmissionCheck, now: float) -> AdmissionCheckStatus:
        """What the check's status should hold, but for the condition Active."""
        return check.status

    def on_event(self, resource: Resource, key: Key, obj: Json | None) -> None:
        """A change to an object of a kind that it `watches`."""

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        """Called at each reconcile of the Workload, so it must be quick and idempotent. None is no answer yet."""
        raise NotImplementedError

    def observe(self, key: Key, view: WorkloadView | None) -> None:
        """Called whenever the scheduler is told of a Workload, also of one that is over or gone (None)."""

    async def run(self, client: Client) -> None:
        """Does the I/O that answers wait for. It runs on the leader, once such a check exists."""
