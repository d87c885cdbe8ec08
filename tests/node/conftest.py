"""One control plane and one real node serve all these tests. They run in the order of their files' names."""

import asyncio
import shutil
import tempfile
from pathlib import Path

import pytest

from muster.kube.client import Client
from tests.harness import waiting
from tests.node import debian, images
from tests.node.chart import RELEASE, Chart
from tests.node.control_plane import NodeControlPlane
from tests.node.machine import Machine
from tests.node.protection import ProtectedPod
from tests.node.testbed import new_namespace
from tools.chart import ROOT

PATIENCE_SECONDS = 300


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path)


@pytest.fixture(scope="session")
def scratch():
    if missing := [name for name in ("mmdebstrap", "buildah", "qemu-system-x86_64", "socat") if not shutil.which(name)]:
        pytest.exit(f"The node needs {', '.join(missing)}: see docs/development.md", returncode=1)
    with tempfile.TemporaryDirectory(prefix="muster-node-") as folder:
        yield Path(folder)


@pytest.fixture(scope="session")
def sources(request, scratch):
    """A checkout for each image that the chosen tests need."""
    used = {name for item in request.session.items for name in item.fixturenames}
    found = {"current": ROOT} if "chart" in used else {}
    if "release" in used:
        found["release"] = scratch / "release"
        debian.run("git", "clone", "--quiet", ROOT, found["release"])
        debian.run("git", "-C", found["release"], "checkout", "--quiet", RELEASE)
    return found


@pytest.fixture(scope="session")
async def machine(scratch, sources):
    system, built = await asyncio.gather(
        asyncio.to_thread(debian.node_system), asyncio.to_thread(images.build_all, sources, scratch)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(waiting, "PATIENCE_SECONDS", PATIENCE_SECONDS)
        async with NodeControlPlane.running() as plane, await Client.connect(plane.kubeconfig) as client:
            machine = Machine(plane, client)
            await machine.boot(system, [images.busybox(system, scratch), *built], scratch)
            yield machine


@pytest.fixture(scope="session")
def chart(machine, sources):
    return Chart(machine.plane, sources)


@pytest.fixture
async def bare_cluster(machine):
    """A namespace of the test's own, and whatever is installed."""
    async with new_namespace(machine) as cluster:
        yield cluster


@pytest.fixture
async def release(chart):
    await chart.install("release")


@pytest.fixture
async def cluster(chart, bare_cluster):
    """The same, with this checkout's operator and agent running on the node."""
    if not await chart.installed():
        await chart.install("current")
    return bare_cluster


@pytest.fixture(scope="session")
def protected_pod(machine):
    return ProtectedPod(machine)
