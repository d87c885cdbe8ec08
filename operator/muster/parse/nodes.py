"""Reads a Node. A heartbeat gives an equal value, so it starts no work."""

import sys

from muster.api.quantity import amount
from muster.api.wire import Json
from muster.parse.reading import read_labels, shared
from muster.parse.selectors import read_taints
from muster.scheduler.placement.values import NodeInfo, TaintInfo

_NOT_READY = TaintInfo("node.kubernetes.io/not-ready")


def read_node(obj: Json) -> NodeInfo:
    metadata, spec, status = obj["metadata"], obj.get("spec") or {}, obj.get("status") or {}
    taints = read_taints(spec.get("taints"), "spec.taints")
    # The taint follows the condition only after a while, and a gang should not be sent there meanwhile.
    if any(found["type"] == "Ready" and found["status"] != "True" for found in status.get("conditions") or ()):
        taints = tuple(sorted({*taints, _NOT_READY}))
    offered = status.get("allocatable") or status.get("capacity") or {}
    amounts = ((resource, amount(resource, quantity)) for resource, quantity in sorted(offered.items()))
    return NodeInfo(
        name=sys.intern(metadata["name"]),
        labels=read_labels(metadata.get("labels")),
        taints=taints,
        unschedulable=bool(spec.get("unschedulable")),
        allocatable=shared(tuple((resource, n) for resource, n in amounts if n > 0)),
    )
