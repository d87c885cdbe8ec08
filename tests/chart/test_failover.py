"""Two replicas with the Deployment's arguments, a line of Jobs that keeps moving, and three ways to lose the leader."""

import asyncio
import itertools
import math
import os
import time
from datetime import datetime

import orjson

from muster.api.resources import JOBS, LEASES, SECRETS, WORKLOADS
from muster.api.wire import Key
from muster.kube.watch import Watch
from muster.sandbox.job_view import condition_of
from tests.chart.installed import Replica
from tests.harness.builders import gang, nodes, queue
from tests.harness.waiting import eventually
from tests.kube.rig import running
from tools.chart import render

QUOTA = 24
LEASE = os.environ.get("MUSTER_TEST_LEASE", "6s")


class Load:
    """Keeps six Jobs open, and notes at which resourceVersion each got quota and gave it back."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.watches = Watch(cluster.client, WORKLOADS, self._workload), Watch(cluster.client, JOBS, self._job)
        self.grants, self.open_grants, self.successes, self.ended = [], {}, {}, set()

    async def submit_forever(self):
        for number in itertools.count():
            await eventually(lambda: number - len(self.ended) < 6, patience=300)  # noqa: B023
            await self.cluster.submit(gang(f"job-{number}", pods=1 + number % 2, run_for=0.3))

    async def moves(self):
        before = len(self.grants)
        await eventually(lambda: len(self.grants) >= before + 2, "two more admissions", patience=90)

    async def peak(self):
        """A Pod's share is free once its Job counts it as succeeded, which the Workload says a little later."""
        await asyncio.gather(*(watch.catch_up() for watch in self.watches))

        def held(grant, at):
            done = sum(version < at for version in self.successes.get(grant["job"], ()))
            return 8 * (grant["pods"] - done) if grant["from"] <= at < grant["to"] else 0

        return max(sum(held(grant, each["from"]) for grant in self.grants) for each in self.grants)

    def _workload(self, key, workload):
        version = int(workload["metadata"]["resourceVersion"])
        admission = workload.get("status", {}).get("admission")
        if admission and key not in self.open_grants:
            pods = sum(part["count"] for part in admission["podSetAssignments"])
            job = workload["metadata"]["ownerReferences"][0]["name"]
            self.grants.append({"job": job, "pods": pods, "from": version, "to": math.inf})
            self.open_grants[key] = self.grants[-1]
        elif not admission and key in self.open_grants:
            self.open_grants.pop(key)["to"] = version

    def _job(self, key, job):
        versions = self.successes.setdefault(key.name, [])
        is_over = condition_of(job, "SuccessCriteriaMet")
        done = job["spec"]["parallelism"] if is_over else job["status"].get("succeeded", 0)
        versions += [int(job["metadata"]["resourceVersion"])] * (done - len(versions))
        if is_over:
            self.ended.add(key.name)


def logged_at(replica, message):
    """The last time, or 0. Asking /metrics again and again would slow the takeover that it measures."""
    lines = [line for line in replica.log.read_text().split("\n")[:-1] if f'"message":"{message}"' in line]
    return datetime.fromisoformat(orjson.loads(lines[-1])["time"]).timestamp() if lines else 0


async def test_quota_holds_while_the_leader_is_killed_frozen_and_stopped(bare_cluster, tmp_path):
    cluster = bare_cluster
    values = {"crds": {"install": False}, "operator": {"leaseDuration": LEASE}, "webhooks": {"enabled": False}}
    [deployment] = [obj for obj in await render(values, namespace="default") if obj["kind"] == "Deployment"]
    first, second = [
        await Replica.of(cluster.control_plane, deployment, name, {"/var/lib/muster": tmp_path / name})
        for name in ("first", "second")
    ]
    await cluster.add(nodes(8), queue(gpus=QUOTA))  # more hardware than quota, so that a breach would show
    load = Load(cluster)

    async def take_over(standby, how, lose):
        await standby.start()
        await load.moves()
        assert not await standby.leads()
        lost_at = time.time()
        await lose()
        await eventually(lambda: logged_at(standby, "Leading") > lost_at, "the standby to lead", patience=90)
        took, led = (logged_at(standby, message) - lost_at for message in ("Took the Lease", "Leading"))
        print(f"{how}: the standby has the Lease of {LEASE} after {took:.2f} s, and leads after {led:.2f} s")
        await load.moves()

    async def a_leader():
        return await first.leads() or await second.leads()

    try:
        await asyncio.gather(first.start(), second.start())
        await eventually(a_leader, patience=90)
        if await second.leads():
            first, second = second, first
        async with running(load.watches[0].run()), running(load.watches[1].run()), running(load.submit_forever()):
            await take_over(second, "SIGKILL", lambda: asyncio.to_thread(first.kill))
            await take_over(first, "SIGSTOP", lambda: asyncio.to_thread(second.pause))
            second.resume()
            await eventually(lambda: second.died, "the old leader to give up")
            assert "lost the Lease default/muster" in second.log_tail()
            await take_over(second, "SIGTERM", first.stop)
            assert 16 <= await load.peak() <= QUOTA, (load.grants, load.successes)
        assert 16 <= await cluster.history.peak_gpus() <= QUOTA
        fenced = "not writing without the Lease"  # what the frozen leader says when it wakes
        assert [line for line in first.complaints() + second.complaints() if fenced not in line] == []
    finally:
        first.kill()
        second.kill()
    await cluster.client.delete(LEASES, Key("default", "muster"))
    await cluster.client.delete(SECRETS, Key("default", "muster-journal"))
