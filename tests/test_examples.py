"""Applies every folder of examples/ with kubectl. examples/README.md states what must then hold."""

import asyncio
import functools
import os
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path

import orjson
import pytest
import yaml

from muster.api.crds import KINDS
from muster.api.resources import PODS
from muster.kube.watch import Watch
from muster.sandbox.fleet import Fleet
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import RUN_FOR, is_running
from tests.argocd.lua import health
from tests.harness.expectations import EXPECT, EXPECT_FINALLY, require
from tests.harness.job_kinds import job_controllers
from tests.harness.leaderworkerset import leader_worker_sets
from tests.harness.waiting import eventually
from tests.kube.rig import running

EXAMPLES = Path(__file__).parents[1] / "examples"
FOLDERS = sorted(folder for folder in EXAMPLES.iterdir() if folder.is_dir())
ROUNDS = int(os.environ.get("MUSTER_TEST_ROUNDS", "1"))
# What self-heal runs. The manifests were validated when they were first applied.
SELF_HEAL = (("--validate=false",), ("--validate=false", "--server-side", "--force-conflicts"))


@pytest.fixture
def controller(cluster, folder, tmp_path):
    if not (folder / "controller.py").exists():
        yield
        return
    (tmp_path / "kubectl").symlink_to(cluster.control_plane.kubectl)
    env = {"PATH": str(tmp_path), "HOME": str(tmp_path), "KUBECONFIG": str(cluster.control_plane.kubeconfig)}
    with subprocess.Popen([sys.executable, folder / "controller.py"], env=env, start_new_session=True) as process:
        yield
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
async def versions(client):
    """Every version of every object of Muster's kinds, as it is stored."""
    seen = []
    async with AsyncExitStack() as stack:
        for resource in KINDS:
            await stack.enter_async_context(running(Watch(client, resource, lambda _, obj: seen.append(obj)).run()))
        yield seen


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
async def test_example(cluster, controller, versions, folder):
    files = {file: list(filter(None, yaml.safe_load_all(file.read_bytes()))) for file in sorted(folder.glob("*.yaml"))}
    assert files, f"{folder} has no *.yaml"
    if (folder / "flags").exists():
        await cluster.operator.start(*(folder / "flags").read_text().split())
    if (folder / "fleet").exists():
        await cluster.add_fleet(Fleet.from_file(folder / "fleet"))
    elif not any(obj["kind"] == "Node" for objects in files.values() for obj in objects):
        await cluster.add(Fleet.from_flags().nodes())

    applied, kinds = [], {obj["kind"] for objects in files.values() for obj in objects}
    stand_in = leader_worker_sets(cluster) if "LeaderWorkerSet" in kinds else nullcontext()
    async with job_controllers(cluster, kinds), stand_in:
        for file in files:
            objects = await apply(cluster, file)
            await require(cluster, objects, EXPECT)
            applied += objects
        await require(cluster, applied, EXPECT_FINALLY)
        await heal(cluster, [obj for objects in files.values() for obj in objects])
        await require(cluster, applied, EXPECT_FINALLY)
    assert any(versions)
    while versions:
        if obj := versions.pop():
            check_health(obj)


def check_health(obj):
    """Argo CD's check must cope with each state on the way, and give a cause when it calls one Degraded."""
    status, _, message = health(obj).partition(": ")
    assert status in ("Healthy", "Progressing", "Suspended") or (status == "Degraded" and message), obj
    if obj["kind"] == "Workload" and not condition_of(obj, "Finished"):
        may_run = condition_of(obj, "Admitted") and not condition_of(obj, "Evicted") and obj["spec"]["active"]
        assert (status == "Healthy") == bool(may_run), obj


async def heal(cluster, objects):
    """Applies the last version of each object again and again. That must change no object, and stop no Pod."""
    named = {(obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]): obj for obj in objects}
    in_git = list(named.values())

    async def changes_nothing(flags):
        before = [written(await cluster.get(obj)) for obj in in_git]
        assert list(map(written, await apply(cluster, "-", *flags, stdin=yaml.safe_dump_all(in_git)))) == before
        return True

    async def lasting_pods():
        live = filter(is_running, await cluster.client.list(PODS))
        return {pod["metadata"]["uid"] for pod in live if RUN_FOR not in pod["metadata"].get("annotations", {})}

    pods = await lasting_pods()
    for round in range(ROUNDS):
        await asyncio.sleep(1 if round else 0)
        for flags in SELF_HEAL:
            # Muster may write between the read and the apply, so only a difference that lasts counts.
            await eventually(functools.partial(changes_nothing, flags), f"apply {' '.join(flags)} to change nothing")
    assert pods <= await lasting_pods()


def written(obj):
    metadata = obj["metadata"]
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if "last-applied" not in key}
    return obj | {"status": None, "metadata": (metadata["uid"], metadata.get("labels"), annotations)}


async def apply(cluster, path, *flags, stdin=None):
    result = await cluster.kubectl("apply", "--filename", path, "--output=json", *flags, stdin=stdin)
    assert result.returncode == 0, result.stderr
    stored = orjson.loads(result.stdout)
    return stored.get("items", [stored])
