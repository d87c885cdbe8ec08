"""Stores who is in which cohort in a ControllerRevision, since a deleted queue cannot tell the next leader."""

import asyncio
import hashlib
import logging

import msgspec

from muster.api.resources import CONTROLLER_REVISIONS
from muster.cache.cohort_moves import CohortMoves, Membership
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, KubeError
from muster.kube.revisions import keep_revision

log = logging.getLogger(__name__)

FORMAT = 1
RETRY_SECONDS = 2.0
_LABEL, _NAME = "app.kubernetes.io/component", "muster-cohorts"
_SELECTOR = f"{_LABEL}={_NAME}"


class _Data(msgspec.Struct):
    format: int
    memberships: list[Membership]


class MembershipRecord:
    def __init__(self, client: Client, moves: CohortMoves) -> None:
        self._client, self._moves = client, moves
        self._stored: list[Membership] = []
        self._changed = asyncio.Event()

    def note_change(self) -> None:
        self._changed.set()

    async def load(self) -> None:
        """Before the first cycle. An outage is waited out; a record that can never be read must not stop the queues."""
        while True:
            try:
                found = await self._client.list(CONTROLLER_REVISIONS, self._client.namespace, labels=_SELECTOR)
                if newest := max(found, key=lambda revision: revision["revision"], default=None):
                    self._stored = msgspec.convert(newest.get("data"), _Data).memberships
                self._moves.memberships = {(each.kind, each.name): each for each in self._stored}
                return
            except (KubeError, msgspec.ValidationError) as error:
                log.warning("Cannot read who was in which cohort", extra={"error": str(error)})
                if isinstance(error, ForbiddenError | msgspec.ValidationError):
                    return
            await asyncio.sleep(RETRY_SECONDS)

    async def run(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            try:
                await self._store([each for _, each in sorted(self._moves.memberships.items())])
            except KubeError as error:
                log.warning("Cannot store who is in which cohort", extra={"error": str(error)})
                await asyncio.sleep(RETRY_SECONDS)
                self._changed.set()

    async def _store(self, memberships: list[Membership]) -> None:
        if memberships == self._stored:
            return
        data = msgspec.json.encode(_Data(FORMAT, memberships))
        name = f"{_NAME}-{hashlib.sha256(data).hexdigest()[:10]}"
        revision = {
            "apiVersion": CONTROLLER_REVISIONS.api_version,
            "kind": CONTROLLER_REVISIONS.kind,
            "metadata": {"namespace": self._client.namespace, "name": name, "labels": {_LABEL: _NAME}},
            "data": msgspec.json.decode(data),
        }
        await keep_revision(self._client, revision, limit=1, in_use=())
        self._stored = memberships
