"""`muster rollback` of a DevicePolicy's canary. Only the status is written, so the spec stays as Git has it."""

from contextlib import suppress

from muster.api.conditions import MAX_MESSAGE_LENGTH
from muster.api.device_policy import CanaryPhase, DevicePolicy
from muster.api.duration import format_time
from muster.api.resources import DEVICE_POLICIES
from muster.api.wire import BadInputError, Key
from muster.kube.client import Client
from muster.kube.errors import ConflictError

MOST_TRIES = 10


async def roll_back_canary(client: Client, name: str, comment: str, now: float) -> str:
    """Returns what to tell the user."""
    if len(comment) > MAX_MESSAGE_LENGTH:
        raise BadInputError(f"--comment is longer than {MAX_MESSAGE_LENGTH} characters")
    for _ in range(MOST_TRIES):
        policy = DevicePolicy.model_validate(await client.get(DEVICE_POLICIES, Key("", name)))
        canary, report = policy.spec.canary, policy.status.canary
        if not canary:
            raise BadInputError(f"DevicePolicy {name} has no spec.canary")
        if not report or policy.status.observed_generation != policy.metadata.generation:
            raise BadInputError(f"the operator has not taken up the newest spec of DevicePolicy {name}; try again")
        if report.phase is CanaryPhase.ROLLED_BACK:
            return f"The canary of DevicePolicy {name} was rolled back already: {report.message}"
        stopped = {
            "phase": CanaryPhase.ROLLED_BACK.value,
            "since": format_time(now),
            "reason": "ByHand",
            "message": comment or "an administrator ran muster rollback",
        }
        body = {"metadata": {"resourceVersion": policy.metadata.resource_version}, "status": {"canary": stopped}}
        with suppress(ConflictError):
            await client.patch(DEVICE_POLICIES, Key("", name), body, status=True)
            fate = "finish" if canary.rollback.bound_jobs == "Finish" else "are stopped and queued again"
            return f"The canary of DevicePolicy {name} is rolled back. Converted jobs that have started {fate}."
    raise BadInputError(f"DevicePolicy {name} keeps changing; try again")
