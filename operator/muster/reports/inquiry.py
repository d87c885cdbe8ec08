"""What each section of an explanation is given."""

from dataclasses import dataclass

from muster.cache.view import Case
from muster.reports.models import Summary
from muster.reports.snapshot import Snapshot
from muster.scheduler.reasons import Waiting


@dataclass(frozen=True, slots=True)
class ExplainInput:
    snapshot: Snapshot
    case: Case
    summary: Summary
    dry_run: bool = False

    @property
    def waiting(self) -> Waiting | None:
        """The scheduler's reason, if the whole cluster could be read."""
        outlook = self.snapshot.outlook
        return outlook.scheduler.waiting(self.case.key) if outlook else None
