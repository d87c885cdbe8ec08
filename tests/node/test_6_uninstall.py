"""What the tests before have done to the protected Pod, and then `helm uninstall`."""

import itertools

from muster.api.resources import PODS
from tests.harness.builders import queue
from tests.harness.waiting import eventually
from tests.node.builders import gang, pod
from tests.node.protection import LABELS, REQUEST
from tests.node.testbed import identities, logged
from tools.chart import NAMESPACE

SAMPLED_SECONDS = 600


async def test_protection_never_lapses_while_pods_come_and_go(cluster, machine, protected_pod):
    await protected_pod.start(cluster)
    for number in itertools.count():
        visitor = pod(f"visitor-{number}", "echo here; sleep 10", memory=("8Mi", "32Mi"), labels=LABELS)
        await logged(cluster, *await cluster.add(visitor), "here")
        await machine.sh("systemctl daemon-reload")
        await cluster.delete(PODS, f"visitor-{number}")
        samples = await protected_pod.samples()
        if samples[-1][0] > SAMPLED_SECONDS:
            break
    gap = max(later - earlier for (earlier, _), (later, _) in itertools.pairwise(samples))
    print(f"{len(samples)} samples in {samples[-1][0]:.0f} s, at most {gap:.2f} s apart")
    assert len(samples) >= 10 * SAMPLED_SECONDS
    assert [(seconds, size) for seconds, size in samples if size < REQUEST] == []


async def test_an_uninstall_leaves_the_job_running_and_puts_the_memory_values_back(
    cluster, chart, machine, protected_pod
):
    await protected_pod.start(cluster)
    await cluster.add(queue(gpus=8))
    job = await cluster.submit(gang("survivor"))
    before = identities(await job.running())

    limit = f"systemctl daemon-reload; cat {protected_pod.cgroup}/memory.max"
    assert int(await machine.sh(limit)) == 1.5 * REQUEST

    await chart.uninstall()

    async def are_gone():
        return not await cluster.client.list(PODS, NAMESPACE)

    await eventually(are_gone, "Muster's Pods to go")
    assert int(await machine.sh(limit)) == 2 * REQUEST
    assert set((await machine.sh("find /sys/fs/cgroup/kubepods.slice -name memory.min -exec cat {} +")).split()) == {
        "0"
    }
    assert identities(await job.running()) == before
    assert (await cluster.submit(gang("unchecked"))).uid
