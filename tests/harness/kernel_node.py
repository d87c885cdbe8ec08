"""A Node whose kernel is the guest's. It plays the kubelet (systemd driver, containerd), and runs the real agent."""

import asyncio
import itertools
import secrets
import signal
from contextlib import asynccontextmanager
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families

from muster.agent.pods import LocalPod
from muster.api.duration import format_time
from muster.api.node_memory import NodeMemory
from muster.api.resources import EVENTS, NODE_MEMORIES, NODES, PODS
from muster.sandbox.fleet import SIMULATED_LABEL
from muster.sandbox.pod_script import Exited, Running, status_for
from tests.harness.builders import nodes, pod
from tests.harness.guest import SERVER
from tests.harness.memory import agent_kubeconfig
from tests.harness.waiting import eventually

MI = 2**20
ROOT = "kubepods.slice"
BURSTABLE, BEST_EFFORT = f"{ROOT}/kubepods-burstable.slice", f"{ROOT}/kubepods-besteffort.slice"
PATIENCE_SECONDS = 120

_runs = itertools.count()


@dataclass
class RunningPod:
    obj: dict
    cgroup: str
    container: str = ""  # the cgroup of its first container


class KernelNode:
    """Sizes are in MiB. The steps of a process are ("read", n) or ("churn", n) of a file, and ("hold", n)."""

    name = "real0"

    def __init__(self, cluster, guest):
        self.cluster = cluster
        self.guest = guest
        self.agent = None
        run = next(_runs)
        self.state_folder, self._log = f"/run/disk/state-{run}", f"/run/agent-{run}.log"

    @classmethod
    @asynccontextmanager
    async def fresh(cls, cluster, guest):
        node = cls(cluster, guest)
        [manifest] = nodes(1, prefix="real")
        del manifest["metadata"]["labels"][SIMULATED_LABEL]
        await cluster.client.create(NODES, manifest)
        await guest.call("write", {"/run/kubeconfig": await agent_kubeconfig(cluster, node.name, SERVER)})
        await guest.call("make", {ROOT: {}, BURSTABLE: {}, BEST_EFFORT: {}})
        try:
            yield node
            log = await node.log()
            print(log)
            assert "Traceback" not in log
        finally:
            if node.agent:
                await node.stop_agent(signal.SIGKILL)
            await guest.call("remove", ROOT)

    async def start_agent(self, *flags):
        args = ["agent", "--node", self.name, "--kubeconfig", "/run/kubeconfig", "--state-dir", self.state_folder]
        self.agent = await self.guest.call("muster", [*args, "--interval=500ms", *flags], self._log)

    async def stop_agent(self, number=signal.SIGTERM):
        await self.guest.call("send", self.agent, number)
        return await self.exit_code(self.agent)

    async def log(self):
        return await self.read(self._log) or ""

    async def muster(self, *args, privileged=False):
        """Runs a command to its end. Returns the exit code and the output."""
        log = f"/run/{secrets.token_hex(4)}.log"
        return await self.exit_code(await self.guest.call("muster", args, log, privileged)), await self.read(log)

    async def add_pod(self, name, request=None, limit=None, labels=None):
        manifest = pod(name, 0, labels=labels, nodeName=self.name)
        sizes = {"requests": request, "limits": limit}
        resources = {key: {"memory": f"{size}Mi"} for key, size in sizes.items() if size}
        manifest["spec"]["containers"][0]["resources"] = resources
        [stored] = await self.cluster.add(manifest)
        return await self.admit(stored)

    async def admit(self, obj):
        """Makes the cgroups of a Pod that is bound to this node, and reports it Running."""
        level = {"Burstable": BURSTABLE, "BestEffort": BEST_EFFORT}.get(obj["status"]["qosClass"], ROOT)
        prefix, uid = level.rpartition("/")[2].removesuffix(".slice"), obj["metadata"]["uid"].replace("-", "_")
        running = RunningPod(obj, f"{level}/{prefix}-pod{uid}.slice")
        await self.guest.call("make", {running.cgroup: {"memory.max": LocalPod.read(obj).limit or "max"}})
        await self.restart_container(running)
        return running

    async def restart_container(self, running):
        if running.container:
            await self.guest.call("remove", running.container)
        id = secrets.token_hex(32)
        running.container = f"{running.cgroup}/cri-containerd-{id}.scope"
        limit = LocalPod.read(running.obj).containers[0].limit
        await self.guest.call("make", {running.container: {"memory.max": limit or "max"}})
        status = status_for(running.obj, Running(ready=True), format_time(0))
        status["containerStatuses"][0]["containerID"] = f"containerd://{id}"
        await self.cluster.patch(running.obj, {"status": status}, status=True)

    async def report_oom_killed(self, running):
        status = status_for(running.obj, Exited(137), format_time(0))
        status["containerStatuses"][0]["state"]["terminated"]["reason"] = "OOMKilled"
        status["containerStatuses"][0]["containerID"] = f"containerd://{running.container[-70:-6]}"
        await self.cluster.patch(running.obj, {"status": status}, status=True)

    async def remove_pod(self, running):
        await self.guest.call("remove", running.cgroup)
        await self.cluster.delete(PODS, running.obj["metadata"]["name"], grace_seconds=0)

    async def start(self, running, *steps):
        return await self.guest.call("work", running.container, steps)

    async def run(self, running, *steps):
        """Returns once the process has taken its steps. It then idles."""
        pid = await self.start(running, *steps)
        await self.finished(pid)
        return pid

    async def finished(self, pid):
        assert await self._state_other_than(pid, "working") == "done"

    async def exit_code(self, pid):
        return await self._state_other_than(pid, "working", "done")

    async def read(self, path):
        return await self.guest.call("read", path)

    async def counter(self, cgroup, file, key):
        return int(dict(line.split() for line in (await self.read(f"{cgroup}/{file}")).splitlines())[key])

    async def holds(self, cgroup, file, value):
        async def check():
            assert await self.read(f"{cgroup}/{file}") == str(value)
            return True

        await self.until(check, f"{value} in {cgroup}/{file}")

    async def status(self, check=lambda status: True):
        """Waits for a status of the NodeMemory that passes the check."""

        async def passes():
            status = NodeMemory.model_validate(await self.cluster.get(NODE_MEMORIES, self.name)).status
            assert status.conditions
            assert check(status), status.to_json()
            return status

        return await self.until(passes, "the NodeMemory")

    async def applied(self, *revisions):
        """Waits until these are all the revisions that the node has."""
        return await self.status(
            lambda s: {(p.revision, p.applied) for p in s.policies} == {(r, True) for r in revisions}
        )

    async def events(self, running, reason):
        fields = f"involvedObject.uid={running.obj['metadata']['uid']},reason={reason}"
        found = await self.until(lambda: self.cluster.list(EVENTS, fields=fields), f"an Event {reason}")
        return [event["message"] for event in found]

    async def metric(self, name, **labels):
        families = text_string_to_metric_families(await self.guest.call("metrics"))
        samples = [s for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()]
        assert samples, name
        return sum(sample.value for sample in samples)

    async def until(self, check, what=None):
        async def at_leisure():  # the guest has one slow processor
            await asyncio.sleep(0.1)
            return await check()

        try:
            return await eventually(at_leisure, what, PATIENCE_SECONDS)
        except AssertionError as error:
            raise AssertionError(f"{error}\nthe agent's log:\n{await self.log()}") from None

    async def _state_other_than(self, pid, *states):
        async def check():
            state = await self.guest.call("state", pid)
            return [] if state in states else [state]

        return (await self.until(check, f"process {pid}"))[0]
