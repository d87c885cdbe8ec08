"""A job whose controller does nothing holds up nobody for ever."""

from muster.cache.view import Timeouts
from tests.controllers.podgroup.runs import runs_as
from tests.harness.builders import gang, nodes, queue
from tests.harness.in_process import leading


async def test_its_quota_comes_back_and_it_runs_once_the_controller_does(bare_cluster, control_plane):
    cluster = bare_cluster
    await cluster.add(nodes(2), queue(gpus=16))
    control_plane.controller_manager.pause()
    async with leading(control_plane, Timeouts(controller_timeout=1)):
        job = await cluster.submit(gang(pods=2))
        await job.condition("Evicted", reason="BindTimeout", containing="did not take up the release within 1s")
        await job.waiting_reason("its controller has yet to confirm that it is suspended")
        assert "admission" not in (await job.workload())["status"]

    control_plane.controller_manager.resume()
    async with leading(control_plane, Timeouts()):
        await runs_as(job, generation=2)
