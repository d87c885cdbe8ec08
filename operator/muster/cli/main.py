"""The `muster` command, and the list of its subcommands.

Each subcommand imports what is heavy inside its function, so that `--help` and the others do not pay for it.
"""

import sys
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.cli import agent, approve, import_, operator, replay, reports, rollback, sandbox, simulate
from muster.kube.errors import KubeError
from muster.reports.text import printable
from muster.sandbox.errors import SandboxError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command("status")(reports.status)
app.command("explain")(reports.explain)
app.command("approve")(approve.approve)
app.command("revoke")(approve.revoke)
app.command("operator")(operator.operator)
app.add_typer(agent.command, name="agent")
app.command("sandbox")(sandbox.sandbox)
app.command("demo")(sandbox.demo)
app.command("simulate")(simulate.simulate)
app.command("replay")(replay.replay)
app.command("rollback")(rollback.rollback)
app.command("break-device")(sandbox.break_device)
app.command("import")(import_.import_)
app.command("doctor")(reports.doctor)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"muster {version('muster')}")
        raise typer.Exit


@app.callback()
def _muster(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """GPU batch jobs on Kubernetes that start whole, on the best hardware they may have, or wait and say why."""


def main() -> None:
    try:
        app(prog_name="muster")
    except (KubeError, BadInputError, SandboxError) as error:
        sys.exit(f"error: {printable(str(error))}")
