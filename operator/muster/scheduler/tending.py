"""Which runs are looked after in a pass, and in what order. `upkeep` decides for each."""

from collections.abc import Callable

from muster.api.wire import Key
from muster.scheduler.config import PreemptionScope
from muster.scheduler.decisions import Commitment, Nominate
from muster.scheduler.quota.runs import Run
from muster.scheduler.state import SchedulerState
from muster.scheduler.upkeep import Upkeep


class Tending:
    """`act` applies a decision to the state at once."""

    def __init__(self, state: SchedulerState, act: Callable[[Commitment], None]) -> None:
        self._state, self._lines, self._act = state, state.lines, act
        self.untended: set[Key] = set()
        self.may_grow: set[Key] = set()
        self._wanting: set[Key] = set()  # lack places or members
        self._held_back: set[Key] = set()  # from growing, for the sake of waiters

    def begin_pass(self) -> None:
        self.may_grow |= self._held_back

    def retry_wanting(self) -> None:
        self.untended |= self._wanting

    def mend(self) -> None:
        """The newest run gives way first where several have lost room on one node."""
        runs, suspects = self._state.ledger.runs, self._state.ledger.take_suspects()
        keys, self.untended = self.untended | suspects, set()
        self._wanting -= keys
        self.may_grow -= keys
        self._held_back -= keys
        for run in sorted((runs[key] for key in keys if key in runs), key=_newest_first):
            if not (upkeep := Upkeep.of(self._state, run)):
                continue
            if run.workload and run.workload.nomination and run.key not in self._lines.waiters:
                self._act(Nominate(run.key, None))
            lost = upkeep.lost_places() if run.key in suspects else {}
            upkeep = self._after(run, upkeep, upkeep.stop() or upkeep.trim(lost))
            if upkeep and (upkeep := self._after(run, upkeep, upkeep.repair(lost))) and upkeep.is_wanting:
                self._wanting.add(run.key)
                self.may_grow.add(run.key)

    def _after(self, run: Run, upkeep: Upkeep, decision: Commitment | None) -> Upkeep | None:
        if not decision:
            return upkeep
        self._act(decision)
        return Upkeep.of(self._state, run)

    def grow(self) -> None:
        """Waiters have had their turn. Runs that must still let some go first are asked again in the next pass."""
        keys, self.may_grow = self.may_grow, set()
        self._held_back -= keys
        runs = self._state.ledger.runs
        workloads = (workload for key in keys if (workload := runs[key].workload))
        for workload in sorted(workloads, key=lambda w: (-w.priority, w.submitted, w.key)):
            run = runs[workload.key]
            upkeep = Upkeep.of(self._state, run)
            queue = self._state.catalog.queues.get(run.holding.queue)
            if not upkeep or not queue:
                continue
            blocked, contested = queue.strict and self._lines.has_waiters(queue.name), self._is_contested(queue.name)
            if blocked or contested:
                self._held_back.add(run.key)
            if not blocked and (decision := upkeep.grow(may_borrow=not contested)):
                self._act(decision)

    def _is_contested(self, name: str) -> bool:
        """Whether borrowing more could get a run evicted by a waiter, perhaps the very one that it has displaced."""
        catalog = self._state.catalog
        others = (catalog.queues[other] for other in catalog.queues_beside(catalog.accounts[name]) if other != name)
        return any(
            other.preemption.reclaim is not PreemptionScope.NEVER and self._lines.has_waiters(other.name)
            for other in others
        )


def _newest_first(run: Run) -> tuple[float, Key]:
    return -run.workload.admitted_at if run.workload else 0.0, run.key
