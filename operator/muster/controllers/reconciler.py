"""Carries out the steps of one Workload until it has nothing left to do. `stages` chooses them."""

import logging
import time
from functools import partial

from muster.api.resources import PODS, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.view import LocalState, PodWarning, WorkloadView
from muster.controllers.next_step import next_step
from muster.controllers.podgroup import metrics as gang_metrics
from muster.controllers.podgroup.controller import GROUP_DELETED
from muster.controllers.podgroup.lost_nodes import force_out
from muster.controllers.podgroup.pod_events import why_not_created, why_not_started
from muster.controllers.podgroup.slow_starts import silent_member
from muster.controllers.podgroup.stops import finish_stops, remove
from muster.controllers.podgroup.timeouts import WRITE_REFUSED, awaits_start, lacks_members
from muster.controllers.queues import metrics
from muster.controllers.queues.status import QueueKey
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.controllers.scheduling_loop import SchedulingLoop
from muster.controllers.workload.dry_runs import DryRuns
from muster.controllers.workload.preemption_guard import adopt_real_templates, wants_dry_run
from muster.controllers.writer import EventPoster, Writer
from muster.kube.client import Client
from muster.kube.errors import ConflictError, ForbiddenError, InvalidError, KubeError
from muster.kube.queue import WorkQueue
from muster.kube.writes import EventNote, Step, Verb
from muster.scheduler.decisions import Commitment, Evict
from muster.scheduler.reasons import stop_code

log = logging.getLogger(__name__)

MOST_STEPS = 12  # in a row for one Workload, before the others have their turn
NAMESPACE_TERMINATING = "because it is being terminated"


