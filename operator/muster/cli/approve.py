"""`muster approve` and `muster revoke`: write the Approval that an approval check waits for."""

from collections.abc import Callable
from typing import Annotated, Literal

import typer

from muster.cli.options import Context, Kubeconfig, Namespace, with_client

Job = Annotated[str, typer.Argument(help="A job's name, or KIND/NAME, as in workload/train.")]
Check = Annotated[str | None, typer.Option(metavar="NAME", help="Which approval check, if the job has several.")]
Comment = Annotated[str, typer.Option("--comment", "-m", metavar="TEXT", help="Why. The job's owner can read it.")]


def _command(decision: Literal["Approved", "Revoked"], help: str) -> Callable[..., None]:
    def submit(
        job: Job,
        *,
        check: Check = None,
        comment: Comment = "",
        namespace: Namespace = None,
        kubeconfig: Kubeconfig = None,
        context: Context = None,
    ) -> None:
        from muster.controllers.checks.approving import submit_approval

        approval = with_client(
            kubeconfig,
            context,
            lambda client: submit_approval(client, namespace or client.namespace, job, check, decision, comment),
        )
        typer.echo(f"{decision} by {approval.actor}: workload/{approval.workload_name}, check {approval.check}")

    submit.__doc__ = help
    return submit


approve = _command("Approved", "Approve a job, as it is now, for an approval check.")
revoke = _command(
    "Revoked",
    "Refuse a job, or take its approval back. If it runs it is stopped, unless the check guards only the start.",
)
