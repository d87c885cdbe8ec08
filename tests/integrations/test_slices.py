import json

import pytest

from muster.api import labels
from muster.integrations.metadata import pod_set
from muster.parse.workloads import read_spec


def layers(*pairs):
    return json.dumps([{"topology": level, "size": size} for level, size in pairs])


def read(text, **others):
    annotations = {labels.SLICE_CONSTRAINTS: text} | {getattr(labels, key): value for key, value in others.items()}
    template, faults = {"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "main"}]}}, []
    return pod_set("main", template, 16, "spec.template", faults), faults


def test_layers_reach_the_scheduler_outermost_first():
    written, faults = read(layers(("block", 8), ("rack", 4), ("host", 2)), REQUIRED_TOPOLOGY="zone")
    spec = read_spec({"podSets": [written]})
    assert not faults
    assert not spec.fault
    assert spec.pod_sets[0].spanning.slices == (("block", 8), ("rack", 4), ("host", 2))
    assert spec.pod_sets[0].spanning.levels == ("zone", "block", "rack", "host")


@pytest.mark.parametrize(
    ("text", "others", "cause"),
    [
        ("rack=4", {}, "malformed"),
        ("[]", {}, "length >= 1"),
        (layers(*((level, 1) for level in "abcd")), {}, "length <= 3"),
        (layers(("rack", 0)), {}, ">= 1"),
        (layers(("a rack", 4)), {}, "'a rack' is not the key of a node label"),
        (layers(("rack", 4), ("rack", 2)), {}, "rack is named twice"),
        (layers(("block", 8), ("rack", 3)), {}, "a slice of 8 Pods does not make whole slices of 3"),
        (layers(("rack", 32)), {}, "16 Pods do not make whole slices of 32"),
        (layers(("rack", 4)), {"SLICE_TOPOLOGY": "rack", "SLICE_SIZE": "4"}, "a single slice level"),
        (layers(("rack", 4)), {"POD_SET_GROUP": "g"}, "a PodSet group"),
    ],
)
def test_bad_layers_are_refused_by_name(text, others, cause):
    (fault,) = read(text, **others)[1]
    assert fault.startswith(f"spec.template.metadata.annotations[{labels.SLICE_CONSTRAINTS}]")
    assert cause in fault


def test_workload_with_bad_layers_is_held():
    written, _ = read(layers(("block", 8), ("rack", 3)))
    assert "topologyRequest.podsetSliceRequiredTopologyConstraints: a slice" in read_spec({"podSets": [written]}).fault
