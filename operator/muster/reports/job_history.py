"""The History section of `muster explain`. It comes from the journal, and so is there for a deleted job too."""

from pathlib import Path

import msgspec

from muster.api.wire import BadInputError
from muster.cache.job_names import JobName, parse_job_name
from muster.journal.history import JobHistory, history, moment, words
from muster.reports.explanation import without_workload
from muster.reports.models import Explanation, JobPhase, Section
from muster.reports.references import Reference
from muster.reports.snapshot import ClusterSnapshot


def with_history(report: Explanation, journal: Path) -> Explanation:
    """Trouble with the journal does not cost the rest of the explanation."""
    job = report.job
    try:
        section = _journal_section(history(journal, job.namespace, f"{job.kind}/{job.name}"))
    except BadInputError as error:
        section = Section(name="journal", title="History", lines=(str(error),))
    return report.model_copy(update={"sections": (*report.sections, section)})


def of_deleted_job(journal: Path, snapshot: ClusterSnapshot, namespace: str, asked: Reference) -> Explanation | None:
    found = history(journal, namespace, "/".join(asked))
    if not found.facts:
        return None
    last = found.facts[-1]
    jobs = (parse_job_name(entry.job) for entry in reversed(found.facts) if entry.job)
    job, stored = next(jobs, JobName("Workload", last.workload.name)), {"cluster_queue": last.queue or None}
    if job.of and asked.matches(job.of):
        job = job.of
    else:
        stored["workload"] = last.workload.name
    report = without_workload(snapshot, namespace, job, JobPhase.DELETED, JobPhase.DELETED)
    sections = (_journal_section(found),)
    return report.model_copy(update={"job": report.job.model_copy(update=stored), "withheld": (), "sections": sections})


def _journal_section(found: JobHistory) -> Section:
    lines = [words(entry, found.replicas.get(entry.workload, "")) for entry in found.facts]
    lines = lines or ["the journal holds nothing about it"]
    if found.flaws:
        lines.append(f"the journal is damaged, so do not rely on this: {found.flaws[0].place}: {found.flaws[0].cause}")
    entries = [
        {name: value for name, value in msgspec.to_builtins(entry).items() if name not in ("type", "at")}
        | {"workload": entry.workload.name, "time": moment(entry.at)}
        for entry in found.facts
    ]
    facts = {"entries": entries, "damaged": bool(found.flaws)}
    return Section(name="journal", title="History", lines=tuple(lines), facts=facts)
