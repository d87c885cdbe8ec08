"""Reads from a Pod's status why it has failed or cannot start, and lists what each cause means for its run."""

from dataclasses import dataclass, replace

from muster.api.quantity import amount
from muster.api.wire import Json


@dataclass(frozen=True, slots=True)
class FailureCause:
    code: str
    is_terminal: bool = False  # another try would go the same way
    blames_node: bool = False  # replacements and later runs avoid the node
    stops_run: bool = False  # even with RestartMember, where nothing would count the tries


MEMBER_FAILED = FailureCause(code="MemberFailed", blames_node=True)
# Another container keeps the Pod from ending, so its controller would never count or replace it.
MAIN_CONTAINER_FAILED = FailureCause(code="MemberFailed", blames_node=True, stops_run=True)
# Probably for its own memory limit. That is too unsure to stop a gang for, and no ground to avoid the node.
MEMBER_KILLED = FailureCause(code="MemberFailed")
OUT_OF_MEMORY = FailureCause(code="OutOfMemory", stops_run=True)
MEMBER_EVICTED = FailureCause(code="MemberEvicted", blames_node=True)
MEMBER_DELETED = FailureCause(code="MemberDeleted")
NODE_LOST = FailureCause(code="NodeLost", blames_node=True)
NODE_TAINTED = FailureCause(code="NodeTainted", blames_node=True)
IMAGE_PULL_FAILED = FailureCause(code="ImagePullFailed", blames_node=True, stops_run=True)
INVALID_IMAGE = FailureCause(code="InvalidImage", is_terminal=True)
READY_TIMEOUT = FailureCause(code="ReadyTimeout", blames_node=True, stops_run=True)
DEVICE_FAILED = FailureCause(code="DeviceFailed")
CLAIM_CHANGED = FailureCause(code="ClaimChanged", stops_run=True)
FATAL_DEVICE_FAILURE = FailureCause(code="FatalDeviceFailure", is_terminal=True)

CAUSES = {cause.code: cause for cause in list(globals().values()) if isinstance(cause, FailureCause)}

# By the reason that Kubernetes gives: for a DisruptionTarget condition, and for a waiting container.
_DISRUPTED = {"DeletionByTaintManager": NODE_TAINTED, "DeletionByPodGC": NODE_LOST}
_WAITING = {
    "ErrImagePull": IMAGE_PULL_FAILED,
    "ImagePullBackOff": IMAGE_PULL_FAILED,
    "ErrImageNeverPull": IMAGE_PULL_FAILED,
    "InvalidImageName": INVALID_IMAGE,
}
_STARTING = ("", "ContainerCreating", "PodInitializing")
KILLED_EXIT_CODE = 137
LONGEST_QUOTE = 512


@dataclass(frozen=True, slots=True)
class MemberProblem:
    cause: FailureCause
    words: str  # they follow "Pod NAME on node NAME"
    container: str | None = None  # the one that has failed
    exit_code: int = 0
    memory_limit: int | None = None


@dataclass(frozen=True, slots=True)
class MemberFailure:
    cause: FailureCause
    node: str
    message: str
    has_ended: bool = False


@dataclass(slots=True)
class ObservedProblem:
    """A problem that this process has seen on one member, without a break, since some time."""

    cause: FailureCause
    since: float
    is_reported: bool = False


def read_problem(pod: Json) -> MemberProblem | None:
    """What a Pod's own status says is wrong with it."""
    status = pod.get("status") or {}
    has_failed, is_leaving = status.get("phase") == "Failed", "deletionTimestamp" in pod["metadata"]
    if has_failed or is_leaving:
        for condition in status.get("conditions") or ():
            if condition["type"] == "DisruptionTarget" and condition["status"] == "True":
                reason = condition.get("reason", "no reason given")
                return MemberProblem(_DISRUPTED.get(reason, MEMBER_EVICTED), f"was evicted ({reason})")
    if is_leaving:
        return None
    if has_failed:
        # With a reason of the Pod's own, as for a kubelet's refusal, its containers' exit codes are made up.
        blamed = None if status.get("reason") else _failed_container(pod)
        return blamed or MemberProblem(MEMBER_FAILED, f"failed ({quoted(status) or 'no reason given'})")
    if status.get("phase") == "Running" and (failed := _failed_main_container(pod)):
        return failed
    containers = status.get("containerStatuses") or ()
    if status.get("phase") == "Running" and any("running" in (c.get("state") or ()) for c in containers):
        return None
    every = (*(status.get("initContainerStatuses") or ()), *containers)
    waits = [(c["name"], waiting) for c in every if (waiting := (c.get("state") or {}).get("waiting"))]
    # Images first: another container's back-offs come and go, and each change of cause would start the clock again.
    for name, waiting in waits:
        if cause := _WAITING.get(waiting.get("reason", "")):
            return MemberProblem(cause, f"cannot get the image of container {name} ({quoted(waiting)})")
    for name, waiting in waits:
        if status.get("phase") == "Pending" and waiting.get("reason", "") not in _STARTING:
            return MemberProblem(READY_TIMEOUT, f"cannot start container {name} ({quoted(waiting)})")
    return None


