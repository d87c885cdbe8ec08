"""The operator's settings, parsed from its flags."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from muster.api.wire import BadInputError
from muster.app.endpoints import Address
from muster.cache.view import Timeouts
from muster.journal.segments import JournalLimits


@dataclass(frozen=True, slots=True)
class WebhookSettings:
    listen: Address
    folder: Path | None
    secret: str
    hosts: tuple[str, ...]

    @classmethod
    def parse(cls, listen: str, folder: Path | None, secret: str | None, hosts: list[str] | None) -> Self | None:
        """None without a certificate."""
        if folder and secret:
            raise BadInputError("--webhook-cert-dir cannot be combined with --webhook-secret")
        if bool(secret) != bool(hosts):
            raise BadInputError("--webhook-secret and --webhook-host need each other")
        address = Address.parse(listen, "--webhook-listen")
        return cls(address, folder, secret or "", tuple(hosts or ())) if folder or secret else None


@dataclass(frozen=True, slots=True)
class ReplicationSettings:
    listen: Address
    journal: JournalLimits

    @classmethod
    def parse(cls, listen: str, journal: JournalLimits | None, leader_elect: bool) -> Self:
        if not journal or not leader_elect:
            raise BadInputError("--journal-listen needs --journal and --leader-elect")
        address = Address.parse(listen, "--journal-listen")
        if address.host in ("", "0.0.0.0", "::") or not address.port:
            raise BadInputError(
                f"--journal-listen: other replicas cannot connect to {listen!r}: give the Pod's IP and a port"
            )
        return cls(address, journal)


@dataclass(frozen=True, slots=True)
class OperatorSettings:
    timing: Timeouts = field(default_factory=Timeouts)
    fair_sharing: bool = False
    usage_half_life: float = 86400.0
    kueue_labels: bool = False
    journal: JournalLimits | None = None
    webhooks: WebhookSettings | None = None
