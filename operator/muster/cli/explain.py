"""`muster explain`."""

from pathlib import Path
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.cli.connection import Context, Kubeconfig, Namespace, Output
from muster.journal.location import VARIABLE, beside_kubeconfig


def command(
    job: Annotated[
        str | None, typer.Argument(help="A job's name, NAMESPACE/NAME, or KIND/NAME, as in workload/train.")
    ] = None,
    *,
    filename: Annotated[
        str | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Ask about a job before submitting it. - is stdin."),
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Add all that has happened to the job, from the journal.")
    ] = False,
    journal: Annotated[
        Path | None,
        typer.Option(metavar="DIR", envvar=VARIABLE, help="The journal's folder. It implies --history."),
    ] = None,
    namespace: Namespace = None,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Say what a job got, or why it waits, what would change that and when it should start."""
    if not job and not filename:
        raise BadInputError("name a job, or give a file with -f")
    folder = journal or beside_kubeconfig(kubeconfig)
    if history and not folder:
        raise BadInputError("--history needs the operator's journal: name its folder with --journal")

    import asyncio
    import time

    from muster.kube.client import Client
    from muster.reports import finding, past
    from muster.reports.display import serialise, show_explanation
    from muster.reports.explanation import explanation
    from muster.reports.models import Explanation
    from muster.reports.snapshot import read_cluster

    picked = finding.pick_manifest(Path(filename), job) if filename else None

    async def ask() -> Explanation:
        async with await Client.connect(kubeconfig, context) as client:
            if picked:
                kind, manifest = picked
                stored = await finding.dry_run(client, kind, manifest, namespace)
                snapshot = await read_cluster(client, stored["metadata"]["namespace"], time.time())
                return explanation(snapshot, await finding.suppose(client, snapshot, kind, stored), dry_run=True)
            named, reference = (namespace, job or "") if namespace else finding.split_namespace(job or "")
            within = named or client.namespace
            snapshot = await read_cluster(client, within, time.time())
            try:
                report = explanation(snapshot, await finding.find_case(client, snapshot, within, reference))
            except finding.NoSuchJobError:
                if folder and (remembered := past.of_deleted_job(folder, within, reference, snapshot.now)):
                    return remembered
                raise
            return past.with_history(report, folder) if folder and (history or journal) else report

    report = asyncio.run(ask())
    if output:
        typer.echo(serialise(report, output))
    else:
        show_explanation(report)
