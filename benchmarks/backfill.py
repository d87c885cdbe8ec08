"""Compares three ways of serving one queue on a generated trace. docs/simulation.md has the method and the figures.

Run it as `python benchmarks/backfill.py`. It fails if reservation with backfill does not hold its own.
"""

import argparse
import random
import sys
import time
from dataclasses import replace

from muster.parse.manifests import Manifest
from muster.sandbox.fleet import Fleet
from muster.sandbox.manifests import cluster_queue, flavor, local_queue
from muster.simulation.figures import RunFigures, sum_up
from muster.simulation.scenario import Scenario
from muster.simulation.simulator import Assumptions, simulate
from muster.simulation.trace import Trace, TraceJob

NODES, GPUS_PER_NODE = 128, 8
LOAD = 0.95
PERCENT_BY_GPUS = {1: 35, 2: 15, 4: 15, 8: 17, 16: 7, 32: 5, 64: 3, 128: 2, 256: 1}
MOST_CPU_SECONDS = 30


def generate(jobs: int, seed: int, padding: float = 2.0) -> Trace:
    """Each job declares between 1 and `padding` times what it needs. With 0, none declares anything."""
    dice = random.Random(seed)
    drawn, clock = [], 0.0
    for line in range(jobs):
        (gpus,) = dice.choices(list(PERCENT_BY_GPUS), list(PERCENT_BY_GPUS.values()))
        duration = round(min(max(1800 * dice.lognormvariate(0, 1.5), 60), 86400))
        declared = round(duration * dice.uniform(1, padding))
        per_pod = min(gpus, GPUS_PER_NODE)
        job = TraceJob(line, f"job-{line}", clock, "main", per_pod, duration, pods=gpus // per_pod)
        drawn.append(replace(job, max_run_time=declared) if padding else job)
        clock += dice.expovariate(1)
    span = sum(job.gpus * job.duration for job in drawn) / (LOAD * NODES * GPUS_PER_NODE)
    stretch = span / drawn[-1].submitted
    return Trace("generated", [replace(job, submitted=round(job.submitted * stretch)) for job in drawn])


def scenarios(reserve_after: str = "1h") -> list[Scenario]:
    fleet = [*Fleet.from_flags([f"h100={NODES}x{GPUS_PER_NODE}"]).nodes(), flavor("h100"), local_queue("main")]
    specs = {
        "StrictFIFO": {"queueingStrategy": "StrictFIFO", "aging": {"reserveAfter": "Never"}},
        "BestEffortFIFO": {"aging": {"reserveAfter": "Never"}},
        "Reservation with backfill": {"aging": {"reserveAfter": reserve_after}},
    }
    quota = {"h100": NODES * GPUS_PER_NODE}
    return [
        Scenario.of(name, [Manifest("generated", obj) for obj in (*fleet, cluster_queue("main", quota, **spec))])
        for name, spec in specs.items()
    ]


def shortfalls(strict: RunFigures, best_effort: RunFigures, backfill: RunFigures) -> list[str]:
    claims = {
        "utilisation is below StrictFIFO's": backfill.utilisation >= strict.utilisation
        and backfill.utilisation_during_arrivals >= strict.utilisation_during_arrivals,
        "the largest gangs wait no less than with BestEffortFIFO": _worst_wait(backfill) < _worst_wait(best_effort),
        "some jobs did not finish": all(f.summary.finished == f.summary.jobs for f in (strict, best_effort, backfill)),
    }
    return [failure for failure, holds in claims.items() if not holds]


def _worst_wait(figures: RunFigures) -> float:
    return figures.sizes[-1].summary.wait_seconds.max


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--padding", type=float, default=2.0, help=generate.__doc__)
    parser.add_argument("--reserve-after", default="1h")
    flags = parser.parse_args()
    trace = generate(flags.jobs, flags.seed, flags.padding)
    print("| Queue | Utilisation | During arrivals | Wait p50 | Wait p95 | Worst wait, largest gangs | CPU time |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    results, failures = [], []
    for scenario in scenarios(flags.reserve_after):
        began = time.process_time()
        figures = sum_up(simulate(scenario, trace, Assumptions()))
        spent, waits = time.process_time() - began, figures.summary.wait_seconds
        hours = " | ".join(f"{wait / 3600:.1f} h" for wait in (waits.p50, waits.p95, _worst_wait(figures)))
        shares = f"{figures.utilisation:.1%} | {figures.utilisation_during_arrivals:.1%}"
        print(f"| {scenario.name} | {shares} | {hours} | {spent:.1f} s |", flush=True)
        results.append(figures)
        if spent >= MOST_CPU_SECONDS:
            failures.append(f"{scenario.name} took {MOST_CPU_SECONDS} s or more")
    sys.exit("\n".join(failures + shortfalls(*results)) or None)


if __name__ == "__main__":
    main()
