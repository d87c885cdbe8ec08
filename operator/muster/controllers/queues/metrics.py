"""Metrics of admission. Levels are read from the scheduler at each scrape, so those of a deleted queue go with it."""

from collections import Counter as Counts
from collections.abc import Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.api.conditions import find, is_true
from muster.api.quantity import amount
from muster.api.wire import Key
from muster.api.workload import Is
from muster.cache.counts import WorkloadState
from muster.cache.view import WorkloadView
from muster.controllers.checks.metrics import count_verdicts
from muster.controllers.provisioning.controller import EVENT_PREFIX
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.scheduler.decisions import Commitment, Replan

QUEUE = "cluster_queue"
WAIT_BUCKETS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)

PASS_DURATION = Histogram(
    "muster_pass_duration_seconds",
    "Time that one pass of the core takes.",
    buckets=(0.001, 0.005, 0.02, 0.1, 0.5, 2, 10),
)
ADMISSIONS = Counter("muster_admissions_total", "Reservations of quota, by the flavor chosen.", [QUEUE, "flavor"])
QUEUE_WAIT = Histogram(
    "muster_queue_wait_seconds", "Time in line until quota is reserved.", [QUEUE], buckets=WAIT_BUCKETS
)
ADMISSION_LATENCY = Histogram(
    "muster_admission_latency_seconds",
    "Time from joining the line until quota is reserved and every check is Ready.",
    [QUEUE],
    buckets=WAIT_BUCKETS,
)
FIRST_POD = Histogram(
    "muster_time_to_first_pod_seconds", "Time from joining the line until a Pod runs.", [QUEUE], buckets=WAIT_BUCKETS
)
DRY_RUNS = Counter("muster_dry_runs_total", "Waiters whose Pods were tried on the API server.", ["outcome"])
KIND_SERVED = Gauge("muster_job_kind_served", "1 while a custom job kind is installed and can be read.", ["kind"])
EVICTIONS = Counter("muster_evictions_total", "Runs that were stopped.", [QUEUE, "reason"])
PREEMPTIONS = Counter(
    "muster_preemptions_total", "Runs that were displaced or shrunk, by right used.", [QUEUE, "reason"]
)
REJECTIONS = Counter("muster_rejections_total", "Workloads that were found unable ever to run.", [QUEUE, "reason"])
LONG_WAITS = Counter("muster_max_wait_exceeded_total", "Waits that went past their queue's maxWait.", [QUEUE])
SCALE_UPS = Counter(
    "muster_scale_up_requests_total", "Requests for nodes that were opened, used or ended.", [QUEUE, "outcome"]
)
_BY_QUEUE = [
    ADMISSIONS,
    QUEUE_WAIT,
    ADMISSION_LATENCY,
    FIRST_POD,
    EVICTIONS,
    PREEMPTIONS,
    REJECTIONS,
    LONG_WAITS,
    SCALE_UPS,
]


def count_written(view: WorkloadView, commitment: Commitment | None) -> None:
    """Counts what a status that has just been written changed."""
    assert view.workload
    before = view.workload.status
    admission, queue = view.admission or view.workload.admission, view.cluster_queue
    name = admission.queue if admission else queue.metadata.name if queue else ""
    if name not in view.config.cluster_queues:
        name = ""  # a run can outlive its queue, and must not bring the queue's series back
    for note in view.notes:
        if note.reason.startswith(EVENT_PREFIX):
            SCALE_UPS.labels(name, note.reason.removeprefix(EVENT_PREFIX)).inc()
    if isinstance(commitment, Replan) and commitment.preempted and view.admission != view.workload.admission:
        PREEMPTIONS.labels(name, commitment.preempted.grounds.value).inc()
    if view.is_(Is.WAITING_TOO_LONG) and not is_true(before.conditions, Is.WAITING_TOO_LONG):
        LONG_WAITS.labels(name).inc()
    if view.admission and not before.admission:
        for flavor in {flavor for flavor, _ in view.admission.usage} or {""}:
            ADMISSIONS.labels(name, flavor).inc()
        QUEUE_WAIT.labels(name).observe(max(0.0, view.now - view.waiting_since))
        view.local.queued_at = view.waiting_since
    if view.local.queued_at is not None and view.is_(Is.ADMITTED) and not is_true(before.conditions, Is.ADMITTED):
        ADMISSION_LATENCY.labels(name).observe(max(0.0, view.now - view.local.queued_at))
    count_verdicts(view)
    for type, counter in ((Is.EVICTED, EVICTIONS), (Is.PREEMPTED, PREEMPTIONS), (Is.REJECTED, REJECTIONS)):
        if (
            view.is_(type)
            and not is_true(before.conditions, type)
            and (condition := find(view.status.conditions, type))
        ):
            counter.labels(name, condition.reason).inc()