def quoted(report: Json) -> str:
    """The reason and the message of a status or an Event, on one line."""
    words = ": ".join(filter(None, (report.get("reason"), report.get("message"))))
    return " ".join(words[:LONGEST_QUOTE].split())


def _failed_container(pod: Json) -> MemberProblem | None:
    """What ended a Pod. A sidecar ends none, and neither does an exit that a container was restarted after."""
    spec, status = pod.get("spec") or {}, pod["status"]
    sidecars = {c["name"] for c in spec.get("initContainers", ()) if c.get("restartPolicy") == "Always"}
    containers = (*(status.get("initContainerStatuses") or ()), *(status.get("containerStatuses") or ()))
    if not (exits := [found for c in containers if c["name"] not in sidecars and (found := _bad_exit(pod, c))]):
        return None
    main = {container["name"] for container in _main_containers(spec)}
    return min(exits, key=lambda found: (found.container not in main, found.cause is not OUT_OF_MEMORY))


def _failed_main_container(pod: Json) -> MemberProblem | None:
    """Of a Pod that other containers keep Running, although its work has failed and will not be restarted."""
    spec, containers = pod.get("spec") or {}, pod["status"].get("containerStatuses") or ()
    if all("terminated" in (container.get("state") or ()) for container in containers):
        return None  # The Pod is ending by itself: a kubelet says so only once it has torn the Pod down.
    for container in containers:
        if (found := _bad_exit(pod, container)) and any(
            main["name"] == found.container and not _may_restart(spec, main) for main in _main_containers(spec)
        ):
            return found if found.cause is OUT_OF_MEMORY else replace(found, cause=MAIN_CONTAINER_FAILED)
    return None


def _may_restart(spec: Json, container: Json) -> bool:
    return container.get("restartPolicy", spec.get("restartPolicy")) != "Never" or "restartPolicyRules" in container


def _main_containers(spec: Json) -> list[Json]:
    """Those that have devices, or else the first."""
    containers: list[Json] = spec.get("containers", [])
    asks = ((container, container.get("resources") or {}) for container in containers)
    holders = [c for c, ask in asks if ask.get("claims") or any("/" in name for name in ask.get("limits") or ())]
    return holders or containers[:1]


def _bad_exit(pod: Json, container: Json) -> MemberProblem | None:
    end = (container.get("state") or {}).get("terminated")
    if not end or not (code := end.get("exitCode")):
        return None
    name, reason = container["name"], end.get("reason", "Error")
    limit = _memory_limit(pod, name)
    if (code, reason) == (KILLED_EXIT_CODE, "Error") and limit:  # containerd can miss the kernel's notice of a kill
        return MemberProblem(
            MEMBER_KILLED, f"was killed (code {code}), perhaps for its memory limit", name, code, limit
        )
    cause = OUT_OF_MEMORY if reason == "OOMKilled" else MEMBER_FAILED
    return MemberProblem(cause, f"exited with code {code} ({reason})", name, code, limit)


def _memory_limit(pod: Json, container: str) -> int | None:
    spec = pod.get("spec") or {}
    own = (c for c in (*spec.get("containers", ()), *spec.get("initContainers", ())) if c["name"] == container)
    limits = (((holder.get("resources") or {}).get("limits") or {}).get("memory") for holder in (*own, spec))
    return next((amount("memory", limit) for limit in limits if limit), None)
