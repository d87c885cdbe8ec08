"""Generates the reference page of the Prometheus metrics.

It reads the source and not the registry, because a collector makes its families only at a scrape of a live operator.
"""

import ast
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import muster

PACKAGE = Path(muster.__file__).parent
TYPES = ("Counter", "Gauge", "Histogram", "Summary")
INTRODUCTION = """\
# Metrics

`muster operator` serves these at `/metrics`, in Prometheus' format, next to the standard `process_*` and `python_*`
ones. Only the leader reports on queues and Workloads. Counters and histograms start again from zero with the process.
Those marked "Node agent" are served by each `muster agent`.

| Name | Type | Labels | Meaning |
|---|---|---|---|"""


class Metric(NamedTuple):
    name: str
    type: str
    labels: list[str]
    meaning: str


def metrics_page() -> str:
    rows = (f"| `{m.name}` | {m.type} | {', '.join(f'`{x}`' for x in m.labels)} | {m.meaning} |" for m in metrics())
    return "\n".join([INTRODUCTION, *rows, ""])


def metrics() -> list[Metric]:
    return sorted(metric for file in PACKAGE.rglob("*.py") for metric in _declared_in(file))


def _declared_in(file: Path) -> Iterator[Metric]:
    source = file.read_text(encoding="utf-8")
    if "prometheus_client" not in source:
        return
    module = importlib.import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
    tree = ast.parse(source)
    assigned = _assignments(tree)

    def value(node):
        match node:
            case ast.Constant():
                return node.value
            case ast.List() | ast.Tuple():
                parts = (value(x.value) if isinstance(x, ast.Starred) else [value(x)] for x in node.elts)
                return [item for part in parts for item in part]
            case ast.Name() if hasattr(module, node.id):
                return getattr(module, node.id)
            case ast.Name() if node.id in assigned:
                return value(assigned[node.id])
        raise SystemExit(f"{file}:{node.lineno}: give a metric's name, help and labels as literals or constants")

    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            continue
        made = getattr(module, call.func.id, None)
        kind = getattr(made, "__name__", "").removesuffix("MetricFamily")
        if kind in TYPES and made.__module__.startswith("prometheus_client"):
            labels = [*call.args[2:3], *(word.value for word in call.keywords if word.arg in ("labels", "labelnames"))]
            yield Metric(value(call.args[0]), kind.lower(), list(value(*labels)) if labels else [], value(call.args[1]))


def _assignments(tree: ast.AST) -> dict[str, ast.expr]:
    pairs = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                pairs += zip(targets, values, strict=False)
            case ast.Assign(targets=[target]):
                pairs.append((target, node.value))
    return {target.id: value for target, value in pairs if isinstance(target, ast.Name)}
