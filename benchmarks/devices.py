"""Measures the choice of a tier. Run it from the repository's root: python -m benchmarks.devices planning|tiers

planning  The time to plan a gang of 64 on 40,000 devices, in the scheduler alone.
tiers     How many gangs get the best tier that fits whole, with Muster and with plain firstAvailable, on a real
          control plane.
"""

import argparse
import asyncio
import gc
import random
import statistics
import time

from muster.api.crds import crds
from muster.api.resources import PODS
from muster.kube.client import Client
from muster.sandbox.background import Background
from tests.controllers.dra.rack import gpu_nodes, held, rack, tier_of, tiers, wanting
from tests.harness.cluster import Cluster
from tests.harness.control_plane import HarnessControlPlane
from tests.harness.devices import best_of, claim_template, claiming, device_queue, dra_fleet
from tests.harness.operator import Operator
from tests.harness.waiting import eventually

MODELS = ("h100", "a100", "l4")


def planning_times():
    """The first two tiers are nearly full, so each gang tries all three."""
    fleet = [gpu_nodes(count, model, gpus=8) for model, count in zip(MODELS, (1500, 1500, 2000), strict=True)]
    busy = [f"{model}-{number}" for model in MODELS[:2] for number in range(1450)]
    world = rack(fleet, [held(node, node, *(f"gpu-{n}" for n in range(8))) for node in busy], quota=40_000)
    world.decide()
    gc.freeze()  # or the collector's walks over the fleet would be timed too
    listed, times = tiers(best_of(*MODELS, count=8)), []
    for number in range(21):
        world.enqueue(wanting(f"gang-{number}", listed, 64))
        start = time.process_time()
        world.decide()
        times.append((time.process_time() - start) * 1000)
        assert tier_of(world, f"gang-{number}") == MODELS[-1]
    return times


def planning():
    first, *rest = planning_times()
    print(f"CPU for a gang of 64: median {statistics.median(rest):.0f} ms, worst {max(rest):.0f} ms")
    print(f"The first, which loads CEL and sorts all devices into kinds: {first:.0f} ms")


async def run_gangs(cluster, sizes, with_muster):
    """Pods take half a node. Each of the first two tiers has room for a third of them."""
    nodes = dict(zip(MODELS, (sum(sizes) // 6, sum(sizes) // 6, sum(sizes) // 4), strict=True))
    await cluster.add(dra_fleet(*(f"{model}={count}x8" for model, count in nodes.items())))
    await cluster.add(device_queue(devices=10**6), claim_template("best", best_of(*MODELS, count=4)))
    if with_muster:
        await cluster.operator.start()
    for number, size in enumerate(sizes):
        job = claiming(f"gang-{number:03}", "best", size, job_spec={"suspend": with_muster})
        await cluster.add(job)

    async def all_bound():
        await asyncio.sleep(2)
        bound = [pod for pod in await cluster.list(PODS) if "nodeName" in pod["spec"]]
        return len(bound) == sum(sizes) and bound

    received = {}
    for pod in await eventually(all_bound, patience=60 + sum(sizes)):
        model = pod["spec"]["nodeName"].rpartition("-")[0]
        received.setdefault(pod["metadata"]["labels"]["job-name"], set()).add(model)
    room, best = {model: 2 * count for model, count in nodes.items()}, 0
    for size, (_, models) in zip(sizes, sorted(received.items()), strict=True):
        due = next(model for model in MODELS if room[model] >= size)
        room[due] -= size
        best += models == {due}
    mixed = sum(len(models) > 1 for models in received.values())
    who = "Muster" if with_muster else "plain firstAvailable"
    print(f"{who}: {best} of {len(sizes)} gangs got the best tier that fits whole; {mixed} are mixed", flush=True)


async def compare(sizes):
    for with_muster in (True, False):
        async with HarnessControlPlane.running(crds()) as plane, await Client.connect(plane.kubeconfig) as client:
            operator = Operator(plane)
            async with Background() as background:
                cluster = Cluster(plane, client, operator, background)
                cluster.namespace = await cluster.add_namespace()
                await cluster.kubelets.start()
                await run_gangs(cluster, sizes, with_muster)
                operator.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["planning", "tiers"])
    parser.add_argument("--gangs", type=int, default=100)
    parser.add_argument("--pods", type=int, nargs=2, default=(2, 4), metavar=("LEAST", "MOST"))
    options = parser.parse_args()
    if options.study == "planning":
        planning()
    else:
        rng = random.Random(0)
        asyncio.run(compare([rng.randint(*options.pods) for _ in range(options.gangs)]))
