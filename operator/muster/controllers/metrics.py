"""What the controllers' metrics share: the label of a ClusterQueue, whose series go when the queue is deleted."""

from prometheus_client import Counter, Gauge, Histogram

from muster.cache.view import WorkloadView

QUEUE = "cluster_queue"
WAIT_BUCKETS = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
KIND_SERVED = Gauge("muster_job_kind_served", "1 while a custom job kind is installed and can be read.", ["kind"])

_BY_QUEUE: list[Counter | Histogram] = []


def by_queue(*metrics: Counter | Histogram) -> None:
    """Registers metrics that have the label."""
    _BY_QUEUE.extend(metrics)


def forget_queue(name: str) -> None:
    for metric in _BY_QUEUE:
        metric.remove_by_labels({QUEUE: name})


def queue_label(view: WorkloadView) -> str:
    """A run can outlive its queue, and must not bring the queue's series back."""
    if admission := view.admission or (view.workload and view.workload.admission):
        return admission.queue if admission.queue in view.config.cluster_queues else ""
    return queue.metadata.name if (queue := view.cluster_queue) else ""
