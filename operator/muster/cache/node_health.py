"""Which nodes have stopped serving their Pods, and when Kubernetes would evict each Pod from its node.

Only a NoExecute taint evicts. The node controller withholds it when a whole zone is silent, so a node's Ready
condition alone is no reason to stop anything.
"""

from collections.abc import Iterable
from contextlib import suppress

from msgspec import Struct

from muster.api.duration import format_duration, parse_time
from muster.api.wire import BadInputError, Json
from muster.parse.failures import NODE_LOST, NODE_TAINTED, MemberProblem
from muster.parse.member_pods import MemberPod
from muster.scheduler.placement.values import NOT_READY_TAINTS, Labels, NodeInfo, TaintInfo, tolerates

OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_FOR_EVER = 2**31  # seconds; much more would make no date


class _State(Struct, frozen=True, gc=False):
    is_ready: bool = True
    is_out_of_service: bool = False
    evicting: tuple[tuple[TaintInfo, float], ...] = ()  # NoExecute taints, and since when


_SOUND = _State()


class NodeHealth:
    def __init__(self) -> None:
        self._nodes: dict[str, _State] = {}
        self.taint_keys: set[str] = set()  # of every NoSchedule taint that has been seen
        self.labels: dict[str, Labels] = {}
        self.vacated_at: dict[str, float] = {}  # the latest end of an unqueued Pod's grace period on each node

    def update(self, name: str, node: NodeInfo | None, written: Iterable[Json], now: float) -> bool:
        """None is a deletion, and `written` is its spec.taints. Returns whether its members need another look."""
        before = self._nodes.pop(name, None)
        if not node:
            self.labels.pop(name, None)
            self.vacated_at.pop(name, None)
            return True
        self.labels[name] = node.labels
        self.taint_keys.update(taint.key for taint in node.taints if taint.effect == "NoSchedule")
        since = dict((before or _SOUND).evicting)
        for entry in written:
            with suppress(KeyError, BadInputError):
                since[TaintInfo(entry["key"], entry.get("value", ""), entry["effect"])] = parse_time(entry["timeAdded"])
        state = _State(
            is_ready=not any(taint.key in NOT_READY_TAINTS for taint in node.taints),
            is_out_of_service=any(taint.key == OUT_OF_SERVICE for taint in node.taints),
            evicting=tuple((taint, since.get(taint, now)) for taint in node.taints if taint.effect == "NoExecute"),
        )
        self._nodes[name] = _SOUND if state == _SOUND else state
        return state != before

    def note_unqueued(self, pod: Json) -> None:
        """What is noted outlasts the Pod: kube-scheduler takes a moment to bind a member that has waited for it."""
        if (end := pod["metadata"].get("deletionTimestamp")) and (node := pod["spec"].get("nodeName")):
            self.vacated_at[node] = max(self.vacated_at.get(node, 0.0), parse_time(end))

    def exists(self, name: str) -> bool:
        return name in self._nodes

    def is_lost(self, name: str) -> bool:
        return name not in self._nodes or not self._nodes[name].is_ready

    def is_out_of_service(self, name: str) -> bool:
        return self._nodes.get(name, _SOUND).is_out_of_service

    def is_off(self, name: str) -> bool:
        """Whether somebody has vouched that nothing runs there any more."""
        return not self.exists(name) or (self.is_lost(name) and self.is_out_of_service(name))

    def is_silent(self, name: str) -> bool:
        """Whether it is not ready, and its Pods may still run."""
        return self.is_lost(name) and not self.is_off(name)

    def silent(self) -> set[str]:
        return {name for name, state in self._nodes.items() if not state.is_ready and not state.is_out_of_service}

    def eviction_of(self, member: MemberPod) -> tuple[float, MemberProblem] | None:
        """When its node fails the member, if nothing changes."""
        if self.is_off(member.node):
            state = "is out of service" if self.exists(member.node) else "is gone"
            return 0.0, MemberProblem(NODE_LOST, f"is lost: the node {state}")
        evictions = (_eviction(member, taint, since) for taint, since in self._nodes[member.node].evicting)
        return min(filter(None, evictions), key=lambda eviction: eviction[0], default=None)


def _eviction(member: MemberPod, taint: TaintInfo, since: float) -> tuple[float, MemberProblem] | None:
    """As in Kubernetes, the first toleration that matches decides."""
    seconds = next((seconds for toleration, seconds in member.tolerations if tolerates((toleration,), taint)), 0)
    if seconds is None or seconds >= _FOR_EVER:
        return None
    time = max(since, member.moved_at) + seconds if seconds > 0 else 0.0
    lasting = f" for more than {format_duration(seconds)}" if seconds > 0 else ""
    if taint.key in NOT_READY_TAINTS:
        return time, MemberProblem(NODE_LOST, f"is lost: the node is not ready{lasting}")
    return time, MemberProblem(NODE_TAINTED, f"does not tolerate the taint {taint.key}:NoExecute{lasting}")
