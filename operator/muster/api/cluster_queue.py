"""The ClusterQueue kind: quota by flavor, and the rules for ordering, borrowing and preemption."""

from typing import Annotated, Literal

from pydantic import Field

from muster.api.matching import LabelSelector
from muster.api.model import ATOMIC, UNIQUE, Column, Model, Object, Rule, keyed_by
from muster.api.quota import (
    QUEUE_COLUMNS,
    FairSharing,
    FairSharingStatus,
    QueueStatus,
    ResourceGroups,
    every_quota,
    limits_need,
)
from muster.api.scalars import Count, Duration, Int32, Name, Positive, StopPolicy, has_long_exponent

QueueingStrategy = Literal["StrictFIFO", "BestEffortFIFO"]
FlavorSearch = Literal["MayStopSearch", "TryNextFlavor"]


class FlavorFungibility(Model):
    rules = (
        Rule(
            "!has(self.preference) || self.whenCanBorrow == 'TryNextFlavor' && self.whenCanPreempt == 'TryNextFlavor'",
            "preference needs whenCanBorrow and whenCanPreempt both to be TryNextFlavor",
        ),
    )

    when_can_borrow: FlavorSearch = Field("MayStopSearch", description="What to do at a flavor that needs borrowing.")
    when_can_preempt: FlavorSearch = Field("TryNextFlavor", description="What to do at a flavor that needs preemption.")
    preference: Literal["BorrowingOverPreemption", "PreemptionOverBorrowing"] | None = Field(
        None, description="Which to choose when every flavor needs one or the other. Absent: borrowing."
    )


class BorrowWithinCohort(Model):
    policy: Literal["Never", "LowerPriority"] = Field("Never", description="Whom a borrowing Workload may preempt.")
    max_priority_threshold: Int32 | None = Field(None, description="The highest priority that such a victim may have.")


class Preemption(Model):
    rules = (
        Rule(
            "!has(self.borrowWithinCohort) || self.borrowWithinCohort.policy == 'Never'"
            " || self.reclaimWithinCohort != 'Never'",
            "borrowWithinCohort needs reclaimWithinCohort to be LowerPriority or Any",
        ),
    )

    within_cluster_queue: Literal["Never", "LowerPriority", "LowerOrNewerEqualPriority"] = Field(
        "Never", description="Whom a Workload may preempt in this queue."
    )
    reclaim_within_cohort: Literal["Never", "LowerPriority", "Any"] = Field(
        "Never", description="Whom it may preempt in queues of the cohort that are over their nominal quota."
    )
    borrow_within_cohort: BorrowWithinCohort = Field(
        default_factory=BorrowWithinCohort, description="Preemption in other queues by a Workload that must borrow."
    )


class AdmissionCheckRule(Model):
    name: str = Field(min_length=1, max_length=316, description="The AdmissionCheck.")
    on_flavors: Annotated[tuple[Name, ...], UNIQUE] = Field(
        (), max_length=64, description="It applies to Workloads that get one of these flavors. Empty: to all."
    )


class AdmissionChecksStrategy(Model):
    admission_checks: Annotated[tuple[AdmissionCheckRule, ...], keyed_by("name")] = Field(
        min_length=1, max_length=64, description="The checks."
    )


class AdmissionScope(Model):
    admission_mode: Literal["UsageBasedAdmissionFairSharing", "NoAdmissionFairSharing"] = Field(
        description="Whether the LocalQueue with the least recent use goes first."
    )


class Aging(Model):
    reserve_after: Duration | None = Field(
        None, description="After this wait, room that comes free is kept for the waiter. Absent: never."
    )
    priority_per_hour: Count = Field(
        0, description="Priority gained per hour of waiting. It counts for the place in line, not for preemption."
    )


class Autoscaling(Model):
    provisioning_class_name: Name = Field(description="The class of the ProvisioningRequests.")
    parameters: dict[str, Annotated[str, Field(max_length=255)]] = Field(
        default_factory=dict, max_length=100, description="Passed on in each request, for that class."
    )
    timeout: Duration = Field("30m", description="A request that has brought no room by then counts as failed.")
    backoff: Duration = Field("1m", description="How long a flavor is not asked for after a failure. It doubles.")


