"""The real kubectl decides what a file means."""

import json
import random
import subprocess
import sys

import pytest

from muster.api.wire import BadInputError
from muster.parse.yaml_files import format_documents, parse_documents
from muster.sandbox.binaries import fetch_binaries

THING = {"apiVersion": "example.com/v1", "kind": "Thing", "metadata": {"name": "a"}}
HEAD = format_documents([THING])
WORDS = """
    24:00:00 1:30 -1:30.5 2027-01-18 2027-01-09T02:00:00Z 0400 0o400 0O17 -0o17 08 0x1F 0X1f 0x_ 0b11 0b-1 1_000 _1 +1
    1e3 1E-3 1.0 1. .5 -.5 .5_5 ._5 1e21 1e999 500m 1.2.3 9223372036854775807 9223372036854775808 0xFFFFFFFFFFFFFFFF
    +0xFFFFFFFFFFFFFFFF 1234567890123456789.0 100000.0 1234567.0 3.14159265358979 y Y n N yes No ON oFF tRUE = inf NaN ٣
""".split()  # noqa: SIM905


def scalars(count):
    pick = random.Random(1)
    pieces = [*"0011789_.+-:eEoxXb", "0x", "0o", "0b", "00", "e+"]
    made = ("".join(pick.choices(pieces, k=pick.randint(1, 6))) for _ in range(count))
    return [*WORDS, *(text for text in made if text != "-" and not text.endswith(":"))]


@pytest.fixture(scope="module")
async def kubectl():
    program = await fetch_binaries() / "kubectl"

    def read(text):
        """The field `v` of each object, or None if the text is refused. It needs no server."""
        argv = [program, "--kubeconfig=/dev/null", "patch", "--local", "-f-", "--type=merge", "-p={}"]
        result = subprocess.run([*argv, r'-o=jsonpath={@}{"\n"}'], input=text.encode(), capture_output=True)
        return (
            None
            if result.returncode
            else [json.loads(line, parse_int=whole)["v"] for line in result.stdout.splitlines()]
        )

    return read


def whole(digits):
    return int(digits) if -(2**63) <= int(digits) < 2**63 else float(digits)


def ours(text):
    return [document["v"] for _, document in parse_documents(text, "f")]


def typed(values):
    """To Python, 1, 1.0 and True are equal."""
    return [json.dumps(value, sort_keys=True) for value in values]


@pytest.mark.parametrize("line", ["- {}\n", "- {}: a\n"], ids=["values", "keys"])
def test_unquoted_scalars_mean_what_they_do_to_kubectl(kubectl, line):
    # kubectl has no keys between 63 and 64 bits.
    texts = [
        text for text in scalars(5000) if ":" not in line or not text.startswith(("0xFFFF", "9223372036854775808"))
    ]
    text = HEAD + "v:\n" + "".join(map(line.format, texts))
    (theirs,), (mine,) = kubectl(text), ours(text)
    assert dict(zip(texts, typed(mine), strict=True)) == dict(zip(texts, typed(theirs), strict=True))


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "v: {a: 1, a: 2, b: 1, <<: [{b: 2}, {b: 3, c: 3}], c: 4, '<<': 5}",
        HEAD + "a: &a 1\nb: &a {c: 2}\nv: [*a, {<<: *a}, <<]",
        HEAD
        + "v: [!!str 1, !!int '12', !!float 1, !!binary aGk=, ! 12, !own 12, !!omap [a: 1], !!python/name:os.sep a]",
        HEAD + "v: |\n  no line feed ends this file",
        HEAD + "v: 1\n--- # next\n" + HEAD + "v: 2\n...\n",
        json.dumps(THING | {"v": ["😀", "\ud83d", 2.0, 1e-7]}) + json.dumps(THING | {"v": 2}, indent="\t"),
        json.dumps(THING | {"v": True}).replace("true", "[yes, NaN]"),
    ],
    ids=["repeats", "anchors", "tags", "last line", "documents", "JSON", "nearly JSON"],
)
def test_documents_mean_what_they_do_to_kubectl(kubectl, text):
    assert typed(ours(text)) == typed(kubectl(text))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (".inf", "put it in quotes"),
        ("{~: a}", "a key must be text"),
        ("!!int a", "'a' is not a !!int"),
        ("!!binary '*'", "base64"),
        ("{<<: 1}", "<< takes a mapping"),
        ("*a", "has no anchor"),
    ],
)
def test_what_kubectl_refuses_is_refused_with_the_cause(kubectl, value, cause):
    assert kubectl(f"{HEAD}v: {value}") is None
    with pytest.raises(BadInputError, match=rf"f:\d: not valid YAML: .*{cause}"):
        ours(f"{HEAD}v: {value}")


def test_kubectl_reads_back_what_is_written(kubectl):
    texts = [*scalars(3000), "", "~", "<<", ".inf", "a\n---\nb\n", " a\t", "é😀\x85\u2028\x1b", "long " * 60, "# a"]
    values = [texts, dict.fromkeys(texts, 1), [1e-7, 1e21, 0.5, -(2**63), True, None, {}, []]]
    written = format_documents(THING | {"v": value} for value in values)
    assert typed(kubectl(written)) == typed(ours(written)) == typed(values)


def test_import_changes_no_value(kubectl):
    text = HEAD + "v:\n" + "".join(f"- {word}\n- '{word}'\n" for word in WORDS)
    argv = [sys.executable, "-m", "muster", "import", "-f", "-"]
    imported = subprocess.run(argv, input=text, capture_output=True, text=True, check=True).stdout
    assert typed(kubectl(imported)) == typed(kubectl(text))
