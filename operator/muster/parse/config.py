"""Reads ClusterQueues, LocalQueues, Cohorts, ResourceFlavors and Topologies into the scheduler's configuration."""

from collections.abc import Iterable

from muster.api import queues, resource_flavor
from muster.api.duration import parse_limit, parse_time
from muster.api.quantity import amount, parse_quantity
from muster.api.wire import Json, Key
from muster.parse.reading import read_labels
from muster.parse.selectors import read_selector, read_taints, read_tolerations
from muster.scheduler.config import (
    DEFAULT_WEIGHT,
    ClusterQueueInfo,
    CohortInfo,
    FlavorInfo,
    Fungibility,
    LocalQueueInfo,
    NamespaceInfo,
    PastUse,
    PreemptionInfo,
    QueueStop,
    QuotaLimits,
    ResourceGroupInfo,
    TopologyInfo,
    VictimPriorities,
)


def read_namespace(obj: Json) -> NamespaceInfo:
    return NamespaceInfo(obj["metadata"]["name"], read_labels(obj["metadata"].get("labels")))


def read_flavor(flavor: resource_flavor.ResourceFlavor) -> FlavorInfo:
    spec = flavor.spec
    return FlavorInfo(
        flavor.metadata.name,
        read_labels(spec.node_labels),
        read_taints([taint.to_json() for taint in spec.node_taints], "spec.nodeTaints"),
        read_tolerations([toleration.to_json() for toleration in spec.tolerations], "spec.tolerations"),
        spec.topology_name or "",
    )


def read_topology(obj: resource_flavor.Topology) -> TopologyInfo:
    return TopologyInfo(obj.metadata.name, tuple(level.node_label for level in obj.spec.levels))


def read_cohort(obj: queues.Cohort) -> CohortInfo:
    spec = obj.spec
    return CohortInfo(
        obj.metadata.name, spec.parent_name or "", _quotas(spec.resource_groups), _weight(spec.fair_sharing)
    )


def read_cluster_queue(queue: queues.ClusterQueue, fault: str = "") -> ClusterQueueInfo:
    spec = queue.spec
    taste, preemption, aging = spec.flavor_fungibility, spec.preemption, spec.aging
    selector = spec.namespace_selector.to_json() if spec.namespace_selector else None
    mode = spec.admission_scope.admission_mode if spec.admission_scope else ""
    return ClusterQueueInfo(
        name=queue.metadata.name,
        groups=tuple(
            ResourceGroupInfo(group.covered_resources, tuple(flavor.name for flavor in group.flavors))
            for group in spec.resource_groups
        ),
        quotas=_quotas(spec.resource_groups),
        cohort=spec.cohort_name or "",
        namespaces=read_selector(selector, "spec.namespaceSelector"),
        strict=spec.queueing_strategy == "StrictFIFO",
        stop=QueueStop(spec.stop_policy),
        fungibility=Fungibility(
            stops_at_borrowing=taste.when_can_borrow == "MayStopSearch",
            stops_at_preemption=taste.when_can_preempt == "MayStopSearch",
            prefers_preemption=taste.preference == "PreemptionOverBorrowing",
        ),
        preemption=PreemptionInfo(
            within_queue=VictimPriorities(preemption.within_cluster_queue),
            reclaim=VictimPriorities(preemption.reclaim_within_cohort),
            while_borrowing=VictimPriorities(preemption.borrow_within_cohort.policy),
            borrowing_threshold=preemption.borrow_within_cohort.max_priority_threshold,
        ),
        weight=_weight(spec.fair_sharing),
        orders_by_past_use=mode == "UsageBasedAdmissionFairSharing",
        reserve_after=parse_limit((aging and aging.reserve_after) or queues.DEFAULT_RESERVE_AFTER),
        priority_per_hour=aging.priority_per_hour if aging else 0,
        max_gang_size=spec.max_gang_size,
        fault=fault,
        autoscales=spec.autoscaling is not None,
        max_priority=spec.max_priority,
        ignores_undeclared=spec.quota_check_strategy == "IgnoreUndeclared",
    )


def read_local_queue(queue: queues.LocalQueue) -> LocalQueueInfo:
    weight = _weight(queue.spec.fair_sharing)
    return LocalQueueInfo(
        Key(queue.metadata.namespace or "", queue.metadata.name),
        queue.spec.cluster_queue,
        QueueStop(queue.spec.stop_policy),
        DEFAULT_WEIGHT if weight is None else weight,
    )


def read_past_use(queue: queues.LocalQueue) -> PastUse | None:
    sharing = queue.status.fair_sharing
    stored = sharing.admission_fair_sharing_status if sharing else None
    if not stored:
        return None
    amounts = (
        (resource, float(parse_quantity(quantity) * amount(resource, 1)))
        for resource, quantity in sorted(stored.consumed_resources.items())
    )
    return PastUse(tuple(amounts), parse_time(stored.last_update))


def _quotas(groups: Iterable[queues.ResourceGroup]) -> tuple[QuotaLimits, ...]:
    return tuple(
        QuotaLimits(
            flavor.name,
            entry.name,
            amount(entry.name, entry.nominal_quota),
            None if entry.borrowing_limit is None else amount(entry.name, entry.borrowing_limit),
            None if entry.lending_limit is None else amount(entry.name, entry.lending_limit),
        )
        for group in groups
        for flavor in group.flavors
        for entry in flavor.resources
    )


def _weight(sharing: queues.FairSharing | None) -> float | None:
    return float(parse_quantity(sharing.weight)) if sharing else None
