"""The one snapshot that every decision is made on."""

from muster.core.catalog import Catalog
from muster.core.config import SchedulerConfig
from muster.core.foresight import Foresight
from muster.core.keeps import Keeps
from muster.core.ledger import Ledger
from muster.core.lines import PendingQueues
from muster.core.placement.fleet import NodeCache


class SchedulerState:
    def __init__(self, policy: SchedulerConfig) -> None:
        self.catalog = Catalog(policy)
        self.fleet = NodeCache()
        self.ledger = Ledger(self.catalog, self.fleet)
        self.keeps = Keeps(self.catalog, self.ledger)
        self.foresight = Foresight(self.catalog, self.ledger, self.keeps)
        self.lines = PendingQueues(self.catalog)
        self.now = 0.0
