"""The MemoryPolicy kind, and what the operator and the node agents agree on through its status.

The operator keeps each change of the spec as a ControllerRevision (`revision_for`) and says in the status which node
is to have which. An agent never reads the spec: it applies the revision that `MemoryPolicyStatus.revision_on` gives
for its node, and answers in its NodeMemory.
"""

import hashlib
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from muster.api.conditions import MAX_MESSAGE_LENGTH, Status, condition_column
from muster.api.labels import MEMORY_POLICY_UID
from muster.api.matching import LabelSelector
from muster.api.model import UNIQUE, Column, Keywords, Model, Object, Rule, keyed_by
from muster.api.revision import revision_of
from muster.api.scalars import (
    Count,
    Duration,
    Int32,
    Name,
    NonNegativeQuantity,
    Percent,
    Positive,
    ShortName,
    Time,
    Word,
)
from muster.api.wire import Json

REVISION_FORMAT = 1
MAX_ROLLOUT_NODES = 16

Mode = Literal["Enforce", "Observe"]


class StallAction(StrEnum):
    REPORT = "Report"
    RELIEVE = "Relieve"
    KILL = "Kill"


class RolloutPhase(StrEnum):
    CANARY = "Canary"
    STEPPING = "Stepping"
    ROLLING_BACK = "RollingBack"
    ROLLED_BACK = "RolledBack"
    COMPLETE = "Complete"


class Amount(Model):
    quantity: NonNegativeQuantity | None = Field(None, description="A number of bytes, like 4Gi.")
    percent_of_request: int | None = Field(
        None, ge=0, le=1000, description="A share of the memory request. With no request, the setting is left alone."
    )
    percent_of_limit: Percent | None = Field(
        None, description="A share of the memory limit. With no limit, the setting is left alone."
    )


Size = Annotated[Amount, Keywords({"minProperties": 1, "maxProperties": 1})]


class MemoryBudget(Model):
    min: Size | None = Field(None, description="memory.min: never reclaimed.")
    low: Size | None = Field(None, description="memory.low: reclaimed only when nothing unprotected is left.")
    high: Size | None = Field(None, description="memory.high: above it, throttled and reclaimed, but never killed.")
    max: Size | None = Field(None, description="memory.max: the OOM killer's limit. Never above the kubelet's.")


class NodeBudget(MemoryBudget):
    headroom: NonNegativeQuantity = Field(
        "1Gi", description="The part of the node's allocatable memory that is never promised to a Pod."
    )


class TenantBudget(MemoryBudget):
    name: ShortName = Field(description="The tenant's name in reports.")
    namespaces: Annotated[tuple[ShortName, ...], UNIQUE] = Field(
        min_length=1, max_length=64, description="Its namespaces. One that two tenants list belongs to the first."
    )


class WorkloadBudget(MemoryBudget):
    oom_group: bool | None = Field(
        None, description="memory.oom.group: an OOM kill takes every process of the container."
    )


class StallGuard(Model):
    action: StallAction = Field(
        StallAction.RELIEVE,
        description="Report only; Relieve, which lifts the policy's memory.high until the cgroup ends or the revision "
        "changes; or Kill, which ends its processes.",
    )
    after: Duration = Field("1m", description="How long it must have crawled.")
    pressure_percent: int = Field(
        50, ge=1, le=100, description="The share of time in which none of its processes could run that is a crawl."
    )


class MemoryRules(Model):
    """The part of the spec that a revision holds."""

    mode: Mode = Field("Enforce", description="Observe reports what Enforce would write, and writes nothing.")
    priority: Int32 = Field(
        0, description="Of the policies that select a Pod, the highest applies, whole. Ties go to the first by name."
    )
    node_selector: LabelSelector | None = Field(None, description="The nodes. Absent: all.")
    namespaces: Annotated[tuple[ShortName, ...], UNIQUE] = Field(
        (), max_length=256, description="The namespaces of the Pods. Absent: all."
    )
    pod_selector: LabelSelector | None = Field(None, description="The Pods. Absent: all.")
    node: NodeBudget = Field(
        default_factory=NodeBudget,
        description="For all Pods of a node together. Its limit is the allocatable memory less the headroom. "
        "The first policy on the node gives it.",
    )
    tenants: Annotated[tuple[TenantBudget, ...], keyed_by("name")] = Field(
        (), max_length=64, description="For a tenant's Pods on one node together, divided among them."
    )
    workload: WorkloadBudget = Field(default_factory=WorkloadBudget, description="For each container.")
    sustained_high_after: Duration = Field("30s", description="Throttling that lasts this long is signalled.")
    stall: StallGuard = Field(
        default_factory=StallGuard, description="For a Pod that crawls above memory.high with nothing to reclaim."
    )


