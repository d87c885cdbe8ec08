"""What each section of an explanation is given."""

from dataclasses import dataclass

from muster.core.reasons import Waiting
from muster.insight.reports import Summary
from muster.insight.snapshot import Snapshot
from muster.records.case import Case


@dataclass(frozen=True, slots=True)
class ExplainInput:
    snapshot: Snapshot
    case: Case
    summary: Summary
    dry_run: bool = False

    @property
    def waiting(self) -> Waiting | None:
        """The core's reason, if the whole cluster could be read."""
        outlook = self.snapshot.outlook
        return outlook.engine.waiting(self.case.key) if outlook else None
