"""Everything that is known about one Workload at one moment. It is all that a reconciler may look at."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from muster.api.admission_check import AdmissionCheck
from muster.api.cluster_queue import ClusterQueue
from muster.api.conditions import find, is_true, with_condition
from muster.api.duration import parse_time
from muster.api.pod_group import Phase, PodGroup, Transition
from muster.api.resource_flavor import ResourceFlavor
from muster.api.wire import Key
from muster.api.workload import Is, Verdict, WorkloadStatus
from muster.cache.device_health import DeviceHealth
from muster.cache.memory_reports import MemoryReports
from muster.cache.node_health import NodeHealth
from muster.cache.owned_objects import OwnedObjects
from muster.controllers.checks.answers import CheckAnswer
from muster.integrations.generic_job import GenericJob
from muster.kube.writes import EventNote
from muster.parse.claims import ClaimSources
from muster.parse.failures import MemberFailure, ObservedProblem
from muster.parse.member_pods import MemberPod
from muster.parse.workloads import ParsedSpec, StoredWorkload
from muster.scheduler.decisions import Commitment
from muster.scheduler.placement.values import Amounts, Selector
from muster.scheduler.workloads import AdmissionInfo, PodSetInfo

Checks = set[str]


class ConfigReader(Protocol):
    """The objects that Workloads refer to."""

    @property
    def cluster_queues(self) -> Mapping[str, ClusterQueue]: ...
    @property
    def flavors(self) -> Mapping[str, ResourceFlavor]: ...
    @property
    def checks(self) -> Mapping[str, AdmissionCheck]: ...

    @property
    def owned(self) -> OwnedObjects: ...

    def queue_behind(self, local_queue: Key) -> ClusterQueue | None: ...
    def priority(self, kind: str, name: str) -> int | None: ...

    def may_preempt(self, priority_class: str) -> bool: ...
    def check_fault(self, name: str) -> str: ...
    def answer(self, check: AdmissionCheck, view: "WorkloadView", version: str) -> CheckAnswer | None: ...


@dataclass(frozen=True, slots=True)
class Timeouts:
    bind_timeout: float = 30.0
    node_loss_timeout: float = 60.0
    force_delete_after: float = 120.0
    image_pull_timeout: float = 300.0
    ready_timeout: float = 1800.0
    controller_timeout: float = 360.0  # the Job controller can ignore a Job that was created again for five minutes
    retry_limit: int = 5
    oom_backoff: float = 30.0
    leading_since: float = 0.0  # time without an operator is held against no run


@dataclass(slots=True)
class RunObservations:
    """What this process has seen of one run. After a restart its clocks start again."""

    generation: int
    since: float
    has_had_group: bool = False
    has_counted: bool = False
    members: dict[str, MemberPod] = field(default_factory=dict)  # by UID, so that one that vanishes is missed
    suspicions: dict[str, ObservedProblem] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)  # members that have left, and need nothing more
    short_since: float | None = None
    emptied_at: float | None = None


@dataclass(frozen=True, slots=True)
class DryRun:
    """What the API server said of a job's Pods, as the job was at `source`."""

    source: str
    at: float
    refusal: str
    lacks: Amounts  # in the ResourceQuotas of its namespace
    limits: bytes  # a digest that changes when those do, or the refusal comes or goes
    is_whole: bool  # the server has told what every Pod would be


class PodWarning(NamedTuple):
    """A Pod's newest Event when they were last read, if that was a warning."""

    pod_uid: str
    at: float
    words: str


@dataclass(slots=True)
class LocalState:
    """What this process knows of a Workload and the API server does not yet. Losing it loses nothing that matters."""

    commitments: list[Commitment] = field(default_factory=list)
    is_committing: bool = False  # the first commitment may have been written
    bound_generation: int = 0
    queued_at: float | None = None  # when the wait for this run began; kept until a Pod of it runs
    trail: tuple[Transition, ...] = ()
    run: RunObservations | None = None
    gathering: tuple[int, int] | None = None  # members that are feasible and needed, until the run is Bound
    deletion_noted: bool = False
    creation_refused: bool = False
    pods_refused: str = ""
    pod_warning: PodWarning | None = None
    dry_run: DryRun | None = None
    blocked_under: bytes = b""  # the `limits` of the first dry run since preemption was blocked
    start_refused: tuple[int, str] | None = None  # the run, and what the API server said
    false_starts: tuple[float, ...] = ()  # when admissions were lately undone before any member was let go
    taken_back: str = ""  # why the last admission was never stored
    limit_in_line: int | None = None  # the time limit that the scheduler last knew of it as a waiter
    verdicts: dict[str, Verdict] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Exclusion:
    """Nodes and flavors that a check keeps a Workload from, while it may go elsewhere."""

    words: str
    nodes: tuple[Selector, ...] = ()
    flavors: tuple[str, ...] = ()


class CanaryCohort(NamedTuple):
    """The side of a DevicePolicy's canary that a job is on."""

    policy: str
    revision: str
    resource: str  # the device plugin's
    is_converted: bool


@dataclass(frozen=True, slots=True)
class WorkloadRequest:
    """The spec as the scheduler takes it. With a `fault` it cannot be admitted, and the shapes may be stand-ins."""

    spec: ParsedSpec
    pod_sets: tuple[PodSetInfo, ...]
    digest: str
    source: str
    fault: str
    cohort: CanaryCohort | None = None


