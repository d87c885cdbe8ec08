"""Whether a job may evict others: only if its Pods will be accepted and can start. `admission.dry_runs` asks."""

from contextlib import suppress

from muster.api.conditions import find
from muster.api.duration import parse_time
from muster.api.resources import WORKLOADS
from muster.api.wire import BadInputError, Json
from muster.api.workload import Is
from muster.cache.view import Case, DryRun
from muster.controllers.podgroup.members import Members
from muster.controllers.podgroup.timeouts import BIND_TIMEOUT, CONTROLLER_SLOW
from muster.kube.writes import Step, Verb, Write, step
from muster.parse.pods import read_template, shape_of
from muster.parse.surroundings import Surroundings
from muster.scheduler.placement.values import TaintInfo, tolerates
from muster.scheduler.reasons import AwaitingDryRun, NamespaceQuotaShort, Waiting

PODS_REFUSED = "PodsRefused"
JOB_BACKOFF = 600.0  # the longest that the Job controller waits, after failures, before it makes Pods
GOOD_SECONDS = 10.0  # for which a dry run is ground for evicting
SHORTEST_GAP, LONGEST_GAP = 5.0, 300.0  # between the dry runs of a job that may not preempt


def may_preempt(case: Case) -> bool:
    templates = (pod_set.template for pod_set in case.ask.spec.pod_sets if pod_set.template)
    # Another controller's gate can be lifted only once the Pods exist, which is after the victims have gone.
    if any(each.is_gated or not case.directory.may_preempt(each.priority_class) for each in templates):
        return False
    return not case.is_(Is.PREEMPTION_BLOCKED)


def existing_pods(case: Case) -> int:
    """Beyond what its start needs, a basic job preempts only for Pods that exist and that only Muster holds."""
    return sum(m.is_active and not m.other_gates for m in case.members) if case.admission else 0


def why_not_preempting(case: Case) -> list[str]:
    block = find(case.status.conditions, Is.PREEMPTION_BLOCKED)
    return [f"it preempts nobody, because {block.message}"] if block and block.status == "True" else []


def fresh_dry_run(case: Case) -> DryRun | None:
    dry_run = _dry_run(case)
    return dry_run if dry_run and not dry_run.refusal and not case.due(dry_run.at + GOOD_SECONDS) else None


def takes_dry_runs(case: Case) -> bool:
    """Plain Pods have been accepted already."""
    return bool(case.owner and not case.owner.own_group and not case.is_over)


def awaits_tolerations(case: Case) -> bool:
    """Whether nodes are tainted with a resource that it asks for. Some API servers add the toleration, as GKE's do."""
    if not case.taint_keys or not takes_dry_runs(case) or _dry_run(case) or not (queue := case.cluster_queue):
        return False
    names = (flavor.name for group in queue.spec.resource_groups for flavor in group.flavors)
    flavors = [flavor for name in names if (flavor := case.directory.flavors.get(name))]
    return any(
        resource in case.taint_keys
        and not tolerates(pod_set.shape.tolerations, TaintInfo(resource))
        and not all(any(each.key == resource for each in flavor.spec.tolerations) for flavor in flavors)
        for pod_set in case.ask.pod_sets
        for resource, _ in pod_set.shape.demand
    )


def wants_dry_run(case: Case, waiting: Waiting | None) -> bool:
    if not case.workload or case.workload.source != case.ask.source or not takes_dry_runs(case) or case.ask.fault:
        return False
    dry_run = _dry_run(case)
    is_blocked = case.is_(Is.PREEMPTION_BLOCKED) and not case.admission
    if is_blocked or (dry_run and not dry_run.is_whole and waiting and waiting.rejected):
        since = case.since(Is.PREEMPTION_BLOCKED if is_blocked else Is.REJECTED) or case.now
        gap = min(max(SHORTEST_GAP, (case.now - since) / 4), LONGEST_GAP)
        return not dry_run or case.due(dry_run.at + gap)
    if waiting and isinstance(waiting.blockers[0], AwaitingDryRun | NamespaceQuotaShort):
        return not dry_run or case.due(dry_run.at + GOOD_SECONDS)
    return not dry_run and (bool(waiting and waiting.rejected) or awaits_tolerations(case))


def adopt_real_templates(case: Case, specs: dict[str, Json], surroundings: Surroundings) -> Step | None:
    """The Workload then asks for the Pods as they will be. What real Pods have taught it is better still."""
    assert case.workload
    block = find(case.status.conditions, Is.PREEMPTION_BLOCKED)
    if case.workload.observed_in_run or (block and block.status == "True" and block.reason != PODS_REFUSED):
        return None  # Such a block would take the change for an edit by the job's owner.
    operations: list[Json] = []
    for index, pod_set in enumerate(case.workload.spec.pod_sets):
        with suppress(BadInputError):
            if pod_set.template and (spec := specs.get(pod_set.name)):
                real, written = (
                    (each.is_gated, shape_of(each, case.key.namespace, pod_set.labels, surroundings))
                    for each in (read_template({"spec": spec}), pod_set.template)
                )
                if real != written:
                    operations.append({"op": "replace", "path": f"/spec/podSets/{index}/template/spec", "value": spec})
    guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": case.workload.version}
    return step(Write(Verb.JSON, WORKLOADS, case.key, {"operations": [guard, *operations]})) if operations else None


def review_block(case: Case) -> None:
    """Blocks preemption while the Pods are refused, and lifts any block once its cause has changed."""
    assert case.workload
    dry_run, block = _dry_run(case), find(case.status.conditions, Is.PREEMPTION_BLOCKED)
    if dry_run and dry_run.refusal and not case.admission:
        case.set(Is.PREEMPTION_BLOCKED, True, PODS_REFUSED, f"the API server refuses its Pods: {dry_run.refusal}")
    elif block and block.status == "True":
        if block.reason == PODS_REFUSED:
            has_changed = bool(dry_run)
        else:
            case.memory.blocked_under = case.memory.blocked_under or (dry_run.limits if dry_run else b"")
            has_changed = (
                block.observed_generation != case.workload.spec_generation
                or bool(case.owner and case.owner.is_paused)
                or (block.reason == CONTROLLER_SLOW and case.due(parse_time(block.last_transition_time) + JOB_BACKOFF))
                or bool(dry_run and dry_run.limits != case.memory.blocked_under)
            )
        if has_changed or (case.may_run and Members(case).is_running):
            case.unset(Is.PREEMPTION_BLOCKED, "CauseChanged")
            if block.reason != PODS_REFUSED:
                case.memory.dry_run = None  # Its templates were not adopted.


def proven_refusal(case: Case) -> str:
    """Why it stays out of line. A dry run alone is no proof: a job's controller may add to the template."""
    block, evicted = (find(case.status.conditions, type) for type in (Is.PREEMPTION_BLOCKED, Is.EVICTED))
    is_refused = block and block.status == "True" and block.reason == PODS_REFUSED
    return block.message if block and is_refused and evicted and evicted.reason == BIND_TIMEOUT else ""


def _dry_run(case: Case) -> DryRun | None:
    dry_run = case.memory.dry_run
    return dry_run if dry_run and dry_run.source == case.ask.source else None
