"""Starts and stops a sandbox: a cluster, Muster's CRDs, simulated nodes and their kubelets, and the operator."""

import asyncio
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from muster.api.crds import crds
from muster.api.resources import DEVICE_CLASSES, NODES, SLICES
from muster.api.wire import BadInputError
from muster.journal.location import SANDBOX_FOLDER
from muster.kube.client import Client
from muster.sandbox.autoscaler import Autoscaler
from muster.sandbox.background import Background
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.definitions import install_crds
from muster.sandbox.external_cluster import ExternalClusterNodes
from muster.sandbox.fleet import Fleet
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.operator_process import OperatorProcess, register_webhooks, wait_for_webhooks
from muster.sandbox.processes import Component, ProcessGroup


@dataclass(slots=True)
class Sandbox:
    client: Client
    kubeconfig: Path
    operator_kubeconfig: Path
    kubectl: Path | None  # None on the user's own cluster.
    group: ProcessGroup
    background: Background
    components: list[Component]

    @property
    def journal(self) -> Path:
        """Commands find it by themselves if the kubeconfig is in the same folder."""
        return self.group.folder / SANDBOX_FOLDER

    def require_healthy(self) -> None:
        self.background.raise_failure()
        for component in self.components:
            component.require_alive()

    async def serve_forever(self) -> None:
        while True:
            self.require_healthy()
            await asyncio.sleep(0.5)


@asynccontextmanager
async def open_sandbox(
    fleet: Fleet,
    kubeconfig: Path | None = None,
    *,
    with_operator: bool = True,
    with_webhooks: bool = True,
    kueue_labels: bool = False,
) -> AsyncIterator[Sandbox]:
    """On a control plane of its own, or else on the cluster of `kubeconfig`, which gets no webhooks."""
    if kubeconfig and fleet.may_grow:
        raise BadInputError("maxCount cannot be combined with --kubeconfig: the cluster may have a real autoscaler")
    if kubeconfig and fleet.devices():
        raise BadInputError("DRA pools cannot be combined with --kubeconfig: the cluster may have a real driver")
    async with AsyncExitStack() as stack:
        if kubeconfig is None:
            sandbox = await _on_own_control_plane(stack, fleet)
        else:
            sandbox = await _on_users_cluster(stack, fleet, kubeconfig)
        await Kubelets(sandbox.client, sandbox.background).start()
        if fleet.may_grow:
            await Autoscaler(sandbox.client, sandbox.background, fleet).start()
        if with_operator:
            operator = OperatorProcess(sandbox.group, sandbox.operator_kubeconfig)
            stack.push_async_callback(operator.stop)
            sandbox.components.append(operator)
            has_webhooks = with_webhooks and kubeconfig is None
            flags = await register_webhooks(sandbox.client, kueue_labels=kueue_labels) if has_webhooks else []
            await operator.start(f"--journal={sandbox.journal}", *flags, *(["--kueue-labels"] if kueue_labels else []))
            if flags:
                await wait_for_webhooks(sandbox.client)
        yield sandbox


async def _on_own_control_plane(stack: AsyncExitStack, fleet: Fleet) -> Sandbox:
    plane = await stack.enter_async_context(ControlPlane.running(crds()))
    client = await stack.enter_async_context(await Client.connect(plane.kubeconfig))
    for node in fleet.nodes():
        await client.create(NODES, node)
    for published in fleet.devices():
        await client.create(SLICES if published["kind"] == SLICES.kind else DEVICE_CLASSES, published)
    background = await stack.enter_async_context(Background())
    return Sandbox(
        client, plane.kubeconfig, plane.operator_kubeconfig, plane.kubectl, plane.group, background, [*plane.components]
    )


async def _on_users_cluster(stack: AsyncExitStack, fleet: Fleet, kubeconfig: Path) -> Sandbox:
    client = await stack.enter_async_context(await Client.connect(kubeconfig))
    await install_crds(client, crds())
    nodes = ExternalClusterNodes(client, fleet.nodes())
    stack.push_async_callback(nodes.remove)
    await nodes.add()
    background = await stack.enter_async_context(Background())
    background.spawn(nodes.keep_alive())
    kubeconfig = Path.cwd() / kubeconfig  # The operator runs in another folder.
    return Sandbox(client, kubeconfig, kubeconfig, None, stack.enter_context(ProcessGroup()), background, [])


STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_until_stopped(work: Coroutine[object, object, None]) -> signal.Signals | None:
    """Returns the signal that stopped it, if one did. A second signal cuts the clean-up short."""
    received: list[signal.Signals] = []

    async def main() -> None:
        task = asyncio.create_task(work)

        def stop(cause: signal.Signals) -> None:
            received.append(cause)
            task.cancel()

        for cause in STOP_SIGNALS:
            if signal.getsignal(cause) != signal.SIG_IGN or cause != signal.SIGHUP:  # Honour nohup.
                asyncio.get_running_loop().add_signal_handler(cause, stop, cause)
        await task

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        return received[0]
    return None
