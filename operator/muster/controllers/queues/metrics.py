"""Gauges of each ClusterQueue's quota and Workloads. They are read at each scrape, so a deleted queue's go with it."""

from collections import Counter as Counts
from collections.abc import Iterator
from math import inf

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from muster.api.quantity import amount
from muster.api.wire import Key
from muster.cache.counts import WorkloadCounts, WorkloadState
from muster.cache.objects import Cache
from muster.controllers.metrics import QUEUE
from muster.scheduler.cycle import Scheduler
from muster.scheduler.quota.tree import LEAST_WEIGHT


class QueueCollector(Collector):
    def __init__(self, scheduler: Scheduler, cache: Cache, counts: WorkloadCounts) -> None:
        self._scheduler, self._cache, self._counts = scheduler, cache, counts

    def collect(self) -> Iterator[GaugeMetricFamily]:
        catalog, meter = self._scheduler.state.catalog, [QUEUE, "flavor", "resource"]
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
            counts = self._counts.workloads.get(Key("", name), Counts())
            for state in WorkloadState:
                workloads.add_metric([name, state.value], counts[state])
        for name, account in catalog.accounts.items():
            share_of = account.share()
            share.add_metric([name], share_of if account.weight > LEAST_WEIGHT or not share_of else inf)
            for (flavor, resource), quota in account.nominal.items():
                labels, unit = [name, flavor, resource], amount(resource, 1)
                nominal.add_metric(labels, quota / unit)
                used.add_metric(labels, account.used.get((flavor, resource), 0) / unit)
                idle.add_metric(labels, unused[name, flavor, resource] / unit)
                borrowed.add_metric(labels, account.borrowed((flavor, resource)) / unit)
        yield from (workloads, nominal, used, idle, borrowed, share)

    def _idle(self) -> Counts[tuple[str, str, str]]:
        idle: Counts[tuple[str, str, str]] = Counts()
        for key, workload in self._scheduler.workloads.items():
            if admission := workload.admission:
                running = Counts((m.pod_set, m.part) for m in self._cache.members_of(key) if m.phase == "Running")
                for part in admission.assignments:
                    empty = max(0, part.count - running[part.pod_set, part.part])
                    for flavor, resource, each in part.per_pod:
                        idle[admission.queue, flavor, resource] += each * empty
        return idle
