"""`muster agent`: runs the node agent, tests a node's cgroups (`drill`), or puts their values back (`restore`)."""

import re
from pathlib import Path
from typing import Annotated

import typer

from muster.api.wire import BadInputError, Key
from muster.cli.options import Context, Kubeconfig, Listen, LogFormat, LogLevel, duration, seconds_of, with_client

MOUNT = Path("/sys/fs/cgroup")
STATE = Path("/var/lib/muster")
SYSTEMD = Path("/run/systemd/private")

Mount = Annotated[Path, typer.Option("--cgroup-mount", metavar="DIR", help="Where the host's cgroups are mounted.")]
State = Annotated[
    Path, typer.Option("--state-dir", metavar="DIR", help="A folder on the host's disk, for the saved values.")
]
PodsCgroup = Annotated[
    str | None, typer.Option(metavar="PATH", help="The cgroup of all Pods, from the mount. By default it is sought.")
]
SystemdSocket = Annotated[
    Path, typer.Option(metavar="FILE", help="If this exists, systemd is told each value of a slice, and so keeps it.")
]

command = typer.Typer()


@command.callback(invoke_without_command=True)
def run(
    invocation: typer.Context,
    node: Annotated[
        str | None, typer.Option("--node", metavar="NAME", envvar="NODE_NAME", help="This Node. Or set NODE_NAME.")
    ] = None,
    mount: Mount = MOUNT,
    pods_cgroup: PodsCgroup = None,
    state: State = STATE,
    systemd_socket: SystemdSocket = SYSTEMD,
    daemon_set: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE/NAME", help="If this is gone when the agent stops, restore the saved values."),
    ] = None,
    interval: Annotated[str, duration("How often pressure is read, and the least time between reports.")] = "5s",
    listen: Listen = "127.0.0.1:8081",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_format: LogFormat = "json",
    log_level: LogLevel = "info",
) -> None:
    """Apply MemoryPolicies to this node's cgroups, and report what the kernel does."""
    if invocation.invoked_subcommand:
        return
    if not node or not re.fullmatch(r"[a-z0-9][-a-z0-9.]*", node):
        raise BadInputError("--node: give the name of this Node, or set NODE_NAME")
    if daemon_set is not None and not re.fullmatch("[^/]+/[^/]+", daemon_set):
        raise BadInputError(f"--daemon-set: {daemon_set!r} is not NAMESPACE/NAME")

    from muster.agent.reconciler import AgentSettings
    from muster.agent.service import Agent
    from muster.app.endpoints import Address, serving
    from muster.app.logs import configure_logs
    from muster.kube.client import Client

    settings = AgentSettings(
        mount, state, _inside_mount(pods_cgroup), systemd_socket, seconds_of("--interval", interval)
    )
    if settings.interval < 0.1:
        raise BadInputError(f"--interval: {interval!r} must be 100ms or longer")
    address = Address.parse(listen)
    configure_logs(log_format, log_level)

    async def serve(client: Client) -> None:
        agent = Agent(client, node, settings, Key(*daemon_set.split("/")) if daemon_set else None)
        async with serving(address, agent.watches):
            await agent.run()

    with_client(kubeconfig, context, serve)


@command.command()
def drill(
    mount: Mount = MOUNT,
    scratch: Annotated[
        Path, typer.Option("--scratch-dir", metavar="DIR", help="A folder on a disk, for files that take no room.")
    ] = Path("/var/tmp"),
) -> None:
    """As root on a node, see protection, throttling and group kill work in a scratch cgroup of 64Mi."""
    from muster.agent.drill import drill

    works = True
    for finding in drill(mount, scratch):
        typer.echo(f"{finding.name:<12}{'works' if finding.works else 'FAILED':<8}{finding.detail}")
        works &= finding.works
    raise typer.Exit(0 if works else 1)


@command.command()
def restore(
    mount: Mount = MOUNT, pods_cgroup: PodsCgroup = None, state: State = STATE, systemd_socket: SystemdSocket = SYSTEMD
) -> None:
    """Put back the values that a stopped agent had found on this node. It needs no API server."""
    from muster.agent import reconciler
    from muster.agent.tree import NodeProblem

    result = reconciler.restore(reconciler.AgentSettings(mount, state, _inside_mount(pods_cgroup), systemd_socket))
    if isinstance(result, NodeProblem):
        raise BadInputError(result.message)
    typer.echo(f"restored {result.restored} values")
    if result.faults:
        raise BadInputError("; ".join(fault.message for fault in result.faults.values()))


def _inside_mount(path: str | None) -> str | None:
    if path is not None and {"", ".", ".."} & set(path.strip("/").split("/")):
        raise BadInputError(f"--pods-cgroup: {path!r} is not a cgroup below the mount, like kubepods.slice")
    return path and path.strip("/")
