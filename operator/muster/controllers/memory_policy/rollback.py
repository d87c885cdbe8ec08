"""`muster rollback` of a MemoryPolicy's latest rollout. Only the status is written, so Git has nothing to undo."""

from contextlib import suppress

from muster.api.conditions import MAX_MESSAGE_LENGTH
from muster.api.memory_policy import MemoryPolicy, RolloutPhase
from muster.api.resources import MEMORY_POLICIES
from muster.api.wire import BadInputError, Key
from muster.controllers.memory_policy.rollout import rolled_back
from muster.kube.client import Client
from muster.kube.errors import ConflictError

MOST_TRIES = 5
MAX_COMMENT_LENGTH = MAX_MESSAGE_LENGTH // 2  # the operator may add which nodes did not follow


async def roll_back_rollout(client: Client, name: str, comment: str, now: float) -> str:
    """Returns what to tell the user."""
    if len(comment) > MAX_COMMENT_LENGTH:
        raise BadInputError(f"--comment is longer than {MAX_COMMENT_LENGTH} characters")
    for _ in range(MOST_TRIES):
        policy = MemoryPolicy.model_validate(await client.get(MEMORY_POLICIES, Key("", name)))
        rollout, generation = policy.status.rollout, policy.metadata.generation
        if not rollout or policy.status.observed_generation != generation:
            raise BadInputError(f"the operator has not taken up the newest spec of MemoryPolicy {name}; try again")
        is_stopped = rollout.phase in (RolloutPhase.ROLLING_BACK, RolloutPhase.ROLLED_BACK)
        if is_stopped and rollout.spec_generation == generation:  # or else a newer spec is about to be tried
            return f"MemoryPolicy {name} was rolled back already: {rollout.message}"
        status = rolled_back(policy, rollout, comment or "an administrator ran muster rollback", now)
        with suppress(ConflictError):
            version = policy.metadata.resource_version or ""
            await client.replace_status(MEMORY_POLICIES, Key("", name), version, status.to_json())
            goal = f"revision {status.active_revision}" if status.active_revision else "no policy"
            return f"The nodes of MemoryPolicy {name} are going back from revision {rollout.revision} to {goal}."
    raise BadInputError(f"MemoryPolicy {name} keeps changing; try again")