class ClusterQueueSpec(Model):
    rules = (
        limits_need("cohortName"),
        Rule(
            every_quota(
                f"!has(r.lendingLimit) || {has_long_exponent('string(r.lendingLimit)')}"
                f" || {has_long_exponent('string(r.nominalQuota)')}"
                " || !quantity(string(r.lendingLimit)).isGreaterThan(quantity(string(r.nominalQuota)))"
            ),
            "lendingLimit must not be greater than nominalQuota",
        ),
        # Flavors are unique, so counting the matches proves the subset, and stays within CEL's cost limit.
        Rule(
            "!has(self.admissionChecksStrategy) || self.admissionChecksStrategy.admissionChecks.all(c,"
            " !has(c.onFlavors) || size(c.onFlavors) == 0 || has(self.resourceGroups) && size(c.onFlavors) =="
            " self.resourceGroups.map(g, size(g.flavors.filter(f, f.name in c.onFlavors))).sum())",
            "onFlavors may name only flavors that are in resourceGroups",
        ),
    )

    resource_groups: ResourceGroups = Field((), description="The quota, by resource and flavor.")
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = Field(
        "BlockUndeclared", description="With IgnoreUndeclared, resources that no group covers need no quota."
    )
    cohort_name: Name | None = Field(None, description="The Cohort that this queue borrows from and lends to.")
    queueing_strategy: QueueingStrategy = Field(
        "BestEffortFIFO", description="With StrictFIFO, a Workload that does not fit holds up those behind it."
    )
    namespace_selector: Annotated[LabelSelector, ATOMIC] | None = Field(
        None, description="The namespaces that may use this queue. {} selects all. Absent: none."
    )
    flavor_fungibility: FlavorFungibility = Field(
        default_factory=FlavorFungibility, description="When to settle for a flavor, and when to try the next."
    )
    preemption: Preemption = Field(default_factory=Preemption, description="Whom this queue's Workloads may evict.")
    admission_checks_strategy: AdmissionChecksStrategy | None = Field(
        None, description="Checks that must be Ready before a Workload starts."
    )
    stop_policy: StopPolicy = Field("None", description="Hold admits nothing new. HoldAndDrain also evicts what runs.")
    fair_sharing: FairSharing | None = Field(None, description="This queue's standing in its cohort.")
    admission_scope: AdmissionScope | None = Field(None, description="Fair sharing among this queue's LocalQueues.")
    aging: Aging | None = Field(None, description="Keeps long waiters from starving.")
    autoscaling: Autoscaling | None = Field(None, description="Ask for nodes when there is quota and no room.")
    gang_backend: Literal["Gates", "Native"] | None = Field(
        None, description="With Native, new runs also get PodGroups of scheduling.k8s.io. Absent: Gates."
    )
    max_gang_size: Positive | None = Field(None, description="The most Pods that one Workload may have.")
    max_priority: Int32 | None = Field(
        None, description="A job of higher priority is refused. Absent: only the system PriorityClasses are."
    )
    max_grace_period: Duration = Field(
        "1h", description="The longest that a preempted Pod of this queue may take to stop."
    )
    max_wait: Duration | None = Field(None, description="A Workload that waits longer gets a condition and an Event.")


class ClusterQueueStatus(QueueStatus):
    fair_sharing: FairSharingStatus | None = Field(None, description="The share that this queue takes now.")


class ClusterQueue(Object):
    """A pool of quota, with the rules for who gets it next."""

    short_names = ("mcq",)
    columns = (
        Column("Cohort", ".spec.cohortName"),
        Column("Strategy", ".spec.queueingStrategy", wide=True),
        *QUEUE_COLUMNS,
    )

    kind: str = "ClusterQueue"
    spec: ClusterQueueSpec = Field(default_factory=ClusterQueueSpec, description="The quota and the rules.")
    status: ClusterQueueStatus = Field(default_factory=ClusterQueueStatus, description="What Muster observes.")
