"""A Pod under a MemoryPolicy, whose protection is sampled on the node for as long as the later tests run."""

from muster.api.resources import MEMORY_POLICIES, NAMESPACES
from tests.harness.builders import manifest
from tests.harness.waiting import eventually
from tests.node.builders import pod

MI = 2**20
REQUEST, CACHE = 96 * MI, 64 * MI
LABELS = {"protected": "yes"}
READER = f"truncate -s {CACHE} /data; cat /data >/dev/null; echo read; trap exit TERM; sleep 1d & wait"
SAMPLES = "/run/protection"


class ProtectedPod:
    def __init__(self, machine):
        self._machine = machine
        self.pod = self.cgroup = None

    async def start(self, cluster):
        if self.cgroup:
            return
        budget = {"min": {"percentOfRequest": 100}, "max": {"percentOfLimit": 75}}
        rules = {"podSelector": {"matchLabels": LABELS}, "workload": budget}
        policy = manifest(MEMORY_POLICIES, "protection", spec=rules | {"rollout": {"soak": "1s"}})
        reader = pod("protected", READER, memory=(REQUEST, 2 * REQUEST), labels=LABELS)
        *_, self.pod = await cluster.add(manifest(NAMESPACES, "kept"), policy, reader, namespace="kept")
        self.cgroup = await cgroup_of(self._machine, self.pod)

        async def is_protected():
            return int(await self._machine.sh(f"cat {self.cgroup}/memory.min")) == REQUEST

        await eventually(is_protected, "the agent to protect the Pod")
        unit = f"--unit=sampler --property=CPUSchedulingPolicy=fifo --property=StandardOutput=file:{SAMPLES}"
        await self._machine.sh(f"touch {SAMPLES}; systemd-run {unit} python3 /opt/sample_protection.py {self.cgroup}")

    async def samples(self):
        """Pairs of seconds and bytes."""
        lines = (await self._machine.sh(f"cat {SAMPLES}")).split("\n")[:-1]
        return [(float(seconds), int(size)) for seconds, size in map(str.split, lines)]


async def cgroup_of(machine, pod):
    pattern = f"/sys/fs/cgroup/kubepods.slice/*/*pod{pod['metadata']['uid'].replace('-', '_')}.slice"
    return (await eventually(lambda: machine.sh(f"ls -d {pattern}"), "the Pod's cgroup")).strip()


async def page_cache(machine, cgroup):
    return int((await machine.sh(f"grep '^file ' {cgroup}/memory.stat")).split()[1])
