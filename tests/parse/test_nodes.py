from muster.parse.nodes import read_node
from muster.parse.selectors import read_selector
from muster.scheduler.placement.values import NodeInfo, TaintInfo

NOT_READY = {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}


def node(ready="True", beat="", **spec):
    conditions = [{"type": "Ready", "status": ready, "lastHeartbeatTime": beat}]
    status = {"conditions": conditions, "allocatable": {"pods": "110", "cpu": "1.5", "nvidia.com/gpu": "0"}}
    return {"metadata": {"name": "n0", "labels": {"b": "2", "a": "1"}}, "spec": spec, "status": status}


def test_heartbeat_changes_nothing():
    expected = NodeInfo("n0", (("a", "1"), ("b", "2")), allocatable=(("cpu", 1500), ("pods", 110)))
    assert read_node(node(beat="earlier")) == read_node(node(beat="later")) == expected


def test_node_that_is_not_ready_carries_the_taint_before_it_is_given_it():
    assert read_node(node("Unknown")).taints == (TaintInfo(NOT_READY["key"]),)
    assert read_node(node("Unknown")) == read_node(node("False", taints=[NOT_READY]))


def test_empty_selector_matches_everything_and_an_absent_one_nothing():
    assert read_selector({}).matches({"a": "b"})
    assert not read_selector(None).matches({})
