"""Ranks the feasible nodes for a PodSet ahead of packing: by the fewest victims, and then by its preferences.

Preferences are scored as in kube-scheduler's default profile. Each plugin's scores are stretched over 0 to 100 among
the nodes in question, and then added up by the plugins' weights. Arrays here are by slot.
"""

from math import log

import numpy as np

from muster.scheduler.placement.cluster_state import ClusterState
from muster.scheduler.placement.inter_pod import FIRM, having, in_domain, spread_counts
from muster.scheduler.placement.node_fit import NodeFit
from muster.scheduler.placement.node_table import Ints, Layout
from muster.scheduler.placement.packing import cheapest
from muster.scheduler.placement.values import PlacementRequest

_TAINTS, _NODE_AFFINITY, _POD_AFFINITY, _SPREAD = 3, 2, 2, 2  # the plugins' weights
_BEST = 100
_SHARES = 1024  # of a victim
SHARE_OF_A_VICTIM = 2**25  # costs more than all the preferences of the largest PodSet


def has_preferences(cluster: ClusterState, request: PlacementRequest) -> bool:
    return bool(cluster.feasible(request).node_scores) or prefers_by_pods(cluster, request)


def prefers_by_pods(cluster: ClusterState, request: PlacementRequest) -> bool:
    """Whether it has preferences about other Pods, or they have about it."""
    shape = request.shape
    return bool(
        shape.pod_preferences
        or shape.soft_spread
        or cluster.pod_index.preferences_about(shape.namespace, request.labels)
    )


class Scores:
    """`spare` is how many Pods each node takes without a victim, if there may be any. `move` keeps it up to date."""

    def __init__(self, node_fit: NodeFit, spare: Ints | None) -> None:
        cluster, request = node_fit.cluster, node_fit.request
        shape, pod_index, column = request.shape, cluster.pod_index, cluster.node_table.column
        self._node_fit, self.spare = node_fit, spare
        self._of_nodes = cluster.feasible(request).node_scores
        self._placed = np.zeros(cluster.node_table.size, np.int64)
        self._of_pods = np.zeros_like(self._placed)
        self._mutual: list[tuple[Ints, int]] = []  # domain codes, and what each member adds to the score of its own
        for weight, term in shape.pod_preferences:
            self._of_pods += weight * in_domain(cluster, term, pod_index.selected((term,), FIRM))
            if request.count > 1 and pod_index.selects(term, shape.namespace, request.labels):
                self._mutual.append((column(term.topology_key).codes, 2 * weight))  # each of two prefers the other
        for term in pod_index.preferences_about(shape.namespace, request.labels):
            self._of_pods += in_domain(cluster, term, pod_index.with_preference(term, FIRM))
        self._spreads = [spread_counts(node_fit, spread, shape.soft_spread) for spread in shape.soft_spread]
        self._has_keys = having(cluster, tuple(spread.topology_key for spread in shape.soft_spread))
        self._spreading = [counts for counts in self._spreads if counts.counts_members and request.count > 1]

    @property
    def is_static(self) -> bool:
        """Whether one member's place leaves the preferences of the next alone."""
        return not self._mutual and not self._spreading

    def move(self, slot: int, pods: int) -> None:
        self._placed[slot] += pods
        for codes, weight in self._mutual:
            if codes[slot]:
                self._of_pods[codes == codes[slot]] += weight * pods
        for counts in self._spreading:
            counts.pods[counts.codes[slot]] += pods

    def best(self, slots: Ints, places: Ints, wanted: int) -> Ints:
        """Of the `places` on these nodes, those that nothing speaks against for the next of `wanted` Pods."""
        free, victims = self._victims(slots, places, wanted)
        places = free if free.any() else np.where(victims == victims.min(), places, 0)
        penalty = self._penalties(slots)
        places = np.where(penalty == penalty[places > 0].min(), places, 0)
        for codes, weight in self._mutual:
            if weight > 0:  # the others will follow, so go where most of them can
                room = np.minimum(np.bincount(codes[slots], places), wanted)[codes[slots]]
                places = np.where(room == room[places > 0].max(), places, 0)
        return places

    def costs(self, layout: Layout, depth: int, capacity: Ints, count: int) -> Ints:
        """For each domain, an estimate of what speaks against `count` Pods there. `capacity` is by row."""
        rows, domains = np.flatnonzero(capacity), len(layout.starts[depth])
        if not len(rows):
            return np.zeros(domains, np.int64)
        slots, places, domain_of = layout.slots[rows], capacity[rows], layout.domain_of[depth][rows]
        penalty, (free, victims) = self._penalties(slots), self._victims(slots, places, count)
        prices = np.concatenate((penalty, penalty + victims * SHARE_OF_A_VICTIM))
        costs = cheapest(domains, np.tile(domain_of, 2), prices, np.concatenate((free, places - free)), count)
        for codes, weight in (*self._mutual, *((counts.codes, -1) for counts in self._spreading)):
            stride = int(codes.max()) + 1
            parts, part_of = np.unique(domain_of * stride + codes[slots], return_inverse=True)
            content = np.zeros(domains, np.int64)  # members that can be together, or else apart
            if weight > 0:
                np.maximum.at(content, parts // stride, np.bincount(part_of, places).astype(np.int64))
            else:
                np.add.at(content, parts // stride, 1)
            costs += np.maximum(count - content, 0) * _POD_AFFINITY * _BEST
        return costs

    def _victims(self, slots: Ints, places: Ints, wanted: int) -> tuple[Ints, Ints]:
        """The places on each node that cost no victim, and the share of victims that each of the others costs."""
        if self.spare is None:
            return places, np.zeros_like(places)
        free = np.clip(self.spare[slots] - self._placed[slots], 0, places)
        before, more = self._placed[slots] + free, np.clip(places - free, 1, wanted)
        victims = self._node_fit.victims(slots, before + more) - self._node_fit.victims(slots, before)
        return free, 1 + victims * _SHARES // more

    def _penalties(self, slots: Ints) -> Ints:
        """How far each node's score is below the best."""
        score = np.zeros(len(slots), np.int64)
        if self._of_nodes:
            score += _NODE_AFFINITY * _stretched(self._of_nodes.affinity[slots])
            score -= _TAINTS * _stretched(self._of_nodes.taints[slots])
        of_pods = self._of_pods[slots]
        score += _POD_AFFINITY * _stretched(of_pods - of_pods.min())
        if self._spreads and (counted := self._has_keys[slots]).any():
            score[counted] += _SPREAD * self._spread_scores(slots[counted])
        penalties: Ints = score.max() - score
        return penalties

    def _spread_scores(self, slots: Ints) -> Ints:
        total = np.zeros(len(slots))
        for counts in self._spreads:
            codes = counts.codes[slots]
            total += counts.pods[codes] * log(np.count_nonzero(np.bincount(codes)) + 2) + counts.spread.max_skew - 1
        crowding = np.rint(total).astype(np.int64)
        most = int(crowding.max())
        return _BEST * (most + int(crowding.min()) - crowding) // most if most else np.full(len(slots), _BEST)


def _stretched(raw: Ints) -> Ints:
    return _BEST * raw // max(int(raw.max()), 1)
