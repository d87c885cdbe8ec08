"""The provisioning controller: keeps `status.scaleUp`, which names the open ProvisioningRequest and past failures.

`requests.py` then creates the request. Its name is on record before it exists, so a restart never makes a second one.
"""

from collections.abc import Iterable
from hashlib import blake2b
from math import ceil

import msgspec
from prometheus_client import Counter

from muster.api.duration import format_time, parse_duration, parse_time
from muster.api.queues import Autoscaling
from muster.api.resources import PROVISIONING_REQUESTS
from muster.api.workload import MAX_FAILURES, ScaleUp, ScaleUpFailure, ScaleUpRequest
from muster.cache.changes import Changes, DueCheck, StopCause, backoff
from muster.cache.owned_objects import FOR_SCALE_UP, OwnedCondition, OwnedObject
from muster.cache.view import WorkloadView
from muster.controllers.metrics import QUEUE, by_queue, queue_label
from muster.kube.writes import EventNote
from muster.parse.admissions import read_admission
from muster.scheduler.reasons import AwaitingScaleUp, NodesShort, NodesTooSmall, Waiting
from muster.scheduler.workloads import AdmissionInfo

SCALE_UPS = Counter(
    "muster_scale_up_requests_total", "Requests for nodes that were opened, used or ended.", [QUEUE, "outcome"]
)
by_queue(SCALE_UPS)
EVENT_PREFIX = "ScaleUp"
FAILED, UNAVAILABLE = "ScaleUpFailed", "ScaleUpUnavailable"
SCALE_UP_REASONS = (AwaitingScaleUp.code, FAILED, UNAVAILABLE)
LONGEST_BACKOFF = 1800.0
LONGEST_QUOTE = 300  # of the autoscaler's own words
# The conditions that end a request before its gang has started, with what Muster calls them.
_ENDINGS = {"Failed": "Failed", "CapacityRevoked": "Revoked", "BookingExpired": "Expired"}


def follow_up(view: WorkloadView) -> Changes:
    changes = Changes(view)
    if not view.status.scale_up and not view.status.nomination:
        return changes
    wanted, settings, request = wanted_admission(view), settings_of(view), view.scale_up_request
    # A basic run may ask for its other Pods, until it has nodes from a request.
    if view.admission and (not wanted or (request and _is_in_use(view, view.admission, request))):
        if request:
            _follow_run(view, changes, view.admission, request)
        return changes
    if request and request.run:
        _record(view, changes, request=None)
    elif request and not (wanted and settings and request.spec_hash == _digest(wanted, settings)):
        _withdraw(view, changes, request, "it no longer matches what the Workload may have")
    elif request and settings:
        _watch(view, changes, request, settings)
    state = _state(view, changes)
    if wanted and settings and not state.request:
        failed = [failure.flavors for failure in _backing_off(state, changes.due)]
        if wanted.flavors not in failed:
            _open(view, changes, wanted, settings)
    return changes


def settings_of(view: WorkloadView) -> Autoscaling | None:
    queue = view.cluster_queue
    return queue.spec.autoscaling if queue else None


def wanted_admission(view: WorkloadView) -> AdmissionInfo | None:
    nomination = view.status.nomination
    if not nomination or nomination.reason != "ScaleUp":
        return None
    wanted = read_admission(nomination.admission, {})
    return wanted if wanted.ask == view.request.digest else None


def stored_request(view: WorkloadView, request: ScaleUpRequest) -> OwnedObject | None:
    stored = view.config.owned.of(view.key, PROVISIONING_REQUESTS).get(request.name)
    return stored if stored and view.workload and stored.workload_uid == view.workload.uid else None


def _backing_off(state: ScaleUp | None, due: DueCheck) -> list[ScaleUpFailure]:
    return [failure for failure in state.failures if not due(parse_time(failure.retry_at))] if state else []


def flavors_backing_off(view: WorkloadView, due: DueCheck) -> tuple[tuple[str, ...], ...]:
    return tuple(sorted(failure.flavors for failure in _backing_off(view.status.scale_up, due)))


def quote(report: OwnedCondition) -> str:
    return ": ".join(filter(None, (report.reason, report.message)))[:LONGEST_QUOTE]


def _open(view: WorkloadView, changes: Changes, wanted: AdmissionInfo, settings: Autoscaling) -> None:
    attempts = _state(view, changes).attempts + 1
    request = ScaleUpRequest(
        name=f"{view.key.name}-scale-up-{attempts}",
        provisioning_class_name=settings.provisioning_class_name,
        flavors=wanted.flavors,
        spec_hash=_digest(wanted, settings),
        since=format_time(ceil(view.now)),
    )
    _record(view, changes, attempts=attempts, request=request)
    flavors = " + ".join(wanted.flavors)
    _event(changes, request, "Requested", f"asks for room for {wanted.count} Pods on flavor {flavors}")


