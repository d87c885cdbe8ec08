"""Turns the notes of a step into Events."""

from collections.abc import Sequence

from muster.api.resources import WORKLOADS, Resource
from muster.api.wire import Key
from muster.cache.view import Case
from muster.kube.events import EventRecorder
from muster.kube.writes import EventNote


class Notices:
    def __init__(self, events: EventRecorder) -> None:
        self._events = events

    def post_about(self, case: Case, notes: Sequence[EventNote]) -> None:
        """On the job, where its owner looks, and on the Workload."""
        if notes and case.owner:
            self.post(case.owner.resource, case.owner.key, case.owner.uid, notes)
        if notes and case.workload:
            self.post(WORKLOADS, case.key, case.workload.uid, notes)

    def post(self, resource: Resource, key: Key, uid: str, notes: Sequence[EventNote]) -> None:
        about = {
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "namespace": key.namespace,
            "name": key.name,
            "uid": uid,
        }
        for note in notes:
            self._events.emit(about, note.reason, note.message, warning=note.warning)
