"""`muster status`."""

from typing import Annotated

import typer

from muster.cli.connection import AllNamespaces, Context, Kubeconfig, Namespace, Output


def command(
    *,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    limit: Annotated[int, typer.Option(min=0, help="The most waiters in the table. 0 shows all.")] = 50,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the queues, and the jobs that wait with their reasons."""
    import asyncio
    import time

    from muster.kube.client import Client
    from muster.reports.display import serialise, show_overview
    from muster.reports.models import Overview
    from muster.reports.overview import overview
    from muster.reports.snapshot import read_cluster

    async def look() -> Overview:
        async with await Client.connect(kubeconfig, context) as client:
            within = "" if all_namespaces else namespace or client.namespace
            return overview(await read_cluster(client, within, time.time()), within)

    report = asyncio.run(look())
    if output:
        typer.echo(serialise(report, output))
    else:
        show_overview(report, limit)
