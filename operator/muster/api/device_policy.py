"""The DevicePolicy kind. Plain fields read the attributes that NVIDIA's DRA driver publishes; CEL reads any."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from muster.api.conditions import MAX_MESSAGE_LENGTH, Status, condition_column
from muster.api.device_tier import OnDeviceFailure
from muster.api.labels import DEVICE_POLICY_UID
from muster.api.model import UNIQUE, Column, Model, Object, Rule, keyed_by
from muster.api.revision import revision_of
from muster.api.scalars import (
    Count,
    Duration,
    Name,
    NonNegativeQuantity,
    Percent,
    Positive,
    ResourceName,
    ShortName,
    Time,
    Word,
)
from muster.api.wire import Json

REVISION_FORMAT = 1

_IDENTIFIER = "[A-Za-z_][A-Za-z0-9_]{0,31}"
Attribute = Annotated[str, Field(max_length=96, pattern=f"^([a-z0-9][-a-z0-9.]{{0,62}}/)?{_IDENTIFIER}$")]
Version = Annotated[str, Field(max_length=32, pattern="^[0-9]+([.][0-9]+){0,2}$")]
Value = Annotated[str, Field(max_length=64)]
Expression = Annotated[str, Field(min_length=1, max_length=4096)]


class Traits(Model):
    """A device must have all that are given."""

    models: tuple[Value, ...] = Field((), max_length=16, description="Its productName is one of these.")
    architectures: tuple[Value, ...] = Field((), max_length=16, description="Its architecture is one of these.")
    min_memory: NonNegativeQuantity | None = Field(None, description="The least memory, as the driver publishes it.")
    min_driver_version: Version | None = Field(None, description="The oldest driverVersion, like 570.124.")
    min_compute_capability: Version | None = Field(None, description="The lowest cudaComputeCapability, like 8.0.")
    isolation: Literal["WholeDevice", "Partition"] | None = Field(None, description="A whole GPU, or a MIG partition.")
    interconnect: Attribute | None = Field(
        None, description="An attribute on which a claim's devices agree, like resource.kubernetes.io/pcieRoot."
    )
    selectors: tuple[Expression, ...] = Field((), max_length=4, description="CEL, as in a ResourceClaim.")


class PolicyTier(Traits):
    name: ShortName = Field(description="Its name in explanations and metrics.")
    device_class_name: Name | None = Field(None, description="Another DeviceClass, as for partitions.")
    resource_name: ResourceName | None = Field(
        None, description="What quota calls these devices. Absent: the name of their DeviceClass."
    )
    wait: Duration | None = Field(None, description="Later tiers are tried only this long after submission.")


class HealthMark(Model):
    attribute: Attribute = Field(description="An attribute. A device that lacks it is healthy.")
    values: tuple[Value, ...] = Field(
        min_length=1, max_length=8, description='Those that mean unhealthy, like "false".'
    )


class Health(Model):
    unhealthy_when: tuple[HealthMark, ...] = Field((), max_length=8, description="Marks of an unhealthy device.")
    on_failure: OnDeviceFailure = Field(
        "Restart",
        description="When a running member's device fails: Continue; Restart, which treats the member as failed, so "
        "that the job's onMemberFailure applies; or Fail the job.",
    )


class Rollback(Model):
    min_runs: Positive = Field(10, description="A threshold is judged only on at least this many runs of the canary.")
    max_success_drop: Percent | None = Field(
        None, description="By how many percentage points fewer runs may succeed than in the control cohort."
    )
    max_fallback_percent: Percent | None = Field(None, description="The share of runs that may miss the first tier.")
    max_start_delay: Duration | None = Field(
        None, description="How much longer than the control cohort runs may take to start, on average."
    )
    bound_jobs: Literal["Finish", "Stop"] = Field(
        "Finish", description="After a rollback, gangs that have started finish, or are stopped and queued again."
    )


class Canary(Model):
    percent: Percent = Field(description="The share of jobs that get claims, by a hash of namespace and name.")
    resource_name: ResourceName = Field("nvidia.com/gpu", description="The device plugin's resource.")
    namespaces: Annotated[tuple[ShortName, ...], UNIQUE] = Field(
        (), max_length=256, description="Where jobs take part. Absent: everywhere."
    )
    rollback: Rollback = Field(default_factory=Rollback, description="When it is stopped, and what happens then.")


class DeviceRules(Model):
    """The part of the spec that a revision holds."""

    device_class_name: Name = Field("gpu.nvidia.com", description="The policy governs a job's requests of this class.")
    driver: Name = Field("gpu.nvidia.com", description="The DRA driver, whose name is the domain of its attributes.")
    requirements: Traits = Field(default_factory=Traits, description="They hold in every tier.")
    tiers: Annotated[
        tuple[PolicyTier, ...], Rule("self.all(a, self.exists_one(b, a.name == b.name))", "each needs its own name")
    ] = Field(min_length=1, max_length=8, description="Best first. A gang gets one, whole.")
    health: Health = Field(default_factory=Health, description="What is unhealthy, and what a failure means.")
    canary: Canary | None = Field(None, description="Moves jobs from a device plugin to this policy.")


class DevicePolicySpec(DeviceRules):
    revision_history_limit: Positive = Field(10, description="How many ControllerRevisions are kept.")


class CanaryPhase(StrEnum):
    RUNNING = "Running"
    UNAVAILABLE = "Unavailable"
    ROLLED_BACK = "RolledBack"


class CohortReport(Model):
    admitted: Count = Field(0, description="Runs that were given quota.")
    fell_back: Count = Field(0, description="Those that did not get their first tier, or else their first flavor.")
    started: Count = Field(0, description="Runs of which a Pod has run.")
    start_seconds: float = Field(0, description="The sum of their times from queueing until then.")
    succeeded: Count = Field(0, description="Runs that succeeded.")
    failed: Count = Field(0, description="Runs that failed, or were rolled back for a fault.")
    waiting: Count = Field(0, description="Jobs that wait now.")
    devices_used: Count = Field(0, description="GPUs that its runs hold now.")
    devices: Count = Field(0, description="GPUs in its node pool.")
    success_percent: Percent | None = Field(None, description="Of the runs that ended.")
    fallback_percent: Percent | None = Field(None, description="Of the runs that were admitted.")
    mean_start_seconds: float | None = Field(None, description="Of the runs that started.")
    utilisation_percent: Percent | None = Field(None, description="devicesUsed, of devices.")


class CanaryStatus(Model):
    revision: Name = Field(description="The revision on trial. With another one the counts start at zero.")
    spec_hash: Word = Field(description="Identifies spec.canary. A rollback stands until that changes.")
    phase: CanaryPhase = Field(description="Jobs are converted only while it is Running.")
    since: Time = Field(description="When the phase began.")
    reason: Word = Field(description="Why, as one CamelCase word.")
    message: str = Field("", max_length=MAX_MESSAGE_LENGTH, description="Why, for people.")
    converted: CohortReport = Field(default_factory=CohortReport, description="The jobs that get claims.")
    control: CohortReport = Field(default_factory=CohortReport, description="The jobs left on the device plugin.")


class TierStatus(Model):
    name: Word = Field(description="The tier.")
    problem: str | None = Field(None, description="Why it could get no device, even on an idle cluster.")


class DevicePolicyStatus(Status):
    active_revision: Name | None = Field(None, description="The ControllerRevision that new runs are admitted under.")
    tiers: Annotated[tuple[TierStatus, ...], keyed_by("name")] = Field((), max_length=8, description="Each tier.")
    canary: CanaryStatus | None = Field(None, description="How the two cohorts compare.")


class DevicePolicy(Object):
    """Which devices a job may have and which it prefers, what their failure means, and a way off a device plugin."""

    short_names = ("mdp",)
    columns = (
        condition_column("Active", "Active"),
        condition_column("All tiers", "TiersUsable"),
        Column("Revision", ".status.activeRevision"),
        Column("Canary", ".status.canary.phase"),
        condition_column("Message", "TiersUsable", "message", wide=True),
    )

    kind: str = "DevicePolicy"
    spec: DevicePolicySpec = Field(description="The requirements, the tiers and the canary.")
    status: DevicePolicyStatus = Field(default_factory=DevicePolicyStatus, description="The operator writes it.")


def revision_for(policy: DevicePolicy, namespace: str = "") -> Json:
    rules = DeviceRules.model_validate(policy.spec.to_json()).to_json()
    return revision_of(policy, rules, label=DEVICE_POLICY_UID, format=REVISION_FORMAT, namespace=namespace)
