"""Carries out the steps of one Workload until it has nothing left to do. `stages` chooses them."""

import logging
import time
from contextlib import suppress

from muster.admission import gang_metrics, metrics
from muster.admission.desk import Desk
from muster.admission.notices import Notices
from muster.admission.passes import Passes
from muster.admission.queue_status import Subject
from muster.admission.stages import next_step
from muster.admission.writer import Writer
from muster.api.resources import EVENTS, PODS, WORKLOADS
from muster.api.wire import Key
from muster.core.decisions import Commitment
from muster.gangs.lost_nodes import force_out
from muster.gangs.timeouts import WRITE_REFUSED, awaits_release, lacks_members
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, InvalidError, KubeError
from muster.kube.queue import WorkQueue
from muster.records.case import Case
from muster.records.step import Note, Step, Verb, delete

log = logging.getLogger(__name__)

MOST_STEPS = 12  # in a row for one Workload, before the others have their turn
NAMESPACE_TERMINATING = "because it is being terminated"


class Steps:
    def __init__(
        self,
        client: Client,
        desk: Desk,
        queue: WorkQueue[Key | Subject],
        passes: Passes,
        writer: Writer,
        notices: Notices,
    ) -> None:
        self._client, self._desk, self._queue = client, desk, queue
        self._passes, self._writer, self._notices = passes, writer, notices

    async def reconcile(self, key: Key, lazy: bool) -> None:
        try:
            for _ in range(MOST_STEPS):
                if not await self._advance(key, lazy):
                    return
            self._queue.add_after(key, 0.1)
        finally:
            self._passes.wake_followers(key)

    async def _advance(self, key: Key, lazy: bool) -> bool:
        """Takes one step. Returns whether another may follow at once."""
        self._passes.catch_up()
        self._queue.note_read(key)
        case = self._desk.cache.case(key, time.time())
        if not case:
            self._queue.cancel_timer(key)  # a deadline may be days away
            await self._clear_lost_nodes(key)
            await self._look_after_pods(key)
            return False
        if (waited := metrics.count_first_pod(case)) is not None:
            self._desk.device_tally.count_start(case, waited)
        if lacks_members(case) and case.owner:
            case.memory.pods_refused = await self._last_refusal(case.owner.key, case.owner.uid)
            if not (case := self._desk.cache.case(key, time.time())):
                return False
        commitment = self._desk.next_commitment(key) if case.workload or case.is_over else None
        step = next_step(case, commitment, self._desk.engine.waiting(key))
        gang_metrics.count_sightings(case)
        self._notices.post_about(case, case.sightings)
        if case.alarm:
            self._queue.add_after(key, case.alarm - case.now)
        if step and (lazy or not step.lazy):
            try:
                await self._carry_out(case, step, commitment)
            except (InvalidError, ForbiddenError) as error:
                return self._refused(case, step, error)
            return not any(write.verb is Verb.DELETE or write.then for write in step.writes)
        if commitment:
            self._settle(case, commitment)
            return True
        if step:
            self._queue.add_lazy(key)
        else:
            self._notices.post_about(case, case.notes)
        # A back-off may have run out, which only the clock shows.
        if not case.admission and key not in self._desk.engine.workloads:
            self._passes.feed_again(key)
        return False

    async def _look_after_pods(self, key: Key) -> None:
        """Plain Pods can be there before their group, and after it."""
        cache = self._desk.cache
        for pod, note in cache.plain.untold(key, cache.owner):
            self._notices.post(PODS, pod.key, pod.uid, [note])
        if orphans := cache.orphans(key):
            await self._writer.send_all([delete(PODS, pod.key, pod.uid) for pod in orphans])

    async def _carry_out(self, case: Case, step: Step, commitment: Commitment | None) -> None:
        first = step.writes[0]
        writes_status = first.resource is WORKLOADS and first.status
        case.memory.is_committing |= bool(commitment and writes_status)
        await self._writer.send_all(step.writes)
        gang_metrics.count_done(case, step)
        if writes_status:
            metrics.count_written(case, commitment)
            self._desk.device_tally.count_written(case, commitment)
            if commitment:
                self._settle(case, commitment)
        self._notices.post_about(case, step.notes)
        for note in step.notes:
            log.info(note.message, extra={"workload": str(case.key), "reason": note.reason})

    async def _clear_lost_nodes(self, key: Key) -> None:
        """The Pods of a deleted job stay charged while they exist, even on a lost node."""
        cache, now = self._desk.cache, time.time()
        removal, alarm = force_out(cache.members_of(key), cache.nodes, cache.timing, now)
        if alarm:
            self._queue.add_after(key, alarm - now)
        if removal:
            await self._writer.send_all(removal.writes)
            log.info(removal.notes[0].message, extra={"workload": str(key), "reason": removal.notes[0].reason})

    def _settle(self, case: Case, commitment: Commitment) -> None:
        """The commitment is stored, or has nothing left to say."""
        if case.memory.commitments and case.memory.commitments[0] is commitment:
            del case.memory.commitments[0]
        case.memory.is_committing = False
        self._passes.feed_again(case.key)

    def _refused(self, case: Case, step: Step, error: KubeError) -> bool:
        """The tenant is told, and a Workload that cannot be made or started gives its room back meanwhile.

        Returns whether another step may follow at once, or raises so that this one is tried again later.
        """
        write = step.writes[0]
        message = f"cannot write the {write.resource.kind}: {error}"
        is_doomed = NAMESPACE_TERMINATING in str(error)
        if not is_doomed:
            self._notices.post_about(case, [Note(WRITE_REFUSED, message, warning=True)])
        if write.resource is WORKLOADS and write.verb is Verb.CREATE:
            case.memory.creation_refused = True
            case.memory.commitments.clear()
            self._passes.feed_again(case.key)
        elif write.resource is not WORKLOADS and awaits_release(case):
            case.memory.start_refused = case.status.generation, message
            return True
        if is_doomed:
            return False
        raise error

    async def _last_refusal(self, owner: Key, uid: str) -> str:
        """Only its controller's Events say why a job's Pods were not made."""
        with suppress(KubeError):
            events = await self._client.list(
                EVENTS, owner.namespace, fields=f"involvedObject.uid={uid},reason=FailedCreate"
            )
            return str(max(events, key=lambda event: event.get("lastTimestamp") or "")["message"]) if events else ""
        return ""
