"""Sums up the replicas of a Deployment or a LeaderWorkerSet, each of which is a Workload of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from muster.api.duration import format_time
from muster.api.quantity import format_amount
from muster.api.resources import DEPLOYMENTS, PODS
from muster.api.wire import BadInputError, Key
from muster.cache.job_names import JobName
from muster.cache.notices import why_rollout_waits
from muster.integrations.deployment import Deployment
from muster.integrations.leaderworkerset import LeaderWorkerSet
from muster.reports.explanation import explanation, sections_of, without_workload
from muster.reports.models import Explanation, JobPhase, Section
from muster.reports.references import RESOURCE_OF
from muster.reports.snapshot import ClusterSnapshot
from muster.reports.summary import ExplainInput, nearest_to_starting, summarise
from muster.reports.text import counted

MOST_REPLICAS_SHOWN = MOST_REASONS_SHOWN = 5
_OF_EACH_RUN = ("kubelet", "nodes", "checks", "memory")


class Stage(StrEnum):
    RUNNING = "running"
    STARTING = "starting"
    WAITING = "waiting"
    STOPPING = "stopping"


def explain_job(snapshot: ClusterSnapshot, namespace: str, name: JobName, *, dry_run: bool = False) -> Explanation:
    """A StatefulSet is one Workload, but has two while it moves to another queue."""
    here = {key: each for key, each in snapshot.names.items() if key.namespace == namespace}
    own = [snapshot.views[key] for key, each in here.items() if each[:2] == name[:2]]
    own = [view for view in own if not view.is_abandoned] or own[:1]
    if len(own) == 1:
        return explanation(snapshot, own[0], dry_run=dry_run)
    if PODS in snapshot.unread and not dry_run:
        raise BadInputError(f"{name.kind} {name.name}: its replicas are Pods, and you may not list those")
    views = own or [snapshot.views[key] for key, each in here.items() if each.of == name]
    present = (view for view in views if not view.is_over or view.has_live_members)
    replicas = [ExplainInput(snapshot, view, summarise(snapshot, view), dry_run) for view in present]
    replicas.sort(key=lambda replica: nearest_to_starting(replica.summary))
    return _sum_up(snapshot, Key(namespace, name.name), name, replicas, dry_run)


def _sum_up(
    snapshot: ClusterSnapshot, key: Key, name: JobName, replicas: Sequence[ExplainInput], dry_run: bool
) -> Explanation:
    stages = {stage: [replica for replica in replicas if _stage(replica) is stage] for stage in Stage}
    resource = RESOURCE_OF.get(name.kind)
    owner = snapshot.cache.plain.owners.get((resource, key)) if resource else None
    wanted = owner.replicas if isinstance(owner, Deployment | LeaderWorkerSet) else None
    missing = max(0, (wanted or 0) - len(replicas))
    advice = f"`kubectl describe {name.reference}` says why its controller has made no queued Pod"
    if not replicas:
        message = f"it has no replica: {advice}" if missing else "it has no replica"
        state = JobPhase.UNKNOWN if dry_run else JobPhase.HELD
        return without_workload(snapshot, key.namespace, name, state, "NoReplicas", message, dry_run=dry_run)

    alike: dict[object, list[ExplainInput]] = {}  # The figures in a stored reason may lag, so words cannot tell.
    for each in stages[Stage.WAITING]:
        summary = each.summary
        alike.setdefault((summary.local_queue, summary.state, summary.reason, each.view.request.digest), []).append(
            each
        )
    asks = {(each.summary.local_queue, each.summary.priority, each.view.request.digest): each for each in replicas}
    requests = _merged(section for each in asks.values() for section in sections_of(each, "request"))
    lines = [] if dry_run else [_stage_words(stage, own) for stage, own in stages.items() if own]
    lines += [f"{missing} missing: {advice}"] if missing else []
    lines += [f"spec.replicas is {wanted}"] if wanted is not None and wanted < len(replicas) else []
    facts = {"desired": wanted} | {stage.value: len(own) for stage, own in stages.items()}
    rollout = why_rollout_waits(snapshot.cache, key) if resource is DEPLOYMENTS else ""
    first = next(filter(None, (stages[stage] for stage in (Stage.WAITING, Stage.STARTING, Stage.RUNNING))), replicas)[0]
    sections = (
        *(request.model_copy(update={"title": "Each asks for"}) for request in requests),
        Section(name="replicas", title="Replicas", lines=tuple(lines), facts=facts),
        Section(name="rollout", title="Rollout", lines=tuple(rollout.split(". ")[:2]) if rollout else ()),
        *sections_of(first, "line"),
        *_why_they_wait(list(alike.values())),
        *sections_of(first, "start"),
        *_merged(section for each in replicas for section in sections_of(each, *_OF_EACH_RUN)),
    )
    own = {"kind": name.kind, "name": name.name, "reference": name.reference, "replica_of": None, "workload": None}
    return Explanation(
        time=format_time(snapshot.now),
        withheld=tuple(map(str, snapshot.withheld)),
        dry_run=dry_run,
        job=first.summary.model_copy(update=own | {"message": _headline(stages, dry_run)}),
        replicas=tuple(replica.summary for replica in replicas),
        sections=tuple(section for section in sections if section.lines),
    )


def _stage(replica: ExplainInput) -> Stage:
    view, state = replica.view, replica.summary.state
    if state in (JobPhase.EVICTING, JobPhase.FINISHED):
        return Stage.STOPPING
    if state not in (JobPhase.ADMITTED, JobPhase.ADMISSIBLE):
        return Stage.WAITING
    running = sum(member.is_active and member.phase == "Running" for member in view.members)
    return Stage.RUNNING if running >= sum(each.count for each in view.request.spec.pod_sets) else Stage.STARTING


def _headline(stages: dict[Stage, list[ExplainInput]], dry_run: bool) -> str:
    total, waiting = counted(sum(map(len, stages.values())), "replica"), stages[Stage.WAITING]
    if not dry_run:
        return f"{total}: {', '.join(f'{len(own)} {stage}' for stage, own in stages.items() if own)}"
    if waiting and waiting[0].summary.state is JobPhase.UNKNOWN:
        return f"{total}: it is valid, and you may not read enough to foretell more"
    return f"{total}: {len(stages[Stage.STARTING])} would be admitted now, and {len(waiting)} would not"


def _stage_words(stage: Stage, replicas: Sequence[ExplainInput]) -> str:
    named = []
    for replica in replicas[:MOST_REPLICAS_SHOWN]:
        admission = replica.view.admission
        nodes = dict.fromkeys(node for part in admission.assignments for node, _ in part.places) if admission else {}
        where = counted(len(nodes), "node") if len(nodes) > 2 else " and ".join(nodes)
        named.append(replica.summary.reference + (f" on {where}" if nodes else ""))
    hidden = len(replicas) - len(named)
    return f"{len(replicas)} {stage}: {', '.join(named)}" + (f" and {hidden} more" if hidden else "")


def _why_they_wait(alike: Sequence[Sequence[ExplainInput]]) -> Iterator[Section]:
    """The first replica with each reason speaks for the others."""
    shown = [own for own in alike if own[0].summary.state is not JobPhase.UNKNOWN][:MOST_REASONS_SHOWN]
    lines, blockers = [], []
    for own in shown:
        summary = own[0].summary
        lines.append(f"{counted(len(own), 'replica')}: {summary.message}")
        blockers.append({"reason": summary.reason, "message": summary.message, "replicas": len(own)})
    yield Section(name="blockers", title="Blocked by", lines=tuple(lines), facts={"blockers": blockers})
    remedies = [line for own in shown for section in sections_of(own[0], "remedies") for line in section.lines]
    waiting = [each for own in shown for each in own if each.summary.state is JobPhase.WAITING]
    if len(waiting) > 1 and (together := _together(waiting)):
        remedies.append(f"that is for the next replica; the {len(waiting)} that wait need {together} in all")
    yield Section(name="remedies", title="Would help", lines=tuple(dict.fromkeys(remedies)))


def _together(replicas: Iterable[ExplainInput]) -> str:
    total = Counter[str]()
    for pod_set in (pod_set for replica in replicas for pod_set in replica.view.request.pod_sets):
        total.update({resource: amount * pod_set.count for resource, amount in pod_set.shape.demand})
    return ", ".join(f"{format_amount(resource, amount)} {resource}" for resource, amount in total.items())


def _merged(sections: Iterable[Section]) -> Iterable[Section]:
    """One section of each name, with each line once. Its facts are those of the first replica that has it."""
    by_name: dict[str, Section] = {}
    for section in sections:
        known = by_name.get(section.name, section)
        lines = tuple(dict.fromkeys((*known.lines, *section.lines)))
        by_name[section.name] = known.model_copy(update={"lines": lines})
    return by_name.values()
