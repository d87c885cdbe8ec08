"""The manual builds, and its reference pages agree with the code."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from muster.cache import changes
from muster.scheduler.reasons import PreemptionReason
from tools.metrics_page import metrics
from tools.reference import pages

ROOT = Path(__file__).parents[1]
# The calls that make a Workload wait, stop its run or post an Event, and which argument is the reason.
REASON_ARGUMENT = {"Hold": 0, "EventNote": 0, "event": 0, "evict": 1, "roll_back": 1, "deactivate": 1, "end": 1}


def test_the_manual_builds_without_a_warning(tmp_path):
    argv = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    result = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_generated_pages_are_fresh():
    stale = [path.name for path, text in pages().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make generate`"


async def test_every_served_metric_is_in_the_reference(cluster):
    documented = {metric.name: set(metric.labels) for metric in metrics()}
    served = [series for series in await cluster.operator.metrics() if re.match(r"muster_(?!\w*_created\b)", series)]
    assert served
    for series in served:
        name = series.partition("{")[0]
        name = name if name in documented else re.sub("_(bucket|count|sum)$", "", name)
        assert documented.get(name) == set(re.findall(r'[{,](\w+)="', series)) - {"le"}, series


def test_every_reason_is_in_the_reference():
    page = (ROOT / "docs/reference/reasons.md").read_text(encoding="utf-8")
    documented = set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", page, re.MULTILINE))))
    used = {reason for file in (ROOT / "operator/muster").rglob("*.py") for reason in reasons_in(file)}
    assert {
        "WaitingForQuota",
        "BackingOff",
        "BindTimeout",
        "DeactivatedDueToAdmissionCheck",
        "NodeLost",
        "MemoryKill",
    } <= used
    missing = sorted((used | set(PreemptionReason)) - documented)
    assert not missing, f"docs/reference/reasons.md needs a row for {', '.join(missing)}"


def reasons_in(file):
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    constants = {name: value for name, value in vars(changes).items() if name.isupper() and isinstance(value, str)}
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id="code")], value=ast.Constant(value=str(reason))):
                yield reason
            case ast.Call(
                func=ast.Name(id="FailureCause"), keywords=[ast.keyword(value=ast.Constant(value=str(reason))), *_]
            ):
                yield reason
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=str(text))) if name.isupper():
                constants[name] = text
    for node in nodes:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args) if len(
                args
            ) > REASON_ARGUMENT.get(name, len(args)):
                prefix = "DeactivatedDueTo" if name == "deactivate" else ""
                yield from (prefix + reason for reason in texts_of(args[REASON_ARGUMENT[name]], constants))


def texts_of(node, constants):
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.Name(id=name) if name in constants:
            return [constants[name]]
        case ast.IfExp():
            return texts_of(node.body, constants) + texts_of(node.orelse, constants)
    return []


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([a-z_]+/[a-z_/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [name for name in named if not (ROOT / "operator/muster" / name).exists()] == []
