"""Plans one PodSet: finds its openings, applies the rules between Pods, and packs. `gang.py` combines PodSets."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from muster.scheduler.placement.arrays import Ints
from muster.scheduler.placement.ground import ClusterView, Ground
from muster.scheduler.placement.nearness import packer_for
from muster.scheduler.placement.neighbours import mind_neighbours
from muster.scheduler.placement.openings import Openings, only
from muster.scheduler.placement.packing import Packer, Spots
from muster.scheduler.placement.sieve import levels_of
from muster.scheduler.placement.values import FilterFailure, FilterKind, NoRoom, PlacementRequest, Places
from muster.scheduler.placement.walk import Walk


class _Attempt(NamedTuple):
    fit: int
    packer: Packer
    spots: Spots | None = None  # if finding `fit` took choosing them


class PodSetPlanner:
    """Good until the ground changes. `ceiling` limits the Pods on each node further, and is no cause."""

    def __init__(
        self, ground: Ground, request: PlacementRequest, view: ClusterView, ceiling: Ints | None = None
    ) -> None:
        self._ground, self._request, self._view, self._ceiling = ground, request, view, ceiling
        self._openings = Openings(ground, request, view)
        self._ties = mind_neighbours(self._openings)
        self._layout = ground.roster.layout(levels_of(request))
        if view is ClusterView.HOPEFUL:  # keep to what a walk decides exactly
            fewest_domains = sorted(
                self._ties.apart, key=lambda codes: len(np.unique(codes[self._openings.sieve.mask]))
            )
            self._ties.apart = [] if request.spanning.slice_size > 1 else fewest_domains[:1]

    @property
    def shunned(self) -> bool:
        return self._ties.shunned

    def fits(self) -> bool:
        if not self._request.count or not self._openings.sieve.left:
            return not self._request.count
        return self._is_lone() or self._best().fit == self._request.count

    def shortfall(self, pod_set: int) -> NoRoom | None:
        """Why the PodSet does not fit, if it does not."""
        if not self._request.count or (self._openings.sieve.left and self._is_lone()):
            return None
        attempt = self._best() if self._openings.sieve.left else None
        return None if attempt and attempt.fit == self._request.count else self._no_room(pod_set, attempt)

    def plan(self, pod_set: int) -> Places | NoRoom:
        if not self._request.count:
            return ()
        if not self._openings.sieve.left:
            return self._no_room(pod_set, None)
        if self._is_lone() and self._view is ClusterView.NOW:
            return ((self._fullest_node(), 1),)
        attempt = self._best()
        if attempt.fit < self._request.count:
            return self._no_room(pod_set, attempt)
        places: dict[str, int] = {}
        for row, pods in attempt.spots or attempt.packer.pack():
            name = self._layout.names[row]
            places[name] = places.get(name, 0) + pods
        return tuple(places.items())

    def spares(self, places: Places, nodes: int) -> Places:
        """The nearest nodes that are not in the plan but could stand in for one that is."""
        if not places:
            return ()
        layout, packer = self._layout, self._packer(self._capacity())
        planned = [layout.row_of[name] for name, _ in places]
        domain_of = layout.domain_of[packer.required]
        usable = (packer.capacity > 0) & (domain_of == domain_of[planned[0]])
        usable[planned] = False
        rows = np.flatnonzero(usable)
        most = max(pods for _, pods in places)
        nearest = rows[np.argsort(packer.slack[rows], kind="stable")[:nodes]].tolist()
        return tuple((layout.names[row], min(int(packer.capacity[row]), most)) for row in nearest)

    def _is_lone(self) -> bool:
        """One Pod that any open node will do for."""
        request = self._request
        return request.count == 1 and not request.beside and not request.tier and self._ceiling is None

    def _fullest_node(self) -> str:
        layout = self._layout
        slack = self._openings.room.slack
        open_slack = np.where(self._openings.sieve.mask, slack, np.iinfo(np.int64).max)[layout.slots]
        row = int(open_slack.argmin())
        if layout.levels:
            rows = np.flatnonzero(open_slack == open_slack[row])
            slack = slack[layout.slots] if len(rows) > 1 else slack
            for depth in range(len(layout.levels), 0, -1):
                if len(rows) > 1 and len(layout.starts[depth]) < len(layout.names):
                    around = layout.totals(depth, slack)[layout.domain_of[depth][rows]]
                    rows = rows[around == around.min()]
            row = int(rows[0])
        return layout.names[row]

    def _capacity(self) -> Ints:
        capacity = self._openings.capacity()
        return capacity if self._ceiling is None else np.minimum(capacity, self._ceiling)

    def _packer(self, capacity: Ints) -> Packer:
        return packer_for(self._openings, self._layout, self._request, capacity)

    def _best(self) -> _Attempt:
        capacity = self._capacity()
        return self._best_together(capacity) if self._ties.together else self._attempt(capacity)

    def _attempt(self, capacity: Ints) -> _Attempt:
        packer = self._packer(capacity)
        if not self._ties.apart and not self._ties.balances:
            return _Attempt(packer.fit(), packer)
        spots = Walk(packer, self._ties).spots()
        return _Attempt(sum(pods for _, pods in spots), packer, spots)

    def _best_together(self, capacity: Ints) -> _Attempt:
        """Tries the domains of a PodSet's affinity to itself: the tightest that could do, else the roomiest."""
        layout, count = self._ground.roster.layout(self._ties.together), self._request.count
        depth = len(layout.levels)
        room = layout.totals(depth, capacity[layout.slots])
        best = None
        for domain in np.lexsort((np.abs(room - count), room < count)).tolist():
            if best and best.fit >= min(count, room[domain]):
                break
            ceiling = only(len(capacity), layout.slots[layout.rows(depth, domain)])
            attempt = self._attempt(np.minimum(capacity, ceiling))
            best = attempt if best is None or attempt.fit > best.fit else best
        assert best is not None
        return best

    def _no_room(self, pod_set: int, attempt: _Attempt | None) -> NoRoom:
        request, causes = self._request, self._openings.sieve.causes
        fit, domain = 0, ""
        if attempt:
            fit, packer = attempt.fit, attempt.packer
            if fit < packer.room(0, packer.capacity)[0] and fit == packer.allowed_room(packer.capacity).max():
                domain = request.spanning.required
            causes += self._unused(attempt, in_one_domain=bool(domain))
            if request.count % packer.slice_size == 0 and not request.beside:
                fit -= fit % packer.slice_size
        shape = request.shape
        return NoRoom(
            pod_set,
            fit,
            request.count,
            _most_common_first(causes),
            domain,
            depends_on_labels=self._ties.shunned or shape.is_social,
            more_pods_could_help=bool(shape.affinity or shape.spread) and self._view is not ClusterView.HOPEFUL,
        )

    def _unused(self, attempt: _Attempt, *, in_one_domain: bool) -> tuple[FilterFailure, ...]:
        """Why open nodes gave no place: the members' rules for each other, or their slices."""
        packer, layout = attempt.packer, self._layout
        offered = int(np.count_nonzero(packer.capacity))
        causes = []
        if self._ties.together and self._ceiling is None:
            causes.append(FilterFailure(FilterKind.POD_AFFINITY, "", self._openings.sieve.left - offered))
        if attempt.spots is not None and not in_one_domain:
            kind = FilterKind.SPREAD if self._ties.balances else FilterKind.ANTI_AFFINITY
            causes.append(FilterFailure(kind, "", offered - len(attempt.spots)))
        elif packer.slice_size > 1:
            room = layout.totals(packer.slice_depth, packer.capacity)[layout.domain_of[packer.slice_depth]]
            cramped = int(np.count_nonzero((packer.capacity > 0) & (room < packer.slice_size)))
            causes.append(FilterFailure(FilterKind.SLICE, self._request.spanning.slice_level, cramped))
        return tuple(cause for cause in causes if cause.nodes)


def _most_common_first(causes: tuple[FilterFailure, ...]) -> tuple[FilterFailure, ...]:
    if len(causes) < 2:
        return causes
    nodes: Counter[tuple[FilterKind, str]] = Counter()
    for cause in causes:
        nodes[cause.kind, cause.detail] += cause.nodes
    return tuple(FilterFailure(kind, detail, count) for (kind, detail), count in nodes.most_common())
