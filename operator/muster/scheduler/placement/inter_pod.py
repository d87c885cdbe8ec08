"""The rules between Pods, as kube-scheduler applies them: anti-affinity, affinity and topology spread.

Rules about existing Pods narrow the feasible nodes. Rules among the PodSet's own Pods come back as `MemberRules`.
"""

from dataclasses import dataclass, field

import numpy as np

from muster.scheduler.placement.cluster_state import ClusterState, ClusterView
from muster.scheduler.placement.filters import untainted
from muster.scheduler.placement.node_fit import NodeFit
from muster.scheduler.placement.node_table import MOST_PODS, Ints, LabelColumn, Mask
from muster.scheduler.placement.values import FilterKind, OccupantState, PlacementRequest, PodTerm, Spread

# Nominated Pods may never come, so they count for anti-affinity but not for affinity.
_FIRM = frozenset(OccupantState) - {OccupantState.NOMINATED}
_SPREADING = _FIRM - {OccupantState.TERMINATING}


@dataclass(slots=True)
class SpreadCounts:
    """One spread constraint. `pods` is indexed by a domain's code, and `domains` lists the codes that count."""

    codes: Ints
    pods: Ints
    domains: Ints
    spread: Spread

    def ceiling(self) -> int:
        """The most Pods that a domain may have now."""
        enough = len(self.domains) >= max(self.spread.min_domains, 1)
        return self.spread.max_skew + (int(self.pods[self.domains].min()) if enough else 0)


@dataclass(slots=True)
class MemberRules:
    """What the Pods of one PodSet demand of each other."""

    apart: list[Ints] = field(default_factory=list)  # domain codes: one member in each, any number in code 0
    together: tuple[str, ...] = ()  # label keys on which all members' nodes must agree
    spreads: list[SpreadCounts] = field(default_factory=list)
    repelled: bool = False  # other Pods' anti-affinity closed a node


def apply_inter_pod_rules(node_fit: NodeFit) -> MemberRules:
    rules, request, pod_index = MemberRules(), node_fit.request, node_fit.cluster.pod_index
    shape = request.shape
    for term in shape.anti_affinity:
        _apply_anti_affinity(node_fit, term, rules)
    if anti_affinities := pod_index.anti_affinities_to(shape.namespace, request.labels):
        left = node_fit.feasible.left
        near = [
            _in_domain(node_fit.cluster, term, pod_index.with_anti_affinity(term, node_fit.states))
            for term in anti_affinities
        ]
        node_fit.feasible.narrow(sum(near[1:], near[0]) == 0, FilterKind.OTHERS_ANTI_AFFINITY)
        rules.repelled = node_fit.feasible.left < left
    if shape.affinity:
        _apply_affinity(node_fit, rules)
    for spread in shape.spread:
        _apply_spread(node_fit, spread, rules)
    return rules


def clashes(cluster: ClusterState, request: PlacementRequest, slot: int) -> bool:
    """Whether a member that already occupies the node has a port or an anti-affinity against another Pod."""
    pod_index, shape = cluster.pod_index, request.shape
    if any(pod_index.using(port, _FIRM)[slot] > 1 for port in shape.ports):
        return True
    for term in shape.anti_affinity:
        itself = pod_index.selects(term, shape.namespace, request.labels)
        if _in_domain(cluster, term, pod_index.selected((term,), _FIRM))[slot] > itself:
            return True
    return any(
        _in_domain(cluster, term, pod_index.with_anti_affinity(term, _FIRM))[slot] > (term in shape.anti_affinity)
        for term in pod_index.anti_affinities_to(shape.namespace, request.labels)
    )


