"""Puts a failure to place into words. They never name a Pod, which could be another tenant's."""

from muster.scheduler.placement.values import FilterFailure, FilterKind, NoRoom

_MOST_CAUSES = 5

# What is said of one node, and of several.
_PHRASES = {
    FilterKind.CORDON: ("is cordoned", "are cordoned"),
    FilterKind.TAINT: ("has the taint {}", "have the taint {}"),
    FilterKind.SELECTOR: ("does not match the node selector", "do not match the node selector"),
    FilterKind.NODE_AFFINITY: ("does not match the node affinity", "do not match the node affinity"),
    FilterKind.VOLUME: ("cannot reach a volume", "cannot reach a volume"),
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


def describe(no_room: NoRoom) -> str:
    pods = "Pod fits" if no_room.wanted == 1 else "Pods fit"
    where = f" in one {_level_name(no_room.domain)}" if no_room.domain else ""
    summary = f"{no_room.fit} of {no_room.wanted} {pods}{where}"
    clauses = [_clause(cause, first=not i) for i, cause in enumerate(no_room.causes[:_MOST_CAUSES])]
    if rest := sum(cause.nodes for cause in no_room.causes[_MOST_CAUSES:]):
        clauses.append(f"{rest} {'has another obstacle' if rest == 1 else 'have other obstacles'}")
    return f"{summary}; {', '.join(clauses)}" if clauses else summary


def _clause(cause: FilterFailure, *, first: bool) -> str:
    if cause.kind is FilterKind.NO_NODES:
        return f"no node has the labels {cause.detail}" if cause.detail else "the cluster has no nodes"
    several = cause.nodes != 1
    noun = (" nodes" if several else " node") if first else ""
    detail = _level_name(cause.detail) if cause.kind is FilterKind.SLICE else cause.detail
    return f"{cause.nodes}{noun} {_PHRASES[cause.kind][several].format(detail)}"


def _level_name(label: str) -> str:
    return "node" if label == "kubernetes.io/hostname" else label.rpartition("/")[2]
