"""The agent's process on the control plane, with its own account, on plain files."""

import asyncio
import os
import subprocess
import sys

import pytest

from muster.api.conditions import find
from muster.api.node_memory import NodeMemory
from muster.api.resources import NODE_MEMORIES
from muster.api.wire import Key
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError
from muster.sandbox.manifests import manifest
from tests.harness.builders import nodes, pod
from tests.harness.memory import activate, agent_kubeconfig, memory_policy
from tests.harness.plain_cgroups import make
from tests.harness.waiting import eventually


async def test_an_agent_writes_only_its_own_node_memory(bare_cluster, tmp_path):
    cluster, kubeconfig = bare_cluster, tmp_path / "kubeconfig"
    await cluster.add(nodes(2), manifest(NODE_MEMORIES, "n0"), manifest(NODE_MEMORIES, "n1"))

    async def write(client, name):
        try:
            return await client.patch(NODE_MEMORIES, Key("", name), {"status": {"pressurePercent": 5}}, status=True)
        except ForbiddenError as error:
            return "refused" if "bound to its node" in str(error) else None

    async def is_refused(client, name):
        return await write(client, name) == "refused"

    kubeconfig.write_text(await agent_kubeconfig(cluster, "n0"))
    async with await Client.connect(kubeconfig) as agent:
        await eventually(lambda: is_refused(agent, "n1"))
        assert (await write(agent, "n0"))["status"] == {"pressurePercent": 5}
        with pytest.raises(ForbiddenError, match="bound to its node"):
            await agent.create(NODE_MEMORIES, manifest(NODE_MEMORIES, "n2"))
    kubeconfig.write_text(await agent_kubeconfig(cluster, None))
    async with await Client.connect(kubeconfig) as unbound:
        assert await is_refused(unbound, "n0")


async def test_an_agent_has_the_revision_for_its_node_and_keeps_it_through_an_upgrade(bare_cluster, tmp_path):
    cluster, kubeconfig = bare_cluster, tmp_path / "kubeconfig"
    await cluster.add(nodes(1))
    kubeconfig.write_text(await agent_kubeconfig(cluster, "n0"))
    high = make(tmp_path / "cgroup", "kubepods") / "memory.high"
    [own] = await cluster.add(pod("the-agent", 0, nodeName="n0"), namespace="default")
    [other] = await cluster.add(pod("another", 0, nodeName="n0"))
    for each in (own, other):
        make(tmp_path / "cgroup", f"kubepods/pod{each['metadata']['uid']}")
    second = await activate(cluster, memory_policy(node={"high": {"quantity": 2 << 30}}))
    first = await activate(cluster, policy := memory_policy(node={"high": {"quantity": 1 << 30}}))

    async def after(rollout, revision, reason="Applied"):
        await cluster.patch(policy, {"status": {"rollout": rollout}}, status=True)

        async def check():
            status = NodeMemory.model_validate(await cluster.get(NODE_MEMORIES, "n0")).status
            assert [(each.revision, each.pods) for each in status.policies] == [(revision, 1)]
            return find(status.conditions, "InSync").reason == reason

        await eventually(check)
        return int(high.read_text()) >> 30

    flags = [f"--kubeconfig={kubeconfig}", f"--cgroup-mount={tmp_path}/cgroup", f"--state-dir={tmp_path}/state"]
    flags.append(f"--systemd-socket={tmp_path}/none")
    argv = ["-X", "importtime", "-m", "muster", "agent", "--node=n0", "--listen=127.0.0.1:0", "--interval=100ms"]

    async def start():
        with (tmp_path / "log").open("w") as log:
            env = os.environ | {"HOSTNAME": "the-agent"}
            return await asyncio.create_subprocess_exec(sys.executable, *argv, *flags, stderr=log, env=env)

    agent = await start()
    try:
        assert await after({"revision": second, "phase": "Canary", "nodes": ["n1"]}, first) == 1
        assert await after({"phase": "Stepping", "nodes": ["n1", "n0"]}, second) == 2
        assert await after({"revision": "gone"}, second, "RevisionUnreadable") == 2
        agent.kill()
        await agent.wait()
        await cluster.delete(NODE_MEMORIES, "n0")  # so that the next report is the new agent's
        agent = await start()
        assert await after({"revision": "gone"}, second, "RevisionUnreadable") == 2
        assert await after({"phase": "RollingBack"}, first) == 1
    finally:
        agent.terminate()
        await agent.wait()
    assert (agent.returncode, int(high.read_text())) == (0, 1 << 30)
    imported = {line.rpartition("|")[2].strip() for line in (tmp_path / "log").read_text().splitlines()}
    assert imported & {"aiohttp", "kopf", "numpy"} == {"aiohttp"}


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--node=n0", "--pods-cgroup=../x"], "--pods-cgroup: '../x' is not a cgroup below the mount"),
        (["drill", "--cgroup-mount=."], ". is not a cgroup mount"),
    ],
)
def test_bad_flags_are_refused_by_name(args, said, tmp_path):
    result = subprocess.run([sys.executable, "-m", "muster", "agent", *args], cwd=tmp_path, capture_output=True)
    assert (result.returncode, result.stderr.decode()[: len(said) + 7]) == (1, f"error: {said}")
