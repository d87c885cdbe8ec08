"""What the job asks for."""

from muster.api.duration import format_duration
from muster.api.quantity import format_amount
from muster.reports.inquiry import ExplainInput
from muster.reports.models import Section
from muster.reports.text import counted


def section(inquiry: ExplainInput) -> Section:
    ask, summary = inquiry.case.ask, inquiry.summary
    lines, pod_sets = [], []
    for pod_set, spec in zip(ask.pod_sets, ask.spec.pod_sets, strict=True):
        each = {resource: format_amount(resource, amount) for resource, amount in pod_set.shape.demand}
        words = f"{spec.name}: " if len(ask.pod_sets) > 1 else ""
        words += counted(spec.count, "Pod")
        words += f" (at least {spec.min_count})" if spec.min_count < spec.count else ""
        words += f", each with {', '.join(f'{amount} {name}' for name, amount in each.items())}" if each else ""
        words += f", within one {spec.spanning.required}" if spec.spanning.required else ""
        lines.append(words)
        pod_sets.append({"name": spec.name, "count": spec.count, "minCount": spec.min_count, "perPod": each})
    words = f"queue {summary.local_queue}"
    words += f" (ClusterQueue {summary.cluster_queue})" if summary.cluster_queue else ""
    words += f", priority {summary.priority}"
    words += f", for at most {format_duration(ask.spec.max_seconds)}" if ask.spec.max_seconds else ""
    facts = {"podSets": pod_sets, "maximumExecutionTimeSeconds": ask.spec.max_seconds}
    return Section(name="request", title="Asks for", lines=(*lines, words), facts=facts)
