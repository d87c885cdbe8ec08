"""Which nodes to ask an autoscaler for, when a waiter has quota and no room.

The answer is a nomination without places. It keeps the quota, so waiters never ask for more than could be admitted.
"""

from collections.abc import Sequence
from dataclasses import replace

from muster.scheduler.candidate import Candidate
from muster.scheduler.preemption.nominations import Keep
from muster.scheduler.quota.flavor_assignment import Counts
from muster.scheduler.reasons import RoomKept
from muster.scheduler.search import Search
from muster.scheduler.workloads import NominationInfo, WorkloadInfo


def scale_up(waiter: WorkloadInfo, search: Search, sizes: Sequence[Counts]) -> NominationInfo | RoomKept | None:
    """What it has asked for already, or else the best flavor with quota for the whole gang, or for its least."""
    held = waiter.nomination
    if held and held.scale_up:
        counts = tuple(assignment.count for assignment in held.admission.assignments)
        bid = next((bid for bid in search.bids(counts) if bid.is_nominated), None) if counts in sizes else None
        if bid and bid.may_scale_up and _has_quota(bid, [k for k in _others(bid) if _goes_before(k, waiter)]):
            return held
    kept = None
    for counts in dict.fromkeys((sizes[0], sizes[-1])):
        for bid in search.bids(counts):
            if not bid.may_scale_up or not bid.account.admits(bid.charge):
                continue
            if _has_quota(bid, others := _others(bid)):
                return NominationInfo(bid.admission([()] * len(counts)), preempting=False, scale_up=True)
            kept = kept or bid.quota_kept(others)
    return kept


def _others(bid: Candidate) -> list[Keep]:
    """An overdue waiter's keep counts only against those who would have to leave it alone."""
    binding = {keep.waiter.key for keep in bid.keeps_against()}
    keeps = (keep for keep in bid.state.keeps.all() if keep.waiter.key != bid.waiter.key)
    return [keep for keep in keeps if keep.nomination.scale_up or keep.waiter.key in binding]


def _goes_before(keep: Keep, waiter: WorkloadInfo) -> bool:
    """When quota shrinks, the requests that are last in line are withdrawn."""
    other = keep.waiter
    is_ahead = (-other.priority, other.submitted, other.key) < (-waiter.priority, waiter.submitted, waiter.key)
    return keep.nomination.preempting or (keep.nomination.scale_up and is_ahead)


def _has_quota(bid: Candidate, keeps: Sequence[Keep]) -> bool:
    with bid.state.ledger.supposing(plus=[replace(keep.holding, occupants=()) for keep in keeps]):
        return bid.account.admits(bid.charge)
