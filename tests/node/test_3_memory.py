"""The agent as the chart's Pod, beside systemd."""

import re

import yaml

from muster.api.resources import NODE_MEMORIES, PODS
from muster.sandbox.job_view import condition_of
from muster.sandbox.pod_script import has_ended
from tests.harness.waiting import eventually
from tests.node.builders import pod
from tests.node.control_plane import NODE
from tests.node.images import REPOSITORY
from tests.node.machine import MEMORY_MIB
from tests.node.protection import CACHE, MI, READER, REQUEST, cgroup_of, page_cache
from tests.node.testbed import logged, logs
from tools.chart import ROOT


async def test_a_policy_keeps_a_pods_cache_from_a_greedy_neighbour(cluster, machine, protected_pod):
    await protected_pod.start(cluster)
    [exposed] = await cluster.add(pod("exposed", READER, memory=(REQUEST, 2 * REQUEST)))
    for reader in (protected_pod.pod, exposed):
        await logged(cluster, reader, "read")
    exposed_cgroup = await cgroup_of(machine, exposed)
    assert await page_cache(machine, exposed_cgroup) >= CACHE

    await cluster.add(pod("greedy", f"truncate -s {MEMORY_MIB * MI} /data; while cat /data; do :; done >/dev/null"))

    async def is_robbed():
        return await page_cache(machine, exposed_cgroup) < CACHE / 4

    await eventually(is_robbed, "the Pod with no policy to lose its cache")
    assert await page_cache(machine, protected_pod.cgroup) >= CACHE
    await cluster.delete(PODS, "greedy", grace_seconds=1)
    assert condition_of(await cluster.get(NODE_MEMORIES, NODE), "InSync")


async def test_the_manuals_drill_passes(cluster, chart, machine):
    assert await machine.sh("cat /sys/kernel/mm/lru_gen/enabled") != "0x0000\n"
    text = re.search(r"### The drill in a Pod.*?```yaml\n(.*?)```", (ROOT / "docs/memory.md").read_text(), re.DOTALL)[1]
    image = f"{REPOSITORY}:{await chart.installed()}"
    [drill] = await cluster.add(yaml.safe_load(text.replace("NODE", NODE).replace("IMAGE", image)))

    async def ended():
        return has_ended(await cluster.get(drill))

    await eventually(ended, "the drill to end")
    printed = await logs(cluster, drill)
    await cluster.delete(drill)
    assert re.findall(r"^(.*?) +works", printed, re.MULTILINE) == ["protection", "throttling", "group kill"], printed
