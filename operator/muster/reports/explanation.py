"""`muster explain`: a summary, then each section that has something to say.

A new section is a file in `sections/` with a function from Inquiry to Section, and an entry in SECTIONS.
It must work without `snapshot.outlook`, and name no object of another namespace.
"""

from collections.abc import Callable

from muster.api.duration import format_time
from muster.cache.view import Case
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Explanation, Section
from muster.reports.sections import (
    blockers,
    checks,
    devices,
    grant,
    history,
    kubelet,
    line,
    memory,
    nodes,
    remedies,
    request,
    start,
)
from muster.reports.snapshot import Snapshot
from muster.reports.summary import summarise

SECTIONS: tuple[Callable[[ExplainInput], Section | None], ...] = (
    request.section,
    grant.section,
    kubelet.section,
    nodes.section,
    devices.section,
    line.section,
    blockers.section,
    remedies.section,
    start.section,
    checks.section,
    memory.section,
    history.section,
)


def explanation(snapshot: Snapshot, case: Case, *, dry_run: bool = False) -> Explanation:
    inquiry = ExplainInput(snapshot, case, summarise(snapshot, case), dry_run)
    return Explanation(
        time=format_time(snapshot.now),
        withheld=tuple(map(str, snapshot.withheld)),
        dry_run=dry_run,
        job=inquiry.summary,
        sections=tuple(section for write in SECTIONS if (section := write(inquiry)) and section.lines),
    )
