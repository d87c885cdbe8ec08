"""Ends rings of fair-share preemptions, in which several Workloads evict each other in turn for ever.

Each such eviction is fair when it is made. But in a tree of cohorts, and with several resources, others can undo what
made it so. A Workload that has evicted in another queue, and was then preempted itself, has therefore had its turn:
from then on it takes back only its queue's own quota.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.reasons import Preempted, PreemptionReason
from muster.scheduler.workloads import WorkloadInfo


class Turns:
    def __init__(self, stored: Iterable[tuple[Key, bool]] = ()) -> None:
        self.is_over = dict(stored)  # by Workload that has evicted in another queue

    def note(self, victim: Key, cause: Preempted) -> None:
        if cause.grounds is not PreemptionReason.IN_QUEUE:
            self.is_over.setdefault(cause.by, False)
        if victim in self.is_over:
            self.is_over[victim] = True

    def marked(self, waiter: WorkloadInfo) -> WorkloadInfo:
        return replace(waiter, has_had_turn=True) if self.is_over.get(waiter.key) else waiter
