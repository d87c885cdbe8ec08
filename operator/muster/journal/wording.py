"""The lines that `muster replay` prints."""

from collections.abc import Iterator

from muster.api.duration import format_duration
from muster.journal.entries import encode
from muster.journal.history import moment
from muster.journal.replay import ReplayReport
from muster.journal.what_if import ReplayedWorkload, WhatIfReport, WhatIfTotals
from muster.scheduler.decisions import Commitment

MOST_SHOWN = 20


def report_lines(report: ReplayReport) -> Iterator[str]:
    for flaw in report.flaws[:MOST_SHOWN]:
        yield f"{'note' if flaw.harmless else 'damage'}: {flaw.place}: {flaw.cause}"
    for difference in report.differences[:MOST_SHOWN]:
        yield f"difference: {difference.place}, in the pass of {moment(difference.at)}"
        yield f"  recorded: {_decision(difference.recorded)}"
        yield f"  replayed: {_decision(difference.replayed)}"
    yield from _and_more(len(report.flaws[MOST_SHOWN:]) + len(report.differences[MOST_SHOWN:]))
    kinds = ", ".join(f"{count} {kind}" for kind, count in report.decisions.items())
    yield f"Segments: {report.segments}. Operator starts: {report.operator_starts}. Passes: {report.passes}."
    yield f"Decisions that came out the same: {kinds or 'none'}."
    if report.unchecked:
        yield f"Decisions that could not be checked: {report.unchecked}."
    if report.same:
        yield "No difference."
    else:
        releases = f" It was written by Muster {', '.join(report.releases)}." if report.releases else ""
        if report.differences and all(flaw.harmless for flaw in report.flaws):
            releases += " Its sums are whole. If another release wrote it, these are where today's rules differ."
        yield f"The journal {'does not replay the same' if report.differences else 'is damaged'}.{releases}"


def comparison_lines(comparison: WhatIfReport) -> Iterator[str]:
    for changed in comparison.changed[:MOST_SHOWN]:
        yield changed.workload
        yield f"  as configured: {_outcome(changed.configured)}"
        yield f"  as proposed:   {_outcome(changed.proposed)}"
    yield from _and_more(len(comparison.changed[MOST_SHOWN:]))
    yield f"As configured: {_totals(comparison.configured)}"
    yield f"As proposed:   {_totals(comparison.proposed)}"
    yield f"Workloads that would fare differently: {len(comparison.changed)}."


def _and_more(count: int) -> list[str]:
    return [f"and {count} more; -o json shows all"] if count else []


def _decision(decision: Commitment | None) -> str:
    return encode(decision).decode() if decision else "nothing"


def _outcome(outcome: ReplayedWorkload) -> str:
    if outcome.waited is None:
        return f"not admitted: {outcome.reason}" if outcome.reason else "not admitted"
    flavors = f" on {' + '.join(outcome.flavors)}" if outcome.flavors else ""
    preempted = f", preemptions {outcome.preemptions}" if outcome.preemptions else ""
    return f"admitted after {format_duration(round(outcome.waited))}{flavors}, Pods {outcome.pods}{preempted}"


def _totals(totals: WhatIfTotals) -> str:
    wait = "" if totals.mean_wait is None else f", mean wait {format_duration(round(totals.mean_wait))}"
    return f"admitted {totals.admitted}, not admitted {totals.not_admitted}, preemptions {totals.preemptions}{wait}"
