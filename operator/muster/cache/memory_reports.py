"""The MemoryPolicies, and what the node agents report in NodeMemory objects, trimmed to what the operator reads."""

from msgspec import Struct, field

from muster.api.memory_policy import MemoryPolicy, RolloutPhase
from muster.api.node_memory import SUPPORTED, KillCause
from muster.api.wire import Json
from muster.parse.reading import parse


class Applied(Struct, rename="camel", frozen=True, gc=False):
    name: str
    revision: str
    applied: bool
    since: str
    roll_call: str | None = None
    pods: int = 0
    pressure_percent: int = 0
    pressure_before_percent: int = 0
    kills: int = 0


class ReportedKill(Struct, rename="camel", frozen=True, gc=False):
    namespace: str
    pod: str
    pod_uid: str = field(name="podUID")
    time: str
    cause: KillCause
    container: str | None = None
    pod_group: str | None = None
    policy: str | None = None
    revision: str | None = None
    peak_bytes: int | None = None
    limit_bytes: int | None = None
    limit_from_policy: bool = False

    @property
    def is_own_doing(self) -> bool:
        """It outgrew the limit in its own spec, as it would have under any policy."""
        return self.cause is KillCause.OWN_LIMIT and not self.limit_from_policy


class _Condition(Struct, rename="camel", frozen=True, gc=False):
    type: str
    status: str


class NodeReport(Struct, rename="camel", frozen=True, gc=False):
    conditions: tuple[_Condition, ...] = ()
    policies: tuple[Applied, ...] = ()
    kills: tuple[ReportedKill, ...] = ()

    @property
    def is_supported(self) -> bool:
        return _Condition(SUPPORTED, "True") in self.conditions

    def entry(self, policy: str) -> Applied | None:
        return next((entry for entry in self.policies if entry.name == policy), None)


def read_report(node_memory: Json) -> NodeReport:
    return parse(node_memory.get("status") or {}, NodeReport, "status")


class MemoryReports:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeReport] = {}
        self.policies: dict[str, MemoryPolicy] = {}

    def has_agent(self, node: str) -> bool:
        return node in self.nodes and self.nodes[node].is_supported

    def kill_of(self, node: str, pod_uid: str, container: str | None) -> ReportedKill | None:
        """The last of that container, or of its whole Pod. Only a Pod's own node may speak of it."""
        kills = reversed(self.nodes[node].kills if node in self.nodes else ())
        own = (kill for kill in kills if kill.pod_uid == pod_uid)
        return next((kill for kill in own if not container or kill.container in (None, container)), None)

    def is_active(self, policy: str, revision: str | None) -> bool:
        return policy in self.policies and self.policies[policy].status.active_revision == revision

    def is_rolling_back(self, policy: str | None, revision: str | None) -> bool:
        rollout = self.policies[policy].status.rollout if policy in self.policies else None
        return bool(rollout and rollout.phase is RolloutPhase.ROLLING_BACK and rollout.revision == revision)