@dataclass(slots=True)
class WorkloadView:
    """Rules edit `status` and `admission` one after another; what they add up to is written once."""

    key: Key
    now: float
    job: GenericJob | None
    workload: StoredWorkload | None
    groups: Collection[PodGroup]
    members: Collection[MemberPod]
    request: WorkloadRequest
    submitted: float
    local: LocalState
    config: ConfigReader
    timeouts: Timeouts
    status: WorkloadStatus
    admission: AdmissionInfo | None
    notes: list[EventNote] = field(default_factory=list)
    bars: dict[str, Exclusion] = field(default_factory=dict)  # by check
    stale_answers: Checks = field(default_factory=Checks)
    alarm: float | None = None
    last_move: float = 0.0  # when any member was last made or let go, or any Pod bound
    taint_keys: Collection[str] = ()  # of all nodes
    nodes: NodeHealth = field(default_factory=NodeHealth)
    memory_reports: MemoryReports = field(default_factory=MemoryReports)
    # What has been seen for the first time, and is reported whether or not anything is written.
    failures: list[MemberFailure] = field(default_factory=list)
    phases_left: list[tuple[Phase, float]] = field(default_factory=list)
    sightings: list[EventNote] = field(default_factory=list)
    claims: ClaimSources = field(default_factory=ClaimSources)
    devices: DeviceHealth = field(default_factory=DeviceHealth)
    overrun_date: Callable[["WorkloadView"], float | None] = lambda _: None  # see `time_limits.overrun_date`

    def due(self, time: float) -> bool:
        """Whether that time has come. If not, the case is looked at again when it does."""
        if time > self.now:
            self.alarm = min(time, self.alarm or time)
        return time <= self.now

    def update(self, **fields: object) -> None:
        if any(getattr(self.status, name) != value for name, value in fields.items()):
            self.status = self.status.model_copy(update=fields)

    def set(self, type: Is, holds: bool, reason: str, message: str = "") -> None:
        self.update(conditions=with_condition(self.status.conditions, type.value, holds, reason, message, self.now))

    def unset(self, type: Is, reason: str, message: str = "") -> None:
        """A condition that never held is not worth its bytes."""
        if self.is_(type):
            self.set(type, False, reason, message)

    def is_(self, type: Is) -> bool:
        return is_true(self.status.conditions, type)

    def since(self, type: Is) -> float | None:
        condition = find(self.status.conditions, type)
        return parse_time(condition.last_transition_time) if condition else None

    @property
    def waiting_since(self) -> float:
        """When it was submitted, or when its last run gave the quota back."""
        stored = self.workload.status if self.workload else self.status
        reserved = find(stored.conditions, Is.QUOTA_RESERVED) if stored.generation else None
        return parse_time(reserved.last_transition_time) if reserved else self.submitted

    @property
    def is_abandoned(self) -> bool:
        """Its job is gone, or it is itself being deleted."""
        return bool(self.workload and (self.workload.deleting or (self.workload.owner_uid and not self.job)))

    @property
    def is_over(self) -> bool:
        return self.is_abandoned or bool(self.job and self.job.outcome) or self.is_(Is.FINISHED)

    @property
    def is_evicting(self) -> bool:
        return bool(self.admission) and self.is_(Is.EVICTED)

    @property
    def may_run(self) -> bool:
        return bool(self.admission) and self.is_(Is.ADMITTED) and not self.is_evicting and not self.is_over

    @property
    def is_under_way(self) -> bool:
        """Whether members of this run have been let go. Nobody is known to start a Workload that has no job."""
        generation = self.status.generation
        if not self.admission or not self.is_(Is.ADMITTED):
            return False
        if not self.job or self.local.bound_generation == generation:
            return True
        return any(member.generation == generation and not member.gated for member in self.members)

    @property
    def time_limit(self) -> int | None:
        """The one that stands: what is asked, but no more than was admitted."""
        admitted = self.status.maximum_execution_time_seconds if self.admission else None
        return min(filter(None, (self.request.spec.max_seconds, admitted)), default=None)

    @property
    def asks_for_more_time(self) -> bool:
        return self.time_limit != self.request.spec.max_seconds

    @property
    def time_left(self) -> float | None:
        """How long it may run, counted from the start of its current or next run."""
        return self._unused(self.time_limit)

    @property
    def time_asked(self) -> float | None:
        """The same, if it had the limit that it asks for."""
        return self._unused(self.request.spec.max_seconds)

    def _unused(self, limit: int | None) -> float | None:
        used = self.status.accumulated_past_execution_time_seconds or 0
        return None if limit is None else float(max(0, limit - used))

    @property
    def ready_timeout(self) -> float:
        return (self.job and self.job.ready_timeout) or self.timeouts.ready_timeout

    @property
    def spec_json(self) -> bytes:
        """The Workload's spec, as its job has it."""
        return self.job.spec_json if self.job else self.workload.spec_json if self.workload else b""

    @property
    def group_name(self) -> str:
        return (self.job and self.job.own_group) or f"{self.key.name}-{self.status.generation}"

    @property
    def group(self) -> PodGroup | None:
        return next((group for group in self.groups if group.metadata.name == self.group_name), None)

    @property
    def has_pods(self) -> bool:
        """Whether anything of an earlier run is left, or may be."""
        return self.has_live_members or bool(self.job and not self.job.is_quiet)

    @property
    def has_live_members(self) -> bool:
        return any(not member.has_ended for member in self.members)

    @property
    def cluster_queue(self) -> ClusterQueue | None:
        if self.admission:
            return self.config.cluster_queues.get(self.admission.queue)
        return self.config.queue_behind(Key(self.key.namespace, self.request.spec.queue))
