"""How a Pod's status and its node's state are classed."""

import pytest

from muster.api.duration import parse_time
from muster.cache.node_health import NodeHealth
from muster.parse.failures import read_problem
from muster.parse.member_pods import read_member
from muster.parse.nodes import read_node
from muster.parse.pod_dependencies import PodDependencies


def status(phase, **state):
    return {"phase": phase, "containerStatuses": [{"name": "main", "state": state}]}


def disrupted(reason):
    return {"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("pod_status", "code", "is_terminal"),
    [
        (status("Failed", terminated={"exitCode": 1}), "MemberFailed", False),
        (status("Failed", terminated={"exitCode": 137, "reason": "OOMKilled"}), "OutOfMemory", False),
        ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, "MemberFailed", False),
        (status("Pending", waiting={"reason": "ErrImagePull"}), "ImagePullFailed", False),
        (status("Pending", waiting={"reason": "InvalidImageName"}), "InvalidImage", True),
        (disrupted("PreemptionByScheduler"), "MemberEvicted", False),
        (disrupted("DeletionByTaintManager"), "NodeTainted", False),
        (disrupted("DeletionByPodGC"), "NodeLost", False),
    ],
)
def test_a_status_is_classed(pod_status, code, is_terminal):
    cause = read_problem({"metadata": {}, "status": pod_status}).cause
    assert (cause.code, cause.is_terminal) == (code, is_terminal)


@pytest.mark.parametrize(
    "pod_status",
    [
        status("Pending", waiting={"reason": "ContainerCreating"}),
        status("Running", waiting={"reason": "CrashLoopBackOff"}),
        status("Succeeded", terminated={"exitCode": 0}),
        disrupted("PreemptionByScheduler") | {"phase": "Running"},  # an eviction that may yet be called off
    ],
)
def test_a_healthy_status_is_no_trouble(pod_status):
    assert read_problem({"metadata": {}, "status": pod_status}) is None


@pytest.mark.parametrize(
    ("limits", "reason", "blames_node"),
    [({"memory": "1Gi"}, "Error", False), ({"memory": "1Gi"}, "ContainerStatusUnknown", True), ({}, "Error", True)],
)
def test_a_kill_that_may_be_for_the_memory_limit_is_not_laid_to_the_node(limits, reason, blames_node):
    spec = {"containers": [{"name": "main", "resources": {"limits": limits}}]}
    killed = status("Failed", terminated={"exitCode": 137, "reason": reason})
    cause = read_problem({"metadata": {}, "spec": spec, "status": killed}).cause
    assert (cause.code, cause.blames_node, cause.stops_run) == ("MemberFailed", blames_node, False)


def test_a_crashing_sidecar_does_not_hide_a_missing_image():
    sidecar = {"name": "logs", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    waiting = status("Pending", waiting={"reason": "ImagePullBackOff"}) | {"initContainerStatuses": [sidecar]}
    assert read_problem({"metadata": {}, "status": waiting}).cause.code == "ImagePullFailed"


RUNS = {"state": {"running": {}}}
KILLED = {"state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}}
RESTARTED = RUNS | {"lastState": KILLED["state"]}
CRASHED = {"state": {"terminated": {"exitCode": 1}}}
DONE = {"state": {"terminated": {"exitCode": 0}}}
NO_IMAGE = {"state": {"waiting": {"reason": "ImagePullBackOff"}}}


@pytest.mark.parametrize(
    ("phase", "restarts", "main", "helper", "sidecar", "blamed"),
    [
        ("Running", "Never", RUNS, DONE, RESTARTED, None),
        ("Running", "Never", RUNS, KILLED, KILLED, None),
        ("Running", "Never", RUNS, RUNS, NO_IMAGE, None),
        ("Running", "OnFailure", KILLED, RUNS, RUNS, None),
        ("Running", "OnFailure", RESTARTED, RUNS, RUNS, None),
        ("Running", "Never", KILLED, RUNS, RUNS, ("OutOfMemory", "main")),
        ("Running", "Never", CRASHED, RUNS, RUNS, ("MemberFailed", "main")),
        ("Failed", "Never", CRASHED, DONE, DONE | {"lastState": KILLED["state"]}, ("MemberFailed", "main")),
        ("Failed", "Never", CRASHED, KILLED, KILLED, ("MemberFailed", "main")),
        ("Failed", "Never", DONE, KILLED, CRASHED, ("OutOfMemory", "helper")),
    ],
)
def test_only_what_ends_a_pods_work_is_blamed(phase, restarts, main, helper, sidecar, blamed):
    spec = {
        "restartPolicy": restarts,
        "initContainers": [{"name": "logs", "restartPolicy": "Always"}],
        "containers": [{"name": "helper"}, {"name": "main", "resources": {"limits": {"nvidia.com/gpu": "8"}}}],
    }
    pod_status = {
        "phase": phase,
        "initContainerStatuses": [sidecar | {"name": "logs"}],
        "containerStatuses": [helper | {"name": "helper"}, main | {"name": "main"}],
    }
    problem = read_problem({"metadata": {}, "spec": spec, "status": pod_status})
    assert (problem and (problem.cause.code, problem.container)) == blamed


BORN = "2027-01-01T00:00:00Z"
UNREACHABLE, OUT_OF_SERVICE = "node.kubernetes.io/unreachable", "node.kubernetes.io/out-of-service"


@pytest.mark.parametrize(
    ("ready", "taint", "fate"),
    [
        ("True", {"key": "example.com/new", "effect": "NoSchedule"}, None),
        ("True", {"key": "example.com/tolerated"}, None),
        ("True", {"key": "example.com/new"}, ("NodeTainted", 0)),
        ("True", {"key": "example.com/brief"}, ("NodeTainted", 20)),
        ("Unknown", None, None),
        ("Unknown", {"key": UNREACHABLE, "effect": "NoSchedule"}, None),
        ("Unknown", {"key": UNREACHABLE}, ("NodeLost", 300)),
        ("Unknown", {"key": UNREACHABLE, "timeAdded": "2027-01-01T00:01:00Z"}, ("NodeLost", 260)),
        ("Unknown", {"key": OUT_OF_SERVICE, "effect": "NoSchedule"}, ("NodeLost", 0)),
    ],
)
def test_a_node_fails_a_member_when_its_toleration_ends(ready, taint, fate):
    metadata = {"name": "p", "uid": "u", "resourceVersion": "1", "creationTimestamp": BORN}
    seconds = {"example.com/tolerated": None, "example.com/brief": 20, UNREACHABLE: 300}
    tolerations = [{"key": key, "operator": "Exists", "tolerationSeconds": n} for key, n in seconds.items()]
    spec = {"nodeName": "n0", "tolerations": tolerations}
    pod = {"metadata": metadata | {"annotations": {"muster.dev/workload": "w"}}, "spec": spec}
    taints = [{"effect": "NoExecute"} | taint] if taint else []
    conditions = [{"type": "Ready", "status": ready}]
    node = read_node({"metadata": {"name": "n0"}, "spec": {"taints": taints}, "status": {"conditions": conditions}})
    health, now = NodeHealth(), parse_time(BORN) + 100
    health.update("n0", node, taints, now)
    assert not health.update("n0", node, taints, now + 10)
    eviction = health.eviction_of(read_member(pod, PodDependencies()))
    assert (eviction and (eviction[1].cause.code, max(0, eviction[0] - now))) == fate
