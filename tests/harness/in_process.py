"""The operator's reconciler in the test's own process, for a test that must look inside it."""

from contextlib import asynccontextmanager

from muster.app.operator import Reconciler
from muster.kube.client import Client
from muster.sandbox.background import Background
from muster.scheduler.config import SchedulerConfig


@asynccontextmanager
async def leading(control_plane, timing):
    async with await Client.connect(control_plane.operator_kubeconfig) as client, Background() as background:
        reconciler = Reconciler(client, SchedulerConfig(), timing)
        for watch in reconciler.watches.values():
            await background.follow(watch)
        background.spawn(reconciler.lead())
        yield reconciler
