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
from muster.cache.companions import OwnedCondition, OwnedObject
from muster.cache.eviction import backoff, roll_back
from muster.cache.view import Case
from muster.kube.writes import EventNote
from muster.parse.admissions import read_admission
from muster.scheduler.workloads import AdmissionInfo

EVENT_PREFIX = "ScaleUp"
LONGEST_BACKOFF = 1800.0
LONGEST_QUOTE = 300  # of the autoscaler's own words
# The conditions that end a request before its gang has started, with what Muster calls them.
_ENDINGS = {"Failed": "Failed", "CapacityRevoked": "Revoked", "BookingExpired": "Expired"}


def follow_scale_up(case: Case) -> None:
    if not case.status.scale_up and not case.status.nomination:
        return
    wanted, settings, request = wanted_admission(case), settings_of(case), open_request(case)
    # A basic run may ask for its other Pods, until it has nodes from a request.
    if case.admission and (not wanted or (request and _is_in_use(case, case.admission, request))):
        _follow_run(case, case.admission)
        return
    if request and request.run:
        _record(case, request=None)
    elif request and not (wanted and settings and request.spec_hash == _digest(wanted, settings)):
        _close(case, request, "Withdrawn", "is withdrawn: it no longer matches what the Workload may have")
    elif request and settings:
        _watch(case, request, settings)
    if wanted and settings and not open_request(case) and wanted.flavors not in resting_flavors(case):
        _open(case, wanted, settings)


def settings_of(case: Case) -> Autoscaling | None:
    queue = case.cluster_queue
    return queue.spec.autoscaling if queue else None


def wanted_admission(case: Case) -> AdmissionInfo | None:
    nomination = case.status.nomination
    if not nomination or nomination.reason != "ScaleUp":
        return None
    wanted = read_admission(nomination.admission, {})
    return wanted if wanted.ask == case.ask.digest else None


def open_request(case: Case) -> ScaleUpRequest | None:
    return case.status.scale_up.request if case.status.scale_up else None


def stored_request(case: Case, request: ScaleUpRequest) -> OwnedObject | None:
    stored = case.directory.companions.of(case.key, PROVISIONING_REQUESTS).get(request.name)
    return stored if stored and case.workload and stored.workload_uid == case.workload.uid else None


def resting(case: Case) -> list[ScaleUpFailure]:
    """The failures whose back-off has not run out."""
    failures = case.status.scale_up.failures if case.status.scale_up else ()
    return [failure for failure in failures if not case.due(parse_time(failure.retry_at))]


def resting_flavors(case: Case) -> tuple[tuple[str, ...], ...]:
    return tuple(sorted(failure.flavors for failure in resting(case))) if case.status.scale_up else ()


def quote(report: OwnedCondition) -> str:
    return ": ".join(filter(None, (report.reason, report.message)))[:LONGEST_QUOTE]


def _open(case: Case, wanted: AdmissionInfo, settings: Autoscaling) -> None:
    attempts = (case.status.scale_up.attempts if case.status.scale_up else 0) + 1
    request = ScaleUpRequest(
        name=f"{case.key.name}-scale-up-{attempts}",
        provisioning_class_name=settings.provisioning_class_name,
        flavors=wanted.flavors,
        spec_hash=_digest(wanted, settings),
        since=format_time(ceil(case.now)),
    )
    _record(case, attempts=attempts, request=request)
    _note(case, request, "Requested", f"asks for room for {wanted.count} Pods on flavor {' + '.join(wanted.flavors)}")


def _watch(case: Case, request: ScaleUpRequest, settings: Autoscaling) -> None:
    stored = stored_request(case, request)
    for condition, event in _ENDINGS.items():
        if stored and (report := stored.says(condition)):
            _fail(case, request, event, f"reports {condition} ({quote(report)})")
            return
    if case.due(parse_time(request.since) + parse_duration(settings.timeout)):
        _fail(case, request, "TimedOut", f"brought no room within {settings.timeout}")


def _follow_run(case: Case, admission: AdmissionInfo) -> None:
    request = open_request(case)
    if not request:
        return
    stored = stored_request(case, request)
    if not request.run:
        if not _is_in_use(case, admission, request):
            _close(case, request, "Withdrawn", "is withdrawn: the gang has found room without it")
            return
        _record(case, request=request.model_copy(update={"run": case.status.generation}), failures=())
        _note(case, request, "Used", f"has made room for run {case.status.generation}")
    if stored and (report := stored.says("CapacityRevoked")):
        words = f"reports CapacityRevoked ({quote(report)})"
        nodes = {node for assignment in admission.assignments for node, _ in assignment.places}
        roll_back(case, "CapacityRevoked", f"ProvisioningRequest {request.name} {words}", nodes)
        _fail(case, request, "Revoked", words)


def _is_in_use(case: Case, admission: AdmissionInfo, request: ScaleUpRequest) -> bool:
    """Nodes can turn up before the autoscaler says Provisioned, and some clouds take them back with the request."""
    if request.run:
        return request.run == case.status.generation
    stored = stored_request(case, request)
    if not stored or stored.says("Failed") or stored.says("CapacityRevoked"):
        return False
    if not set(request.flavors) <= set(admission.flavors):
        return False
    created = case.directory.companions.nodes_created
    nodes = (node for assignment in admission.assignments for node, _ in assignment.places)
    return bool(stored.says("Provisioned")) or any(created.get(node, "") >= stored.created for node in nodes)


def _fail(case: Case, request: ScaleUpRequest, event: str, words: str) -> None:
    assert case.status.scale_up
    failures, settings = case.status.scale_up.failures, settings_of(case)
    count = 1 + sum(failure.count for failure in failures if failure.flavors == request.flavors)
    first = max(1.0, parse_duration(settings.backoff)) if settings else 1.0
    failure = ScaleUpFailure(
        flavors=request.flavors,
        count=count,
        message=f"ProvisioningRequest {request.name} {words}",
        retry_at=format_time(ceil(case.now + backoff(case, count, first, max(first, LONGEST_BACKOFF)))),
    )
    others = (other for other in failures if other.flavors != request.flavors)
    _record(case, request=None, failures=(*others, failure)[-MAX_FAILURES:])
    _note(case, request, event, words, warning=True)


def _close(case: Case, request: ScaleUpRequest, event: str, words: str) -> None:
    _record(case, request=None)
    _note(case, request, event, words)


def _note(case: Case, request: ScaleUpRequest, event: str, words: str, *, warning: bool = False) -> None:
    case.notes.append(EventNote(EVENT_PREFIX + event, f"ProvisioningRequest {request.name} {words}", warning))


def _record(case: Case, **fields: object) -> None:
    case.update(scale_up=(case.status.scale_up or ScaleUp()).model_copy(update=fields))


def _digest(wanted: AdmissionInfo, settings: Autoscaling) -> str:
    """A request cannot be edited, so a change in any of this needs a new one."""
    terms = wanted, settings.provisioning_class_name, sorted(settings.parameters.items())
    return blake2b(msgspec.json.encode(terms), digest_size=8).hexdigest()
