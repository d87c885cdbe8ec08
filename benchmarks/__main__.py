"""Puts the operator under load on a sandbox control plane, and prints what it cost. Linux only.

python -m benchmarks                       every load, at its usual sizes
python -m benchmarks admit backlog=50000   some loads; a size is a number of Jobs
python -m benchmarks --kueue kueue/bin/manager --kueue-crds kueue/config/components/crd/bases
                                           admit, gangs, preempt and backlog, for Muster and Kueue in turn
"""

import argparse
import json
import sys
from pathlib import Path

import uvloop
from rich.console import Console
from rich.table import Column, Table

from benchmarks import loads
from benchmarks.kueue import Kueue
from benchmarks.rig import QUEUES, System
from muster.api.wire import BadInputError
from muster.sandbox.errors import SandboxError

FORMAT = 1
LEAST_JOBS = {"backlog": 10 * QUEUES, "preempt": len(loads.MIX)}  # a Job left for every ending; one of each priority
USUAL_SIZES = {
    "admit": (500, 1000, 2000),
    "gangs": (125,),
    "preempt": (400,),
    "backlog": (500, 2000, 5000),
    "webhook": (1000,),
    "flood": (2000,),
    "churn": (1000,),
}
COMPARED_SIZES = {"admit": (1000,), "gangs": (64,), "preempt": (300,), "backlog": (2000,)}
LOADS = {name: getattr(loads, name) for name in USUAL_SIZES}
Results = dict[str, list[loads.Figures]]


def read_run(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.partition("=")
    if name not in LOADS:
        raise argparse.ArgumentTypeError(f"no load is called {name!r}: choose from {', '.join(LOADS)}")
    least = LEAST_JOBS.get(name, 1)
    if sizes and not all(size.isdecimal() and int(size) >= least for size in sizes.split(",")):
        raise argparse.ArgumentTypeError(f"{text}: a size is a whole number from {least}, as in {name}=500,2000")
    return name, tuple(map(int, sizes.split(","))) if sizes else ()


def measure(system: System, name: str, size: int) -> loads.Figures:
    print(f"{name}={size}: {system.name}", file=sys.stderr)
    try:
        return {"jobs": size} | uvloop.run(LOADS[name](system, size))
    except (SandboxError, FileNotFoundError) as error:
        sys.exit(f"{name}, {system.name}: {error}")


def sizes_table(name: str, rows: list[loads.Figures]) -> Table:
    table = Table(name, *(Column(f"{row['jobs']:,} Jobs", justify="right") for row in rows), box=None)
    for figure in list(rows[0])[1:]:
        table.add_row(figure, *(f"{row[figure]:,.1f}" for row in rows))
    return table


def comparison_table(muster: Results, kueue: Results) -> Table:
    columns = (Column(title, justify="right") for title in ("Muster", "Kueue", "Ratio"))
    table = Table("Load", "Figure", *columns, box=None, caption="A ratio above 1 is in Muster's favour.")
    for name, rows in muster.items():
        for ours, theirs in zip(rows, kueue[name], strict=True):
            for index, figure in enumerate(list(theirs)[1:]):
                pair = ours[figure], theirs[figure]
                above, below = pair if figure.endswith("_per_s") else reversed(pair)  # all but rates are costs
                load, ratio = "" if index else f"{name}={ours['jobs']}", f"{above / below:.2f}" if all(pair) else ""
                table.add_row(load, figure, *(f"{value:,.1f}" for value in pair), ratio)
    return table


def main() -> None:
    listing = "\n".join(f"{name:9}{load.__doc__}" for name, load in LOADS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("runs", nargs="*", type=read_run, metavar="LOAD[=SIZE,...]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="keep the figures there too, for benchmarks.plots")
    parser.add_argument("--kueue", type=Path, metavar="FILE", help="compare with this program, Kueue v0.19's manager")
    parser.add_argument("--kueue-crds", type=Path, metavar="FOLDER", help="its CRDs")
    options = parser.parse_args()
    if bool(options.kueue) != bool(options.kueue_crds):
        parser.error("--kueue and --kueue-crds go together")
    if options.kueue and "webhook" in dict(options.runs):
        parser.error("the load webhook is for Muster alone")
    try:
        peer = Kueue.at(options.kueue, options.kueue_crds) if options.kueue else None
    except BadInputError as error:
        parser.error(str(error))
    usual = USUAL_SIZES | COMPARED_SIZES if peer else USUAL_SIZES
    muster: Results = {}
    kueue: Results = {}
    for name, sizes in options.runs or (COMPARED_SIZES if peer else USUAL_SIZES).items():
        for size in sizes or usual[name]:
            muster.setdefault(name, []).append(measure(System(), name, size))
            if peer:
                kueue.setdefault(name, []).append(measure(peer, name, size))
        if not peer:
            Console().print(sizes_table(name, muster[name]), "")
        if options.json:
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps({"format": FORMAT, **muster, "kueue": kueue}, indent=2))
    if peer:
        Console().print(comparison_table(muster, kueue))


if __name__ == "__main__":
    main()
