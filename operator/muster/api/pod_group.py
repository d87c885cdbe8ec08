"""The PodGroup kind. Like a Workload it is written often, so its schema is kept cheap to validate."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from muster.api.conditions import MAX_MESSAGE_LENGTH, Status, condition_column
from muster.api.model import IMMUTABLE, Column, Keywords, Model, Object
from muster.api.scalars import Count, DisruptionMode, Duration, Positive, Time, Word
from muster.api.workload import MAX_MEMORY_KILLS, MemoryKill

MAX_TRANSITIONS = 32


class Phase(StrEnum):
    PENDING_GROUP = "PendingGroup"
    WAITING_CAPACITY = "WaitingCapacity"
    FEASIBLE = "Feasible"
    BOUND = "Bound"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class OnMemberFailure(StrEnum):
    RESTART_MEMBER = "RestartMember"
    RESTART_GROUP = "RestartGroup"
    FAIL = "Fail"


class GangPolicy(Model):
    min_count: Positive = Field(description="No member starts until this many have a place.")


class BasicPolicy(Model):
    pass


class SchedulingPolicy(Model):
    gang: GangPolicy | None = Field(None, description="The members start together.")
    basic: BasicPolicy | None = Field(None, description="Each member starts as soon as it can.")


class PodGroupSpec(Model):
    scheduling_policy: Annotated[SchedulingPolicy, Keywords({"minProperties": 1, "maxProperties": 1}), IMMUTABLE] = (
        Field(description="Exactly one of gang and basic.")
    )
    disruption_mode: DisruptionMode = Field(
        "PodGroup", description="Whether preemption takes the whole group, or may take single Pods."
    )
    on_member_failure: OnMemberFailure = Field(
        OnMemberFailure.RESTART_MEMBER,
        description="What a failed or lost member leads to: a replacement, a new run of the whole group, or the end.",
    )
    deadline: Duration | None = Field(
        None, description="From submission. A group that has not been Running by then is Cancelled, and all is freed."
    )
    retry_limit: Count | None = Field(
        None, description="How often failures may restart the group. The default is the operator's --retry-limit."
    )


class Transition(Model):
    phase: Phase = Field(description="The phase that was entered.")
    generation: int = Field(description="The run that entered it.")
    reason: Word = Field(description="The cause, as one CamelCase word.")
    message: str = Field("", max_length=MAX_MESSAGE_LENGTH, description="The cause, for people.")
    time: Time = Field(description="When.")


class PodGroupStatus(Status):
    phase: Phase | None = Field(None, description="How far the newest run has come.")
    generation: int = Field(0, ge=0, description="The number of that run, from 1.")
    transitions: tuple[Transition, ...] = Field(
        (), max_length=MAX_TRANSITIONS, description="The latest changes of phase, oldest first."
    )
    memory_kills: tuple[MemoryKill, ...] | None = Field(
        None, max_length=MAX_MEMORY_KILLS, description="The latest runs that ran out of memory, oldest first."
    )


class PodGroup(Object):
    """Pods that are started, and stopped, together: the run of a Workload."""

    short_names = ("mpg",)
    columns = (
        Column("Phase", ".status.phase"),
        Column("Min", ".spec.schedulingPolicy.gang.minCount", "integer"),
        Column("Run", ".status.generation", "integer"),
        condition_column("Message", "PodGroupScheduled", "message", wide=True),
    )

    kind: str = "PodGroup"
    spec: PodGroupSpec = Field(description="How the members depend on each other.")
    status: PodGroupStatus = Field(default_factory=PodGroupStatus, description="What Muster observes.")
