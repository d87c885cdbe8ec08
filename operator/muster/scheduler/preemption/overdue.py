"""Which room to keep for a waiter that is overdue.

If the runs in its way have declared their run times, it is the room that comes free first, and short runs may
use it meanwhile. If not, quota is kept first, then the nodes closest to being free. Those may hold a run that
never ends, so the set of nodes doubles with each `reserveAfter` that passes.
"""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import AbstractContextManager
from math import ceil, inf
from operator import attrgetter

import numpy as np

from muster.scheduler.candidate import Candidate, Plan
from muster.scheduler.preemption.nominations import Keep
from muster.scheduler.preemption.whatif import WhatIf
from muster.scheduler.workloads import NominationInfo

MOST_DOUBLINGS = 13


def reserve(bids: Sequence[Candidate], reserve_after: float) -> NominationInfo | None:
    """None if it would not fit even with every run gone: keeping room would then only waste it."""
    best: tuple[float, Candidate, NominationInfo] | None = None
    for bid in bids:
        if found := _first_fit(bid, before=best[0] if best else None):
            best = found[0], bid, found[1]
    if not best:
        return None
    start, bid, nomination = best
    if start < inf:
        return NominationInfo(nomination.admission, preempting=False, start_by=float(ceil(start)))
    return _without_a_date(bid, reserve_after)


def _first_fit(bid: Candidate, before: float | None) -> tuple[float, NominationInfo] | None:
    """When enough runs will have ended, and the plan for then."""
    ledger, keeps = bid.state.ledger, bid.keeps_against()
    queues = bid.state.catalog.accounts_beside(bid.account)
    in_tree = (run for queue in queues for run in ledger.runs_by_queue.get(queue, {}).values())
    meters = bid.charge.keys()
    runs = [run for run in in_tree if not meters.isdisjoint(run.holding.charge)]
    kept = [keep.holding for keep in keeps if not meters.isdisjoint(keep.holding.charge)]
    runs.sort(key=attrgetter("ends", "key"))
    ledger.shifts += len(runs) // 4
    with ledger.supposing_quota(bid.account.root, plus=kept), WhatIf(ledger) as what_if:
        start = -inf
        for run in runs:
            if bid.account.admits(bid.charge):
                break
            what_if.take([run.holding.quota])
            start = run.ends
        if not bid.account.admits(bid.charge) or (before is not None and max(start, bid.state.now) >= before):
            return None
        found = _first_room(bid, keeps, start)
    if not found or (before is not None and max(found[0], bid.state.now) >= before):
        return None
    return max(found[0], bid.state.now), NominationInfo(bid.admission(found[1]), preempting=False)


def _first_room(bid: Candidate, keeps: Sequence[Keep], earliest: float) -> tuple[float, Plan] | None:
    """Runs that end at the same time end together."""
    ledger, fleet, kept = bid.state.ledger, bid.state.fleet, bid.state.keeps.room
    is_exact = kept.is_exact_for(bid.requests) and ledger.running_room.is_exact_for(bid.requests)
    kept_load = kept.add_to({}, 1, kept.rows_of(keep.waiter.key for keep in keeps))
    (ends,) = ledger.running_room.marks
    times: list[float] = [earliest, *np.unique(ends[ends > earliest]).tolist()]

    def at(time: float) -> AbstractContextManager[None]:
        ledger.shifts += len(ledger.runs) // 256
        if is_exact:
            load = {resource: amounts.copy() for resource, amounts in kept_load.items()}
            return fleet.bearing(ledger.running_room.add_to(load, -1, ends <= time))
        ended = [run.holding.room for run in ledger.runs.values() if run.ends <= time]
        return ledger.supposing(without=ended, plus=[keep.holding.room for keep in keeps])

    def fits(time: float) -> bool:
        with at(time):
            return bid.fits()

    index = 0 if fits(earliest) else bisect_left(times, True, 1, key=fits)
    if index == len(times):
        return None
    with at(times[index]):
        plan = bid.place()
    return (times[index], plan) if isinstance(plan, tuple) else None


def _without_a_date(bid: Candidate, reserve_after: float) -> NominationInfo:
    plan = None
    if bid.account.admits(bid.charge):
        overdue = int((bid.state.now - bid.waiter.submitted) / max(reserve_after, 1.0)) - 1
        spare = (2 ** min(max(overdue, 0), MOST_DOUBLINGS) - 1) * sum(bid.counts)
        plan = bid.state.fleet.nearest(bid.requests, spare)
    return NominationInfo(bid.admission(plan or [()] * len(bid.counts)), preempting=False)
