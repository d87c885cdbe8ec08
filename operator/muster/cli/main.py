"""The `muster` command. Each subcommand is a module of this package with a function or group named `command`.

Those modules import what is heavy inside `command`, so that `--help` and the other subcommands do not pay for it.
"""

import importlib
import sys
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.kube.errors import KubeError
from muster.reports.text import printable
from muster.sandbox.errors import SandboxError

COMMANDS = (
    "status",
    "explain",
    "approve",
    "revoke",
    "operator",
    "agent",
    "sandbox",
    "demo",
    "simulate",
    "replay",
    "rollback",
    "break-device",
    "import_",
    "doctor",
)

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for name in COMMANDS:
    command = importlib.import_module(f"muster.cli.{name.replace('-', '_')}").command
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name.removesuffix("_"))(command)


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
