"""The DRA controller: follows a canary's rollback, and records which devices a run and each of its Pods received.

`claims.py` writes the ResourceClaims, and `policy_reconciler.py` a DevicePolicy's status.
"""

from collections import Counter
from itertools import groupby, islice

from muster.api import labels
from muster.api.device_policy import CanaryPhase
from muster.api.device_tier import MAX_RECORDED_POOLS, ReceivedDevices
from muster.api.duration import format_time
from muster.api.resources import PODS
from muster.api.wire import Json, Key
from muster.cache.changes import Changes, StopCause
from muster.cache.member_claims import device_fault, devices_of, tier_of
from muster.cache.view import WorkloadView
from muster.kube.writes import EventNote, Step, Verb, Write
from muster.parse.failures import DEVICE_FAILED

CANARY_ROLLED_BACK = "CanaryRolledBack"


def supervise(view: WorkloadView) -> Changes:
    """Evicts a converted job when its canary is rolled back. Its next run goes back to the device plugin."""
    changes, cohort = Changes(view), view.request.cohort
    if not cohort or not cohort.is_converted or not (known := view.devices.policies.by_name.get(cohort.policy)):
        return changes
    canary, report = known.stored.spec.canary, known.stored.status.canary
    revision = known.revision.origin.revision
    if canary and report and report.revision == revision and report.phase is CanaryPhase.ROLLED_BACK:
        is_bound = any(m.generation == view.status.generation and m.is_bound for m in view.members)
        if canary.rollback.bound_jobs == "Stop" or not is_bound:
            message = f"DevicePolicy {cohort.policy} was rolled back: {report.message}"
            changes.evict(StopCause.CANARY_ROLLBACK, CANARY_ROLLED_BACK, message)
    return changes


def write_pod_conditions(view: WorkloadView) -> Step | None:
    """Tells each bound Pod which devices it has, and when one of them fails."""
    if not view.admission or not any(each.tier for each in view.admission.assignments) or not view.may_run:
        return None
    writes, notes = [], []
    for member in view.members:
        tier = tier_of(view, member) if member.generation == view.status.generation else None
        if not tier or not member.is_active or not member.is_bound or not (devices := devices_of(view, member)):
            continue
        models, failure = Counter(map(view.devices.model, devices)), device_fault(view, member)
        if not failure and "" in models:
            continue
        received = ", ".join(f"{count} x {model}" for model, count in sorted(models.items()))
        message = f"it has device {failure}" if failure else f"{received}, in tier {tier.name}"
        if message == member.device_message:
            continue
        condition = {
            "type": labels.DEVICES_CONDITION,
            "status": str(not failure),
            "reason": DEVICE_FAILED.code if failure else "Allocated",
            "message": message,
            "lastTransitionTime": format_time(view.now),
        }
        metadata: Json = {"uid": member.uid}
        if "" not in models:
            metadata["annotations"] = {labels.DEVICE_MODEL: ", ".join(sorted(models))}
        body = {"metadata": metadata, "status": {"conditions": [condition]}}
        writes.append(Write(Verb.STRATEGIC, PODS, member.key, body, status=True))
        if failure:
            words = f"Pod {member.key.name} goes on with device {failure}"
            notes.append(EventNote(DEVICE_FAILED.code, words, warning=True))
    return Step(tuple(writes), tuple(notes), lazy=True) if writes else None


def explain(view: WorkloadView) -> Changes:
    """Records the devices once for a gang that starts, and again when a new member gets others."""
    changes, stored = Changes(view), view.status.admission
    if not stored or not any(part.tier for part in stored.pod_set_assignments) or not view.may_run:
        return changes
    members = [m for m in view.members if m.generation == view.status.generation and m.is_active and m.node]
    keys = {Key(view.key.namespace, claim.name) for member in members for claim in member.claims}
    if not all(member.is_bound for member in members) or not keys <= view.claims.allocations.keys():
        return changes
    devices = sorted({device for key in keys for device in view.claims.allocations[key].devices})
    received = tuple(
        ReceivedDevices(driver=driver, pool=pool, names=tuple(name for _, _, name in group))
        for (driver, pool), group in islice(groupby(devices, key=lambda device: device[:2]), MAX_RECORDED_POOLS)
    )
    known = {(each.driver, each.pool, name) for each in stored.devices for name in each.names}
    if any((each.driver, each.pool, name) not in known for each in received for name in each.names):
        changes.update(admission=stored.model_copy(update={"devices": received}))
    return changes
