"""`muster replay`: runs a journal through the scheduler again."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.cli.options import Format, Output
from muster.journal.location import VARIABLE, beside_kubeconfig
from muster.reports.text import printable

DIFFERENT = 3  # 1 is any error, and 2 a wrong flag


def replay(
    journal: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", envvar=VARIABLE, help="The journal's folder. In a sandbox, its own."),
    ] = None,
    *,
    proposal: Annotated[
        list[Path] | None,
        typer.Option(
            "--with", metavar="FILE", help="Say what these queues, cohorts and flavors would have changed. May repeat."
        ),
    ] = None,
    fair_sharing: Annotated[
        bool | None, typer.Option(help="Say what the operator's --fair-sharing, or its absence, would have changed.")
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", metavar="NAME", help="For LocalQueues in FILE that name none.")
    ] = "default",
    output: Output = None,
) -> None:
    """Check that a journal is whole and that each decision comes out the same. Exits with 3 if not."""
    from msgspec.structs import replace

    from muster.journal import wording
    from muster.journal.replay import replay as replay_journal
    from muster.journal.what_if import RecordedDemand, compare, read_proposal

    if not (folder := journal or beside_kubeconfig(None)):
        raise BadInputError("name the journal's folder, as given to `muster operator --journal`")
    if proposal or fair_sharing is not None:
        values = read_proposal(proposal or (), namespace)
        demand = RecordedDemand(folder)
        policy = demand.policy if fair_sharing is None else replace(demand.policy, fair_sharing=fair_sharing)
        comparison = compare(demand, policy, values)
        _show(comparison, wording.comparison_lines(comparison), output)
        return
    report = replay_journal(folder)
    _show(report, wording.report_lines(report), output)
    if not report.same:
        raise typer.Exit(DIFFERENT)


def _show(report: object, lines: Iterable[str], output: Format | None) -> None:
    import json

    import msgspec

    from muster.parse.yaml_files import format_documents

    if output:
        content = msgspec.json.decode(msgspec.json.encode(report))
        typer.echo(json.dumps(content, indent=2) if output == "json" else format_documents([content]))
    else:
        typer.echo("\n".join(map(printable, lines)))
