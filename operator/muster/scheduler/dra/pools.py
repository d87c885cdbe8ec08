"""Collects each node's devices from ResourceSlices. A pool counts only once its newest generation is complete."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from muster.scheduler.dra.values import Device, DeviceId, DeviceSlice

_Pool = tuple[str, str]


@dataclass(frozen=True, slots=True, eq=False)
class NodeDevices:
    """Devices are in the order in which kube-scheduler takes them: by driver, pool and slice, and as listed."""

    node: str
    ids: tuple[DeviceId, ...] = ()
    devices: tuple[Device, ...] = ()
    consumes: tuple[tuple[tuple[int, int], ...], ...] = ()  # for each device: (index of a counter, amount)
    counters: tuple[int, ...] = ()
    is_partial: bool = False  # one of the node's pools is being published


class ResourcePools:
    """ResourceSlices by pool and by node."""

    def __init__(self) -> None:
        self.slices: dict[str, DeviceSlice] = {}
        self._pools: dict[_Pool, dict[str, DeviceSlice]] = {}
        self._on_node: dict[str, dict[str, DeviceSlice]] = {}
        self._node_devices: dict[str, NodeDevices] = {}

    def nodes(self) -> Iterable[str]:
        return self._on_node

    def on(self, node: str) -> Collection[DeviceSlice]:
        return self._on_node.get(node, {}).values()

    def put(self, name: str, new: DeviceSlice | None) -> set[str]:
        """Returns the nodes whose devices this may change."""
        old = self.slices.pop(name, None)
        if old:
            del self._pools[old.driver, old.pool][name], self._on_node[old.node][name]
            if not self._pools[old.driver, old.pool]:
                del self._pools[old.driver, old.pool]
            if not self._on_node[old.node]:
                del self._on_node[old.node]
        if new:
            self.slices[name] = new
            self._pools.setdefault((new.driver, new.pool), {})[name] = new
            self._on_node.setdefault(new.node, {})[name] = new
        nodes: set[str] = set()
        for each in filter(None, (old, new)):
            nodes.add(each.node)
            nodes.update(other.node for other in self._pools.get((each.driver, each.pool), {}).values())
        for node in nodes:
            self._node_devices.pop(node, None)
        return nodes

    def nodes_of(self, device: DeviceId) -> set[str]:
        return {each.node for each in self._pools.get(device[:2], {}).values()}

    def devices_on(self, node: str) -> NodeDevices:
        if node not in self._on_node:
            return NodeDevices(node)
        return self._node_devices.get(node) or self._node_devices.setdefault(node, self._collect(node))

    def _collect(self, node: str) -> NodeDevices:
        ids: list[DeviceId] = []
        devices: list[Device] = []
        consumes: list[tuple[tuple[int, int], ...]] = []
        counters: list[int] = [0]  # the first stands for any that no slice defines
        is_partial = False
        for driver, pool in sorted({(each.driver, each.pool) for each in self._on_node[node].values()}):
            slices = self._current((driver, pool))
            is_partial |= not slices
            defined: dict[tuple[str, str, str], int] = {}
            for each in slices:
                for group, counter, amount in each.counters:
                    defined[each.name, group, counter] = defined["", group, counter] = len(counters)
                    counters.append(amount)
            for each in slices:
                for device in each.devices if each.node == node else ():
                    ids.append((driver, pool, device.name))
                    devices.append(device)
                    consumes.append(_uses(device, each.name, defined) if device.consumes else ())
        return NodeDevices(node, tuple(ids), tuple(devices), tuple(consumes), tuple(counters), is_partial)

    def _current(self, pool: _Pool) -> list[DeviceSlice]:
        """Nothing while slices are missing, or a device is listed twice."""
        newest = max(each.generation for each in self._pools[pool].values())
        slices = [each for _, each in sorted(self._pools[pool].items()) if each.generation == newest]
        names = [device.name for each in slices for device in each.devices]
        return slices if len(slices) == slices[0].parts and len(set(names)) == len(names) else []


def _uses(device: Device, in_slice: str, defined: dict[tuple[str, str, str], int]) -> tuple[tuple[int, int], ...]:
    """A counter of the device's own slice goes before one of that name elsewhere in the pool."""
    return tuple(
        (defined.get((in_slice, group, counter)) or defined.get(("", group, counter), 0), amount)
        for group, counter, amount in device.consumes
    )
