"""Puts the operator's controllers together."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial

from prometheus_client import REGISTRY

from muster.app.operator import Reconciler
from muster.app.settings import OperatorSettings
from muster.controllers.dra.metrics import DeviceCollector
from muster.controllers.memory_policy.policy_reconciler import MemoryPolicyReconciler
from muster.controllers.podgroup.metrics import PodGroupCollector
from muster.controllers.queues.metrics import QueueCollector
from muster.journal.recording import RecordingScheduler
from muster.journal.writer import JournalWriter
from muster.kube.client import Client
from muster.kube.watch import Watch
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.cycle import OPERATOR_CYCLE_BUDGET
from muster.webhooks.view import WebhookCache


class Controllers:
    def __init__(self, client: Client, settings: OperatorSettings) -> None:
        self._client, self._webhooks = client, settings.webhooks
        policy = SchedulerConfig(
            fair_sharing=settings.fair_sharing,
            usage_half_life=settings.usage_half_life,
            pass_budget=OPERATOR_CYCLE_BUDGET,
        )
        self._scribe = JournalWriter(settings.journal) if settings.journal else None
        recording = RecordingScheduler(policy, self._scribe, f"muster@{socket.gethostname()}") if self._scribe else None
        self._reconciler = Reconciler(client, policy, settings.timing, recording)
        self._reconciler.device_policies.serves_webhooks = bool(settings.webhooks)
        self._memory = MemoryPolicyReconciler(client, self._reconciler.desk.cache, self._reconciler.desk.node_labels)

    @property
    def watches(self) -> Sequence[Watch]:
        return [*self._reconciler.watches.values(), *self._memory.watches]

    def serving(self) -> AbstractAsyncContextManager[None]:
        if not self._webhooks:
            return nullcontext()
        from muster.app.webhooks import serving_webhooks

        watches = self.watches
        view = WebhookCache(self._reconciler.desk, lambda: all(watch.synced.is_set() for watch in watches))
        return serving_webhooks(self._client, self._webhooks, view)

    async def lead(self) -> None:
        desk = self._reconciler.desk
        REGISTRY.register(QueueCollector(desk))
        REGISTRY.register(PodGroupCollector(desk.cache))
        REGISTRY.register(
            DeviceCollector(desk.device_tally, desk.cache.devices, desk.cache.pod_dependencies.device_claims)
        )
        ask_for_pass = partial(asyncio.get_running_loop().call_soon_threadsafe, self._reconciler.ask_for_pass)
        with self._scribe.writing(ask_for_pass) if self._scribe else nullcontext():
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._reconciler.lead())
                tasks.create_task(self._memory.lead())
