"""The loads. Each takes a system and a number of Jobs, runs on a control plane of its own, and returns its figures."""

import asyncio
import random
import statistics
import time
from typing import NamedTuple

from benchmarks.rig import QUEUES, Meter, Rig, System, memory_mb, open_rig
from benchmarks.webhooks import timing_webhook
from muster.api.resources import JOBS, PODS, WORKLOAD_PRIORITY_CLASSES
from muster.api.wire import Json, Key, key_of
from muster.kube.watch import Watch
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.manifests import manifest
from muster.sandbox.pod_script import RUN_FOR

Figures = dict[str, float]


class Shape(NamedTuple):
    priority_class: str
    pods: int
    gpus: int  # of each Pod


PRIORITIES = {"low": 10, "medium": 100, "high": 1000}
MIX = (*[Shape("low", 1, 1)] * 6, *[Shape("medium", 1, 2)] * 3, Shape("high", 2, 2))
ARRIVALS_PER_SECOND = 40
GANG = 8
ENDINGS = 20
REST_SECONDS = 10
CHURN_BATCH = 100
CHURN_BATCH_SECONDS = 40
_FAILED = {
    "startTime": "2025-01-01T00:00:00Z",
    "conditions": [{"type": type, "status": "True"} for type in ("FailureTarget", "Failed")],
}


