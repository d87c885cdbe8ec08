"""Airflow's KubernetesPodOperator, as docs/clients.md sets it up."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from muster.api.resources import PODS, WORKLOADS
from muster.api.wire import key_of
from muster.sandbox.pod_script import RUN_FOR, ending_now
from tests.clients.confined import REFUSAL
from tests.harness.builders import gang, nodes, queue
from tests.harness.pods import HIGH, PREEMPTS, PRIORITIES, none_left, running, waits
from tests.harness.waiting import eventually

IMPORT_PATIENCE = 120  # the first import compiles Airflow


class Airflow:
    def __init__(self, process, home):
        self._process, self._home, self.namespace = process, home, ""

    def start(self, name, number=1, **fields):
        self._order({"name": name, "try": number, "fields": {"namespace": self.namespace} | fields})

    def kill(self, name):
        self._order({"name": name, "kill": True})

    def _order(self, order):
        self._process.stdin.write(json.dumps(order).encode() + b"\n")

    def outcomes(self):
        ended = map(json.loads, (self._home / "outcomes").read_text().split("\n")[:-1])
        return {(name, number): outcome for namespace, name, number, outcome in ended if namespace == self.namespace}

    async def outcome(self, name, number=1):
        return await eventually(lambda: self.outcomes().get((name, number)), f"{name} to end")

    @property
    def log(self):
        return (self._home / "log").read_text()


@pytest.fixture(scope="module")
async def worker(confined, control_plane, documented, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    env = {"AIRFLOW_HOME": str(home), "KUBECONFIG": str(control_plane.kubeconfig)}
    env["AIRFLOW_CONN_KUBERNETES_DEFAULT"] = '{"conn_type": "kubernetes"}'  # or it would ask the database
    argv = [*confined, Path(__file__).with_name("airflow_worker.py"), documented["python"]]
    with (home / "log").open("w") as log:
        options = {"stdin": asyncio.subprocess.PIPE, "stdout": log, "stderr": log}
        process = await asyncio.create_subprocess_exec(*argv, cwd=home, env=os.environ | env, **options)
    try:
        await eventually(lambda: process.returncode or (home / "outcomes").exists(), "Airflow", IMPORT_PATIENCE)
        assert not process.returncode, (home / "log").read_text()
        yield Airflow(process, home)
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


@pytest.fixture
def airflow(cluster, worker):
    worker.namespace = cluster.namespace
    yield worker
    print(worker.log[-5000:])
    assert REFUSAL not in worker.log


async def finish(cluster, pods):
    for pod in pods.values():
        await cluster.client.patch(PODS, key_of(pod), ending_now())


async def test_more_tasks_than_quota_wait_and_then_succeed(cluster, airflow):
    await cluster.add(nodes(5), queue(gpus=16))
    names = [f"step-{number}" for number in range(5)]
    for name in names:
        airflow.start(name)
    await running(cluster, "step", 2)
    await waits(cluster, "pod-step", "0 of 16 free", count=3)
    assert not airflow.outcomes()

    for pod in await cluster.list(PODS):
        await cluster.patch(PODS, pod["metadata"]["name"], {"metadata": {"annotations": {RUN_FOR: "0s"}}})
    assert [await airflow.outcome(name) for name in names] == ["success"] * 5
    assert await cluster.history.peak_gpus() == 16
    await none_left(cluster, PODS, WORKLOADS)


async def test_a_preempted_task_fails_and_its_next_try_waits_its_turn(cluster, airflow):
    await cluster.add(PRIORITIES, nodes(2), queue(gpus=8, preemption=PREEMPTS))
    airflow.start("step")
    await running(cluster, "step", 1)
    urgent = await cluster.submit(gang("urgent", pods=1, labels=HIGH))
    await urgent.running()
    assert (await airflow.outcome("step")).startswith("failed")

    airflow.start("step", 2)
    await waits(cluster, "pod-step", "0 of 8 free")
    await urgent.finish()
    await finish(cluster, await running(cluster, "step", 1))
    assert await airflow.outcome("step", 2) == "success"
    assert await cluster.history.peak_gpus() == 8


async def test_a_task_that_times_out_or_is_killed_leaves_nothing(cluster, airflow):
    await cluster.add(nodes(2), queue(gpus=8))
    airflow.start("runs")
    await running(cluster, "runs", 1)
    airflow.start("waits")
    airflow.start("impatient", schedule_timeout_seconds=1)
    assert "took too long to be scheduled" in await airflow.outcome("impatient")
    await waits(cluster, "pod-waits", "0 of 8 free")
    for name in ("waits", "runs"):
        airflow.kill(name)
        await airflow.outcome(name)
    await none_left(cluster, PODS, WORKLOADS)
