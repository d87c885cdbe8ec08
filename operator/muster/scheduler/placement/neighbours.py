"""The rules between Pods, as kube-scheduler applies them: anti-affinity, affinity and topology spread.

What occupants decide narrows the openings. What a PodSet's members decide for each other comes back as `Ties`.
"""

from dataclasses import dataclass, field

import numpy as np

from muster.scheduler.placement.arrays import MOST_PODS, Ints, Mask
from muster.scheduler.placement.ground import ClusterView, Ground
from muster.scheduler.placement.openings import Openings
from muster.scheduler.placement.roster import LabelColumn
from muster.scheduler.placement.sieve import untainted
from muster.scheduler.placement.values import FilterKind, OccupantState, PlacementRequest, PodTerm, Spread

# Kept room is for Pods that may never come, so it keeps others away but attracts nobody.
_FIRM = frozenset(OccupantState) - {OccupantState.KEPT}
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
class Ties:
    apart: list[Ints] = field(default_factory=list)  # domain codes: one member in each, any number in code 0
    together: tuple[str, ...] = ()  # label keys on which all members' nodes must agree
    balances: list[SpreadCounts] = field(default_factory=list)
    shunned: bool = False  # other Pods' anti-affinity closed a node


def mind_neighbours(openings: Openings) -> Ties:
    ties, request, census = Ties(), openings.request, openings.ground.census
    shape = request.shape
    for term in shape.anti_affinity:
        _keep_apart(openings, term, ties)
    if aversions := census.aversions_to(shape.namespace, request.labels):
        left = openings.sieve.left
        near = [_in_domain(openings.ground, term, census.averse(term, openings.standings)) for term in aversions]
        openings.sieve.keep(sum(near[1:], near[0]) == 0, FilterKind.OTHERS_ANTI_AFFINITY)
        ties.shunned = openings.sieve.left < left
    if shape.affinity:
        _keep_together(openings, ties)
    for spread in shape.spread:
        _keep_spread(openings, spread, ties)
    return ties


def clashes(ground: Ground, request: PlacementRequest, slot: int) -> bool:
    """Whether a member that already occupies the node has a port or an anti-affinity against another Pod."""
    census, shape = ground.census, request.shape
    if any(census.using(port, _FIRM)[slot] > 1 for port in shape.ports):
        return True
    for term in shape.anti_affinity:
        itself = census.selects(term, shape.namespace, request.labels)
        if _in_domain(ground, term, census.selected((term,), _FIRM))[slot] > itself:
            return True
    return any(
        _in_domain(ground, term, census.averse(term, _FIRM))[slot] > (term in shape.anti_affinity)
        for term in census.aversions_to(shape.namespace, request.labels)
    )


def _keep_apart(openings: Openings, term: PodTerm, ties: Ties) -> None:
    ground, request = openings.ground, openings.request
    near = _in_domain(ground, term, ground.census.selected((term,), openings.standings))
    openings.sieve.keep(near == 0, FilterKind.ANTI_AFFINITY)
    if request.count > 1 and ground.census.selects(term, request.shape.namespace, request.labels):
        codes = ground.roster.column(term.topology_key).codes
        openings.limit(np.where(codes == 0, MOST_PODS, 1), FilterKind.ANTI_AFFINITY)
        if (np.bincount(codes[openings.sieve.mask])[1:] > 1).any():  # else one on each node says it all
            ties.apart.append(codes)


def _keep_together(openings: Openings, ties: Ties) -> None:
    ground, request = openings.ground, openings.request
    terms = request.shape.affinity
    keys = tuple(sorted({term.topology_key for term in terms}))
    openings.sieve.keep(_having(ground, keys), FilterKind.POD_AFFINITY)
    if openings.view is ClusterView.HOPEFUL:
        return
    # Only a Pod that all of the terms select counts for any of them.
    wanted = ground.census.selected(terms, _FIRM)  # on the empty cluster too: what a Pod needs beside it stays
    near = [_in_domain(ground, term, wanted) > 0 for term in terms]
    selects_itself = all(ground.census.selects(term, request.shape.namespace, request.labels) for term in terms)
    if selects_itself and not np.any(near):  # the first of its kind may go anywhere, and the rest follow it
        ties.together = keys if request.count > 1 else ()
    else:
        openings.sieve.keep(np.logical_and.reduce(near), FilterKind.POD_AFFINITY)


def _keep_spread(openings: Openings, spread: Spread, ties: Ties) -> None:
    ground, request = openings.ground, openings.request
    column = ground.roster.column(spread.topology_key)
    openings.sieve.keep(column.codes != 0, FilterKind.SPREAD)
    if not spread.selector.requirements:  # kube-scheduler counts no Pod for an empty selector
        return
    term = PodTerm(spread.selector, spread.topology_key, (request.shape.namespace,))
    pods = ground.census.selected((term,), openings.standings & _SPREADING)
    itself = spread.selector.matches(dict(request.labels))
    if spread.honors_affinity and spread.min_domains > 1:
        # A pinned Pod shows kube-scheduler one domain of one node. That is too few, so it takes the minimum as 0.
        room = spread.max_skew - pods
        openings.limit(room if itself else np.where(room < 0, 0, MOST_PODS), FilterKind.SPREAD)
    if openings.view is ClusterView.HOPEFUL:
        return
    balance = _balance(ground, request, spread, column, pods)
    if itself and request.count > 1:
        ties.balances.append(balance)
    else:
        openings.sieve.keep(balance.pods[column.codes] + itself <= balance.ceiling(), FilterKind.SPREAD)


def _balance(
    ground: Ground, request: PlacementRequest, spread: Spread, column: LabelColumn[str], pods: Ints
) -> SpreadCounts:
    roster, shape = ground.roster, request.shape
    counted = _having(ground, tuple(other.topology_key for other in shape.spread))
    if spread.honors_affinity:
        counted &= roster.labelled(shape.node_selector + request.node_labels) & roster.matching(shape.node_affinity)
    if spread.honors_taints:
        counted &= untainted(roster, shape.tolerations + request.tolerations)
    return SpreadCounts(column.codes, column.totals(pods * counted), np.unique(column.codes[counted]), spread)


def _having(ground: Ground, keys: tuple[str, ...]) -> Mask:
    mask = ground.roster.present.copy()
    for key in keys:
        mask &= ground.roster.column(key).codes != 0
    return mask


def _in_domain(ground: Ground, term: PodTerm, pods: Ints) -> Ints:
    """For each node, the sum of `pods` over its domain."""
    column = ground.roster.column(term.topology_key)
    return column.totals(pods)[column.codes]