def _apply_anti_affinity(node_fit: NodeFit, term: PodTerm, rules: MemberRules) -> None:
    cluster, request = node_fit.cluster, node_fit.request
    near = _in_domain(cluster, term, cluster.pod_index.selected((term,), node_fit.states))
    node_fit.feasible.narrow(near == 0, FilterKind.ANTI_AFFINITY)
    if request.count > 1 and cluster.pod_index.selects(term, request.shape.namespace, request.labels):
        codes = cluster.node_table.column(term.topology_key).codes
        node_fit.limit(np.where(codes == 0, MOST_PODS, 1), FilterKind.ANTI_AFFINITY)
        if (np.bincount(codes[node_fit.feasible.mask])[1:] > 1).any():  # else one on each node says it all
            rules.apart.append(codes)


def _apply_affinity(node_fit: NodeFit, rules: MemberRules) -> None:
    cluster, request = node_fit.cluster, node_fit.request
    terms = request.shape.affinity
    keys = tuple(sorted({term.topology_key for term in terms}))
    node_fit.feasible.narrow(_having(cluster, keys), FilterKind.POD_AFFINITY)
    if node_fit.view is ClusterView.BEST_CASE:
        return
    # Only a Pod that all of the terms select counts for any of them.
    wanted = cluster.pod_index.selected(terms, _FIRM)  # on the empty cluster too: what a Pod needs beside it stays
    near = [_in_domain(cluster, term, wanted) > 0 for term in terms]
    selects_itself = all(cluster.pod_index.selects(term, request.shape.namespace, request.labels) for term in terms)
    if selects_itself and not np.any(near):  # the first of its kind may go anywhere, and the rest follow it
        rules.together = keys if request.count > 1 else ()
    else:
        node_fit.feasible.narrow(np.logical_and.reduce(near), FilterKind.POD_AFFINITY)


def _apply_spread(node_fit: NodeFit, spread: Spread, rules: MemberRules) -> None:
    cluster, request = node_fit.cluster, node_fit.request
    column = cluster.node_table.column(spread.topology_key)
    node_fit.feasible.narrow(column.codes != 0, FilterKind.SPREAD)
    if not spread.selector.requirements:  # kube-scheduler counts no Pod for an empty selector
        return
    term = PodTerm(spread.selector, spread.topology_key, (request.shape.namespace,))
    pods = cluster.pod_index.selected((term,), node_fit.states & _SPREADING)
    itself = spread.selector.matches(dict(request.labels))
    if spread.honors_affinity and spread.min_domains > 1:
        # A pinned Pod shows kube-scheduler one domain of one node. That is too few, so it takes the minimum as 0.
        available = spread.max_skew - pods
        node_fit.limit(available if itself else np.where(available < 0, 0, MOST_PODS), FilterKind.SPREAD)
    if node_fit.view is ClusterView.BEST_CASE:
        return
    counts = _spread_counts(cluster, request, spread, column, pods)
    if itself and request.count > 1:
        rules.spreads.append(counts)
    else:
        node_fit.feasible.narrow(counts.pods[column.codes] + itself <= counts.ceiling(), FilterKind.SPREAD)


def _spread_counts(
    cluster: ClusterState, request: PlacementRequest, spread: Spread, column: LabelColumn[str], pods: Ints
) -> SpreadCounts:
    node_table, shape = cluster.node_table, request.shape
    counted = _having(cluster, tuple(other.topology_key for other in shape.spread))
    if spread.honors_affinity:
        counted &= node_table.labelled(shape.node_selector + request.node_labels)
        counted &= node_table.matching(shape.node_affinity)
    if spread.honors_taints:
        counted &= untainted(node_table, shape.tolerations + request.tolerations)
    return SpreadCounts(column.codes, column.totals(pods * counted), np.unique(column.codes[counted]), spread)


def _having(cluster: ClusterState, keys: tuple[str, ...]) -> Mask:
    mask = cluster.node_table.present.copy()
    for key in keys:
        mask &= cluster.node_table.column(key).codes != 0
    return mask


def _in_domain(cluster: ClusterState, term: PodTerm, pods: Ints) -> Ints:
    """For each node, the sum of `pods` over its domain."""
    column = cluster.node_table.column(term.topology_key)
    return column.totals(pods)[column.codes]
