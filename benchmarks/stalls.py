"""The longest that each kind of work holds the operator's event loop, in CPU time: python -m benchmarks.stalls [NODES]

The operator's caches are filled from made-up objects, with no API server. For each node there are 30 Pods and 20
waiting Jobs, and for every five a queue. The Jobs have no Workloads yet, as after an outage.
"""

import gc
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import orjson
from prometheus_client import REGISTRY, generate_latest

from muster.api import resources as r
from muster.api.duration import format_time
from muster.api.wire import Json, key_of
from muster.app.runner import GC_THRESHOLDS
from muster.controllers.podgroup.metrics import PodGroupCollector
from muster.controllers.queues.metrics import QueueCollector
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.controllers.scheduling_loop import FEED_SLICE
from muster.controllers.workload import metrics
from muster.sandbox import manifests
from muster.sandbox.fleet import Fleet
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.cycle import OPERATOR_CYCLE_BUDGET

PODS_PER_NODE, JOBS_PER_NODE, NODES_PER_QUEUE = 30, 20, 5


class Timed:
    def __init__(self) -> None:
        self.feed = SchedulerFeed(SchedulerConfig(pass_budget=OPERATOR_CYCLE_BUDGET))
        self.longest_ms: dict[str, float] = {}
        self._version = 0

    @contextmanager
    def holding(self, work: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.longest_ms[work] = max(self.longest_ms.get(work, 0), 1000 * (time.process_time() - began))

    def take(self, work: str, kind: r.Resource, obj: Json, namespace: str = "") -> None:
        self._version += 1
        stored = {"uid": f"uid-{self._version}", "resourceVersion": str(self._version), "generation": self._version}
        stored |= {"creationTimestamp": format_time(time.time())} | ({"namespace": namespace} if namespace else {})
        obj = orjson.loads(orjson.dumps(obj | {"metadata": obj["metadata"] | stored}))  # it shares no strings
        with self.holding(work):
            self.feed.cache.take(kind, key_of(obj), obj, time.time())

    def settle(self) -> None:
        while self.feed.unfed or self.feed.scheduler.is_behind:
            while len(self.feed.unfed) > FEED_SLICE:
                with self.holding("telling the scheduler of changes"):
                    self.feed.update(time.time(), FEED_SLICE)
            with self.holding("a pass"):
                self.feed.decide(time.time())


def measure(nodes: int) -> dict[str, float]:
    timed, listing = Timed(), "taking in one object, with any collection that it sets off"
    machines = list(Fleet.from_flags([f"h100={nodes}x8"]).nodes())
    queues = [f"team-{number}" for number in range(nodes // NODES_PER_QUEUE)]
    timed.take(listing, r.FLAVORS, manifests.flavor("h100"))
    for node in machines:
        timed.take(listing, r.NODES, node)
    for name in queues:
        timed.take(listing, r.NAMESPACES, manifests.manifest(r.NAMESPACES, name))
        timed.take(listing, r.CLUSTER_QUEUES, manifests.cluster_queue(name, {"h100": 8 * NODES_PER_QUEUE}))
        timed.take(listing, r.LOCAL_QUEUES, manifests.local_queue("main", name), name)
        for histogram in (metrics.QUEUE_WAIT, metrics.ADMISSION_LATENCY, metrics.FIRST_POD):
            histogram.labels(name).observe(1)
    for number in range(nodes * PODS_PER_NODE):
        spec = manifests.gpu_pod_spec(0) | {"nodeName": machines[number % nodes]["metadata"]["name"]}
        timed.take(listing, r.PODS, manifests.manifest(r.PODS, f"service-{number}", spec=spec), "services")
    for number in range(nodes * (JOBS_PER_NODE + 1)):
        job = manifests.queued_job(f"job-{number}", "main", 1, {"spec": manifests.gpu_pod_spec(8)})
        timed.take(listing, r.JOBS, job, queues[number % len(queues)])
    timed.settle()

    timed.take("an edit of a ClusterQueue", r.CLUSTER_QUEUES, manifests.cluster_queue(queues[0], {"h100": 16}))
    timed.take("a cordon", r.NODES, machines[0] | {"spec": {"unschedulable": True}})
    timed.settle()
    REGISTRY.register(QueueCollector(timed.feed.scheduler, timed.feed.cache, timed.feed.counts))
    REGISTRY.register(PodGroupCollector(timed.feed.cache))
    with timed.holding("a scrape of /metrics"):
        generate_latest()
    with timed.holding("a full collection, if all of it came after the start"):
        gc.collect()
    return timed.longest_ms


def main() -> None:
    gc.set_threshold(*GC_THRESHOLDS)
    for work, ms in measure(int(sys.argv[1]) if sys.argv[1:] else 5000).items():
        print(f"{ms:8,.0f} ms  {work}")
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024:8,} MB  at the peak")


if __name__ == "__main__":
    main()
