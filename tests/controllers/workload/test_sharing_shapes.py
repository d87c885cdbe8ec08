"""Topology and elastic gangs on a real control plane."""

import pytest

from muster.api import labels
from muster.api.resources import CLUSTER_QUEUES, TOPOLOGIES
from muster.sandbox.fleet import HOSTNAME_LABEL, RACK_LABEL
from tests.harness.builders import cluster_queue, flavor, gang, local_queue, manifest, nodes, queue, stranger
from tests.harness.waiting import eventually

INDEXED = {"completionMode": "Indexed"}


def racks(**sizes):
    """A node's name starts with its rack's."""
    return [
        [nodes(size, rack=rack, prefix=rack) for rack, size in sizes.items()],
        manifest(TOPOLOGIES, "hall", spec={"levels": [{"nodeLabel": RACK_LABEL}, {"nodeLabel": HOSTNAME_LABEL}]}),
        flavor("h100", topologyName="hall"),
        cluster_queue("research", {"h100": 999}),
        local_queue("research"),
    ]


async def nodes_by_rank(job):
    ranked = {
        int(pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]): pod["spec"]["nodeName"]
        for pod in await job.running()
    }
    return [ranked[rank] for rank in sorted(ranked)]


async def uids(job, count):
    return {pod["metadata"]["uid"] for pod in await job.running(count)}


async def charged(cluster, gpus):
    async def check():
        status = (await cluster.get(CLUSTER_QUEUES, "research")).get("status", {})
        assert [flavor["resources"][0]["total"] for flavor in status.get("flavorsUsage", ())] == [str(gpus)]
        return True

    await eventually(check, f"a charge of {gpus} GPUs")


async def test_a_required_level_takes_the_tightest_rack_or_waits_and_a_preferred_one_spreads(cluster):
    await cluster.add(racks(a=3, b=2, c=2), stranger(on="c0"))
    one_rack = {labels.REQUIRED_TOPOLOGY: RACK_LABEL}
    pair = await cluster.submit(gang("pair", 2, pod_annotations=one_rack))
    assert await pair.nodes() == ["b0", "b1"]
    too_wide = await cluster.submit(gang("too-wide", 4, pod_annotations=one_rack))
    await too_wide.condition("Rejected", containing="3 of 4 Pods fit in one rack")
    no_level = await cluster.submit(gang("no-level", 1, pod_annotations={labels.REQUIRED_TOPOLOGY: "example.com/row"}))
    await no_level.waiting_reason("example.com/row")

    loose = await cluster.submit(gang("loose", 4, pod_annotations={labels.PREFERRED_TOPOLOGY: RACK_LABEL}))
    assert await loose.nodes() == ["a0", "a1", "a2", "c1"]
    trio = await cluster.submit(gang("trio", 3, pod_annotations=one_rack))
    await trio.condition("QuotaReserved", "False", reason="WaitingForNodes")
    await loose.finish()
    assert await trio.nodes() == ["a0", "a1", "a2"]


async def test_each_slice_of_consecutive_ranks_shares_a_rack(cluster):
    await cluster.add(racks(a=3, b=3))
    slices = {labels.SLICE_TOPOLOGY: RACK_LABEL, labels.SLICE_SIZE: "4"}
    job = await cluster.submit(gang(pods=8, gpus=4, pod_annotations=slices, job_spec=INDEXED))
    placed = await nodes_by_rank(job)
    assert "".join(node[0] for node in placed) in ("aaaabbbb", "bbbbaaaa")
    assert placed[::2] == placed[1::2]


async def test_an_elastic_gang_starts_small_and_grows_by_nodes_and_by_quota_without_a_restart(cluster):
    [blocker] = await cluster.add(stranger(on="n0"))
    await cluster.add(nodes(3), queue(gpus=24))
    elastic = {labels.MIN_PARALLELISM: "2", labels.COMPLETIONS_EQUAL_PARALLELISM: "true"}
    job = await cluster.submit(gang(pods=4, annotations=elastic, job_spec=INDEXED))
    first = await uids(job, 2)
    await charged(cluster, 16)
    await cluster.delete(blocker)
    assert await uids(job, 3) > first
    await cluster.add(nodes(1, prefix="new"), cluster_queue("research", {"h100": 32}))
    assert await uids(job, 4) > first
    await charged(cluster, 32)
    spec = (await job.get())["spec"]
    assert (spec["parallelism"], spec["completions"]) == (4, 4)
    assert len(await job.ever_created()) == 4


async def test_a_change_of_parallelism_is_honoured_as_far_as_quota_allows_and_charged(cluster):
    await cluster.add(nodes(4), queue(gpus=24))
    job = await cluster.submit(gang(pods=2, job_spec={"completions": 10}))
    first = await uids(job, 2)
    await job.patch({"spec": {"parallelism": 3}})
    assert await uids(job, 3) > first
    await charged(cluster, 24)

    await job.patch({"spec": {"parallelism": 4}})
    await job.event("WaitingToGrow", containing="3 of 4")
    await job.patch({"spec": {"parallelism": 1}})
    await job.running(1)
    await charged(cluster, 8)
    other = await cluster.submit(gang("other", 2))
    await other.running()
    assert await cluster.history.peak_gpus() == 24
    assert (await job.workload())["status"]["generation"] == 1


@pytest.mark.parametrize("policy", ["gang", "basic"])
async def test_a_cut_job_follows_its_owners_edits_and_asks_for_its_full_size_after_an_eviction(cluster, policy):
    await cluster.add(nodes(4), queue(gpus=16))
    annotations = {labels.MIN_PARALLELISM: "1", labels.SCHEDULING_POLICY: policy}
    job = await cluster.submit(gang(pods=3, annotations=annotations, job_spec={"completions": 10}))
    first = await uids(job, 2)
    await job.event("WaitingToGrow", containing="2 of 3")
    await job.patch({"spec": {"parallelism": 4}})
    await job.event("WaitingToGrow", containing="2 of 4")
    assert await uids(job, 2) == first
    assert await cluster.history.peak_gpus() == 16

    await cluster.add(cluster_queue("research", {"h100": 32}, stopPolicy="HoldAndDrain"))
    await job.waiting_reason("HoldAndDrain")
    assert (await job.get())["spec"]["parallelism"] == 4
    await cluster.add(cluster_queue("research", {"h100": 32}))
    await job.running(4)
    await charged(cluster, 32)
    await job.patch({"spec": {"parallelism": 0}})
    await job.running(0)
    await charged(cluster, 0)
    await job.patch({"spec": {"parallelism": 2}})
    await job.running(2)
    await charged(cluster, 16)
