"""Which nodes to ask an autoscaler for, when a waiter has quota and no room.

The answer is a nomination without places. It keeps the quota, so waiters never ask for more than could be admitted.
"""

from collections.abc import Sequence
from dataclasses import replace

from muster.scheduler.candidate import Candidate
from muster.scheduler.preemption.nominations import Nominee
from muster.scheduler.quota.flavor_assignment import Counts
from muster.scheduler.reasons import RoomKept
from muster.scheduler.search import Search
from muster.scheduler.workloads import NominationInfo, WorkloadInfo


def scale_up(waiter: WorkloadInfo, search: Search, sizes: Sequence[Counts]) -> NominationInfo | RoomKept | None:
    """What it has asked for already, or else the best flavor with quota for the whole gang, or for its least."""
    held = waiter.nomination
    if held and held.scale_up:
        counts = tuple(assignment.count for assignment in held.admission.assignments)
        candidate = (
            next((candidate for candidate in search.candidates(counts) if candidate.is_nominated), None)
            if counts in sizes
            else None
        )
        if (
            candidate
            and candidate.may_scale_up
            and _has_quota(candidate, [k for k in _others(candidate) if _goes_before(k, waiter)])
        ):
            return held
    kept = None
    for counts in dict.fromkeys((sizes[0], sizes[-1])):
        for candidate in search.candidates(counts):
            if not candidate.may_scale_up or not candidate.account.admits(candidate.charge):
                continue
            if _has_quota(candidate, others := _others(candidate)):
                return NominationInfo(candidate.admission([()] * len(counts)), preempting=False, scale_up=True)
            kept = kept or candidate.quota_kept(others)
    return kept


def _others(candidate: Candidate) -> list[Nominee]:
    """An overdue waiter's keep counts only against those who would have to leave it alone."""
    binding = {nominee.waiter.key for nominee in candidate.nominees_against()}
    nominees = (nominee for nominee in candidate.state.nominations.all() if nominee.waiter.key != candidate.waiter.key)
    return [nominee for nominee in nominees if nominee.nomination.scale_up or nominee.waiter.key in binding]


def _goes_before(nominee: Nominee, waiter: WorkloadInfo) -> bool:
    """When quota shrinks, the requests that are last in line are withdrawn."""
    other = nominee.waiter
    is_ahead = (-other.priority, other.submitted, other.key) < (-waiter.priority, waiter.submitted, waiter.key)
    return nominee.nomination.preempting or (nominee.nomination.scale_up and is_ahead)


def _has_quota(candidate: Candidate, nominees: Sequence[Nominee]) -> bool:
    with candidate.state.ledger.assuming(plus=[replace(nominee.holding, occupants=()) for nominee in nominees]):
        return candidate.account.admits(candidate.charge)
