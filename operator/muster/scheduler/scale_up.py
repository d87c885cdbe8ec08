"""Which nodes to ask an autoscaler for, when a Workload has quota but fits on no nodes.

The answer is a nomination without places. It reserves the quota, so no more is asked for than could be admitted.
"""

from collections.abc import Sequence
from dataclasses import replace

from muster.scheduler.candidate import Candidate
from muster.scheduler.preemption.nominations import Nominee
from muster.scheduler.reasons import RoomKept
from muster.scheduler.search import Search
from muster.scheduler.workloads import NominationInfo, WorkloadInfo


def scale_up(search: Search) -> NominationInfo | RoomKept | None:
    """What it has asked for already, or else the best flavor with quota for the whole gang, or for its least."""
    current = search.waiter.nomination
    asked = search.nominated(current) if current and current.scale_up else None
    if asked and asked.may_scale_up and _has_quota(asked, [n for n in _others(asked) if _goes_before(n, asked.waiter)]):
        return current
    blocker = None
    for counts in dict.fromkeys((search.sizes[0], search.sizes[-1])):
        for candidate in search.candidates(counts):
            if not candidate.may_scale_up or not candidate.account.admits(candidate.charge):
                continue
            if _has_quota(candidate, others := _others(candidate)):
                return NominationInfo(candidate.admission([()] * len(counts)), preempting=False, scale_up=True)
            blocker = blocker or candidate.quota_blocked_by(others)
    return blocker


def _others(candidate: Candidate) -> list[Nominee]:
    """An overdue waiter's nomination counts only against those whom it binds."""
    binding = {nominee.waiter.key for nominee in candidate.nominees_against()}
    nominees = (nominee for nominee in candidate.state.nominations.all() if nominee.waiter.key != candidate.waiter.key)
    return [nominee for nominee in nominees if nominee.nomination.scale_up or nominee.waiter.key in binding]


def _goes_before(nominee: Nominee, waiter: WorkloadInfo) -> bool:
    """When quota shrinks, the requests that are last in the queue are withdrawn."""
    is_ahead = nominee.waiter.priority_order < waiter.priority_order
    return nominee.nomination.preempting or (nominee.nomination.scale_up and is_ahead)


def _has_quota(candidate: Candidate, nominees: Sequence[Nominee]) -> bool:
    with candidate.state.ledger.assuming(plus=[replace(nominee.holding, occupants=()) for nominee in nominees]):
        return candidate.account.admits(candidate.charge)
