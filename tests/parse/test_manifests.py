import json

import pytest

from muster.api.queues import ClusterQueue
from muster.api.wire import BadInputError
from muster.parse import text_files
from muster.parse.manifests import parse_manifests, read_manifests

HEAD = "apiVersion: muster.dev/v1alpha1\nkind: ClusterQueue\nmetadata: {name: a}\n"
QUEUE = {"apiVersion": "muster.dev/v1alpha1", "kind": "ClusterQueue", "metadata": {"name": "a"}}
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    "content",
    [
        f"# ours\n---\n{HEAD}spec:\n---\n# nothing\n---\n".encode(),
        HEAD.replace("\n", "\r\n").encode("utf-8-sig"),
        HEAD.encode("utf-16"),
        f"# café\n{HEAD}".encode("cp1252"),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [QUEUE]}, indent="\t").encode(),
        json.dumps(QUEUE | {"kind": "ClusterQueueList", "items": [{"metadata": {"name": "a"}}]}).encode(),
    ],
)
def test_every_way_of_keeping_an_object_reads_the_same(tmp_path, content):
    (tmp_path / "queue.yaml").write_bytes(content)
    (tmp_path / "README.md").write_text("not: [a manifest")
    assert [manifest.obj for manifest in read_manifests([tmp_path])] == [QUEUE]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + HEAD, "f:4: not valid YAML: the key 'apiVersion' appears twice"),
        (HEAD + "spec: {{ .Values.spec }}", "f:4: .* a template that was not rendered"),
        (HEAD + "---\nkind: Job", "f:5: apiVersion: it is missing"),
        ("just words", "f:1: expected a Kubernetes object"),
        (HEAD.replace("name: a", "name: a, labels: {a: 1}"), r"metadata.labels\[a\]: it must be text"),
        (BOMB, "its aliases stand for more than"),
        ("a: &a [*a]", "contains itself"),
        ("[" * 1000, "nested more than 100 levels"),
        ('{"a":' * 101 + "1" + "}" * 101, "nested more than 100 levels"),
        (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", "nested more than 100 levels"),
        ('\n{"kind": "List", "apiVersion": "v1"}\n\n{"kind": "Job"}', "f:4: apiVersion: it is missing"),
        (HEAD + "spec: {cohortname: x}", "f:1: ClusterQueue a: spec.cohortname: .* did you mean cohortName"),
        (HEAD + "spec: {aging: {reserveAfter: soon}}", "f:1: ClusterQueue a: spec.aging.reserveAfter: "),
    ],
    ids=lambda value: value[-30:],
)
def test_an_error_names_the_place_and_the_cause(text, message):
    with pytest.raises(BadInputError, match=message):
        [manifest.parse(ClusterQueue) for manifest in parse_manifests(text, "f")]


def test_a_file_that_is_missing_or_too_large_is_named(tmp_path, monkeypatch):
    with pytest.raises(BadInputError, match=r"a\.yaml: No such file"):
        read_manifests([tmp_path / "a.yaml"])
    monkeypatch.setattr(text_files, "MOST_BYTES", 10)
    (tmp_path / "a.yaml").write_text(HEAD)
    with pytest.raises(BadInputError, match=r"a\.yaml: it is larger than"):
        read_manifests([tmp_path / "a.yaml"])
