"""The schema of `-o json` and `-o yaml` for `muster status` and `explain`. Within a version, fields are only added."""

from enum import StrEnum

from pydantic import Field

from muster.api.model import Model
from muster.api.wire import Json

REPORT_VERSION = "reports.muster.dev/v1alpha1"


class JobPhase(StrEnum):
    ADMISSIBLE = "Admissible"  # it fits now, and holds nothing yet
    WAITING = "Waiting"
    HELD = "Held"  # until somebody corrects or resumes something, or a back-off ends
    REJECTED = "Rejected"
    RESERVED = "Reserved"  # it holds quota, and waits for checks
    ADMITTED = "Admitted"
    EVICTING = "Evicting"
    FINISHED = "Finished"
    DELETED = "Deleted"  # only the journal knows of it
    UNKNOWN = "Unknown"


class Summary(Model):
    """One job's phase, the reason for it, and its position in its queue."""

    kind: str
    namespace: str
    name: str
    reference: str  # what `muster explain` takes for it
    replica_of: str | None  # the same, of its Deployment or LeaderWorkerSet
    workload: str | None
    local_queue: str
    cluster_queue: str | None
    priority: int
    state: JobPhase
    reason: str
    message: str
    since: str | None
    place: int | None


class Section(Model):
    """One topic of an explanation: `lines` for people, `facts` for programs."""

    name: str
    title: str
    lines: tuple[str, ...]
    facts: Json = Field(default_factory=dict)


class QuotaFigures(Model):
    flavor: str
    resource: str
    used: str
    nominal: str | None
    borrowed: str | None


class Queue(Model):
    name: str
    namespace: str | None = None
    cluster_queue: str | None = None
    cohort: str | None = None
    problem: str | None
    pending: int
    admitted: int
    quotas: tuple[QuotaFigures, ...]


class DeviceCount(Model):
    """The DRA devices of one model. Withheld ones are healthy, but no plan counts on them."""

    model: str
    free: int
    used: int
    unhealthy: int
    withheld: int


class Report(Model):
    api_version: str = REPORT_VERSION
    kind: str
    time: str
    withheld: tuple[str, ...]


class Explanation(Report):
    kind: str = "Explanation"
    dry_run: bool
    job: Summary
    replicas: tuple[Summary, ...] | None = None  # if it sums them up; `job` is then in the state of the next to start
    sections: tuple[Section, ...]


class Overview(Report):
    kind: str = "Overview"
    namespace: str | None
    cluster_queues: tuple[Queue, ...]
    local_queues: tuple[Queue, ...]
    waiters: tuple[Summary, ...]
    waiters_elsewhere: int = 0  # in other namespaces, as far as the user may read them
    devices: tuple[DeviceCount, ...] = ()
