"""Finds one job's facts in a journal, and puts them in words."""

from pathlib import Path
from typing import NamedTuple

from muster.api.duration import format_time
from muster.api.wire import Key
from muster.journal.entries import HistoryEntry
from muster.journal.reading import JournalFlaw, read

_FACT_OPENS = b'{"type":"Fact","workload":['
_LAST_TIME = 253402300799  # the end of the year 9999


class JobHistory(NamedTuple):
    facts: list[HistoryEntry]
    flaws: list[JournalFlaw]


def history(folder: Path, namespace: str, target: str) -> JobHistory:
    """`target` is NAME or KIND/NAME. Earlier jobs of that name are included."""
    kind, _, name = target.rpartition("/")
    kind = kind.lower().partition(".")[0].removesuffix("s")
    found, workloads = JobHistory([], []), set[Key]()
    for _, item in read(folder, only=_FACT_OPENS + f'"{namespace}",'.encode(errors="replace")):
        if isinstance(item, JournalFlaw) and not item.harmless:
            found.flaws.append(item)
        elif isinstance(item, HistoryEntry):
            job_kind, _, job = item.job.partition("/")
            names = {"workload": item.workload.name, job_kind.lower(): job}
            if name and (names.get(kind) == name if kind else name in names.values()):
                workloads.add(item.workload)
            # A Workload outlives its job for a moment, and then no longer knows its name.
            if item.workload in workloads:
                found.facts.append(item)
    return found


def moment(at: float) -> str:
    return format_time(at) if 0 <= at <= _LAST_TIME else str(at)


def words(fact: HistoryEntry) -> str:
    headline = f"{fact.what} {fact.check}".rstrip()
    if fact.reason and not fact.what.endswith(fact.reason):
        headline += f" ({fact.reason})"
    details = {
        "by": fact.actor,
        "run": str(fact.run or ""),
        "flavor": " + ".join(fact.flavors),
        "quota": f"{fact.queue}@{fact.quota_version}" if fact.quota_version else "",
        "check version": fact.check_version,
    }
    told = ", ".join(f"{name} {value}" for name, value in details.items() if value)
    return f"{moment(fact.at)} {headline}{': ' if fact.message else ''}{fact.message} [{told}]"
