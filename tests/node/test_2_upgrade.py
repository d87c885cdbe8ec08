"""`helm upgrade` from the last release, and again, while a job runs."""

from muster.api.resources import PODS
from tests.harness.builders import queue
from tests.harness.waiting import eventually
from tests.node.builders import gang
from tests.node.testbed import identities
from tools.chart import NAMESPACE


async def test_an_upgrade_keeps_the_running_job_and_starts_the_waiting_one(release, chart, bare_cluster):
    cluster = bare_cluster
    await cluster.add(queue(gpus=8))
    runner = await cluster.submit(gang("runner"))
    before = identities(await runner.running())
    waiter = await cluster.submit(gang("waiter", "true"))
    await waiter.waiting_reason()

    await chart.upgrade("current")

    late = await cluster.submit(gang("late", "true"))
    await late.waiting_reason()
    assert identities(await runner.running()) == before
    assert await waiter.ever_created() == []
    await runner.delete()
    await waiter.ended()
    await late.ended()


async def test_a_jobs_history_outlives_the_operators_pod(cluster, machine):
    await cluster.add(queue(gpus=8))
    await (await cluster.submit(gang("remembered", "true", pods=1))).ended()

    async def history():
        """The Pod whose journal has the job's end, and the job's lines in it."""
        [operator] = await cluster.client.list(PODS, NAMESPACE, labels="app.kubernetes.io/component=operator")
        folder = f"/var/lib/kubelet/pods/{operator['metadata']['uid']}/volumes/*/journal/journal"
        lines = await machine.sh(f"grep --no-filename Job/remembered {folder}/*.jsonl")
        assert "Finished" in lines
        return operator["metadata"]["name"], lines

    async def only_one_is_left():
        return len(await cluster.client.list(PODS, NAMESPACE, labels="app.kubernetes.io/component=operator")) == 1

    await eventually(only_one_is_left)
    old_pod, before = await eventually(history)
    await cluster.kubectl("rollout", "restart", "deployment/muster", f"--namespace={NAMESPACE}")

    async def has_moved():
        assert await only_one_is_left()
        new_pod, after = await history()
        return new_pod != old_pod and after.startswith(before)

    await eventually(has_moved, "the new Pod to have the history", patience=900)
