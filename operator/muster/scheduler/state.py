"""Everything that a scheduling cycle reads: configuration, nodes, usage, nominations and waiting Workloads."""

from itertools import filterfalse

from muster.scheduler.config import SchedulerConfig
from muster.scheduler.placement.node_cache import NodeCache
from muster.scheduler.preemption.nominations import Nominations
from muster.scheduler.preemption.what_if import FutureQuota
from muster.scheduler.queue.pending import PendingQueues
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.ledger import Ledger
from muster.scheduler.quota.runs import Holding
from muster.scheduler.quota.tree import QuotaAccount


class SchedulerState:
    def __init__(self, policy: SchedulerConfig) -> None:
        self.catalog = Catalog(policy)
        self.node_cache = NodeCache()
        self.ledger = Ledger(self.catalog, self.node_cache)
        self.nominations = Nominations(self.catalog, self.ledger)
        self.future_quota = FutureQuota(self.catalog, self.ledger, self.nominations)
        self.pending = PendingQueues(self.catalog)
        self.now = 0.0

    def owed_in(self, root: QuotaAccount) -> list[Holding]:
        """What the first waiters of a tree's StrictFIFO queues need of their queues' own quota. It is not lent."""
        queues, owed = self.catalog.accounts_beside(root), []
        for name in sorted(self.pending.first_in_line.keys() & queues.keys()):
            if charge := next(filterfalse(queues[name].borrows, self.pending.first_in_line[name]), None):
                owed.append(Holding(name, charge, ()))
        return owed
