"""Puts each Workload's history in the journal. It looks at what was stored, so a write that failed leaves no trace."""

from muster.api import labels
from muster.api.resources import POD_GROUPS, WORKLOADS, Resource
from muster.api.wire import Json, Key
from muster.cache.objects import Cache
from muster.integrations.generic_job import workload_key
from muster.journal.entries import HistoryEntry
from muster.journal.facts import LONGEST_MESSAGE, Happening, happenings
from muster.journal.recording import RecordingScheduler
from muster.parse.workloads import NO_STATUS, StoredWorkload

# The API server does not tell a watcher who made or deleted an object. Its audit log does.
UNKNOWN_ACTOR = "unknown"
_DECIDED = frozenset({"QuotaReserved", "Preempted", "Replanned", "RoomKept", "RoomReleased"})


class HistoryRecorder:
    def __init__(self, scheduler: RecordingScheduler, cache: Cache) -> None:
        self._scheduler, self._cache = scheduler, cache
        self._last_transitions: dict[Key, Json] = {}

    def take(self, resource: Resource, key: Key, obj: Json | None, now: float) -> bool:
        """Stands in for the cache's `take`."""
        before = self._cache.workloads.get(key) if resource is WORKLOADS else None
        reconfigured = self._cache.take(resource, key, obj, now)
        if resource is WORKLOADS and self._scheduler.is_recording:
            self._workload_changed(before, self._cache.workloads.get(key), now)
        elif resource is POD_GROUPS:
            self._group_changed(key, obj, now)
        return reconfigured

    def _workload_changed(self, before: StoredWorkload | None, after: StoredWorkload | None, now: float) -> None:
        if before and (not after or after.uid != before.uid):
            self._note(before, Happening("Deleted", actor=UNKNOWN_ACTOR), now)
            before = None
        if not after:
            return
        if not before:
            message = f"in LocalQueue {after.spec.queue}, with priority {after.spec.priority}"
            self._note(after, Happening("Queued", "", message, "" if after.owner_uid else UNKNOWN_ACTOR), now)
        for happening in happenings(before.status if before else NO_STATUS, after.status):
            self._note(after, happening, now)

    def _group_changed(self, key: Key, obj: Json | None, now: float) -> None:
        last = self._last_transitions.pop(key, None)
        if not obj or not (transitions := (obj.get("status") or {}).get("transitions")):
            return
        self._last_transitions[key] = transitions[-1]
        made_for = (obj["metadata"].get("annotations") or {}).get(labels.WORKLOAD)
        workload = self._cache.workloads.get(
            Key(key.namespace, made_for) if made_for else workload_key(POD_GROUPS.kind, key, obj["metadata"]["uid"])
        )
        if not workload or not self._scheduler.is_recording:
            return
        known = max((index + 1 for index, transition in enumerate(transitions) if transition == last), default=0)
        for new in transitions[known:]:
            # A run's PodGroup repeats the earlier runs. A user's own serves them all.
            if made_for and new["generation"] != obj["status"].get("generation"):
                continue
            happening = Happening(f"Phase{new['phase']}", new["reason"], new.get("message", ""))
            self._note(workload, happening, now, run=new["generation"])

    def _note(self, workload: StoredWorkload, happening: Happening, now: float, run: int | None = None) -> None:
        scheduler, key = self._scheduler, workload.key
        admission = workload.admission or (workload.nomination.admission if workload.nomination else None)
        local = scheduler.state.catalog.local_queues.get(Key(key.namespace, workload.spec.queue))
        queue = admission.queue if admission else local.cluster_queue if local else ""
        owner = self._cache.owners.get(key)
        fact = HistoryEntry(
            workload=key,
            uid=workload.uid,
            at=now,
            what=happening.what,
            actor=happening.actor or scheduler.actor,
            reason=happening.reason,
            message=happening.message[:LONGEST_MESSAGE],
            job=f"{owner.resource.kind}/{owner.key.name}" if owner else "",
            run=workload.status.generation if run is None else run,
            queue=queue,
            flavors=tuple(dict.fromkeys(flavor for flavor, _ in admission.usage)) if admission else (),
            quota_version=(happening.what in _DECIDED and scheduler.decided_under(key))
            or scheduler.quota_version(queue),
            check=happening.check,
            check_version=happening.check_version,
        )
        scheduler.scribe.take(fact)
