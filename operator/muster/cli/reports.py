"""`muster status`, `muster explain` and `muster doctor`: the subcommands that read a cluster and print a report."""

import time
from pathlib import Path
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, Output, with_client
from muster.journal.location import VARIABLE, beside_kubeconfig
from muster.reports.text import counted, printable


def status(
    *,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    limit: Annotated[int, typer.Option(min=0, help="The most waiters in the table. 0 shows all.")] = 50,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show the queues, and the jobs that wait with their reasons."""

    from muster.kube.client import Client
    from muster.reports.display import serialise, show_overview
    from muster.reports.models import Overview
    from muster.reports.overview import overview
    from muster.reports.snapshot import read_cluster

    async def read(client: Client) -> Overview:
        within = "" if all_namespaces else namespace or client.namespace
        return overview(await read_cluster(client, within, time.time()), within)

    report = with_client(kubeconfig, context, read)
    if output:
        typer.echo(serialise(report, output))
    else:
        show_overview(report, limit)


def explain(
    job: Annotated[
        str | None, typer.Argument(help="A job's name, NAMESPACE/NAME, or KIND/NAME, as in deployment/chat.")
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
        Path | None, typer.Option(metavar="DIR", envvar=VARIABLE, help="The journal's folder. It implies --history.")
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

    from muster.kube.client import Client
    from muster.reports import job_history, job_lookup, unsaved_jobs
    from muster.reports.display import serialise, show_explanation
    from muster.reports.models import Explanation
    from muster.reports.references import parse_reference, split_namespace
    from muster.reports.snapshot import read_cluster

    picked = unsaved_jobs.pick_manifests(Path(filename), job) if filename else None

    async def read(client: Client) -> Explanation:
        if picked:
            return await unsaved_jobs.explain_unsaved(client, picked, namespace)
        named, reference = (namespace, job or "") if namespace else split_namespace(job or "")
        within, asked = named or client.namespace, parse_reference(reference)
        snapshot = await read_cluster(client, within, time.time())
        try:
            report = await job_lookup.look_up(client, snapshot, within, asked)
        except job_lookup.NoSuchJobError:
            if folder and (remembered := job_history.of_deleted_job(folder, snapshot, within, asked)):
                return remembered
            raise
        return job_history.with_history(report, folder) if folder and (history or journal) else report

    report = with_client(kubeconfig, context, read)
    if output:
        typer.echo(serialise(report, output))
    else:
        show_explanation(report)


Account = Annotated[
    str | None,
    typer.Option(metavar="NAMESPACE/NAME", help="Whose permissions to check. Absent: the Deployment's, or yours."),
]
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def doctor(
    *,
    service_account: Account = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check the installation, flavors and quota, and say how to fix what is wrong. Exits with 1 on an error."""

    from muster.reports.display import serialise
    from muster.reports.doctor.examination import examine
    from muster.reports.doctor.findings import ClusterReader, Severity
    from muster.reports.doctor.permissions import split_account

    if service_account:
        split_account(service_account)
    report = with_client(
        kubeconfig, context, lambda client: examine(ClusterReader(client, service_account, time.time()))
    )
    errors, warnings = report.count(Severity.ERROR), report.count(Severity.WARNING)
    if output:
        typer.echo(serialise(report, output))
    else:
        for finding in report.findings:
            level = typer.style(f"{finding.level:<8}", fg=_COLOURS[finding.level])
            typer.echo(f"{level} {finding.area:<12} {printable(finding.message)}")
            if finding.fix:
                typer.echo(f"{'':<21} Fix: {printable(finding.fix)}")
        typer.echo(f"\n{counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    if errors or (strict and warnings):
        raise typer.Exit(1)
