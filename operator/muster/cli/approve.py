"""`muster approve` and `muster revoke`: write the Approval that an approval check waits for."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from muster.cli.options import Context, Kubeconfig, Namespace, with_client

Job = Annotated[str, typer.Argument(help="A job's name, or KIND/NAME, as in workload/train.")]
Check = Annotated[str | None, typer.Option(metavar="NAME", help="Which approval check, if the job has several.")]
Comment = Annotated[str, typer.Option("--comment", "-m", metavar="TEXT", help="Why. The job's owner can read it.")]


def approve(
    job: Job,
    *,
    check: Check = None,
    comment: Comment = "",
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Approve a job, as it is now, for an approval check."""
    _submit("Approved", job, check, comment, namespace, kubeconfig, context)


def _submit(
    decision: Literal["Approved", "Revoked"],
    job: str,
    check: str | None,
    comment: str,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    from muster.controllers.checks.approving import submit_approval

    approval = with_client(
        kubeconfig,
        context,
        lambda client: submit_approval(client, namespace or client.namespace, job, check, decision, comment),
    )
    typer.echo(f"{decision} by {approval.actor}: workload/{approval.workload_name}, check {approval.check}")


def revoke(
    job: Job,
    *,
    check: Check = None,
    comment: Comment = "",
    namespace: Namespace = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Refuse a job, or take its approval back. If it runs it is stopped, unless the check guards only the start."""
    _submit("Revoked", job, check, comment, namespace, kubeconfig, context)
