"""The rules that a short soak may never reach. Each passes a small history, and fails it once one thing is wrong."""

import logging
import sys

import pytest

from muster.app.logs import JsonFormatter, TextFormatter
from soak.judge import judge_history
from soak.judge.world import GATE, GPU, Change
from soak.run import crashes

DELETED = "deleted"


def thing(name, *, namespace="team-a", spec=None, status=None, **metadata):
    metadata |= {"name": name, "namespace": namespace, "uid": name}
    return {"metadata": metadata, "spec": spec or {}, "status": status or {}}


def holds(kind, reason=""):
    return {"type": kind, "status": "True", "reason": reason, "message": ""}


def admitted():
    granted = {"clusterQueue": "research", "podSetAssignments": [{"name": "main", "count": 2}]}
    return "Workload", thing("train", status={"generation": 1, "admission": granted, "conditions": [holds("Admitted")]})


def member(name, status=None, **spec):
    marks = {"muster.dev/generation": "1", "muster.dev/pod-group": "train"}
    spec["containers"] = []
    return "Pod", thing(name, spec=spec, status=status, labels=marks, annotations={"muster.dev/workload": "train"})


def ungated(name):
    return [member(name, schedulingGates=[{"name": GATE}]), member(name)]


def verdict(for_question):
    answer = {"name": "outside", "state": "Ready", "version": "first"}
    taken = {"check": "outside", "state": "Ready", "version": for_question}
    return [
        ("AdmissionCheck", thing("outside", namespace="", spec={"controllerName": "example.com/outside"})),
        ("Workload", thing("train", status={"admissionChecks": [answer]})),
        ("Workload", thing("train", status={"verdicts": [taken]})),
    ]


def releases(second_run):
    return [
        ("Job", thing("train", spec={"suspend": suspend, "template": {"metadata": {"labels": marks}}}))
        for marks in ({"muster.dev/generation": "1"}, {"muster.dev/generation": second_run})
        for suspend in (True, False)
    ]


def preemption(newcomers_priority):
    return [
        ("Workload", thing("newcomer", spec={"priority": newcomers_priority}, status={"nomination": {}})),
        ("Workload", thing("victim", status={"conditions": [holds("Preempted", "InClusterQueue")]})),
    ]


def stranger(later_labels):
    return [("Pod", thing("stranger", labels=marks)) for marks in ({}, later_labels)]


def quota_given_back(pods_phase):
    without_quota = "Workload", thing("train", status={"generation": 1})
    return [admitted(), *ungated("first"), member("first", {"phase": pods_phase}), without_quota]


def devices(second_model):
    history = [admitted()]
    for name, model in (("first", "h100"), ("second", second_model)):
        device = {"name": "gpu-0", "attributes": {"productName": {"string": model}}}
        allocation = {"devices": {"results": [{"driver": "gpus", "pool": name, "device": "gpu-0"}]}}
        history += [
            ("Node", thing(name, namespace="", labels={})),
            ("ResourceSlice", thing(f"{name}-gpus", namespace="", spec={"devices": [device]})),
            ("ResourceClaim", thing(name, status={"allocation": allocation})),
            *ungated(name),
            member(name, {"resourceClaimStatuses": [{"resourceClaimName": name}]}, nodeName=name),
        ]
    return history


def borrower_that_starts_late(is_its_queue_deleted):
    """Each queue has 2 GPUs. One run borrows a third, and the lender then gives both of its own to another."""
    quota = {"name": GPU, "nominalQuota": 2, "borrowingLimit": 2}
    spec = {"cohortName": "research", "resourceGroups": [{"flavors": [{"name": "h100", "resources": [quota]}]}]}
    queues = [("ClusterQueue", thing(name, namespace="", spec=spec)) for name in ("borrower", "lender")]

    def run(name, queue, gpus):
        pod = {"containers": [{"resources": {"limits": {GPU: gpus}, "requests": {GPU: gpus}}}]}
        granted = {"name": "main", "count": 1, "flavors": {GPU: "h100"}, "nodes": [{"count": 1}]}
        status = admitted()[1]["status"] | {"admission": {"clusterQueue": queue, "podSetAssignments": [granted]}}
        spec = {"podSets": [{"name": "main", "template": {"spec": pod}}]}
        workload = thing(name, spec=spec, status=status, ownerReferences=[{"uid": f"{name}-group"}])
        group = thing(f"{name}-group", spec={"schedulingPolicy": {"gang": {"minCount": 1}}})
        return [("PodGroup", group), ("Workload", workload)], pod

    (first, pod), (second, _) = run("train", "borrower", 3), run("other", "lender", 2)
    start = ungated("first")
    for _, obj in start:
        obj["spec"] |= pod
        obj["metadata"]["labels"]["muster.dev/podset"] = "main"
    deletion = [(*queues[0], DELETED)] if is_its_queue_deleted else []
    return [*queues, *first, *deletion, *second, *start]


def broken_rules(history):
    changes = [
        Change(version, 0.0, kind, DELETED in rest, obj) for version, (kind, obj, *rest) in enumerate(history, 1)
    ]
    return {violation.rule for violation in judge_history(changes)}


@pytest.mark.parametrize(
    ("rule", "history", "right", "wrong"),
    [
        ("fresh-verdict", verdict, "first", "second"),
        ("released-once", releases, "2", "1"),
        ("preempted-for-somebody", preemption, 1, 0),
        ("strangers-untouched", stranger, {}, {"muster.dev/generation": "1"}),
        ("charged-until-gone", quota_given_back, "Failed", "Running"),
        ("quota", borrower_that_starts_late, True, False),
        ("one-tier", devices, "h100", "a100"),
    ],
)
def test_a_rule_tells_right_from_wrong(rule, history, right, wrong):
    assert broken_rules(history(right)) == set()
    assert broken_rules(history(wrong)) == {rule}


@pytest.mark.parametrize("formatter", [JsonFormatter(), TextFormatter()])
def test_an_exception_in_an_operators_log_is_a_violation(tmp_path, formatter):
    def rules_broken_by(**fields):
        log = tmp_path / "operator.log"
        log.write_text(formatter.format(logging.makeLogRecord({"msg": "Cannot", "levelname": "ERROR", **fields})))
        return [violation.rule for violation in crashes([log])]

    try:
        raise KeyError("unforeseen")
    except KeyError:
        assert (rules_broken_by(), rules_broken_by(exc_info=sys.exc_info())) == ([], ["no-exceptions"])