async def admit(system: System, jobs: int) -> Figures:
    """A burst of one-GPU Jobs that all fit, from the first create to the last release."""
    async with open_rig(system) as rig:
        await rig.furnish(nodes=jobs // 8 + 1, quota=jobs)
        return await _burst(rig, jobs)


async def webhook(system: System, jobs: int) -> Figures:
    """The same with Muster's webhooks on. A caller times the one for Jobs in a second burst, as it adds to the load."""
    async with open_rig(system) as rig:
        await rig.furnish(nodes=jobs // 4 + 1, quota=jobs, webhooks=True)
        figures = await _burst(rig, jobs)
        async with timing_webhook(rig.client, rig.jobs(1)[0]) as times:
            await _burst(rig, jobs, stem="timed")
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return figures | {"webhook_median_ms": 1000 * cuts[49], "webhook_p99_ms": 1000 * cuts[98]}


async def gangs(system: System, jobs: int) -> Figures:
    """A burst of gangs of eight whole nodes, placed by topology, from the first create to the last Pod bound."""
    async with open_rig(system, pods=True) as rig:
        await rig.furnish(nodes=jobs * GANG, quota=jobs * GANG * 8, topology=True)
        bound = await _follow_bound_pods(rig)
        meter = Meter(rig)
        await rig.create_all(JOBS, rig.jobs(jobs, pods=GANG, gpus=8))
        await rig.until(lambda: len(bound) == jobs * GANG, "not every Pod is bound")
        return meter.per_job(jobs)


async def preempt(system: System, jobs: int) -> Figures:
    """Jobs of three sizes and priorities crowd queues that borrow and preempt, until the last is Complete."""
    async with open_rig(system, pods=True) as rig:
        classes = [manifest(WORKLOAD_PRIORITY_CLASSES, name, value=value) for name, value in PRIORITIES.items()]
        await rig.create_own(WORKLOAD_PRIORITY_CLASSES, classes)
        # The nodes have twice the quota, so a system that looks only at quota loses nothing by that.
        preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
        await rig.furnish(nodes=QUEUES, quota=4, cohortName="all", preemption=preemption)
        await Kubelets(rig.client, rig.background).start()
        arrivals, meter, began = _mixed_jobs(rig, jobs), Meter(rig), time.monotonic()
        due = {key_of(job): began + index / ARRIVALS_PER_SECOND for index, (_, job) in enumerate(arrivals)}
        async with asyncio.TaskGroup() as creating:
            for _, job in arrivals:
                await asyncio.sleep(due[key_of(job)] - time.monotonic())
                creating.create_task(rig.client.create(JOBS, job))
        await rig.until(lambda: len(rig.complete) == jobs, "not every Job is Complete")
        figures = meter.per_job(jobs) | {"preempted_percent": 100 * len(rig.preempted) / jobs}
    for name in PRIORITIES:
        keys = (key_of(job) for shape, job in arrivals if shape.priority_class == name)
        figures[f"{name}_priority_wait_s"] = statistics.mean(rig.released[key] - due[key] for key in keys)
    return figures


async def backlog(system: System, jobs: int) -> Figures:
    """Each queue runs one Job while the others wait: the cost at rest, the next release, and a restart."""
    async with open_rig(system) as rig:
        await rig.furnish(nodes=1000, quota=8)
        with rig.probing() as probes:
            await rig.create_all(JOBS, rig.jobs(jobs, gpus=8))
            await rig.until(lambda: len(rig.released) == QUEUES, "not every queue runs a Job")
            await rig.settle()
        meter = Meter(rig)
        await asyncio.sleep(REST_SECONDS)
        figures = meter.at_rest() | {"memory_mb": memory_mb(rig.operator)}
        with rig.probing() as later_probes:
            delays = []
            for turn in range(ENDINGS):
                delays.append(await _end_one(rig, turn))
                await asyncio.sleep(0.25)
            rig.operator.kill()
            rig.operator.launch()
            figures |= {"next_release_ms": 1000 * statistics.median(delays), "restart_s": await _end_one(rig, ENDINGS)}
            await rig.settle()
    return figures | ({"longest_stall_ms": 1000 * max(probes + later_probes)} if probes else {})


async def flood(system: System, jobs: int) -> Figures:
    """One tenant sends a burst. Another sends one Job after another, each timed from its create to its release."""
    async with open_rig(system) as rig:
        await rig.furnish(nodes=jobs // 4 + 1, quota=jobs, tenants=["quiet"])
        burst, delays = asyncio.create_task(rig.create_all(JOBS, rig.jobs(jobs))), []
        for job in rig.jobs(jobs, tenant="quiet"):
            began, key = time.monotonic(), key_of(job)
            await rig.client.create(JOBS, job)
            await rig.until(lambda key=key: key in rig.released, "the quiet tenant's Job still waits")
            delays.append(rig.released[key] - began)
            if len(rig.released) == jobs + len(delays):
                break
            await asyncio.sleep(0.2)
        await burst
    return {"neighbour_median_ms": 1000 * statistics.median(delays), "neighbour_longest_ms": 1000 * max(delays)}


async def churn(system: System, jobs: int) -> Figures:
    """150 Jobs a minute come, wait, run, end and are deleted. Memory's growth is taken over the second half."""
    async with open_rig(system, pods=True) as rig:
        await rig.furnish(nodes=CHURN_BATCH // 8 + 1, quota=CHURN_BATCH // QUEUES // 2)
        bound, memory, began = await _follow_bound_pods(rig), [], time.monotonic()
        for turn in range(max(4, jobs // CHURN_BATCH)):
            batch = rig.jobs(CHURN_BATCH, stem=f"r{turn}-")
            for job in batch:
                job["spec"]["template"]["metadata"] = {"annotations": {RUN_FOR: "2s"}}
            await rig.create_all(JOBS, batch)
            await rig.until(lambda: len(bound) == CHURN_BATCH, "not every Pod is bound")
            for job in batch:
                await rig.client.delete(JOBS, key_of(job))
            await rig.until(lambda: not bound, "Pods of deleted Jobs are left")
            await asyncio.sleep(began + (turn + 1) * CHURN_BATCH_SECONDS - time.monotonic())
            memory.append(memory_mb(rig.operator))
    late = memory[len(memory) // 2 :]
    return {
        "minutes": (time.monotonic() - began) / 60,
        "first_memory_mb": memory[0],
        "halfway_memory_mb": late[0],
        "memory_mb": late[-1],
        "growth_bytes_per_job": statistics.linear_regression(range(len(late)), late).slope * 2**20 / CHURN_BATCH,
    }


async def _burst(rig: Rig, jobs: int, stem: str = "j") -> Figures:
    meter, total = Meter(rig), len(rig.released) + jobs
    await rig.create_all(JOBS, rig.jobs(jobs, stem=stem))
    await rig.until(lambda: len(rig.released) == total, "not every Job is released")
    return meter.per_job(jobs)


def _mixed_jobs(rig: Rig, count: int) -> list[tuple[Shape, Json]]:
    """The first third goes to three queues, which borrow. The rest goes to all ten, and the lenders reclaim."""
    chance, group, jobs = random.Random(0), rig.system.group, []
    for index in range(count):
        shape, queue = MIX[index % len(MIX)], chance.randrange(3 if index < count // 3 else QUEUES)
        [job] = rig.jobs(1, pods=shape.pods, gpus=shape.gpus, stem=f"j{index}-")
        job["metadata"]["labels"] = {
            f"{group}/queue-name": f"q{queue}",
            f"{group}/priority-class": shape.priority_class,
        }
        job["spec"]["template"]["metadata"] = {"annotations": {RUN_FOR: "500ms"}}
        jobs.append((shape, job))
    return jobs


async def _end_one(rig: Rig, turn: int) -> float:
    """Fails a released Job, and returns the seconds until another is released."""
    before, began = len(rig.released), time.monotonic()
    await rig.client.patch(JOBS, list(rig.released)[turn], {"status": _FAILED}, status=True)
    await rig.until(lambda: len(rig.released) > before, "the freed quota is still unused")
    return list(rig.released.values())[before] - began


async def _follow_bound_pods(rig: Rig) -> set[Key]:
    bound: set[Key] = set()

    def note(key: Key, pod: Json | None) -> None:
        (bound.add if pod else bound.discard)(key)

    await Kubelets(rig.client, rig.background).start()
    await rig.background.follow(Watch(rig.client, PODS, note, fields="spec.nodeName!="))
    return bound
