"""The operator's scheduler when it keeps a journal: it passes each input and each decision to the JournalWriter."""

import hashlib
from collections.abc import Hashable
from importlib.metadata import version

from muster.api.wire import Key
from muster.journal.entries import FORMAT, CycleEntry, SegmentHeader, encode, identity
from muster.journal.writer import JournalSnapshot, JournalWriter
from muster.scheduler.changes import Change, ChangeKind, Configuration, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Decision, Explain


class RecordingScheduler(Scheduler):
    """Recording starts with the first cycle, so a standby writes nothing."""

    def __init__(self, policy: SchedulerConfig, writer: JournalWriter, actor: str) -> None:
        super().__init__(policy)
        self.writer, self.actor = writer, actor
        self.is_recording = False
        self._release = version("muster")
        self._in_force: dict[str, dict[Hashable, Change]] = {}
        self._quota_versions: dict[Hashable, str] = {}
        self._decided_under: dict[Key, str] = {}

    def apply(self, change: Change) -> None:
        super().apply(change)
        kind, name = identity(change)
        if kind != ChangeKind.WORKLOAD:  # The scheduler's own copy of those has its decisions in it.
            in_force = self._in_force.setdefault(kind, {})
            if isinstance(change, Gone):
                in_force.pop(name, None)
            elif in_force.get(name) == change:
                return
            else:
                in_force[name] = change
            if isinstance(change, Configuration) or kind in (ChangeKind.CLUSTER_QUEUE, ChangeKind.COHORT):
                self._quota_versions.clear()
        elif isinstance(change, Gone):
            self._decided_under.pop(change.key, None)
        if self.is_recording:
            self.writer.take(change)

    def decide(self, now: float) -> list[Decision]:
        if self.writer.wants_snapshot:
            self.start_segment(now)
        decisions = super().decide(now)
        commitments = tuple(decision for decision in decisions if not isinstance(decision, Explain))
        self.writer.take(CycleEntry(now, commitments))
        for commitment in commitments:
            queue = self.state.catalog.queue_of(self.workloads[commitment.key].local_queue_key)
            self._decided_under[commitment.key] = self.quota_version(queue.name) if queue else ""
        return decisions

    def start_segment(self, now: float) -> None:
        """Starts a segment, just before the cycle at `now`. Only references are copied here."""
        carry = self.carried_state(now)
        self.resume(carry)
        self._quota_versions.clear()  # They are by account, and the next cycle makes new ones.
        changes: list[list[Change]] = [list(in_force.values()) for in_force in self._in_force.values()]
        changes.append(list(self.workloads.values()))
        policy = self.state.catalog.policy
        header = SegmentHeader(FORMAT, now, self._release, self.actor, policy, first=not self.is_recording)
        self.writer.take(JournalSnapshot(header, changes, carry))
        self.is_recording = True

    def decided_under(self, key: Key) -> str:
        """The quota version of the last decision on a Workload. The quota may have changed before that was written."""
        return self._decided_under.get(key, "")

    def quota_version(self, queue: str) -> str:
        """A digest of every ClusterQueue and Cohort in the queue's tree."""
        catalog = self.state.catalog
        if not (account := catalog.accounts.get(queue)):
            return ""
        root = account.root
        if root not in self._quota_versions:
            queues = [catalog.queues.get(name) for name in catalog.accounts_beside(account)]
            names = sorted(name for name, other in catalog.cohort_accounts.items() if other.root is root)
            tree = encode([queues, [catalog.cohorts.get(name) for name in names]])
            self._quota_versions[root] = hashlib.sha256(tree).hexdigest()[:8]
        return self._quota_versions[root]
