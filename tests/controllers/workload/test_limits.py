"""The edges of docs/reference/limits.md that no feature's own tests reach."""

import orjson
import pytest

from muster.api import labels
from muster.api.resources import WORKLOADS
from muster.api.wire import Key, key_of
from muster.api.workload import MAX_GANG_SIZE, MAX_POD_SETS
from muster.parse.admissions import write_admission
from muster.parse.workloads import read_spec
from muster.scheduler.quota.catalog import MOST_COHORT_LEVELS
from muster.scheduler.workloads import AdmissionInfo, Assignment
from tests.harness.builders import cluster_queue, flavor, gang, local_queue, manifest, nodes
from tests.scheduler import builders as core
from tests.scheduler.world import World

TEMPLATE = gang()["spec"]["template"]
ETCD_LIMIT = 1536 * 1024
ODD_TEXT = "名前\N{ROCKET} <b>[/red]{0}%s"


def pod_sets(*counts):
    return [{"name": f"p{index}", "count": count, "template": TEMPLATE} for index, count in enumerate(counts)]


def test_the_limit_on_a_gang_covers_all_its_pod_sets():
    assert read_spec({"podSets": pod_sets(MAX_GANG_SIZE - 1, 1)}).fault == ""
    assert "16385 Pods" in read_spec({"podSets": pod_sets(MAX_GANG_SIZE, 1)}).fault


@pytest.mark.parametrize(
    ("pods", "kib", "fits"), [(1, 1400, True), (1, 1430, False), (16384, 60, True), (16384, 64, False)]
)
def test_templates_must_leave_room_for_the_plan(pods, kib, fits):
    template = TEMPLATE | {"metadata": {"annotations": {"note": "x" * kib * 1024}}}
    fault = read_spec({"podSets": [{"count": pods, "template": template}]}).fault
    assert fault == "" if fits else "fit beside the plan" in fault


def test_a_cohort_tree_that_is_too_deep_says_so():
    def world(levels):
        chain = [core.cohort(f"c{n}", parent=f"c{n + 1}" if n + 1 < levels else "") for n in range(levels)]
        world = World(core.node("n0"), *chain, *core.queue(cohort="c0"))
        world.submit(core.gang("train"))
        return world

    assert "train" in world(MOST_COHORT_LEVELS).running
    assert "levels deep" in str(world(MOST_COHORT_LEVELS + 1).why("train"))


async def test_the_largest_plan_is_stored(bare_cluster, client):
    counts = [MAX_GANG_SIZE - MAX_POD_SETS + 1, *[1] * (MAX_POD_SETS - 1)]
    workload = manifest(WORKLOADS, "vast", spec={"podSets": pod_sets(*counts)})
    workload["spec"]["podSets"][0]["template"] = TEMPLATE | {"metadata": {"annotations": {"note": "x" * 58 * 1024}}}
    assert read_spec(workload["spec"]).fault == ""
    await bare_cluster.add(workload)
    parts = tuple(
        Assignment(f"p{index}", count, (("h100", "nvidia.com/gpu", 8),), tuple((f"{n:063}", 1) for n in range(count)))
        for index, count in enumerate(counts)
    )
    status = {"admission": write_admission(AdmissionInfo("research", parts, "")).to_json()}
    key = Key(bare_cluster.namespace, "vast")
    stored = await client.patch(WORKLOADS, key, {"status": status}, status=True)
    await client.delete(WORKLOADS, key_of(stored))
    assert len(stored["status"]["admission"]["podSetAssignments"][0]["nodes"]) == counts[0]
    assert len(orjson.dumps(stored)) < ETCD_LIMIT - 100 * 1024


async def test_long_and_dotted_names_run_and_odd_text_stays_text(cluster):
    name, longest = "a." * 31 + "a", ".".join(["b" * 62] * 4) + "b"
    await cluster.add(nodes(1), flavor(longest, "h100"), cluster_queue(longest, {longest: 8}))
    await cluster.add(local_queue(name, longest))
    odd = await cluster.unchecked.submit(gang("odd", 1, queue=name, annotations={labels.DEADLINE: ODD_TEXT}))
    vast = await cluster.unchecked.submit(gang("vast", MAX_GANG_SIZE + 1, queue=name))
    named = await cluster.submit(gang(name, 1, queue=name, pod_annotations={"note": ODD_TEXT}))

    [pod] = await named.running()
    assert pod["metadata"]["annotations"]["note"] == ODD_TEXT
    await vast.waiting_reason(f"{MAX_GANG_SIZE + 1} Pods")
    await odd.event("Misconfigured", containing=ODD_TEXT)
    assert any(f'cluster_queue="{longest}"' in series for series in await cluster.operator.metrics())
