"""Draws cost against size for docs/performance.md, from the JSON of `benchmarks` and of `benchmarks.scheduler`."""

import argparse
import json
from collections.abc import Sequence
from math import ceil, floor, log10
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

FOLDER = Path(__file__).parent.parent / "docs" / "plots"
WIDTH, HEIGHT = 280, 210  # of one panel
LEFT, RIGHT, TOP, BOTTOM = 48, 28, 34, 42
STYLE = (
    "text{font:11px sans-serif;fill:#333}.title{font-weight:bold}.grid{stroke:#ddd}"
    "polyline{fill:none;stroke:#1f6fb2;stroke-width:2}circle{fill:#1f6fb2}"
)
ADMIT = {
    "jobs_per_s": "Jobs released per second",
    "operator_ms_per_job": "Operator CPU per Job, ms",
    "server_ms_per_job": "API server and etcd CPU per Job, ms",
}
BACKLOG = {"next_release_ms": "Delay to the next release, ms", "memory_mb": "Memory, MB", "restart_s": "Restart, s"}
CORE = {
    "ending_p99_ms": "Pass after a Job ends, p99, ms",
    "peak_memory_mb": "Peak memory, MB",
    "first_passes_s": "First passes after a restart, s",
}


def ticks(largest: float) -> list[float]:
    """Round values from zero to the first that is not below `largest`."""
    least = (largest or 1) / 5
    power = 10 ** floor(log10(least))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
    return [index * step for index in range(max(1, ceil(largest / step)) + 1)]


def draw_panel(panel: Element, title: str, axis: str, points: Sequence[tuple[float, float]]) -> None:
    def write(text: str, x: float, y: float, anchor: str, **more: str) -> None:
        SubElement(panel, "text", {"x": f"{x:.0f}", "y": f"{y:.0f}", "text-anchor": anchor, **more}).text = text

    def place(size: float, cost: float) -> tuple[float, float]:
        width, height = WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM
        return LEFT + width * size / sizes[-1], TOP + height * (1 - cost / costs[-1])

    sizes, costs = (ticks(max(values)) for values in zip(*points, strict=True))
    write(title, LEFT, 18, "start", **{"class": "title"})
    write(axis, (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 8, "middle")
    for cost in costs:
        x, y = place(0, cost)
        SubElement(panel, "path", {"class": "grid", "d": f"M{x:.0f} {y:.0f}H{WIDTH - RIGHT}"})
        write(f"{cost:,g}", x - 6, y + 4, "end")
    for size in sizes:
        x, y = place(size, 0)
        write(f"{size / 1000:g}k" if size >= 1000 else f"{size:g}", x, y + 16, "middle")
    places = [place(*point) for point in sorted(points)]
    SubElement(panel, "polyline", points=" ".join(f"{x:.1f},{y:.1f}" for x, y in places))
    for x, y in places:
        SubElement(panel, "circle", cx=f"{x:.1f}", cy=f"{y:.1f}", r="3")


def draw(name: str, rows: Sequence[dict], size: str, axis: str, titles: dict[str, str]) -> None:
    """One size makes no curve, so the plot that is there stays."""
    if len(rows) < 2:
        return
    width = WIDTH * len(titles)
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {HEIGHT}", width=str(width))
    SubElement(svg, "style").text = STYLE
    SubElement(svg, "rect", width="100%", height="100%", fill="#fff")
    for index, (figure, title) in enumerate(titles.items()):
        if points := [(row[size], row[figure]) for row in rows if row[figure] is not None]:
            draw_panel(SubElement(svg, "g", transform=f"translate({index * WIDTH})"), title, axis, points)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"{name}.svg").write_bytes(tostring(svg) + b"\n")
    print(f"Drew docs/plots/{name}.svg")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.plots", description=__doc__)
    parser.add_argument("--operator", type=argparse.FileType(), metavar="FILE")
    parser.add_argument("--core", type=argparse.FileType(), metavar="FILE")
    options = parser.parse_args()
    operator, core = (json.load(file) if file else {} for file in (options.operator, options.core))
    draw("admit", operator.get("admit", []), "jobs", "Jobs in the burst", ADMIT)
    draw("backlog", operator.get("backlog", []), "jobs", "Jobs in the backlog", BACKLOG)
    plain = [row for row in core.get("backlog", []) if row["terms"] == "plain"]
    draw("core", plain, "waiting", "Waiting Workloads", CORE)


if __name__ == "__main__":
    main()