class RolloutPlan(Model):
    canary_selector: LabelSelector | None = Field(None, description="The nodes that the canary is chosen from.")
    steps: Annotated[
        tuple[Annotated[int, Field(ge=1, le=100)], ...],
        Rule("self.isSorted()", "must not decrease"),
    ] = Field((10, 50), max_length=16, description="After the canary, these percentages of the nodes, and then all.")
    soak: Duration = Field("5m", description="How long the canary and each step are watched before the next.")
    apply_timeout: Duration = Field("5m", description="Roll back if a node has not applied the revision in this time.")
    max_pressure_rise: Percent = Field(
        20, description="Roll back if a node's memory pressure rises by more percentage points than this."
    )
    max_kills: Count = Field(0, description="Roll back after more kills than this under the new revision.")


class MemoryPolicySpec(MemoryRules):
    rollout: RolloutPlan = Field(
        default_factory=RolloutPlan, description="How a change reaches the nodes. Changing this makes no revision."
    )
    revision_history_limit: Positive = Field(10, description="How many ControllerRevisions are kept.")


class Rollout(Model):
    revision: Name = Field(description="The ControllerRevision of the newest spec.")
    phase: RolloutPhase = Field(description="How far it has come.")
    step: Count = Field(0, description="0 for the canary, then the position in spec.rollout.steps, from 1.")
    nodes: tuple[Name, ...] = Field(
        (),
        max_length=MAX_ROLLOUT_NODES,
        description="The canary. In the phases Canary and Stepping, it and the nodes within `reach` apply this "
        "revision, and the rest activeRevision. In any other phase all apply activeRevision.",
    )
    reach: Word | None = Field(
        None,
        description="A node is within reach if the first 16 hex digits of the SHA-256 of REVISION/NODE are at most "
        "this. So a step names its nodes without listing them.",
    )
    spec_generation: int = Field(0, description="The metadata.generation that it began, or was stopped, with.")
    lost_canaries: Count = Field(0, description="Canaries that went away or stopped being ready.")
    applied_at: Time | None = Field(None, description="When all nodes of this step had it, and the soak began.")
    roll_call: Time | None = Field(
        None, description="When the soak ended. Each agent repeats it in its NodeMemory, to show that it still watches."
    )
    reason: Word | None = Field(None, description="Why it was stopped, as one CamelCase word.")
    since: Time | None = Field(None, description="When this phase or step began.")
    message: str = Field("", max_length=MAX_MESSAGE_LENGTH, description="What it waits for, or why it was stopped.")

    @property
    def is_on_trial(self) -> bool:
        return self.phase in (RolloutPhase.CANARY, RolloutPhase.STEPPING)

    def turn_of(self, node: str) -> str:
        """Nodes get a revision in this order, which is another for each revision."""
        return hashlib.sha256(f"{self.revision}/{node}".encode()).hexdigest()[:16]

    def covers(self, node: str) -> bool:
        return node in self.nodes or (self.reach is not None and self.turn_of(node) <= self.reach)


class RevisionUse(Model):
    revision: Name = Field(description="A ControllerRevision.")
    nodes: Count = Field(description="How many nodes report it in their NodeMemory.")


class MemoryPolicyStatus(Status):
    active_revision: Name | None = Field(
        None, description="The ControllerRevision for every node outside a rollout. Absent: they apply nothing."
    )
    previous_revision: Name | None = Field(
        None, description="What was active before it, and where `muster rollback` goes. Absent: to no policy."
    )
    revision_namespace: ShortName | None = Field(None, description="Where the agents read the ControllerRevisions.")
    rollout: Rollout | None = Field(None, description="The latest rollout.")
    revisions: Annotated[tuple[RevisionUse, ...], keyed_by("revision")] = Field(
        (), max_length=32, description="What the nodes have now."
    )

    def revision_on(self, node: str) -> str | None:
        rollout = self.rollout
        if rollout and rollout.is_on_trial and rollout.covers(node):
            return rollout.revision
        return self.active_revision


class MemoryPolicy(Object):
    """Memory budgets from node to tenant to container, which the node agents write to the kubelet's cgroups."""

    short_names = ("mmp",)
    columns = (
        Column("Mode", ".spec.mode"),
        Column("Priority", ".spec.priority", "integer"),
        condition_column("Active", "Active"),
        Column("Revision", ".status.activeRevision"),
        Column("Rollout", ".status.rollout.phase"),
        condition_column("Message", "Active", "message", wide=True),
    )

    kind: str = "MemoryPolicy"
    spec: MemoryPolicySpec = Field(description="The budgets, and how a change is rolled out.")
    status: MemoryPolicyStatus = Field(
        default_factory=MemoryPolicyStatus, description="Which node is to have which revision. The operator writes it."
    )


def revision_for(policy: MemoryPolicy, namespace: str, number: int) -> Json:
    """The ControllerRevision of a policy's spec. The same rules of the same policy always get the same name."""
    rules = MemoryRules.model_validate(policy.spec.to_json()).to_json()
    return revision_of(
        policy, rules, label=MEMORY_POLICY_UID, format=REVISION_FORMAT, namespace=namespace, number=number
    )
