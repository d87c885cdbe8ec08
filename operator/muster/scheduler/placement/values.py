"""Nodes, Pod shapes, selectors and placement failures. All are frozen, hashable and stored in the journal."""

from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from muster.scheduler.dra.values import DeviceId, TierInfo

Labels = tuple[tuple[str, str], ...]
"""Sorted by key."""

Amounts = tuple[tuple[str, int], ...]
"""Sorted by resource, without zeros. A demand leaves out "pods": a Pod always takes one slot."""

Places = tuple[tuple[str, int], ...]
"""(node, number of Pods), in rank order."""

POD_SLOTS = "pods"
LOWEST_PRIORITY = -(2**31)
PREFER_NO_SCHEDULE = "PreferNoSchedule"
NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")  # taints


class SelectorOperator(StrEnum):
    IN = "In"
    NOT_IN = "NotIn"
    EXISTS = "Exists"
    DOES_NOT_EXIST = "DoesNotExist"
    GT = "Gt"
    LT = "Lt"


class Requirement(Struct, frozen=True, order=True, gc=False, omit_defaults=True):
    key: str
    operator: SelectorOperator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value meets the requirement; None stands for a missing label."""
        match self.operator:
            case SelectorOperator.IN:
                return value in self.values
            case SelectorOperator.NOT_IN:
                return value not in self.values
            case SelectorOperator.EXISTS:
                return value is not None
            case SelectorOperator.DOES_NOT_EXIST:
                return value is None
        number = _int64(value)
        bound = _int64(self.values[0]) if len(self.values) == 1 else None
        if number is None or bound is None:
            return False
        return number > bound if self.operator is SelectorOperator.GT else number < bound


def _int64(text: str | None) -> int | None:
    if not text or not text.isascii() or not (text[1:] if text[0] in "+-" else text).isdigit() or len(text) > 64:
        return None
    number = int(text)
    return number if -(2**63) <= number < 2**63 else None


class Selector(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    """Requirements that must all hold. With none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.accepts(labels.get(requirement.key)) for requirement in self.requirements)


EVERYTHING = Selector()
NOTHING = Selector((Requirement("", SelectorOperator.IN),))


class TaintInfo(Struct, frozen=True, order=True, gc=False):
    key: str
    value: str = ""
    effect: str = "NoSchedule"


class TolerationInfo(Struct, frozen=True, order=True, gc=False, omit_defaults=True):
    """An empty key or effect stands for any."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""


def tolerates(tolerations: Iterable[TolerationInfo], taint: TaintInfo) -> bool:
    """Whether the taint lets such a Pod in. PreferNoSchedule keeps nobody out."""
    return taint.effect == PREFER_NO_SCHEDULE or has_toleration(tolerations, taint)


def has_toleration(tolerations: Iterable[TolerationInfo], taint: TaintInfo) -> bool:
    return any(
        toleration.effect in ("", taint.effect)
        and toleration.key in ("", taint.key)
        and (toleration.operator == "Exists" or toleration.value == taint.value)
        for toleration in tolerations
    )


class NodeInfo(Struct, frozen=True, gc=False, omit_defaults=True):
    """A node, without anything that a heartbeat changes. `allocatable` includes "pods"."""

    name: str
    labels: Labels = ()
    taints: tuple[TaintInfo, ...] = ()
    unschedulable: bool = False
    allocatable: Amounts = ()


class NodeTerm(Struct, frozen=True, gc=False, omit_defaults=True):
    """One alternative of a node affinity. `fields` is matched against the node's name."""

    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING


NodeAffinity = tuple[NodeTerm, ...]
"""Alternatives, of which one must hold. With none, any node will do."""


