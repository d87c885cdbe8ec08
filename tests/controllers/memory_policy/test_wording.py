"""The size that is suggested after a kill."""

import pytest

from muster.api.workload import MemoryKill
from muster.controllers.memory_policy.controller import advice, describe
from tests.controllers.memory_policy.reports import MIB


@pytest.mark.parametrize(
    ("facts", "happened", "suggestion"),
    [
        ({}, "ran out of memory", "no size can be suggested"),
        ({"limitBytes": 1024 * MIB}, "with a limit of 1Gi", "request and limit of 1536Mi"),
        ({"cause": "OwnLimit", "limitBytes": 100 * MIB}, "its own memory limit of 100Mi", "limit of 192Mi"),
        ({"cause": "OwnLimit", "limitBytes": 128 * MIB, "policy": "p"}, "MemoryPolicy p's", "p allows 192Mi"),
        ({"cause": "Stall", "limitBytes": MIB, "peakBytes": 128 * MIB, "policy": "p"}, "crawling", "allows 192Mi"),
        ({"cause": "ParentLimit", "limitBytes": 2**40, "peakBytes": 4096 * MIB}, "shares", "request of 5Gi"),
        ({"cause": "Node", "peakBytes": 4096 * MIB - 1}, "node ran out of memory (peak 4Gi)", "request of 5Gi"),
        ({"cause": "Node", "excused": True, "revision": "p-1"}, "node ran out", "p-1 was on trial"),
    ],
)
def test_a_kill_is_put_in_words(facts, happened, suggestion):
    kill = MemoryKill(generation=1, time="2027-01-01T00:00:00Z", pod="train-0", podUID="u", node="n0", **facts)
    assert happened in describe(kill)
    assert suggestion in advice(kill)
