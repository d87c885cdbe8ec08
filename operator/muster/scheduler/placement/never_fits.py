"""Proves that a gang would not fit even on idle nodes. Every test here is one that any plan must pass."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from muster.scheduler.placement.cluster_state import ClusterState, ClusterView
from muster.scheduler.placement.filters import levels_of
from muster.scheduler.placement.gang import units_of
from muster.scheduler.placement.node_fit import NodeFit, needs_of
from muster.scheduler.placement.pod_set import PodSetPlanner
from muster.scheduler.placement.values import POD_SLOTS, FilterFailure, FilterKind, NoRoom, PlacementRequest, Spanning


def canonical(cluster: ClusterState, request: PlacementRequest) -> PlacementRequest:
    """The request without what makes no difference to the proof, so that many Workloads can share one."""
    shape, anti_affinities_to = request.shape, cluster.pod_index.anti_affinities_to
    # A selector can also select a Pod for lacking a label.
    labels_matter = shape.has_inter_pod_rules or any(
        anti_affinities_to(shape.namespace, labels) for labels in (request.labels, ())
    )
    spanning = replace(request.spanning, slice_size=0) if request.beside else request.spanning
    if not labels_matter and not anti_affinities_to("", ()):
        shape = replace(shape, namespace="")
    labels = request.labels if labels_matter else ()
    return replace(request, shape=shape, labels=labels, avoid=(), beside=(), spanning=spanning)


def prove_never_fits(cluster: ClusterState, requests: Sequence[PlacementRequest]) -> NoRoom | None:
    for index, request in enumerate(requests):
        if no_room := PodSetPlanner(cluster, request, ClusterView.BEST_CASE).shortfall(index):
            return no_room
    asking = [index for index, request in enumerate(requests) if request.count]
    if len(asking) < 2:
        return None
    for unit in units_of(requests):
        members = [index for index in unit if index in asking and requests[index].spanning.required]
        if len(members) > 1 and (no_room := _too_much(cluster, requests, members, requests[members[0]].spanning)):
            return no_room
    return _too_much(cluster, requests, asking, Spanning())


def _too_much(
    cluster: ClusterState, requests: Sequence[PlacementRequest], members: list[int], shared: Spanning
) -> NoRoom | None:
    """Whether, in every shared domain, the PodSets together ask for more than the nodes open to them have."""
    layout = cluster.node_table.layout(levels_of(requests[members[0]]) if shared.required else ())
    depth = layout.depth(shared.required)
    holding = np.ones(len(layout.starts[depth]), np.bool_)
    asked: dict[str, int] = {}
    usable = np.zeros(len(layout.names), np.bool_)
    for index in members:
        request = requests[index]
        capacity = NodeFit(cluster, request, ClusterView.BEST_CASE).capacity()[layout.slots]
        usable |= capacity > 0
        available = layout.totals(depth, capacity)
        if not (holding & (available >= request.count)).any():
            return NoRoom(index, int(available[holding].max()), request.count, (), shared.required)
        holding &= available >= request.count
        for resource, amount in needs_of(request.shape.demand):
            asked[resource] = asked.get(resource, 0) + amount * request.count
            free = (cluster.empty.free[resource][layout.slots] * usable).astype(object)  # sums may pass 64 bits
            spare = (layout.totals(depth, free) - asked[resource])[holding]
            if spare.max() < 0:
                cause = (FilterKind.POD_SLOTS, "") if resource == POD_SLOTS else (FilterKind.RESOURCE, resource)
                fit = max(request.count + spare.max() // amount, 0)
                return NoRoom(index, fit, request.count, (FilterFailure(*cause, int(usable.sum())),), shared.required)
    return None
