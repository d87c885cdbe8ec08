"""`muster operator`: runs the controllers."""

import functools
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from muster.api.wire import BadInputError
from muster.cli.options import Context, Kubeconfig, Listen, LogFormat, LogLevel, duration, seconds_of


def operator(
    listen: Listen = "127.0.0.1:8080",
    leader_elect: Annotated[
        bool, typer.Option(help="Write only while holding the Lease. Turn it off only if one replica runs.")
    ] = True,
    lease_namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Lease's namespace, in place of the context's or the Pod's.")
    ] = None,
    lease_duration: Annotated[str, duration("How long a standby waits for a silent leader. At least 3s.")] = "15s",
    bind_timeout: Annotated[str, duration("Roll back a starting run that makes no progress for this long.")] = "30s",
    node_loss_timeout: Annotated[
        str, duration("A member is lost when its Node has been deleted for this long.")
    ] = "1m",
    force_delete_after: Annotated[
        str,
        duration(
            "Remove a Pod that is safe-to-forcefully-delete from a node that is not ready, "
            "this long after its grace period."
        ),
    ] = "2m",
    image_pull_timeout: Annotated[
        str, duration("A run has failed when a member's image pulls fail for this long.")
    ] = "5m",
    ready_timeout: Annotated[
        str,
        duration("A run has failed when a bound member has not started, or a plain Pod not replaced, for this long."),
    ] = "30m",
    retry_limit: Annotated[
        int, typer.Option(min=0, metavar="COUNT", help="How often failures may restart a gang that sets no limit.")
    ] = 5,
    oom_backoff: Annotated[str, duration("How long a gang that ran out of memory waits for its next run.")] = "30s",
    fair_sharing: Annotated[
        bool, typer.Option("--fair-sharing", help="Share a cohort's spare quota by its queues' weights.")
    ] = False,
    usage_half_life: Annotated[str, duration("How fast past usage fades in fair sharing.")] = "24h",
    kueue_labels: Annotated[
        bool,
        typer.Option(
            "--kueue-labels",
            help="Queue suspended jobs by Kueue's labels. The chart's kueueLabels also has the webhook read them.",
        ),
    ] = False,
    journal: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Record every decision here, for `explain` and `replay`.")
    ] = None,
    journal_size: Annotated[
        str, typer.Option(metavar="BYTES", help="The most that the journal holds. The oldest segments go first.")
    ] = "1Gi",
    journal_segment_size: Annotated[
        str, typer.Option(metavar="BYTES", help="Start a new segment when this much follows the last snapshot.")
    ] = "64Mi",
    journal_listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Copy the journal between replicas. The others reach this one here."),
    ] = None,
    webhook_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve the webhooks, if there is a certificate.")
    ] = "127.0.0.1:9443",
    webhook_cert_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Serve the webhooks with tls.crt and tls.key from here.")
    ] = None,
    webhook_secret: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Serve the webhooks with a certificate that Muster keeps in this Secret."),
    ] = None,
    webhook_host: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A name or address for that certificate. May be repeated.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_format: LogFormat = "json",
    log_level: LogLevel = "info",
) -> None:
    """Run the controllers that queue, place and start Jobs."""
    for number in (signal.SIGINT, signal.SIGTERM):  # until kopf takes the signals, there is nothing to clean up
        signal.signal(number, lambda *_: sys.exit(0))

    from muster.app.endpoints import Address
    from muster.app.logs import configure_logs
    from muster.app.operator import Operator
    from muster.app.runner import run
    from muster.app.service import ProcessOptions
    from muster.app.settings import OperatorSettings, ReplicationSettings, WebhookSettings
    from muster.cache.view import Timeouts
    from muster.journal.segments import JournalLimits

    settings = OperatorSettings(
        timing=Timeouts(
            bind_timeout=_seconds("--bind-timeout", bind_timeout),
            node_loss_timeout=_seconds("--node-loss-timeout", node_loss_timeout),
            force_delete_after=_seconds("--force-delete-after", force_delete_after),
            image_pull_timeout=_seconds("--image-pull-timeout", image_pull_timeout),
            ready_timeout=_seconds("--ready-timeout", ready_timeout),
            retry_limit=retry_limit,
            oom_backoff=_seconds("--oom-backoff", oom_backoff),
        ),
        fair_sharing=fair_sharing,
        usage_half_life=_seconds("--usage-half-life", usage_half_life),
        kueue_labels=kueue_labels,
        journal=JournalLimits.parse(journal, journal_segment_size, journal_size) if journal else None,
        webhooks=WebhookSettings.parse(webhook_listen, webhook_cert_dir, webhook_secret, webhook_host),
    )
    replication = ReplicationSettings.parse(journal_listen, settings.journal, leader_elect) if journal_listen else None
    address, lease_seconds = Address.parse(listen), _seconds("--lease-duration", lease_duration)
    if not 3 <= lease_seconds <= 3600 or lease_seconds % 1:
        raise BadInputError(f"--lease-duration: {lease_duration!r} must be whole seconds, from 3s to 1h")
    options = ProcessOptions(
        address, kubeconfig, context, leader_elect, lease_namespace, int(lease_seconds), replication
    )
    configure_logs(log_format, log_level)
    raise typer.Exit(run(options, functools.partial(Operator, settings=settings)))


def _seconds(flag: str, text: str) -> float:
    seconds = seconds_of(flag, text)
    if seconds <= 0:
        raise BadInputError(f"{flag}: {text!r} must be longer than zero")
    return seconds
