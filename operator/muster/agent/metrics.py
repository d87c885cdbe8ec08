"""The agent's metrics. The use of each Pod is read from the kernel at a scrape, and costs nothing between two."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import Counter, Gauge
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.agent.cgroups import Cgroups
from muster.agent.sensor import TrackedCgroup
from muster.api.node_memory import KillCause

SUSTAINED_HIGH = Counter(
    "muster_memory_sustained_high_total", "Node agent: spells of sustained throttling at memory.high.", ["namespace"]
)
MAX_REACHED = Counter(
    "muster_memory_max_reached_total", "Node agent: cgroups that reached memory.max for the first time.", ["namespace"]
)
OOM_KILLS = Counter(
    "muster_memory_oom_kills_total", "Node agent: OOM kills. A group kill counts once.", ["namespace", "cause"]
)
STALLS = Counter("muster_memory_stalls_total", "Node agent: stalls above memory.high.", ["namespace"])
DRIFT_REPAIRS = Counter("muster_memory_drift_repairs_total", "Node agent: values put back after others changed them.")
CONDITION = Gauge("muster_memory_condition", "Node agent: 1 if this condition of the NodeMemory is true.", ["type"])

_POD = ["namespace", "pod"]
LINGER_SECONDS = 3600.0  # a namespace's series outlast its Pods, so that the last kill is scraped and alerted on


class NamespaceSeries:
    """Keeps the counters' series for the namespaces that have Pods here, or lately had."""

    def __init__(self) -> None:
        self._present: set[str] = set()
        self._left_at: dict[str, float] = {}

    def follow(self, namespaces: set[str], now: float) -> None:
        for namespace in namespaces - self._present:
            self._left_at.pop(namespace, None)
            _start_at_zero(namespace)
        self._left_at |= dict.fromkeys(self._present - namespaces, now)
        self._present = namespaces
        for namespace in [name for name, left_at in self._left_at.items() if now - left_at >= LINGER_SECONDS]:
            del self._left_at[namespace]
            for counter in (SUSTAINED_HIGH, MAX_REACHED, STALLS, OOM_KILLS):
                counter.remove_by_labels({"namespace": namespace})


def _start_at_zero(namespace: str) -> None:
    """`increase()` cannot see the first step of a series that is born at 1."""
    for counter in (SUSTAINED_HIGH, MAX_REACHED, STALLS):
        counter.labels(namespace)
    for cause in set(KillCause) - {KillCause.STALL}:
        OOM_KILLS.labels(namespace, cause)


class PodMemoryCollector(Collector):
    def __init__(self, cgroups: Cgroups, tracks: Callable[[], Iterable[TrackedCgroup]]) -> None:
        self._cgroups = cgroups
        self._tracks = tracks

    def collect(self) -> Iterator[Metric]:
        gauges = {
            "memory.current": GaugeMetricFamily(
                "muster_memory_pod_current_bytes", "Node agent: the Pod's memory.current.", labels=_POD
            ),
            "memory.peak": GaugeMetricFamily(
                "muster_memory_pod_peak_bytes", "Node agent: the Pod's memory.peak.", labels=_POD
            ),
            "memory.swap.current": GaugeMetricFamily(
                "muster_memory_pod_swap_bytes", "Node agent: the Pod's memory.swap.current.", labels=_POD
            ),
        }
        waiting = CounterMetricFamily(
            "muster_memory_pod_waiting_seconds_total", "Node agent: time that the Pod waited for memory.", labels=_POD
        )
        for track in self._tracks():
            if track.pod is None or track.container_id:
                continue
            labels = [track.pod.namespace, track.pod.name]
            for file, gauge in gauges.items():
                if (value := self._cgroups.value(track.path, file)) is not None:
                    gauge.add_metric(labels, value)
            if pressure := self._cgroups.pressure(track.path):
                waiting.add_metric(labels, pressure.some_seconds)
        yield from (*gauges.values(), waiting)
