"""Works out the status of a ClusterQueue, a LocalQueue or a Cohort."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from muster.api.conditions import Condition, Status, with_condition
from muster.api.duration import format_time
from muster.api.model import Metadata
from muster.api.quantity import amount, format_amount
from muster.api.queues import (
    AdmissionFairSharingStatus,
    ClusterQueueStatus,
    CohortStatus,
    FairSharingStatus,
    FlavorUsage,
    LocalQueueFairSharingStatus,
    LocalQueueStatus,
    ResourceUsage,
)
from muster.api.resources import CLUSTER_QUEUES, COHORTS, Resource
from muster.api.wire import Key
from muster.cache.config_store import ConfigStore
from muster.cache.counts import PENDING, WorkloadCounts, WorkloadState
from muster.cache.owned_objects import FOR_SCALE_UP
from muster.kube.writes import EventNote, Step, replace_status
from muster.scheduler.config import QueueStop
from muster.scheduler.cycle import Scheduler
from muster.scheduler.quota.tree import Charge, QuotaAccount
from muster.scheduler.reasons import QueueStopped

ACTIVE = "Active"
CAN_SCALE_UP = "CanScaleUp"
_MAX_SHARE = 2**53


class QueueKey(NamedTuple):
    """A queue or cohort. To the work queue they are all one namespace, and so take one turn."""

    resource: Resource
    key: Key


class QueueSources(NamedTuple):
    """What the statuses are worked out from."""

    scheduler: Scheduler
    config: ConfigStore
    counts: WorkloadCounts


def status_step(sources: QueueSources, queue_key: QueueKey, now: float) -> Step | None:
    """It is lazy unless the object has become usable or unusable."""
    config_store, name = sources.config, queue_key.key.name
    if queue_key.resource is CLUSTER_QUEUES and (queue := config_store.cluster_queues.get(name)):
        return _step(
            queue_key, queue.metadata, queue.status, _cluster_queue(sources, name, queue.status.conditions, now)
        )
    if queue_key.resource is COHORTS and (cohort := config_store.cohorts.get(name)):
        return _step(queue_key, cohort.metadata, cohort.status, _cohort(sources, name, cohort.status.conditions, now))
    if local := config_store.local_queues.get(queue_key.key):
        return _step(
            queue_key, local.metadata, local.status, _local_queue(sources, queue_key.key, local.status.conditions, now)
        )
    return None


def _step(queue_key: QueueKey, metadata: Metadata, stored: Status, status: Status | None) -> Step | None:
    if not status or (status := status.model_copy(update={"observed_generation": metadata.generation})) == stored:
        return None
    write = replace_status(queue_key.resource, queue_key.key, metadata.resource_version or "", status)
    if status.conditions == stored.conditions:
        return Step((write,), lazy=True)
    faults = (c for c in status.conditions if c.type == ACTIVE and c.reason == "Misconfigured")
    return Step((write,), tuple(EventNote(fault.reason, fault.message, warning=True) for fault in faults))


def _active(
    conditions: tuple[Condition, ...], fault: str, now: float, *, stopped: bool = False, leaving: str = ""
) -> tuple[Condition, ...]:
    reason = "Stopped" if stopped else "Misconfigured" if fault else "Ready"
    stays = (
        f" within its own quota, and leaves cohort {leaving} once what was borrowed is given back" if leaving else ""
    )
    return with_condition(conditions, ACTIVE, not fault, reason, fault or f"it can admit Workloads{stays}", now)


def _cluster_queue(
    sources: QueueSources, name: str, conditions: tuple[Condition, ...], now: float
) -> ClusterQueueStatus | None:
    state = sources.scheduler.state
    queue, account = state.catalog.queues.get(name), state.catalog.accounts.get(name)
    if not queue or not account:
        return None
    stopped = queue.stop is not QueueStop.NONE
    fault = (
        QueueStopped("ClusterQueue", name, queue.stop).words() if stopped else state.catalog.queue_faults.get(name, "")
    )
    leaving = "" if queue.cohort == sources.config.cluster_queues[name].spec.cohort_name else queue.cohort
    return ClusterQueueStatus(
        conditions=_can_scale_up(sources, name, _active(conditions, fault, now, stopped=stopped, leaving=leaving), now),
        fair_sharing=_share(sources, account),
        **_use(sources, Key("", name), state.ledger.used.get(name, {}), account, with_borrowed=True),
    )


def _can_scale_up(
    sources: QueueSources, name: str, conditions: tuple[Condition, ...], now: float
) -> tuple[Condition, ...]:
    config_store = sources.config
    if not config_store.cluster_queues[name].spec.autoscaling:
        return tuple(condition for condition in conditions if condition.type != CAN_SCALE_UP)
    lack = config_store.owned.lack(FOR_SCALE_UP)
    reason = "ScaleUpUnavailable" if lack else "Ready"
    return with_condition(conditions, CAN_SCALE_UP, not lack, reason, lack or "it can ask for nodes", now)


def _cohort(sources: QueueSources, name: str, conditions: tuple[Condition, ...], now: float) -> CohortStatus:
    catalog = sources.scheduler.state.catalog
    account = catalog.cohort_accounts.get(name)
    parent = catalog.cohorts[name].parent if name in catalog.cohorts else ""
    leaving = "" if parent == sources.config.cohorts[name].spec.parent_name else parent
    conditions = _active(conditions, catalog.cohort_faults.get(name, ""), now, leaving=leaving)
    return CohortStatus(conditions=conditions, fair_sharing=_share(sources, account) if account else None)


def _local_queue(sources: QueueSources, key: Key, conditions: tuple[Condition, ...], now: float) -> LocalQueueStatus:
    state = sources.scheduler.state
    obstacle, queue = state.catalog.obstacle(key), state.catalog.queue_of(key)
    if not obstacle and (namespace_labels := state.node_cache.namespace_labels(key.namespace)) is not None:
        obstacle = state.catalog.exclusion(key, namespace_labels)
    account = state.catalog.accounts.get(queue.name) if queue else None
    past = sources.scheduler.past_uses.stored(key) if queue and queue.orders_by_past_use else None
    sharing = None
    if past:
        consumed: dict[str, str | int] = {resource: _average(resource, used) for resource, used in past.amounts}
        history = AdmissionFairSharingStatus(consumed_resources=consumed, last_update=format_time(past.at))
        sharing = LocalQueueFairSharingStatus(admission_fair_sharing_status=history)
    return LocalQueueStatus(
        conditions=_active(
            conditions, obstacle.words() if obstacle else "", now, stopped=isinstance(obstacle, QueueStopped)
        ),
        fair_sharing=sharing,
        **_use(sources, key, state.ledger.used_locally.get(key, {}), account, with_borrowed=False),
    )


def _average(resource: str, used: float) -> str:
    """With a half-life of a day, a minute on one GPU is under a thousandth; a restart must not round it away."""
    return f"{used / amount(resource, 1):.9f}".rstrip("0").rstrip(".")


def _share(sources: QueueSources, account: QuotaAccount) -> FairSharingStatus | None:
    if not sources.scheduler.state.catalog.shares_fairly(account):
        return None
    return FairSharingStatus(weighted_share=round(min(account.share() * 1000, _MAX_SHARE)))


def _use(
    sources: QueueSources, key: Key, reserved: Charge, account: QuotaAccount | None, *, with_borrowed: bool
) -> dict[str, Any]:
    counts, unadmitted = sources.counts.workloads.get(key, Counter()), sources.counts.only_reserved.get(key, Counter())
    nominal = account.nominal if account else {}
    limits = nominal if with_borrowed and account and account.parent else None
    reserved = {meter: reserved.get(meter, 0) for meter in [*nominal, *sorted(m for m, n in reserved.items() if n)]}
    return {
        "pending_workloads": sum(counts[state] for state in PENDING),
        "reserving_workloads": counts[WorkloadState.RESERVED] + counts[WorkloadState.ADMITTED],
        "admitted_workloads": counts[WorkloadState.ADMITTED],
        "flavors_reservation": _by_flavor(reserved, limits),
        "flavors_usage": _by_flavor({meter: max(0, n - unadmitted[meter]) for meter, n in reserved.items()}, limits),
    }


def _by_flavor(used: Charge, nominal: Mapping[tuple[str, str], int] | None) -> tuple[FlavorUsage, ...]:
    flavors: dict[str, list[ResourceUsage]] = {}
    for (flavor, resource), total in used.items():
        borrowed = 0 if nominal is None else max(0, total - nominal.get((flavor, resource), 0))
        entry = ResourceUsage(
            name=resource, total=format_amount(resource, total), borrowed=format_amount(resource, borrowed)
        )
        flavors.setdefault(flavor, []).append(entry)
    return tuple(FlavorUsage(name=name, resources=tuple(entries)) for name, entries in flavors.items())
