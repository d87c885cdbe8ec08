"""Metrics of rollouts."""

from prometheus_client import Counter, Gauge

from muster.api.memory_policy import MemoryPolicyStatus, RolloutPhase

PHASE = Gauge("muster_memory_rollout_phase", "1 for the phase of a MemoryPolicy's latest rollout.", ["policy", "phase"])
NODES = Gauge("muster_memory_revision_nodes", "Nodes that report a revision.", ["policy", "revision"])
ROLLBACKS = Counter("muster_memory_rollbacks_total", "Revisions that were taken back.", ["policy", "reason"])


def show(policy: str, status: MemoryPolicyStatus) -> None:
    for phase in RolloutPhase:
        PHASE.labels(policy, phase.value).set(bool(status.rollout and status.rollout.phase is phase))
    NODES.remove_by_labels({"policy": policy})
    for use in status.revisions:
        NODES.labels(policy, use.revision).set(use.nodes)


def forget(policy: str) -> None:
    for metric in (PHASE, NODES, ROLLBACKS):
        metric.remove_by_labels({"policy": policy})