class PodTerm(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    """The Pods that an (anti-)affinity speaks of: those selected, in a listed or a selected namespace."""

    selector: Selector
    topology_key: str
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None


class Spread(Struct, frozen=True, gc=False, omit_defaults=True):
    """A topology spread constraint."""

    selector: Selector
    topology_key: str
    max_skew: int = 1
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class HostPort(Struct, frozen=True, order=True, gc=False, omit_defaults=True):
    """An empty address stands for all of the node's."""

    port: int
    protocol: str = "TCP"
    address: str = ""

    def clashes(self, other: "HostPort") -> bool:
        return (
            self.port == other.port
            and self.protocol == other.protocol
            and (not self.address or not other.address or self.address == other.address)
        )


class VolumeInfo(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    name: str
    affinity: NodeAffinity = ()


class UnboundClaim(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    """A PersistentVolumeClaim that can bind only to one of `volumes`, the smallest first.

    Each Pod gets an ephemeral one of its own, and `name` is then that of the Pod's volume.
    """

    name: str
    volumes: tuple[VolumeInfo, ...] = ()
    is_ephemeral: bool = False


class PodShape(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    """Everything about a Pod that decides where it may go, except its own labels."""

    namespace: str
    demand: Amounts = ()
    tolerations: tuple[TolerationInfo, ...] = ()
    node_selector: Labels = ()
    node_affinity: NodeAffinity = ()
    volume_affinity: tuple[NodeAffinity, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    barred: tuple[Selector, ...] = ()  # nodes that an admission check rules out
    tiers: tuple[TierInfo, ...] = ()  # the devices that would do, best first
    claims: tuple[UnboundClaim, ...] = ()  # the smallest first
    node_preferences: tuple[tuple[int, NodeTerm], ...] = ()  # each with its weight
    pod_preferences: tuple[tuple[int, PodTerm], ...] = ()  # the weight of an anti-affinity is negative
    soft_spread: tuple[Spread, ...] = ()  # ScheduleAnyway, where `spread` is DoNotSchedule
    priority: int = 0  # that kube-scheduler sees
    preempts: bool = True  # by its preemptionPolicy

    @property
    def preempts_below(self) -> int:
        return self.priority if self.preempts else LOWEST_PRIORITY

    def essentials(self) -> "PodShape":
        """Without what neither outdates a plan nor decides whether the Pod could ever fit."""
        has_preferences = self.node_preferences or self.pod_preferences or self.soft_spread
        if self.preempts and not (has_preferences or self.claims or self.priority):
            return self
        return replace(
            self, claims=(), node_preferences=(), pod_preferences=(), soft_spread=(), priority=0, preempts=True
        )

    @property
    def has_inter_pod_rules(self) -> bool:
        """Whether it has rules about other Pods, so that labels matter."""
        return bool(self.affinity or self.anti_affinity or self.spread)


class OccupantState(StrEnum):
    POD = "Pod"
    TERMINATING = "Terminating"  # holds everything, but spread does not count it
    PERMANENT = "Permanent"  # a DaemonSet's or static Pod, which is there on the empty cluster too
    PLANNED = "Planned"  # a plan's unfilled place
    NOMINATED = "Kept"  # nominated for a waiting Workload, which may overcommit the node


class Occupant(Struct, frozen=True, gc=False, omit_defaults=True):
    """`count` equal Pods that are on a node, or will be. They hold `devices`, and have yet to get `tier`."""

    node: str
    shape: PodShape
    labels: Labels = ()
    count: int = 1
    standing: OccupantState = OccupantState.POD
    tier: TierInfo | None = None
    devices: tuple[DeviceId, ...] = ()
    yields: bool = False  # it is not queued, and not a DaemonSet's or static: a plan may count on its preemption
    rank: int | None = None  # of a member

    @property
    def floor(self) -> int:
        """Beside it, only Pods under this priority can be counted on to give way."""
        if self.yields or self.standing is OccupantState.TERMINATING:
            return -LOWEST_PRIORITY
        # One that is yet to be bound may find the free room taken, and must then be able to preempt too.
        is_unbound = self.standing in (OccupantState.PLANNED, OccupantState.NOMINATED)
        return self.shape.preempts_below if is_unbound else self.shape.priority


class Spanning(Struct, frozen=True, gc=False, omit_defaults=True):
    """A PodSet's topology request. Levels are node label keys; PodSets of one group share a domain."""

    required: str = ""
    preferred: str = ""
    slice_level: str = ""
    slice_size: int = 0
    group: str = ""
    inner_slices: tuple[tuple[str, int], ...] = ()  # (level, size); each divides the slices before it

    @property
    def slices(self) -> tuple[tuple[str, int], ...]:
        """(level, size), the outermost first."""
        return ((self.slice_level, self.slice_size), *self.inner_slices) if self.slice_level else ()

    @property
    def levels(self) -> tuple[str, ...]:
        """Every level that it names."""
        return tuple(filter(None, (self.required, self.preferred, *(level for level, _ in self.slices))))

    @property
    def is_asked(self) -> bool:
        return bool(self.required or self.preferred or self.slice_level)


class PlacementRequest(Struct, frozen=True, gc=False, cache_hash=True, omit_defaults=True):
    """One PodSet on one choice of flavors, which give `node_labels`, `tolerations` and `levels` (widest first).

    The nodes in `avoid` are used only if there is no plan without them. `beside` lists members that are
    occupants already: the `count` new ones keep to their required domain and complete their slices. `ranks` has
    (rank, node) for those of them whose rank is known.
    """

    shape: PodShape
    labels: Labels
    count: int
    node_labels: Labels = ()
    tolerations: tuple[TolerationInfo, ...] = ()
    levels: tuple[str, ...] = ()
    spanning: Spanning = Spanning()
    avoid: tuple[str, ...] = ()
    beside: Places = ()
    tier: TierInfo | None = None
    ranks: tuple[tuple[int, str], ...] = ()


def highest_priority(requests: Iterable[PlacementRequest]) -> int:
    """No Pod of this priority or a higher one gives way to any of them."""
    return max((request.shape.preempts_below for request in requests), default=LOWEST_PRIORITY)


class FilterKind(StrEnum):
    NO_NODES = "NoNodes"  # detail: the flavor's labels
    CORDON = "Cordon"
    TAINT = "Taint"  # detail: its key
    SELECTOR = "NodeSelector"
    NODE_AFFINITY = "NodeAffinity"
    VOLUME = "Volume"
    FREE_VOLUME = "FreeVolume"  # detail: the claims
    CHECK = "AdmissionCheck"
    LEVEL = "TopologyLevel"  # detail: the label that the node lacks
    RESOURCE = "Resource"  # detail: its name
    DEVICE = "Device"  # detail: what the devices are charged as
    SHARED_CLAIM = "SharedClaim"
    POD_SLOTS = "PodSlots"
    PORT = "HostPort"  # detail: its number
    ANTI_AFFINITY = "AntiAffinity"
    OTHERS_ANTI_AFFINITY = "OthersAntiAffinity"
    POD_AFFINITY = "PodAffinity"
    SPREAD = "Spread"
    SLICE = "Slice"  # detail: the level at which no whole slice fits


class FilterFailure(Struct, frozen=True, gc=False):
    """How many of the flavor's nodes gave no place, for one reason."""

    kind: FilterKind
    detail: str
    nodes: int


class NoRoom(Struct, frozen=True, gc=False, omit_defaults=True):
    """Why a gang does not fit: only `fit` of the `wanted` Pods of its PodSet number `pod_set` do.

    `domain` is the required level, if that is what limited `fit`. `depends_on_labels` says that a Workload of
    the same shape with other labels might fare better; `more_pods_could_help`, that a new Pod might make it fit.
    """

    pod_set: int
    fit: int
    wanted: int
    causes: tuple[FilterFailure, ...] = ()
    domain: str = ""
    depends_on_labels: bool = False
    more_pods_could_help: bool = False

    def words(self) -> str:
        """Never names a Pod, which could be another tenant's."""
        pods = "Pod fits" if self.wanted == 1 else "Pods fit"
        where = f" in one {_level_name(self.domain)}" if self.domain else ""
        summary = f"{self.fit} of {self.wanted} {pods}{where}"
        clauses = [_clause(cause, first=not i) for i, cause in enumerate(self.causes[:_MOST_CAUSES])]
        if rest := sum(cause.nodes for cause in self.causes[_MOST_CAUSES:]):
            clauses.append(f"{rest} {'has another obstacle' if rest == 1 else 'have other obstacles'}")
        return f"{summary}; {', '.join(clauses)}" if clauses else summary


_MOST_CAUSES = 5

# What is said of one node, and of several.
_PHRASES = {
    FilterKind.CORDON: ("is cordoned", "are cordoned"),
    FilterKind.TAINT: ("has the taint {}", "have the taint {}"),
    FilterKind.SELECTOR: ("does not match the node selector", "do not match the node selector"),
    FilterKind.NODE_AFFINITY: ("does not match the node affinity", "do not match the node affinity"),
    FilterKind.VOLUME: ("cannot reach a volume", "cannot reach a volume"),
    FilterKind.FREE_VOLUME: (
        "has no free PersistentVolume for the claim {}",
        "have no free PersistentVolume for the claim {}",
    ),
    FilterKind.CHECK: ("is ruled out by an admission check", "are ruled out by an admission check"),
    FilterKind.LEVEL: ("lacks the label {}", "lack the label {}"),
    FilterKind.RESOURCE: ("lacks {}", "lack {}"),
    FilterKind.DEVICE: ("lacks free matching devices of {}", "lack free matching devices of {}"),
    FilterKind.SHARED_CLAIM: ("is not the one node of a shared claim", "are not the one node of a shared claim"),
    FilterKind.POD_SLOTS: ("has no free Pod slot", "have no free Pod slot"),
    FilterKind.PORT: ("has host port {} in use", "have host port {} in use"),
    FilterKind.ANTI_AFFINITY: ("is ruled out by Pod anti-affinity", "are ruled out by Pod anti-affinity"),
    FilterKind.OTHERS_ANTI_AFFINITY: (
        "is ruled out by other Pods' anti-affinity",
        "are ruled out by other Pods' anti-affinity",
    ),
    FilterKind.POD_AFFINITY: ("does not meet the Pod affinity", "do not meet the Pod affinity"),
    FilterKind.SPREAD: ("would break the topology spread", "would break the topology spread"),
    FilterKind.SLICE: ("is in no {} with room for a whole slice", "are in no {} with room for a whole slice"),
}


def _clause(cause: FilterFailure, *, first: bool) -> str:
    if cause.kind is FilterKind.NO_NODES:
        return f"no node has the labels {cause.detail}" if cause.detail else "the cluster has no nodes"
    several = cause.nodes != 1
    noun = (" nodes" if several else " node") if first else ""
    detail = _level_name(cause.detail) if cause.kind is FilterKind.SLICE else cause.detail
    return f"{cause.nodes}{noun} {_PHRASES[cause.kind][several].format(detail)}"


def _level_name(label: str) -> str:
    return "node" if label == "kubernetes.io/hostname" else label.rpartition("/")[2]
