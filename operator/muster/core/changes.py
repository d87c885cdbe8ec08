"""Everything that the core can be told. A value replaces the one of the same name."""

from enum import StrEnum

from msgspec import Struct

from muster.api.wire import Key
from muster.core.config import ClusterQueue, Cohort, Flavor, LocalQueue, Namespace, Topology
from muster.core.devices.values import DeviceClaim, DeviceClass, DeviceSlice
from muster.core.placement.values import Node
from muster.core.workloads import Pod, Workload


class Kind(StrEnum):
    """The journal stores these values."""

    CLUSTER_QUEUE = "ClusterQueue"
    COHORT = "Cohort"
    DEVICE_CLAIM = "DeviceClaim"
    DEVICE_CLASS = "DeviceClass"
    DEVICE_SLICE = "DeviceSlice"
    FLAVOR = "Flavor"
    LOCAL_QUEUE = "LocalQueue"
    NAMESPACE = "Namespace"
    NODE = "Node"
    POD = "Pod"
    TOPOLOGY = "Topology"
    WORKLOAD = "Workload"


class Gone(Struct, frozen=True):
    """The object no longer counts. A Pod goes by its UID, in place of a name."""

    kind: Kind
    key: Key


Configuration = ClusterQueue | Cohort | Flavor | LocalQueue | Topology
Change = Configuration | DeviceClaim | DeviceClass | DeviceSlice | Namespace | Node | Pod | Workload | Gone
KINDS: dict[type[Change], Kind] = {
    ClusterQueue: Kind.CLUSTER_QUEUE,
    Cohort: Kind.COHORT,
    DeviceClaim: Kind.DEVICE_CLAIM,
    DeviceClass: Kind.DEVICE_CLASS,
    DeviceSlice: Kind.DEVICE_SLICE,
    Flavor: Kind.FLAVOR,
    LocalQueue: Kind.LOCAL_QUEUE,
    Namespace: Kind.NAMESPACE,
    Node: Kind.NODE,
    Pod: Kind.POD,
    Topology: Kind.TOPOLOGY,
    Workload: Kind.WORKLOAD,
}
