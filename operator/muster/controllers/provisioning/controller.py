"""Keeps `status.scaleUp`: which request is open, and which flavors have failed. `requests` then writes it out.

The name is on record before the request exists, so a restart never makes a second one.
"""

from hashlib import blake2b
from math import ceil

import msgspec

from muster.api.cluster_queue import Autoscaling
from muster.api.duration import format_time, parse_duration, parse_time
from muster.api.resources import PROVISIONING_REQUESTS
from muster.api.workload import MAX_FAILURES, ScaleUp, ScaleUpFailure, ScaleUpRequest
from muster.cache.changes import backoff, roll_back
from muster.cache.owned_objects import FOR_SCALE_UP, OwnedCondition, OwnedObject
from muster.cache.view import WorkloadView
from muster.kube.writes import EventNote
from muster.parse.admissions import read_admission
from muster.scheduler.reasons import AwaitingScaleUp, NodesShort, NodesTooSmall, Waiting
from muster.scheduler.workloads import AdmissionInfo

EVENT_PREFIX = "ScaleUp"
LONGEST_BACKOFF = 1800.0
LONGEST_QUOTE = 300  # of the autoscaler's own words
# The conditions that end a request before its gang has started, with what Muster calls them.
_ENDINGS = {"Failed": "Failed", "CapacityRevoked": "Revoked", "BookingExpired": "Expired"}


def follow_scale_up(view: WorkloadView) -> None:
    if not view.status.scale_up and not view.status.nomination:
        return
    wanted, settings, request = wanted_admission(view), settings_of(view), open_request(view)
    # A basic run may ask for its other Pods, until it has nodes from a request.
    if view.admission and (not wanted or (request and _is_in_use(view, view.admission, request))):
        _follow_run(view, view.admission)
        return
    if request and request.run:
        _record(view, request=None)
    elif request and not (wanted and settings and request.spec_hash == _digest(wanted, settings)):
        _close(view, request, "Withdrawn", "is withdrawn: it no longer matches what the Workload may have")
    elif request and settings:
        _watch(view, request, settings)
    if wanted and settings and not open_request(view) and wanted.flavors not in resting_flavors(view):
        _open(view, wanted, settings)


def settings_of(view: WorkloadView) -> Autoscaling | None:
    queue = view.cluster_queue
    return queue.spec.autoscaling if queue else None


def wanted_admission(view: WorkloadView) -> AdmissionInfo | None:
    nomination = view.status.nomination
    if not nomination or nomination.reason != "ScaleUp":
        return None
    wanted = read_admission(nomination.admission, {})
    return wanted if wanted.ask == view.request.digest else None


def open_request(view: WorkloadView) -> ScaleUpRequest | None:
    return view.status.scale_up.request if view.status.scale_up else None


def stored_request(view: WorkloadView, request: ScaleUpRequest) -> OwnedObject | None:
    stored = view.config.owned.of(view.key, PROVISIONING_REQUESTS).get(request.name)
    return stored if stored and view.workload and stored.workload_uid == view.workload.uid else None


def resting(view: WorkloadView) -> list[ScaleUpFailure]:
    """The failures whose back-off has not run out."""
    failures = view.status.scale_up.failures if view.status.scale_up else ()
    return [failure for failure in failures if not view.due(parse_time(failure.retry_at))]


def resting_flavors(view: WorkloadView) -> tuple[tuple[str, ...], ...]:
    return tuple(sorted(failure.flavors for failure in resting(view))) if view.status.scale_up else ()


def quote(report: OwnedCondition) -> str:
    return ": ".join(filter(None, (report.reason, report.message)))[:LONGEST_QUOTE]


def _open(view: WorkloadView, wanted: AdmissionInfo, settings: Autoscaling) -> None:
    attempts = (view.status.scale_up.attempts if view.status.scale_up else 0) + 1
    request = ScaleUpRequest(
        name=f"{view.key.name}-scale-up-{attempts}",
        provisioning_class_name=settings.provisioning_class_name,
        flavors=wanted.flavors,
        spec_hash=_digest(wanted, settings),
        since=format_time(ceil(view.now)),
    )
    _record(view, attempts=attempts, request=request)
    _note(view, request, "Requested", f"asks for room for {wanted.count} Pods on flavor {' + '.join(wanted.flavors)}")


def _watch(view: WorkloadView, request: ScaleUpRequest, settings: Autoscaling) -> None:
    stored = stored_request(view, request)
    for condition, event in _ENDINGS.items():
        if stored and (report := stored.says(condition)):
            _fail(view, request, event, f"reports {condition} ({quote(report)})")
            return
    if view.due(parse_time(request.since) + parse_duration(settings.timeout)):
        _fail(view, request, "TimedOut", f"brought no room within {settings.timeout}")


def _follow_run(view: WorkloadView, admission: AdmissionInfo) -> None:
    request = open_request(view)
    if not request:
        return
    stored = stored_request(view, request)
    if not request.run:
        if not _is_in_use(view, admission, request):
            _close(view, request, "Withdrawn", "is withdrawn: the gang has found room without it")
            return
        _record(view, request=request.model_copy(update={"run": view.status.generation}), failures=())
        _note(view, request, "Used", f"has made room for run {view.status.generation}")
    if stored and (report := stored.says("CapacityRevoked")):
        words = f"reports CapacityRevoked ({quote(report)})"
        nodes = {node for assignment in admission.assignments for node, _ in assignment.places}
        roll_back(view, "CapacityRevoked", f"ProvisioningRequest {request.name} {words}", nodes)
        _fail(view, request, "Revoked", words)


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


def _fail(view: WorkloadView, request: ScaleUpRequest, event: str, words: str) -> None:
    assert view.status.scale_up
    failures, settings = view.status.scale_up.failures, settings_of(view)
    count = 1 + sum(failure.count for failure in failures if failure.flavors == request.flavors)
    first = max(1.0, parse_duration(settings.backoff)) if settings else 1.0
    failure = ScaleUpFailure(
        flavors=request.flavors,
        count=count,
        message=f"ProvisioningRequest {request.name} {words}",
        retry_at=format_time(ceil(view.now + backoff(view, count, first, max(first, LONGEST_BACKOFF)))),
    )
    others = (other for other in failures if other.flavors != request.flavors)
    _record(view, request=None, failures=(*others, failure)[-MAX_FAILURES:])
    _note(view, request, event, words, warning=True)


def _close(view: WorkloadView, request: ScaleUpRequest, event: str, words: str) -> None:
    _record(view, request=None)
    _note(view, request, event, words)


def _note(view: WorkloadView, request: ScaleUpRequest, event: str, words: str, *, warning: bool = False) -> None:
    view.notes.append(EventNote(EVENT_PREFIX + event, f"ProvisioningRequest {request.name} {words}", warning))


def _record(view: WorkloadView, **fields: object) -> None:
    view.update(scale_up=(view.status.scale_up or ScaleUp()).model_copy(update=fields))


def _digest(wanted: AdmissionInfo, settings: Autoscaling) -> str:
    """A request cannot be edited, so a change in any of this needs a new one."""
    terms = wanted, settings.provisioning_class_name, sorted(settings.parameters.items())
    return blake2b(msgspec.json.encode(terms), digest_size=8).hexdigest()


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
