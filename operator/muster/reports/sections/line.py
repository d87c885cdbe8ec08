"""The job's place in line. Jobs of other namespaces are counted, never named."""

from muster.api.wire import Key
from muster.reports.inquiry import ExplainInput
from muster.reports.models import JobPhase, Section
from muster.reports.summary import job_name
from muster.reports.text import counted

MOST_NAMED = 5


def section(inquiry: ExplainInput) -> Section | None:
    snapshot, summary = inquiry.snapshot, inquiry.summary
    if not snapshot.outlook:
        return _within_namespace(inquiry) if summary.state in (JobPhase.WAITING, JobPhase.UNKNOWN) else None
    if not summary.place or not summary.cluster_queue:
        return None
    line = snapshot.outlook.lines[summary.cluster_queue]
    ahead = line[: summary.place - 1]
    own = [key for key in ahead if key.namespace == summary.namespace]
    named = [job_name(snapshot.cases[key]) for key in own[:MOST_NAMED]]
    lines = [f"place {summary.place} of {len(line)} in ClusterQueue {summary.cluster_queue}"]
    if ahead:
        more, others = len(own) - len(named), len(ahead) - len(own)
        told = [
            *named,
            f"{more} more here" if more else "",
            f"{counted(others, 'job')} of other namespaces" * bool(others),
        ]
        lines.append(f"behind {', '.join(filter(None, told))}")
    if inquiry.case.status.nomination:
        lines.append("room that comes free is kept for it")
    facts = {"place": summary.place, "length": len(line), "aheadInNamespace": len(own)}
    return Section(name="line", title="In line", lines=tuple(lines), facts=facts)


def _within_namespace(inquiry: ExplainInput) -> Section | None:
    summary = inquiry.summary
    local = inquiry.snapshot.cache.directory.local_queues.get(Key(summary.namespace, summary.local_queue))
    if not local:
        return None
    pending, admitted = local.status.pending_workloads, local.status.admitted_workloads
    lines = [f"LocalQueue {summary.local_queue} has {pending} pending and {admitted} admitted"]
    if inquiry.case.status.nomination:
        lines.append("room that comes free is kept for it")
    return Section(name="line", title="In line", lines=tuple(lines), facts={"pendingInLocalQueue": pending})
