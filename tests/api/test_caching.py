import gc
import tracemalloc

import pytest

from muster.api.caching import MIB, BoundedDict, cached, size_of
from muster.api.resources import WORKLOADS
from muster.scheduler.dra.cel import _compile
from muster.scheduler.placement.values import Requirement, Selector, SelectorOperator
from tests.controllers.virtual import Virtual, workload


def kept_by(work):
    """Bytes that are still allocated afterwards."""
    tracemalloc.start()
    try:
        result = work()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], result
    finally:
        tracemalloc.stop()


def selector(number):
    return Selector((Requirement("host", SelectorOperator.NOT_IN, tuple(f"node-{number}-{n}" for n in range(1000))),))


def test_a_size_is_what_python_allocates():
    allocated, value = kept_by(lambda: {"a": [selector(1)] * 3, "b": frozenset({selector(2)})})
    assert size_of(value) == pytest.approx(allocated, rel=0.1)


def test_a_function_keeps_small_results_and_no_pile_of_large_ones():
    calls = []

    @cached(MIB)
    def noted(value):
        calls.append(None)
        return value

    assert [noted(n % 1000) for n in range(3000)] == [*range(1000)] * 3
    assert len(calls) == 1000
    kept, _ = kept_by(lambda: all(noted(selector(n)) for n in range(100)))
    assert kept < MIB + size_of(selector(0))


def test_a_dict_is_bounded_by_bytes_and_by_count_and_keeps_its_last_entry():
    few, small = BoundedDict(3), BoundedDict(1000, MIB)
    for n in range(100):
        few[n] = small[selector(n)] = n
        assert few[n] == small[selector(n)] == n
        assert len(few) <= 3
        assert size_of(*small) < MIB + size_of(selector(n))


def test_a_compiled_selector_counts_with_what_it_holds_outside_python():
    for number in range(40):  # about a megabyte each
        _compile(f"{number} in [{'1,' * 4000}1]")
    assert _compile.cache_info().currsize < 16


def avoiding(number):
    avoided = {"key": "host", "operator": "NotIn", "values": [f"{number}-{n}-{'x' * 10_000}" for n in range(50)]}
    required = {"nodeSelectorTerms": [{"matchExpressions": [avoided]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}


def test_large_templates_of_workloads_that_are_gone_do_not_add_up():
    cluster = Virtual(gpus=8)
    cluster.put(workload("runs", pods=1))

    def come_and_go():
        for number in range(150):  # 70 MiB of templates
            large = workload("waits", pods=1)
            large["spec"]["podSets"][0]["template"]["spec"]["affinity"] = avoiding(number)
            cluster.put(large)
            assert cluster.stand("waits") == "waits"
            cluster.delete(WORKLOADS, "waits")
            cluster.results.clear()

    kept, _ = kept_by(come_and_go)
    assert kept < 40 * MIB
