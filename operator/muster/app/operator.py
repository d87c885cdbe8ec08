"""Wires the thin shell around the pure parts: watches feed the desk, `passes` decides, `steps` and `reports` write."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from muster.api.labels import WORKLOAD_UID
from muster.api.resources import (
    ADMISSION_CHECKS,
    CLUSTER_QUEUES,
    DEVICE_CLASSES,
    DEVICE_POLICIES,
    DRA,
    JOBS,
    NODES,
    PODS,
    SLICES,
    Resource,
)
from muster.api.wire import Json, Key
from muster.cache import objects, owned_objects
from muster.cache.view import Timeouts
from muster.controllers.checks.metrics import forget_check
from muster.controllers.checks.runner import CheckRunner
from muster.controllers.dra import metrics as device_tally
from muster.controllers.dra.policy_reconciler import DevicePolicyReconciler
from muster.controllers.podgroup import metrics as gang_metrics
from muster.controllers.queues import metrics
from muster.controllers.queues.membership_record import MembershipRecord
from muster.controllers.queues.reconciler import QueueReconciler
from muster.controllers.queues.status import QueueKey
from muster.controllers.reconciler import WorkloadReconciler
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.controllers.scheduling_loop import SchedulingLoop
from muster.controllers.workload.unqueued import UnqueuedWarnings
from muster.controllers.writer import EventPoster, Writer
from muster.integrations.registry import OPTIONAL
from muster.journal.history_recorder import HistoryRecorder
from muster.journal.recording import RecordingScheduler
from muster.kube.client import Client
from muster.kube.events import EventRecorder
from muster.kube.queue import WorkQueue
from muster.kube.watch import Watch
from muster.scheduler.config import SchedulerConfig


def _optional(resource: Resource) -> Callable[[bool], None] | None:
    """Muster runs without the custom job kinds, and without DRA. Claims then find no template, and say so."""
    if resource in OPTIONAL:
        return metrics.KIND_SERVED.labels(resource.kind).set
    return (lambda _: None) if resource in DRA else None


class Reconciler:
    def __init__(
        self, client: Client, policy: SchedulerConfig, timing: Timeouts, recording: RecordingScheduler | None = None
    ) -> None:
        self._timing = timing
        self._is_leading = False
        self.desk = SchedulerFeed(policy, self._changed, recording)
        self.desk.makes_dry_runs = True
        self._intake = HistoryRecorder(recording, self.desk.cache) if recording else self.desk.cache
        self.watches = {
            resource: Watch(client, resource, partial(self._take, resource), on_served=_optional(resource))
            for resource in objects.RESOURCES
        }
        for resource in owned_objects.RESOURCES:
            take, on_served = partial(self._take, resource), partial(self._companion_served, resource)
            self.watches[resource] = Watch(client, resource, take, labels=WORKLOAD_UID, on_served=on_served)
        self._events = EventRecorder(client)
        self._queue: WorkQueue[Key | QueueKey] = WorkQueue("workloads", self._reconcile)
        self._passes = SchedulingLoop(self.desk, self._queue)
        writer, notices = Writer(client, self.watches), EventPoster(self._events)
        self._steps = WorkloadReconciler(client, self.desk, self._queue, self._passes, writer, notices)
        directory, stored = self.desk.cache.config, self.watches[ADMISSION_CHECKS].observe
        self._checks = CheckRunner(client, directory.registry, directory.checks, stored, self._recheck_queues)
        self.device_policies = DevicePolicyReconciler(client, self.desk, writer, notices)
        self._reports = QueueReconciler(self.desk, self._queue, self._passes, writer, notices)
        self._unqueued = UnqueuedWarnings(notices)
        self._memberships = MembershipRecord(client, self.desk.cohort_moves)
        self.desk.cohort_moves.on_change = self._cohorts_changed

    async def lead(self) -> None:
        await self._memberships.load()
        self.desk.cache.timeouts = replace(self._timing, leading_since=time.time())
        self._is_leading = True
        self._unqueued.lead()
        for key in (*(self.desk.cache.workloads | self.desk.cache.jobs), *self.desk.cache.without_view()):
            self.desk.touch(key)
        await self._passes.run_one()
        async with asyncio.TaskGroup() as tasks:
            for run in (self._queue.run, self._events.run, self._passes.run, self._reports.run, self._checks.run):
                tasks.create_task(run())
            tasks.create_task(self.device_policies.run())
            tasks.create_task(self._memberships.run())

    def ask_for_pass(self) -> None:
        self._passes.ask()

    def _take(self, resource: Resource, key: Key, obj: Json | None) -> None:
        if self._intake.take(resource, key, obj, time.time()):
            self._passes.ask()
            self._reports.note_reconfiguration()
        if resource is PODS or resource is JOBS:
            self._unqueued.take(resource, key, obj)
        elif resource is CLUSTER_QUEUES and not obj:
            metrics.forget_queue(key.name)
            gang_metrics.forget_queue(key.name)
            device_tally.forget_queue(key.name)
        elif resource is ADMISSION_CHECKS and not obj:
            forget_check(key.name)
        elif resource is DEVICE_POLICIES:
            self.device_policies.note_policy(key.name)
            if not obj:
                device_tally.forget_policy(key.name)
        elif resource is SLICES or resource is DEVICE_CLASSES or resource is NODES:
            self.device_policies.note_devices()

    def _companion_served(self, resource: Resource, is_served: bool) -> None:
        self.desk.cache.config.note_served(resource, is_served)
        self._reports.note_reconfiguration()

    def _cohorts_changed(self) -> None:
        self._memberships.note_change()
        self._reports.note_reconfiguration()

    def _recheck_queues(self) -> None:
        if self.desk.cache.config.recheck_queues():
            self._reports.note_reconfiguration()

    def _changed(self, key: Key | None) -> None:
        if not self._is_leading:
            self.desk.stand_by()
            return
        self._passes.ask()
        if key:
            self._queue.add(key)

    async def _reconcile(self, key: Key | QueueKey, lazy: bool) -> None:
        if isinstance(key, QueueKey):
            await self._reports.reconcile(key, lazy)
        else:
            await self._steps.reconcile(key, lazy)
