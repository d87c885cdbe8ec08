"""`helm upgrade` from the last release, and again, while a job runs."""

from tests.harness.builders import queue
from tests.node.builders import gang
from tests.node.testbed import identities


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
