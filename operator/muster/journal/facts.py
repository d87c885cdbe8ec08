"""A Workload's history is the difference between each stored status and the next."""

from collections.abc import Iterator
from typing import NamedTuple

from muster.api.conditions import Condition, find, is_true
from muster.api.workload import Admission, Is, WorkloadStatus

# A checker or a controller may write far more.
LONGEST_MESSAGE = 1024


class Happening(NamedTuple):
    """`actor` is empty for the operator."""

    what: str
    reason: str = ""
    message: str = ""
    actor: str = ""
    check: str = ""
    check_version: str = ""


def happenings(before: WorkloadStatus, after: WorkloadStatus) -> Iterator[Happening]:
    """Causes come before their effects, as far as one write shows an order."""
    told = {
        verdict.check: (verdict.version, verdict.state, verdict.reason, verdict.actor) for verdict in before.verdicts
    }
    for verdict in after.verdicts:
        if told.get(verdict.check) != (verdict.version, verdict.state, verdict.reason, verdict.actor):
            what = f"Check{verdict.state}"
            yield Happening(what, verdict.reason, verdict.message, verdict.actor, verdict.check, verdict.version)
    if after.nomination and after.nomination != before.nomination:
        yield Happening("RoomKept", after.nomination.reason)
    elif before.nomination and not after.nomination and not after.admission:
        yield Happening("RoomReleased")
    if before.admission and after.admission and _plan(before.admission) != _plan(after.admission):
        count = sum(assignment.count or 0 for assignment in after.admission.pod_set_assignments)
        yield Happening("Replanned", message=f"the plan is now for {count} {'Pod' if count == 1 else 'Pods'}")
    for condition in sorted(after.conditions, key=_order):
        earlier = find(before.conditions, condition.type)
        if earlier and (earlier.status, earlier.reason) == (condition.status, condition.reason):
            continue
        if condition.status == "True":
            yield Happening(condition.type, condition.reason, condition.message)
        elif condition.type == Is.QUOTA_RESERVED and not is_true(after.conditions, Is.FINISHED):
            yield Happening("QuotaReturned" if before.admission else "Waiting", condition.reason, condition.message)


def _plan(admission: Admission) -> Admission:
    return admission.model_copy(update={"devices": ()})


_ORDER = (Is.DEACTIVATION_TARGET, Is.PREEMPTED, Is.EVICTED, Is.QUOTA_RESERVED, Is.ADMITTED)


def _order(condition: Condition) -> int:
    return _ORDER.index(Is(condition.type)) if condition.type in _ORDER else len(_ORDER)
