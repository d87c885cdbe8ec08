"""Finds the kubelet's cgroups, under either driver and either runtime, or says why the node will not do."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from muster.agent.cgroups import MAX, Cgroups

MAX_ROOT_DEPTH = 3
INNER = "container"  # under systemd, crun runs the processes in this child of the container's scope

_ROOT = re.compile(r"kubepods|(.+-)?kubepods\.slice")
_QOS = re.compile(r"(.+-)?(burstable|besteffort)(\.slice)?")
_POD = re.compile(r"(?:.+-)?pod([0-9a-f_-]{32,36})(?:\.slice)?")
_CONTAINER = re.compile(r"(?:cri-containerd-|crio-|docker-)?([0-9a-f]{64})(?:\.scope)?")


@dataclass(frozen=True, slots=True)
class NodeProblem:
    """The reason and the message of a condition."""

    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class PodCgroup:
    path: str
    containers: dict[str, str]  # the path, by the runtime's ID


@dataclass(frozen=True, slots=True)
class Tree:
    root: str
    classes: list[str] = field(default_factory=list)  # of QoS. Guaranteed Pods sit under the root.
    pods: dict[str, PodCgroup] = field(default_factory=dict)  # by the UID in the name
    inodes: dict[str, int] = field(default_factory=dict)  # of all these, by path: the only cgroups ever written to


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors_of(path: str) -> Iterator[str]:
    while path := parent_of(path):
        yield path


def find_root(cgroups: Cgroups, given: str | None = None) -> str | NodeProblem:
    if lack := lack_of(cgroups):
        return lack
    root = given or _search(cgroups)
    if root is None or cgroups.text(root, "cgroup.controllers") is None:
        wanted = given or "kubepods"
        return NodeProblem(
            "NoPodCgroups", f"no cgroup {wanted} under {cgroups.mount}: is it the host's, with a kubelet?"
        )
    if cgroups.value(root, MAX) is None:
        return NodeProblem("NoMemoryController", f"the memory controller is not enabled for {root}")
    return root


def lack_of(cgroups: Cgroups) -> NodeProblem | None:
    controllers = cgroups.text("", "cgroup.controllers")
    if controllers is None and "memory" in cgroups.children(""):
        return NodeProblem("CgroupV1", f"{cgroups.mount} is cgroup v1: boot with systemd.unified_cgroup_hierarchy=1")
    if controllers is None:
        return NodeProblem(
            "NoCgroupMount", f"{cgroups.mount} is not a cgroup mount: mount the host's /sys/fs/cgroup there"
        )
    if "memory" not in controllers.split():
        return NodeProblem("NoMemoryController", f"{cgroups.mount} has no memory controller: boot with it enabled")
    return None


def is_read_only(cgroups: Cgroups, path: str) -> bool:
    return not os.access(cgroups.locate(path, MAX), os.W_OK)


def scan(cgroups: Cgroups, root: str) -> Tree:
    tree = Tree(root)
    tree.inodes[root] = cgroups.children(parent_of(root)).get(root.rpartition("/")[2], 0)
    _scan_level(cgroups, tree, root)
    return tree


def _scan_level(cgroups: Cgroups, tree: Tree, level: str) -> None:
    for name, inode in cgroups.children(level).items():
        path = f"{level}/{name}"
        if pod := _POD.fullmatch(name):
            tree.inodes[path] = inode
            found = tree.pods[pod[1].replace("_", "-")] = PodCgroup(path, {})
            for child, child_inode in cgroups.children(path).items():
                if container := _CONTAINER.fullmatch(child):
                    found.containers[container[1]] = f"{path}/{child}"
                    tree.inodes[f"{path}/{child}"] = child_inode
                    if child.endswith(".scope") and (inner := cgroups.children(f"{path}/{child}").get(INNER)):
                        tree.inodes[f"{path}/{child}/{INNER}"] = inner
        elif level == tree.root and _QOS.fullmatch(name):
            tree.inodes[path] = inode
            tree.classes.append(path)
            _scan_level(cgroups, tree, path)


def _search(cgroups: Cgroups) -> str | None:
    """A kubelet whose driver or root was changed leaves its old tree behind, without processes, until the next boot."""
    level, idle = [""], None
    for _ in range(MAX_ROOT_DEPTH):
        level = sorted(f"{path}/{name}".lstrip("/") for path in level for name in cgroups.children(path))
        for path in level:
            if _ROOT.fullmatch(path.rpartition("/")[2]):
                if cgroups.keyed(path, "cgroup.events").get("populated", 1):
                    return path
                idle = idle or path
    return idle
