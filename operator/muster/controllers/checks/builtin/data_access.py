"""The dataAccess check: the API server is asked whether a job's ServiceAccount may read what the job names."""

import asyncio
import random
import time
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from muster.api.admission_check import AdmissionCheck
from muster.api.check_settings import DataAccessSettings
from muster.api.resources import ACCESS_REVIEWS, SECRETS, VOLUME_CLAIMS
from muster.api.wire import BadInputError, Json, Key
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import CheckContext, CheckRequest
from muster.controllers.checks.builtin.pod_parts import read_pod_parts
from muster.controllers.checks.builtin.remote import REST_AFTER_FAILURE, RemoteCheck, RemoteSession, unanswered
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, KubeError
from muster.kube.queue import WorkQueue

MOST_NEEDS = 100
MOST_NAMED = 3
WORKERS = 4
RETRY_SECONDS = 5.0


class RequiredAccess(NamedTuple):
    """One permission. Workloads that need the same one share its reviews."""

    namespace: str
    account: str
    verb: str
    group: str
    resource: str
    name: str

    def __str__(self) -> str:
        return f"ServiceAccount {self.account} may not {self.verb} {self.resource}/{self.name}"

    def review(self) -> Json:
        attributes = {name: value for name, value in self._asdict().items() if name != "account"}
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{self.namespace}", "system:authenticated"]
        user = f"system:serviceaccount:{self.namespace}:{self.account}"
        spec = {"user": user, "groups": groups, "resourceAttributes": attributes}
        return {"apiVersion": ACCESS_REVIEWS.api_version, "kind": ACCESS_REVIEWS.kind, "spec": spec}


def needs_of(namespace: str, pod_sets: list[Json], settings: DataAccessSettings) -> list[RequiredAccess]:
    needs, sets = set(), settings.datasets
    for pod in map(read_pod_parts, pod_sets):
        who = namespace, pod.service_account
        needs |= {RequiredAccess(*who, settings.verb, "", VOLUME_CLAIMS.plural, name) for name in pod.claims()}
        needs |= {RequiredAccess(*who, settings.verb, "", SECRETS.plural, name) for name in pod.secrets()}
        needs |= {RequiredAccess(*who, sets.verb, sets.api_group, sets.resource, name) for name in pod.datasets()}
    if len(needs) > MOST_NEEDS:
        raise BadInputError(
            f"it names {len(needs)} claims, Secrets and datasets, and at most {MOST_NEEDS} are reviewed"
        )
    return sorted(needs)


@dataclass(slots=True)
class _Permission:
    need: RequiredAccess
    is_allowed: bool = False
    reviewed_at: float = -inf  # when the last review that was answered began
    failure: str = ""
    users: set[Key] = field(default_factory=set)
    waiting: set[Key] = field(default_factory=set)  # for a review that is newer than their request


@dataclass(frozen=True, slots=True)
class _PendingReview:
    version: str
    at: float
    permissions: tuple[_Permission, ...]
    has_stored_verdict: bool


class _Reviews(RemoteSession):
    def __init__(self, check: AdmissionCheck, context: CheckContext) -> None:
        super().__init__(check, context)
        assert check.spec.data_access
        self._settings = check.spec.data_access
        self._interval = self.read_interval(self._settings.interval, "spec.dataAccess.interval")
        self._asked: dict[Key, _PendingReview] = {}
        self._permissions: dict[RequiredAccess, _Permission] = {}
        self._queue: WorkQueue[RequiredAccess] = WorkQueue(self.queue_name, self._review, WORKERS)

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        asked = self._asked.get(request.view.key)
        if not asked or asked.version != request.version:
            try:
                asked = self._ask(request)
            except BadInputError as error:
                return CheckAnswer("Rejected", "Unreadable", str(error))
        known = [permission for permission in asked.permissions if permission.reviewed_at >= asked.at]
        if denied := [str(permission.need) for permission in known if not permission.is_allowed]:
            more = f"; and {len(denied) - MOST_NAMED} more" if len(denied) > MOST_NAMED else ""
            return CheckAnswer("Rejected", "AccessDenied", "; ".join(denied[:MOST_NAMED]) + more)
        if len(known) == len(asked.permissions):
            return CheckAnswer("Ready", "AccessAllowed")
        failure = max(permission.failure for permission in asked.permissions)
        return unanswered(failure) if failure and not asked.has_stored_verdict else None

    def forget(self, key: Key) -> None:
        for permission in asked.permissions if (asked := self._asked.pop(key, None)) else ():
            permission.users.discard(key)
            permission.waiting.discard(key)
            if not permission.users:
                del self._permissions[permission.need]

    async def run(self, client: Client) -> None:
        self._client = client
        await self._queue.run()

    def _ask(self, request: CheckRequest) -> _PendingReview:
        key, has_stored_verdict = request.view.key, bool(request.stored_verdict())
        self.forget(key)
        needs = needs_of(key.namespace, request.pod_sets(), self._settings)
        permissions = tuple(self._permissions.setdefault(need, _Permission(need)) for need in needs)
        for permission in permissions:
            if not has_stored_verdict:
                self._queue.add(permission.need)
            elif not permission.waiting:
                self._queue.add_after(permission.need, self._interval * random.random())
            permission.users.add(key)
            permission.waiting.add(key)
        asked = self._asked[key] = _PendingReview(request.version, time.monotonic(), permissions, has_stored_verdict)
        return asked

    async def _review(self, need: RequiredAccess, _lazy: bool) -> None:
        if not (permission := self._permissions.get(need)):
            return
        began, before = time.monotonic(), permission.failure
        is_allowed, permission.failure = await self._decide(need)
        self.count("Failed" if permission.failure else "Allowed" if is_allowed else "Denied")
        if permission.failure:
            self.context.requeue(permission.waiting if permission.failure != before else ())
            self._queue.add_after(need, min(self._interval, RETRY_SECONDS))
            await asyncio.sleep(REST_AFTER_FAILURE)
            return
        concerned = permission.waiting if is_allowed == permission.is_allowed else permission.users
        permission.is_allowed, permission.reviewed_at = is_allowed, began
        permission.waiting = {key for key in permission.waiting if self._asked[key].at > began}
        self.context.requeue(concerned)
        self._queue.add_after(need, self._interval * random.uniform(0.8, 1))

    async def _decide(self, need: RequiredAccess) -> tuple[bool, str]:
        try:
            status = (await self._client.create(ACCESS_REVIEWS, need.review()))["status"]
        except ForbiddenError:
            return False, f"the operator lacks the permission to create {ACCESS_REVIEWS}"
        except KubeError:
            return False, "the API server did not answer the access review"
        if status.get("evaluationError") and not status.get("allowed") and not status.get("denied"):
            return False, "one of the API server's authorizers failed"
        return bool(status.get("allowed")), ""


class DataAccessCheck(RemoteCheck):
    field = "data_access"
    session_class = _Reviews
