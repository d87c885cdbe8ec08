"""`muster doctor`."""

from typing import Annotated

import typer

from muster.cli.connection import Context, Kubeconfig, Output

Account = Annotated[
    str | None,
    typer.Option(metavar="NAMESPACE/NAME", help="Whose permissions to check. Absent: the Deployment's, or yours."),
]
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def command(
    *,
    service_account: Account = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    output: Output = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Check the installation, flavors and quota, and say how to fix what is wrong. Exits with 1 on an error."""
    import asyncio
    import time

    from muster.kube.client import Client
    from muster.reports.display import serialise
    from muster.reports.doctor.examination import examine
    from muster.reports.doctor.findings import Examination, Severity
    from muster.reports.doctor.permissions import split_account
    from muster.reports.doctor.site import ClusterReader
    from muster.reports.text import counted, printable

    async def look() -> Examination:
        async with await Client.connect(kubeconfig, context) as client:
            return await examine(ClusterReader(client, service_account, time.time()))

    if service_account:
        split_account(service_account)
    report = asyncio.run(look())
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