def _watch(view: WorkloadView, changes: Changes, request: ScaleUpRequest, settings: Autoscaling) -> None:
    stored = stored_request(view, request)
    for condition, event in _ENDINGS.items():
        if stored and (report := stored.says(condition)):
            _fail(view, changes, request, event, f"reports {condition} ({quote(report)})")
            return
    if changes.due(parse_time(request.since) + parse_duration(settings.timeout)):
        _fail(view, changes, request, "TimedOut", f"brought no room within {settings.timeout}")


def _follow_run(view: WorkloadView, changes: Changes, admission: AdmissionInfo, request: ScaleUpRequest) -> None:
    stored = stored_request(view, request)
    if not request.run:
        if not _is_in_use(view, admission, request):
            _withdraw(view, changes, request, "the gang has found room without it")
            return
        _record(view, changes, request=request.model_copy(update={"run": view.status.generation}), failures=())
        _event(changes, request, "Used", f"has made room for run {view.status.generation}")
    if stored and (report := stored.says("CapacityRevoked")):
        words = f"reports CapacityRevoked ({quote(report)})"
        nodes = {node for assignment in admission.assignments for node, _ in assignment.places}
        message = f"ProvisioningRequest {request.name} {words}"
        changes.roll_back(StopCause.CAPACITY_REVOKED, "CapacityRevoked", message, nodes)
        _fail(view, changes, request, "Revoked", words)


def _is_in_use(view: WorkloadView, admission: AdmissionInfo, request: ScaleUpRequest) -> bool:
    """Nodes can turn up before the autoscaler says Provisioned, and some clouds take them back with the request."""
    if request.run:
        return request.run == view.status.generation
    stored = stored_request(view, request)
    if not stored or stored.says("Failed") or stored.says("CapacityRevoked"):
        return False
    if not set(request.flavors) <= set(admission.flavors):
        return False
    created = view.config.owned.nodes_created
    nodes = (node for assignment in admission.assignments for node, _ in assignment.places)
    return bool(stored.says("Provisioned")) or any(created.get(node, "") >= stored.created for node in nodes)


def _fail(view: WorkloadView, changes: Changes, request: ScaleUpRequest, event: str, words: str) -> None:
    failures, settings = _state(view, changes).failures, settings_of(view)
    count = 1 + sum(failure.count for failure in failures if failure.flavors == request.flavors)
    first = max(1.0, parse_duration(settings.backoff)) if settings else 1.0
    failure = ScaleUpFailure(
        flavors=request.flavors,
        count=count,
        message=f"ProvisioningRequest {request.name} {words}",
        retry_at=format_time(ceil(view.now + backoff(view, count, first, max(first, LONGEST_BACKOFF)))),
    )
    others = (other for other in failures if other.flavors != request.flavors)
    _record(view, changes, request=None, failures=(*others, failure)[-MAX_FAILURES:])
    _event(changes, request, event, words, warning=True)


def _withdraw(view: WorkloadView, changes: Changes, request: ScaleUpRequest, why: str) -> None:
    _record(view, changes, request=None)
    _event(changes, request, "Withdrawn", f"is withdrawn: {why}")


def _event(changes: Changes, request: ScaleUpRequest, event: str, words: str, *, warning: bool = False) -> None:
    changes.event(EVENT_PREFIX + event, f"ProvisioningRequest {request.name} {words}", warning=warning)


def _state(view: WorkloadView, changes: Changes) -> ScaleUp:
    return changes.status.get("scale_up") or view.status.scale_up or ScaleUp()


def _record(view: WorkloadView, changes: Changes, **fields: object) -> None:
    changes.update(scale_up=_state(view, changes).model_copy(update=fields))


def count_scale_ups(view: WorkloadView, events: Iterable[EventNote]) -> None:
    for event in events:
        if event.reason.startswith(EVENT_PREFIX):
            SCALE_UPS.labels(queue_label(view), event.reason.removeprefix(EVENT_PREFIX)).inc()


def _digest(wanted: AdmissionInfo, settings: Autoscaling) -> str:
    """A request cannot be edited, so a change in any of this needs a new one."""
    terms = wanted, settings.provisioning_class_name, sorted(settings.parameters.items())
    return blake2b(msgspec.json.encode(terms), digest_size=8).hexdigest()


def explain_wait(view: WorkloadView, waiting: Waiting, due: DueCheck) -> tuple[str, str] | None:
    """A reason to give in place of the scheduler's, and words to add. While nodes may yet come, it is not Rejected."""
    if not settings_of(view):
        return None
    failed = _backing_off(view.status.scale_up, due)
    failures = [f"{failure.message}, and is tried again at {failure.retry_at}" for failure in failed]
    if request := view.scale_up_request:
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
