"""The operator in the test's own process, for a test that must look inside it.

Every kind comes by a raw watch: kopf would take over the process's signals and tasks.
"""

from contextlib import asynccontextmanager

from muster.app.operator import Operator
from muster.app.settings import OperatorSettings
from muster.kube.client import Client
from muster.kube.watch import Watch
from muster.sandbox.background import Background


@asynccontextmanager
async def leading(control_plane, timing):
    async with await Client.connect(control_plane.operator_kubeconfig) as client, Background() as background:
        operator = Operator(client, Watch, OperatorSettings(timing))
        for feed in operator.feeds.values():
            await background.follow(feed)
        background.spawn(operator.run_reconcilers())
        yield operator
