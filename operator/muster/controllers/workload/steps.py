"""Carries out the steps of one Workload until it has nothing left to do. `stages` chooses them."""

import logging
import time
from functools import partial

from muster.api.resources import PODS, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.cycles import Passes
from muster.cache.desk import Desk
from muster.cache.view import Case, LocalState, PodWarning
from muster.controllers.podgroup import metrics as gang_metrics
from muster.controllers.podgroup.endings import GROUP_DELETED
from muster.controllers.podgroup.lost_nodes import force_out
from muster.controllers.podgroup.slow_starts import silent_member
from muster.controllers.podgroup.stops import finish_stops, remove
from muster.controllers.podgroup.timeouts import WRITE_REFUSED, awaits_start, lacks_members
from muster.controllers.podgroup.vetting import adopt_real_templates, wants_dry_run
from muster.controllers.queues import metrics
from muster.controllers.queues.status import Subject
from muster.controllers.workload.dry_runs import DryRuns
from muster.controllers.workload.event_reading import why_not_created, why_not_started
from muster.controllers.workload.notices import Notices
from muster.controllers.workload.stages import next_step
from muster.controllers.workload.writer import Writer
from muster.kube.client import Client
from muster.kube.errors import ConflictError, ForbiddenError, InvalidError, KubeError
from muster.kube.queue import WorkQueue
from muster.kube.writes import EventNote, Step, Verb
from muster.scheduler.decisions import Commitment, Evict
from muster.scheduler.reasons import stop_code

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
        self._dry_runs = DryRuns(client)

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
        if await self._stop_pods(key):
            self._passes.catch_up()
        case = self._desk.cache.case(key, time.time())
        if not case:
            if not self._desk.cache.members_of(key):
                self._queue.cancel_timer(key)  # a deadline may be days away
            await self._clear_lost_nodes(key)
            await self._look_after_pods(key)
            return False
        if (waited := metrics.count_first_pod(case)) is not None:
            self._desk.device_tally.count_start(case, waited)
        if lacks_members(case) and case.owner:
            case.memory.pods_refused = await why_not_created(self._client, key.namespace, case.owner.uid)
            if not (case := self._desk.cache.case(key, time.time())):
                return False
        if not case.memory.commitments and self._wants_dry_run(case):
            await self._dry_run(case)
            return True
        commitment = self._desk.next_commitment(key) if case.workload or case.is_over else None
        if isinstance(commitment, Evict) and self._is_ownerless(key):
            commitment = None
        step = next_step(case, commitment, self._desk.scheduler.waiting(key))
        silent = silent_member(case)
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
            self._settle(key, case.memory, commitment)
            return True
        if step:
            self._queue.add_lazy(key)
        elif silent and lazy:
            words = await why_not_started(self._client, key.namespace, silent.uid)
            case.memory.pod_warning = PodWarning(silent.uid, time.time(), words)
            return True
        elif silent:
            self._queue.add_lazy(key)
        else:
            self._notices.post_about(case, case.notes)
        # A back-off may have run out, which only the clock shows.
        if not case.admission and key not in self._desk.scheduler.workloads:
            self._passes.feed_again(key)
        return False

    def _is_ownerless(self, key: Key) -> bool:
        workload = self._desk.scheduler.workloads.get(key)
        return bool(workload and workload.is_ownerless)

    async def _stop_pods(self, key: Key) -> bool:
        """Does what no job's controller will, and needs no Workload. Returns whether it wrote anything."""
        desk, now = self._desk, time.time()
        members = desk.cache.members_of(key)
        if not self._is_ownerless(key) and all(m.is_active and m.stopped_at is None for m in members):
            return False
        eviction = desk.next_commitment(key) if self._is_ownerless(key) else None
        if isinstance(eviction, Evict):
            step = remove((m for m in members if m.is_active), stop_code(eviction.reason), eviction.reason.words(), now)
        else:
            step, alarm = finish_stops(members, desk.most_grace(key), partial(desk.is_awaited, key), now)
            if alarm:
                self._queue.add_after(key, alarm - now)
        if step:
            await self._writer.send_all(step.writes)
        if eviction:
            self._settle(key, desk.cache.memory(key), eviction)
        return bool(step or eviction)

    def _wants_dry_run(self, case: Case) -> bool:
        """Of waiters that ask for the same, only the one that is next may be about to preempt."""
        waiting = self._desk.scheduler.waiting(case.key)
        is_next = self._desk.scheduler.lines.is_first(case.key)
        return wants_dry_run(case, waiting if waiting and (is_next or waiting.rejected) else None)

    async def _dry_run(self, case: Case) -> None:
        assert case.owner
        waiting = self._desk.scheduler.waiting(case.key)
        may_evict = bool(waiting and not waiting.rejected) or case.is_(Is.PREEMPTION_BLOCKED)
        dry_run, specs = await self._dry_runs.make(case, afresh=may_evict), await self._dry_runs.specs(case.owner)
        if step := adopt_real_templates(case, specs, self._desk.cache.surroundings):
            await self._writer.send_all(step.writes)
        case.memory.dry_run = dry_run
        metrics.DRY_RUNS.labels("refused" if dry_run.refusal else "accepted").inc()
        self._passes.feed_again(case.key)

    async def _look_after_pods(self, key: Key) -> None:
        """Plain Pods can be there before their group, and after it."""
        cache = self._desk.cache
        for pod, note in cache.plain.untold(key, cache.owner):
            self._notices.post(PODS, pod.key, pod.uid, [note])
        if step := remove(cache.orphans(key), GROUP_DELETED, "its PodGroup was deleted", time.time()):
            await self._writer.send_all(step.writes)

    async def _carry_out(self, case: Case, step: Step, commitment: Commitment | None) -> None:
        first = step.writes[0]
        writes_status = first.resource is WORKLOADS and first.status
        case.memory.is_committing |= bool(commitment and writes_status)
        pins = [write for write in step.writes if write.resource is PODS and write.verb is Verb.REPLACE]
        for pin in pins:
            self._desk.cache.assume(pin.body)
        try:
            await self._writer.send_all(step.writes)
        except KubeError as error:
            # After a conflict the watch tells what became of the Pod.
            for pin in () if isinstance(error, ConflictError) else pins:
                self._desk.cache.unassume(pin.key)
            raise
        gang_metrics.count_done(case, step)
        if writes_status:
            metrics.count_written(case, commitment)
            self._desk.device_tally.count_written(case, commitment)
            if commitment:
                self._settle(case.key, case.memory, commitment)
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

    def _settle(self, key: Key, memory: LocalState, commitment: Commitment) -> None:
        """The commitment is stored, or has nothing left to say."""
        if memory.commitments and memory.commitments[0] is commitment:
            del memory.commitments[0]
        memory.is_committing = False
        self._passes.feed_again(key)

    def _refused(self, case: Case, step: Step, error: KubeError) -> bool:
        """The tenant is told, and a Workload that cannot be made or started gives its room back meanwhile.

        Returns whether another step may follow at once, or raises so that this one is tried again later.
        """
        write = step.writes[0]
        message = f"cannot write the {write.resource.kind}: {error}"
        is_doomed = NAMESPACE_TERMINATING in str(error)
        if not is_doomed:
            self._notices.post_about(case, [EventNote(WRITE_REFUSED, message, warning=True)])
        if write.resource is WORKLOADS and write.verb is Verb.CREATE:
            case.memory.creation_refused = True
            case.memory.commitments.clear()
            self._passes.feed_again(case.key)
        elif write.resource is not WORKLOADS and not step.lazy and awaits_start(case):
            case.memory.start_refused = case.status.generation, message
            return True
        if is_doomed:
            return False
        raise error
