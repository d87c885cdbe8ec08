"""The DevicePolicies that exist, and the jobs that each canary takes."""

from hashlib import blake2b
from typing import NamedTuple

from pydantic import ValidationError

from muster.api.device_policy import Canary, CanaryPhase, DevicePolicy
from muster.api.wire import BadInputError, Json, Key
from muster.parse.policy_tiers import Revision, read_revision


class KnownPolicy(NamedTuple):
    stored: DevicePolicy
    revision: Revision

    @property
    def phase(self) -> CanaryPhase | None:
        status = self.stored.status.canary
        return status.phase if status and self.stored.spec.canary else None


class DevicePolicies:
    def __init__(self) -> None:
        self.by_name: dict[str, KnownPolicy] = {}
        # Replaced whole, since the webhooks' thread reads it.
        self.canaries: tuple[tuple[Canary, Revision], ...] = ()

    def take(self, name: str, obj: Json | None) -> bool:
        """Says whether any job's tiers could have changed."""
        before = self.by_name.get(name)
        if obj:
            try:
                stored = DevicePolicy.model_validate(obj)
            except ValidationError as error:
                raise BadInputError(str(error)) from None
            self.by_name[name] = KnownPolicy(stored, read_revision(stored))
        else:
            self.by_name.pop(name, None)
        self.canaries = tuple(
            (known.stored.spec.canary, known.revision)
            for _, known in sorted(self.by_name.items())
            if known.stored.spec.canary and known.phase is CanaryPhase.RUNNING
        )
        after = self.by_name.get(name)
        return (before and (before.revision, before.phase)) != (after and (after.revision, after.phase))


def bucket(policy: str, job: Key) -> int:
    """From 0 to 99. A job keeps it when it is submitted again, and stays in the canary when the share grows."""
    return int.from_bytes(blake2b(f"{policy}/{job.namespace}/{job.name}".encode(), digest_size=8).digest()) % 100
