"""What a waiter is told about the nodes that are asked for on its behalf."""

from muster.cache.owned_objects import FOR_SCALE_UP, OwnedObject
from muster.cache.view import WorkloadView
from muster.controllers.provisioning.attempts import open_request, quote, resting, settings_of, stored_request
from muster.scheduler.reasons import AwaitingScaleUp, NodesShort, NodesTooSmall, Waiting

FAILED, UNAVAILABLE = "ScaleUpFailed", "ScaleUpUnavailable"
SCALE_UP_REASONS = (AwaitingScaleUp.code, FAILED, UNAVAILABLE)


def scale_up_news(view: WorkloadView, waiting: Waiting) -> tuple[str, str] | None:
    """A reason to give in place of the scheduler's, and words to add. While nodes may yet come, it is not Rejected."""
    if not settings_of(view):
        return None
    failures = [f"{failure.message}, and is tried again at {failure.retry_at}" for failure in resting(view)]
    if request := open_request(view):
        progress = f"ProvisioningRequest {request.name} {_progress(stored_request(view, request))}"
        return waiting.code, "; ".join([progress, *failures])
    if not any(isinstance(blocker, NodesShort | NodesTooSmall) for blocker in waiting.blockers):
        return None
    if lack := view.config.owned.lack(FOR_SCALE_UP):
        return UNAVAILABLE, f"no nodes can be asked for: {lack}"
    return (FAILED, "; ".join(failures)) if failures else None


def _progress(stored: OwnedObject | None) -> str:
    if stored and stored.says("Provisioned"):
        return "is provisioned, but the gang does not fit yet"
    if stored and (report := stored.conditions.get("Provisioned")):
        return f"is not provisioned yet ({quote(report)})"
    return "is accepted" if stored and stored.says("Accepted") else "has no answer from an autoscaler yet"
