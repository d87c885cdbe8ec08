"""What is used and free on each node. The books are Python's exact integers; the arrays mirror them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from muster.api.caching import cached
from muster.scheduler.placement.arrays import MOST_PODS, Ints
from muster.scheduler.placement.values import POD_SLOTS, Amounts, NodeInfo

MOST = 2**62
"""A node's amounts are cut off here, so that they fit an int64."""

Load = dict[str, Ints]
"""By resource and slot: what a what-if adds to the use of nodes, or takes from it."""

_ACCELERATOR = re.compile(r"gpu|tpu|npu|/mig-|neuron|gaudi|fpga|accelerator", re.IGNORECASE)
_MOST_ACCELERATORS = 2**12
_ACCELERATOR_WEIGHT = 2**32


@cached()
def is_accelerator(resource: str) -> bool:
    return "/" in resource and _ACCELERATOR.search(resource) is not None


class _Account:
    __slots__ = ("accelerators", "allocatable", "slot", "used")

    def __init__(self) -> None:
        self.slot = -1  # while the node is unknown
        self.allocatable: dict[str, int] = {}
        self.accelerators: tuple[str, ...] = ()
        self.used: dict[str, int] = {POD_SLOTS: 0}


class Room:
    """`free` is never below zero. `slack` orders nodes by free accelerators, and then by free CPU."""

    def __init__(self) -> None:
        self.free: dict[str, Ints] = {}
        self.slack: Ints = np.zeros(0, np.int64)
        self.charged: set[int] = set()  # the slots whose use has changed since `Pools` last looked
        self._accounts: dict[str, _Account] = {}
        self._load: Load = {}
        self._overdrawn: set[str] = set()  # at least the nodes for which `free` hides a debt

    def open(self, node: NodeInfo, slot: int, size: int) -> None:
        self.close(node.name)
        if more := size - len(self.slack):
            self.slack = np.pad(self.slack, (0, more))
            self.free = {resource: np.pad(free, (0, more)) for resource, free in self.free.items()}
        account = self._accounts.setdefault(node.name, _Account())
        account.slot = slot
        if account.used[POD_SLOTS]:
            self._overdrawn.add(node.name)
        account.allocatable = {name: min(n, MOST_PODS if name == POD_SLOTS else MOST) for name, n in node.allocatable}
        account.accelerators = tuple(filter(is_accelerator, account.allocatable))
        for resource, allocatable in account.allocatable.items():
            if resource not in self.free:
                self.free[resource] = np.zeros(size, np.int64)
            self.free[resource][slot] = max(allocatable - account.used.get(resource, 0), 0)
        self._weigh(account)

    def close(self, name: str) -> None:
        account = self._accounts.get(name)
        if account is None:
            return
        for resource in account.allocatable:
            self.free[resource][account.slot] = 0
        account.slot, account.allocatable = -1, {}
        self._overdrawn.discard(name)
        if not account.used[POD_SLOTS]:
            del self._accounts[name]

    def charge(self, name: str, demand: Amounts, pods: int) -> None:
        """A negative number of Pods gives back."""
        account = self._accounts.get(name) or self._accounts.setdefault(name, _Account())
        used, allocatable, slot, load = account.used, account.allocatable, account.slot, self._load
        for resource, amount in (*demand, (POD_SLOTS, 1)):
            total = used[resource] = used.get(resource, 0) + amount * pods
            left = allocatable.get(resource, 0) - total
            if left < 0 <= slot:
                self._overdrawn.add(name)
            if resource in allocatable:
                if resource in load:
                    left -= load[resource].item(slot)
                self.free[resource][slot] = left if left > 0 else 0
        if slot >= 0:
            self.charged.add(slot)
            self._weigh(account)
        elif not used[POD_SLOTS]:
            del self._accounts[name]

    def left(self, load: Load) -> dict[str, Ints]:
        """What would be free under a load, below zero where that is a debt."""
        left = {resource: free.copy() for resource, free in self.free.items()}
        for name in list(self._overdrawn):
            account = self._accounts[name]
            debts = {resource: account.allocatable.get(resource, 0) - used for resource, used in account.used.items()}
            if min(debts.values()) >= 0:
                self._overdrawn.discard(name)
            for resource in debts.keys() & left.keys():
                left[resource][account.slot] = max(debts[resource], -MOST)
        for resource in load.keys() & left.keys():
            left[resource] -= load[resource]
        return left

    @property
    def is_bearing(self) -> bool:
        return bool(self._load)

    @contextmanager
    def bearing(self, load: Load) -> Iterator[None]:
        """Only the arrays show the load. What is charged in the block must be given back in it."""
        assert not self._load
        before = self.free, self.slack
        self.free = {resource: np.maximum(left, 0, out=left) for resource, left in self.left(load).items()}
        slack = np.zeros_like(self.slack)
        for resource in filter(is_accelerator, self.free):
            slack += np.minimum(self.free[resource], _MOST_ACCELERATORS)
        self.slack = np.minimum(slack, _MOST_ACCELERATORS) * _ACCELERATOR_WEIGHT
        if "cpu" in self.free:
            self.slack += np.minimum(self.free["cpu"], _ACCELERATOR_WEIGHT - 1)
        self._load = load
        try:
            yield
        finally:
            (self.free, self.slack), self._load = before, {}

    def used(self, name: str, resource: str) -> int:
        account = self._accounts.get(name)
        return account.used.get(resource, 0) if account else 0

    def allocatable(self, name: str, resource: str) -> int:
        return self._accounts[name].allocatable.get(resource, 0)

    def _weigh(self, account: _Account) -> None:
        free, slot, accelerators = self.free, account.slot, 0
        for resource in account.accelerators:
            accelerators += free[resource].item(slot)
        cpu = min(free["cpu"].item(slot), _ACCELERATOR_WEIGHT - 1) if "cpu" in free else 0
        self.slack[slot] = min(accelerators, _MOST_ACCELERATORS) * _ACCELERATOR_WEIGHT + cpu