def count_first_pod(view: WorkloadView) -> float | None:
    """Returns the wait, once. A run that was given its quota by an earlier process is left out."""
    queued_at, admission, generation = view.local.queued_at, view.admission, view.status.generation
    if queued_at is None or not admission or admission.queue not in view.config.cluster_queues:
        return None
    if any(member.generation == generation and member.phase in ("Running", "Succeeded") for member in view.members):
        view.local.queued_at = None
        FIRST_POD.labels(admission.queue).observe(waited := max(0.0, view.now - queued_at))
        return waited
    return None


def forget_queue(name: str) -> None:
    for metric in _BY_QUEUE:
        metric.remove_by_labels({QUEUE: name})


class QueueCollector(Collector):
    def __init__(self, feed: SchedulerFeed) -> None:
        self._feed = feed

    def collect(self) -> Iterator[GaugeMetricFamily]:
        catalog, meter = self._feed.scheduler.state.catalog, [QUEUE, "flavor", "resource"]
        workloads = GaugeMetricFamily("muster_workloads", "Workloads that have not finished.", labels=[QUEUE, "state"])
        nominal = GaugeMetricFamily("muster_quota_nominal", "A queue's nominal quota.", labels=meter)
        used = GaugeMetricFamily("muster_quota_used", "What a queue is charged, borrowing included.", labels=meter)
        borrowed = GaugeMetricFamily("muster_quota_borrowed", "What a queue borrows from its cohort.", labels=meter)
        idle = GaugeMetricFamily(
            "muster_quota_idle", "Quota, such as GPUs, that is reserved for Pods that do not run.", labels=meter
        )
        unused = self._idle()
        share = GaugeMetricFamily(
            "muster_weighted_share", "A queue's weighted dominant share of its cohort.", labels=[QUEUE]
        )
        for name in ("", *catalog.accounts):
            counts = self._feed.tally.workloads.get(Key("", name), Counts())
            for state in WorkloadState:
                workloads.add_metric([name, state.value], counts[state])
        for name, account in catalog.accounts.items():
            share.add_metric([name], account.share())
            for (flavor, resource), quota in account.nominal.items():
                labels, unit = [name, flavor, resource], amount(resource, 1)
                nominal.add_metric(labels, quota / unit)
                used.add_metric(labels, account.used.get((flavor, resource), 0) / unit)
                idle.add_metric(labels, unused[name, flavor, resource] / unit)
                borrowed.add_metric(labels, account.borrowed((flavor, resource)) / unit)
        yield from (workloads, nominal, used, idle, borrowed, share)

    def _idle(self) -> Counts[tuple[str, str, str]]:
        idle: Counts[tuple[str, str, str]] = Counts()
        for key, workload in self._feed.scheduler.workloads.items():
            if admission := workload.admission:
                running = Counts((m.pod_set, m.part) for m in self._feed.cache.members_of(key) if m.phase == "Running")
                for part in admission.assignments:
                    empty = max(0, part.count - running[part.pod_set, part.part])
                    for flavor, resource, each in part.per_pod:
                        idle[admission.queue, flavor, resource] += each * empty
        return idle
