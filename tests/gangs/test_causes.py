"""How a Pod's status and its node's state are classed."""

import pytest

from muster.core.placement.values import Node, Taint
from muster.intake.surroundings import Surroundings
from muster.records.failure import read_trouble
from muster.records.member import read_member
from muster.records.node_health import NodeHealth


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
    cause = read_trouble({"metadata": {}, "status": pod_status}).cause
    assert (cause.code, cause.is_terminal) == (code, is_terminal)


@pytest.mark.parametrize(
    "pod_status",
    [
        status("Pending", waiting={"reason": "ContainerCreating"}),
        status("Succeeded", terminated={"exitCode": 0}),
        disrupted("PreemptionByScheduler") | {"phase": "Running"},  # an eviction that may yet be called off
    ],
)
def test_a_healthy_status_is_no_trouble(pod_status):
    assert read_trouble({"metadata": {}, "status": pod_status}) is None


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
    trouble = read_trouble({"metadata": {}, "spec": spec, "status": pod_status})
    assert (trouble and (trouble.cause.code, trouble.container)) == blamed


@pytest.mark.parametrize(
    ("taint", "code"),
    [
        (Taint("example.com/new"), None),
        (Taint("example.com/tolerated", effect="NoExecute"), None),
        (Taint("example.com/new", effect="NoExecute"), "NodeTainted"),
        (Taint("node.kubernetes.io/unreachable"), "NodeLost"),
        (None, "NodeLost"),
    ],
)
def test_only_a_lost_node_or_an_untolerated_no_execute_taint_fails_a_member(taint, code):
    metadata = {"name": "p", "uid": "u", "resourceVersion": "1", "creationTimestamp": "2027-01-01T00:00:00Z"}
    spec = {"nodeName": "n0", "tolerations": [{"key": "example.com/tolerated", "operator": "Exists"}]}
    pod = {"metadata": metadata | {"annotations": {"muster.dev/workload": "w"}}, "spec": spec}
    health = NodeHealth()
    health.update("n0", taint and Node("n0", taints=(taint,)))
    trouble = health.trouble_for(read_member(pod, Surroundings()))
    assert (trouble and trouble.cause.code) == code
