"""The History section of `muster explain`. It comes from the journal, and so is there for a deleted job too."""

from pathlib import Path

import msgspec

from muster.api.duration import format_time
from muster.api.wire import BadInputError
from muster.journal.history import JobHistory, history, moment, words
from muster.reports.models import Explanation, JobPhase, Section, Summary


def with_history(report: Explanation, journal: Path) -> Explanation:
    """Trouble with the journal does not cost the rest of the explanation."""
    job = report.job
    try:
        section = _journal_section(history(journal, job.namespace, f"{job.kind}/{job.name}"))
    except BadInputError as error:
        section = Section(name="journal", title="History", lines=(str(error),))
    return report.model_copy(update={"sections": (*report.sections, section)})


def of_deleted_job(journal: Path, namespace: str, reference: str, now: float) -> Explanation | None:
    found = history(journal, namespace, reference)
    if not found.facts:
        return None
    last = found.facts[-1]
    job = next((entry.job for entry in reversed(found.facts) if entry.job), f"Workload/{last.workload.name}")
    kind, _, name = job.partition("/")
    summary = Summary(
        kind=kind,
        namespace=namespace,
        name=name,
        workload=last.workload.name,
        local_queue="",
        cluster_queue=last.queue or None,
        priority=0,
        state=JobPhase.DELETED,
        reason=JobPhase.DELETED,
        message="",
        since=None,
        place=None,
    )
    return Explanation(
        time=format_time(now), withheld=(), dry_run=False, job=summary, sections=(_journal_section(found),)
    )


def _journal_section(found: JobHistory) -> Section:
    lines = [words(entry) for entry in found.facts] or ["the journal holds nothing about it"]
    if found.flaws:
        lines.append(f"the journal is damaged, so do not rely on this: {found.flaws[0].place}: {found.flaws[0].cause}")
    entries = [
        {name: value for name, value in msgspec.to_builtins(entry).items() if name not in ("type", "at")}
        | {"workload": entry.workload.name, "time": moment(entry.at)}
        for entry in found.facts
    ]
    facts = {"entries": entries, "damaged": bool(found.flaws)}
    return Section(name="journal", title="History", lines=tuple(lines), facts=facts)
