"""`muster import`: prints Kueue's objects as Muster's. The conversion is in `importing/`."""

from pathlib import Path
from typing import Annotated

import typer

from muster.cli.options import Context, Format, Kubeconfig, with_client

Files = Annotated[
    list[Path] | None,
    typer.Option("--filename", "-f", metavar="PATH", help="A file, a folder, or - for stdin. Absent: the cluster."),
]
Queues = Annotated[
    list[str] | None,
    typer.Option("--queue", metavar="NAME", help="Only this ClusterQueue and what goes with it. May be repeated."),
]


def import_(
    *,
    files: Files = None,
    queues: Queues = None,
    hold: Annotated[bool, typer.Option("--hold", help="Give each ClusterQueue the stopPolicy Hold.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if anything is left out or dropped.")] = False,
    output: Annotated[Format, typer.Option("--output", "-o", help="The form of the objects.")] = Format.YAML,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Print Kueue's objects as Muster's, and list on stderr what cannot be carried over. It changes nothing."""
    import json

    from muster.api.wire import BadInputError
    from muster.cli.importing.conversion import convert
    from muster.cli.importing.sources import read_kueue, select
    from muster.parse.manifests import read_manifests
    from muster.parse.yaml_files import format_documents
    from muster.reports.text import counted, printable

    manifests = read_manifests(files) if files else with_client(kubeconfig, context, read_kueue)
    if not manifests:
        raise BadInputError("the input has no objects")
    conversion = convert(select(manifests, queues) if queues else manifests, hold=hold)
    if output is Format.JSON:
        typer.echo(json.dumps({"apiVersion": "v1", "kind": "List", "items": conversion.objects}, indent=2))
    else:
        typer.echo(format_documents(conversion.objects), nl=False)
    for note in conversion.notes:
        typer.echo(printable(str(note)), err=True)
    read, written = counted(len(manifests), "object"), len(conversion.objects)
    typer.echo(f"Read {read} and wrote {written}, with {counted(len(conversion.notes), 'note')}.", err=True)
    if strict and not conversion.is_whole:
        raise typer.Exit(1)
