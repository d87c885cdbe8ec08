"""Reads one job's history from a journal, and formats each entry as a line of text."""

from pathlib import Path
from typing import NamedTuple

from muster.api.duration import format_time
from muster.api.wire import Key
from muster.cache.job_names import parse_job_name
from muster.journal.entries import HistoryEntry
from muster.journal.reading import JournalFlaw, read

_ENTRY_PREFIX = b'{"type":"Fact","workload":['
_LAST_TIME = 253402300799  # the end of the year 9999


class JobHistory(NamedTuple):
    facts: list[HistoryEntry]
    flaws: list[JournalFlaw]
    replicas: dict[Key, str]  # the name of each Workload that is a replica of the job


def history(folder: Path, namespace: str, target: str) -> JobHistory:
    """`target` is NAME or KIND/NAME. Its replicas, and earlier jobs of that name, are included."""
    kind, _, name = target.rpartition("/")
    kind = kind.lower().partition(".")[0].removesuffix("s")
    found, workloads = JobHistory([], [], {}), set[Key]()

    def is_target(its_kind: str, its_name: str) -> bool:
        return bool(name) and its_name == name and kind in ("", its_kind.lower())

    for _, item in read(folder, only=_ENTRY_PREFIX + f'"{namespace}",'.encode(errors="replace")):
        if isinstance(item, JournalFlaw) and not item.harmless:
            found.flaws.append(item)
        elif isinstance(item, HistoryEntry):
            job = parse_job_name(item.job)
            if job.of and is_target(job.of.kind, job.of.name):
                found.replicas[item.workload] = job.name
            if item.workload in found.replicas or is_target(*job[:2]) or is_target("Workload", item.workload.name):
                workloads.add(item.workload)
            # A Workload outlives its job for a moment, and then no longer knows its name.
            if item.workload in workloads:
                found.facts.append(item)
    return found


def moment(at: float) -> str:
    return format_time(at) if 0 <= at <= _LAST_TIME else str(at)


def words(entry: HistoryEntry, replica: str = "") -> str:
    headline = f"{replica} {entry.what} {entry.check}".strip()
    if entry.reason and not entry.what.endswith(entry.reason):
        headline += f" ({entry.reason})"
    details = {
        "by": entry.actor,
        "run": str(entry.run or ""),
        "flavor": " + ".join(entry.flavors),
        "quota": f"{entry.queue}@{entry.quota_version}" if entry.quota_version else "",
        "check version": entry.check_version,
    }
    listed = ", ".join(f"{name} {value}" for name, value in details.items() if value)
    return f"{moment(entry.at)} {headline}{': ' if entry.message else ''}{entry.message} [{listed}]"