class WorkloadReconciler:
    def __init__(
        self,
        client: Client,
        feed: SchedulerFeed,
        queue: WorkQueue[Key | QueueKey],
        loop: SchedulingLoop,
        writer: Writer,
        poster: EventPoster,
    ) -> None:
        self._client, self._feed, self._queue = client, feed, queue
        self._loop, self._writer, self._poster = loop, writer, poster
        self._dry_runs = DryRuns(client)

    async def reconcile(self, key: Key, lazy: bool) -> None:
        try:
            for _ in range(MOST_STEPS):
                if not await self._advance(key, lazy):
                    return
            self._queue.add_after(key, 0.1)
        finally:
            self._loop.wake_followers(key)

    async def _advance(self, key: Key, lazy: bool) -> bool:
        """Takes one step. Returns whether another may follow at once."""
        self._loop.catch_up()
        self._queue.note_read(key)
        if await self._stop_pods(key):
            self._loop.catch_up()
        view = self._feed.cache.view(key, time.time())
        if not view:
            if not self._feed.cache.members_of(key):
                self._queue.cancel_timer(key)  # a deadline may be days away
            await self._clear_lost_nodes(key)
            await self._look_after_pods(key)
            return False
        if (waited := metrics.count_first_pod(view)) is not None:
            self._feed.device_tally.count_start(view, waited)
        if lacks_members(view) and view.job:
            view.local.pods_refused = await why_not_created(self._client, key.namespace, view.job.uid)
            if not (view := self._feed.cache.view(key, time.time())):
                return False
        if not view.local.commitments and self._wants_dry_run(view):
            await self._dry_run(view)
            return True
        commitment = self._feed.next_commitment(key) if view.workload or view.is_over else None
        if isinstance(commitment, Evict) and self._is_ownerless(key):
            commitment = None
        step = next_step(view, commitment, self._feed.scheduler.waiting(key))
        silent = silent_member(view)
        gang_metrics.count_sightings(view)
        self._poster.post_about(view, view.sightings)
        if view.alarm:
            self._queue.add_after(key, view.alarm - view.now)
        if step and (lazy or not step.lazy):
            try:
                await self._carry_out(view, step, commitment)
            except (InvalidError, ForbiddenError) as error:
                return self._refused(view, step, error)
            return not any(write.verb is Verb.DELETE or write.then for write in step.writes)
        if commitment:
            self._settle(key, view.local, commitment)
            return True
        if step:
            self._queue.add_lazy(key)
        elif silent and lazy:
            words = await why_not_started(self._client, key.namespace, silent.uid)
            view.local.pod_warning = PodWarning(silent.uid, time.time(), words)
            return True
        elif silent:
            self._queue.add_lazy(key)
        else:
            self._poster.post_about(view, view.notes)
        # A back-off may have run out, which only the clock shows.
        if not view.admission and key not in self._feed.scheduler.workloads:
            self._loop.feed_again(key)
        return False

    def _is_ownerless(self, key: Key) -> bool:
        workload = self._feed.scheduler.workloads.get(key)
        return bool(workload and workload.is_ownerless)

    async def _stop_pods(self, key: Key) -> bool:
        """Does what no job's controller will, and needs no Workload. Returns whether it wrote anything."""
        feed, now = self._feed, time.time()
        members = feed.cache.members_of(key)
        if not self._is_ownerless(key) and all(m.is_active and m.stopped_at is None for m in members):
            return False
        eviction = feed.next_commitment(key) if self._is_ownerless(key) else None
        if isinstance(eviction, Evict):
            step = remove((m for m in members if m.is_active), stop_code(eviction.reason), eviction.reason.words(), now)
        else:
            step, alarm = finish_stops(members, feed.most_grace(key), partial(feed.is_awaited, key), now)
            if alarm:
                self._queue.add_after(key, alarm - now)
        if step:
            await self._writer.send_all(step.writes)
        if eviction:
            self._settle(key, feed.cache.local(key), eviction)
        return bool(step or eviction)

    def _wants_dry_run(self, view: WorkloadView) -> bool:
        """Of waiters that ask for the same, only the one that is next may be about to preempt."""
        waiting = self._feed.scheduler.waiting(view.key)
        is_next = self._feed.scheduler.pending.is_first(view.key)
        return wants_dry_run(view, waiting if waiting and (is_next or waiting.rejected) else None)

    async def _dry_run(self, view: WorkloadView) -> None:
        assert view.job
        waiting = self._feed.scheduler.waiting(view.key)
        may_evict = bool(waiting and not waiting.rejected) or view.is_(Is.PREEMPTION_BLOCKED)
        dry_run, specs = await self._dry_runs.make(view, afresh=may_evict), await self._dry_runs.specs(view.job)
        if step := adopt_real_templates(view, specs, self._feed.cache.pod_dependencies):
            await self._writer.send_all(step.writes)
        view.local.dry_run = dry_run
        metrics.DRY_RUNS.labels("refused" if dry_run.refusal else "accepted").inc()
        self._loop.feed_again(view.key)

    async def _look_after_pods(self, key: Key) -> None:
        """Plain Pods can be there before their group, and after it."""
        cache = self._feed.cache
        for pod, note in cache.plain.untold(key, cache.job):
            self._poster.post(PODS, pod.key, pod.uid, [note])
        if step := remove(cache.orphans(key), GROUP_DELETED, "its PodGroup was deleted", time.time()):
            await self._writer.send_all(step.writes)

    async def _carry_out(self, view: WorkloadView, step: Step, commitment: Commitment | None) -> None:
        first = step.writes[0]
        writes_status = first.resource is WORKLOADS and first.status
        view.local.is_committing |= bool(commitment and writes_status)
        pins = [write for write in step.writes if write.resource is PODS and write.verb is Verb.REPLACE]
        for pin in pins:
            self._feed.cache.assume(pin.body)
        try:
            await self._writer.send_all(step.writes)
        except KubeError as error:
            # After a conflict the watch tells what became of the Pod.
            for pin in () if isinstance(error, ConflictError) else pins:
                self._feed.cache.unassume(pin.key)
            raise
        gang_metrics.count_done(view, step)
        if writes_status:
            metrics.count_written(view, commitment)
            self._feed.device_tally.count_written(view, commitment)
            if commitment:
                self._settle(view.key, view.local, commitment)
        self._poster.post_about(view, step.notes)
        for note in step.notes:
            log.info(note.message, extra={"workload": str(view.key), "reason": note.reason})

    async def _clear_lost_nodes(self, key: Key) -> None:
        """The Pods of a deleted job stay charged while they exist, even on a lost node."""
        cache, now = self._feed.cache, time.time()
        removal, alarm = force_out(cache.members_of(key), cache.nodes, cache.timeouts, now)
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
        self._loop.feed_again(key)

    def _refused(self, view: WorkloadView, step: Step, error: KubeError) -> bool:
        """The tenant is told, and a Workload that cannot be made or started gives its room back meanwhile.

        Returns whether another step may follow at once, or raises so that this one is tried again later.
        """
        write = step.writes[0]
        message = f"cannot write the {write.resource.kind}: {error}"
        is_doomed = NAMESPACE_TERMINATING in str(error)
        if not is_doomed:
            self._poster.post_about(view, [EventNote(WRITE_REFUSED, message, warning=True)])
        if write.resource is WORKLOADS and write.verb is Verb.CREATE:
            view.local.creation_refused = True
            view.local.commitments.clear()
            self._loop.feed_again(view.key)
        elif write.resource is not WORKLOADS and not step.lazy and awaits_start(view):
            view.local.start_refused = view.status.generation, message
            return True
        if is_doomed:
            return False
        raise error
