"""Parses the agent's Node and its Pods into the few fields that memory policy needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

from muster.agent.cgroups import UNLIMITED
from muster.api.quantity import amount
from muster.api.wire import BadInputError, Json

# A static Pod's cgroup is named after this hash, not after the UID of its mirror in the API.
_MIRROR = "kubernetes.io/config.mirror"
_STATIC_UID = re.compile("[0-9a-f]{32}")  # Anyone may write the annotation, so it must not name an ordinary Pod.

Role = Literal["init", "sidecar", "main"]


@dataclass(frozen=True, slots=True)
class LocalNode:
    uid: str
    labels: dict[str, str]
    allocatable: int

    @classmethod
    def read(cls, node: Json) -> Self:
        allocatable = _memory(node.get("status", {}), "allocatable") or 0
        return cls(node["metadata"]["uid"], node["metadata"].get("labels", {}), allocatable)


@dataclass(frozen=True, slots=True)
class LocalContainer:
    name: str
    request: int | None = None
    limit: int | None = None
    role: Role = "main"
    id: str = ""  # the runtime's
    previous_id: str = ""
    tmpfs: int = 0  # the sizes of the memory-backed emptyDirs that it mounts


@dataclass(frozen=True, slots=True)
class LocalPod:
    namespace: str
    name: str
    uid: str
    cgroup_uid: str
    containers: tuple[LocalContainer, ...]  # in the order in which they start
    labels: dict[str, str] = field(default_factory=dict)
    overhead: int = 0
    own_request: int | None = None  # from spec.resources
    own_limit: int | None = None

    @classmethod
    def read(cls, pod: Json) -> Self:
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
        statuses = {s["name"]: s for key in ("initContainerStatuses", "containerStatuses") for s in status.get(key, ())}
        tmpfs = {
            volume["name"]: _bytes(volume["emptyDir"].get("sizeLimit") or 0)
            for volume in spec.get("volumes", ())
            if volume.get("emptyDir", {}).get("medium") == "Memory"
        }
        roles: list[tuple[Json, Role]] = [
            (c, "sidecar" if c.get("restartPolicy") == "Always" else "init") for c in spec.get("initContainers", ())
        ]
        roles += [(c, "main") for c in spec["containers"]]
        mirrored = metadata.get("annotations", {}).get(_MIRROR, "")
        return cls(
            metadata["namespace"],
            metadata["name"],
            metadata["uid"],
            mirrored if _STATIC_UID.fullmatch(mirrored) else metadata["uid"],
            tuple(_container(c, role, statuses.get(c["name"], {}), tmpfs) for c, role in roles),
            metadata.get("labels", {}),
            _memory(spec, "overhead") or 0,
            _memory(spec.get("resources", {}), "requests"),
            _memory(spec.get("resources", {}), "limits"),
        )

    def at_most(self, size_of: Callable[[LocalContainer], int | None]) -> int:
        """The most that the containers come to at any one time, with the overhead: the kubelet's own sum."""
        lasting = peak = 0
        for container in self.containers:
            size = size_of(container) or 0
            peak = max(peak, lasting + size)
            lasting += 0 if container.role == "init" else size
        return peak + self.overhead if peak else 0

    @property
    def request(self) -> int:
        return self.own_request + self.overhead if self.own_request else self.at_most(lambda c: c.request)

    @property
    def limit(self) -> int | None:
        if self.own_limit:
            return self.own_limit + self.overhead
        return self.at_most(lambda c: c.limit) if all(c.limit for c in self.containers) else None

    def name_of(self, container_id: str) -> str | None:
        return next((c.name for c in self.containers if container_id in (c.id, c.previous_id)), None)


def _container(spec: Json, role: Role, status: Json, tmpfs: dict[str, int]) -> LocalContainer:
    # During a resize the status has what is in force, and the spec only what is wished for.
    resources = status.get("resources") or spec.get("resources", {})
    return LocalContainer(
        spec["name"],
        _memory(resources, "requests"),
        _memory(resources, "limits"),
        role,
        _id(status),
        _id(status.get("lastState", {}).get("terminated", {})),
        sum(tmpfs.get(name, 0) for name in {mount["name"] for mount in spec.get("volumeMounts", ())}),
    )


def _memory(holder: Json, key: str) -> int | None:
    return _bytes(holder.get(key, {}).get("memory", 0)) or None


def _bytes(quantity: str | int) -> int:
    """The API server takes sizes like 1e100. Such a Pod must not slip out of its policy by being unreadable."""
    try:
        return min(amount("memory", quantity), UNLIMITED)
    except BadInputError:
        return UNLIMITED


def _id(status: Json) -> str:
    return str(status.get("containerID", "")).rpartition("://")[2]
