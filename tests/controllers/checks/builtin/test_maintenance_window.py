import time

import pytest

from muster.api.duration import format_time
from muster.api.resources import NODES
from muster.kube.errors import InvalidError
from tests.controllers.checks.builtin.guarded import check, guarded_queue, inactive, lasting
from tests.harness.builders import gang, nodes
from tests.harness.waiting import eventually


def windows(*listed):
    return check(maintenanceWindow={"windows": list(listed)})


def between(start, end, **fields):
    return {"start": format_time(time.time() + start), "end": format_time(time.time() + end), **fields}


async def test_windows_hold_pass_and_drain(cluster):
    for window, cause in ((between(60, 0), "end must be after start"), ({"cron": "0 2 * * *"}, "cron and duration")):
        with pytest.raises(InvalidError, match=cause):
            await cluster.add(windows(window))
    await cluster.add(nodes(2), guarded_queue(16), windows({"cron": "0 25 * * *", "duration": "1h"}))
    await inactive(cluster, "spec.maintenanceWindow.windows[0].cron")
    long = await cluster.submit(gang("long", pods=1, labels=lasting(4000)))
    await long.waiting_reason("spec.maintenanceWindow.windows[0].cron")
    assert "spec.maintenanceWindow.windows[0].cron" in (await cluster.muster("explain", "long")).stdout

    await cluster.add(windows(between(3600, 7200, name="firmware")))
    short = await cluster.submit(gang("short", pods=1, labels=lasting(600)))
    await long.waiting_reason("run time of 1h6m40s would reach into the maintenance window firmware")
    [pod] = await short.running()

    await cluster.add(windows({"cron": "* * * * *", "duration": "1h", "timeZone": "Europe/Oslo"}))
    await long.waiting_reason("a maintenance window is open until")
    assert await long.ever_created() == []

    await cluster.add(windows(between(-60, 2)))
    await long.running()
    assert [now["metadata"]["uid"] for now in await short.running()] == [pod["metadata"]["uid"]]

    await cluster.add(windows(between(2, 3600, drain=True)))
    for job in (long, short):
        await job.condition("Evicted", reason="AdmissionCheck", containing="maintenance window")
        await job.waiting_reason("is open until")
        await job.running(0)


async def test_a_window_on_some_nodes_moves_only_the_gangs_that_run_there(cluster):
    await cluster.add(nodes(3), guarded_queue(32), windows())
    moved, spared = [await cluster.submit(gang(name, pods=1)) for name in ("moved", "spared")]
    [closed], [kept] = await moved.nodes(), await spared.nodes()

    label = {"example.com/maintenance": "due"}
    await cluster.add(windows(between(-60, 3600, drain=True, nodeSelector={"matchLabels": label})))

    async def knows_of_the_window():
        return (await moved.workload())["status"]["verdicts"][0]["reason"] == "NodesClosed"

    await eventually(knows_of_the_window)
    await cluster.patch(NODES, closed, {"metadata": {"labels": label}})
    await moved.event("AdmissionCheck", containing="is open on some nodes")
    await moved.condition("Evicted", False)
    assert await moved.nodes() == sorted({"n0", "n1", "n2"} - {closed, kept})
    assert len(await spared.ever_created()) == 1

    late = await cluster.submit(gang("late", pods=1))
    await late.waiting_reason("is open on some nodes")
    await cluster.add(windows())
    assert await late.nodes() == [closed]
