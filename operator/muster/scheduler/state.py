"""The one snapshot that every decision is made on."""

from muster.scheduler.config import SchedulerConfig
from muster.scheduler.placement.fleet import NodeCache
from muster.scheduler.preemption.future_quota import Foresight
from muster.scheduler.preemption.nominations import Keeps
from muster.scheduler.queue.pending import PendingQueues
from muster.scheduler.quota.catalog import Catalog
from muster.scheduler.quota.ledger import Ledger


class SchedulerState:
    def __init__(self, policy: SchedulerConfig) -> None:
        self.catalog = Catalog(policy)
        self.fleet = NodeCache()
        self.ledger = Ledger(self.catalog, self.fleet)
        self.keeps = Keeps(self.catalog, self.ledger)
        self.foresight = Foresight(self.catalog, self.ledger, self.keeps)
        self.lines = PendingQueues(self.catalog)
        self.now = 0.0
