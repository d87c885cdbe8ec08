"""When a waiter would start: the scheduler is run ahead in virtual time, with runs ending when they said they would."""

import time
from dataclasses import dataclass
from math import inf

from msgspec.structs import replace

from muster.api.wire import Key
from muster.scheduler.changes import ChangeKind, Gone
from muster.scheduler.cycle import Scheduler
from muster.scheduler.decisions import Admit
from muster.scheduler.quota.runs import Run

PATIENCE_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Forecast:
    """Without a `start`, it still waits when every declared run has ended, or the line is `too_long` to follow."""

    start: float | None = None
    too_long: bool = False


def forecast(scheduler: Scheduler, key: Key, now: float, patience: float = PATIENCE_SECONDS) -> Forecast:
    """Uses the scheduler up. Nothing else arrives, and a run that declares no time never ends."""
    runs, give_up = scheduler.state.ledger.runs, time.monotonic() + patience
    while True:
        for decision in scheduler.decide(now):
            if isinstance(decision, Admit):
                if decision.key == key:
                    return Forecast(now)
                scheduler.apply(replace(scheduler.workloads[decision.key], released=True, started=True))
        ends = {run: _end(run) for run in runs.values()}
        if (first := min(ends.values(), default=inf)) == inf:
            return Forecast()
        if time.monotonic() > give_up:
            return Forecast(too_long=True)
        now = max(now, min(first, scheduler.next_alarm() or inf))
        for run in [run for run, end in ends.items() if end <= now]:
            _stop(scheduler, run)


def _end(run: Run) -> float:
    workload = run.workload
    if not workload or workload.evicting:
        return -inf
    return inf if workload.run_time is None else workload.admitted_at + workload.run_time


def _stop(scheduler: Scheduler, run: Run) -> None:
    for uid in list(run.pods):
        scheduler.apply(Gone(ChangeKind.POD, Key("", uid)))
    if run.workload and run.workload.evicting:
        scheduler.apply(replace(run.workload, admission=None, evicting=False, released=False, started=False))
    elif run.workload:
        scheduler.apply(Gone(ChangeKind.WORKLOAD, run.key))
