"""Gangs with claims, from the Job to kube-scheduler's allocation."""

from muster.api import labels
from muster.api.resources import CLAIM_TEMPLATES, CLAIMS, SLICES, WORKLOAD_PRIORITY_CLASSES, WORKLOADS
from muster.journal.replay import replay
from muster.sandbox.gpus import DRIVER, resource_slice
from tests.harness.builders import manifest
from tests.harness.devices import (
    best_of,
    claim,
    claim_template,
    claiming,
    device_queue,
    dra_fleet,
    exactly,
    first_available,
    has_memory,
    is_model,
    terms,
)
from tests.harness.waiting import eventually


async def admission_of(job):
    async def with_devices():
        admission = (await job.workload())["status"].get("admission", {})
        return admission.get("devices") and admission

    return await eventually(with_devices, f"the devices of {job.name}")


async def allocations(cluster):
    """The request that each claim was served for; an empty set for one that is not allocated."""
    results = (
        c["status"].get("allocation", {}).get("devices", {}).get("results", ()) for c in await cluster.list(CLAIMS)
    )
    return sorted("+".join({result["request"] for result in each}) for each in results)


async def test_gangs_fall_back_whole_preempt_for_devices_and_leave_no_claim(bare_cluster, tmp_path):
    cluster = bare_cluster
    await cluster.operator.start(f"--journal={tmp_path}")
    config = [
        {"requests": [name], "opaque": {"driver": DRIVER, "parameters": {"for": name}}}
        for name in ("gpu/h100", "gpu/a100")
    ]
    await cluster.add(
        dra_fleet("h100=3x2", "a100=2x2"),
        device_queue(preemption={"withinClusterQueue": "LowerPriority"}),
        manifest(WORKLOAD_PRIORITY_CLASSES, "urgent") | {"value": 100},
        claim_template("best", best_of("h100", "a100", count=2), config=config),
        claim_template("a100", exactly(is_model("a100"), count="All")),
    )
    first = await cluster.submit(claiming("first", "best"))
    assert await first.nodes() == ["h100-0", "h100-1"]
    second = await cluster.submit(claiming("second", "best"))
    assert await second.nodes() == ["a100-0", "a100-1"]
    admission = await admission_of(second)
    [part], [passed] = admission["podSetAssignments"], admission["passedTiers"]
    assert (part["tier"]["name"], part["resourceUsage"]) == ("a100", {DRIVER: "4"})
    assert (passed["name"], passed["reason"]) == ("h100", "WaitingForNodes")
    assert "1 of 2 Pods fit" in passed["message"]
    assert admission["devices"] == [{"driver": DRIVER, "pool": f"a100-{n}", "names": ["gpu-0", "gpu-1"]} for n in "01"]
    assert await allocations(cluster) == ["gpu/a100"] * 2 + ["gpu/h100"] * 2
    for each in await cluster.list(CLAIMS):
        [kept] = each["spec"]["devices"]["config"]
        assert kept["requests"] == [each["status"]["allocation"]["devices"]["results"][0]["request"]]

    urgent = await cluster.submit(claiming("urgent", "a100", labels={labels.PRIORITY_CLASS: "urgent"}))
    assert await urgent.nodes() == ["a100-0", "a100-1"]
    await second.waiting_reason(containing="on tier h100")
    await cluster.delete(CLAIM_TEMPLATES, "a100")
    await first.finish()
    assert all(node.startswith("h100") for node in await second.nodes())
    assert len(await first.ever_created()) == len(await urgent.ever_created()) == 2
    await urgent.finish()
    await second.finish()

    async def no_claims():
        return not await cluster.list(CLAIMS)

    await eventually(no_claims)
    await cluster.operator.stop()
    report = replay(tmp_path)
    assert sum(report.decisions.values()) >= 5
    assert not report.differences


async def test_faults_are_named_and_heal_and_a_claim_can_be_shared(cluster):
    await cluster.add(
        dra_fleet("h100=2x2"),
        device_queue(),
        claim_template("floor", first_available(big=terms(has_memory("80Gi")))),
        claim_template("typo", first_available(odd=terms(f'device.attributes["{DRIVER}"].colour == "red"'))),
        claim_template("unique", exactly(count=2), constraints=[{"distinctAttribute": f"{DRIVER}/uuid"}]),
    )
    floor, typo, unique = [await cluster.submit(claiming(name, name, 1)) for name in ("floor", "typo", "unique")]
    sharing = await cluster.submit(claiming("sharing", pods=3, shared="common"))
    told = await floor.condition("Rejected", reason="NoMatchingDevice", containing="tier big")
    assert "needs 80Gi; the largest has 81559Mi" in told["message"]
    crowd = await cluster.submit(claiming("crowd", pods=257, shared="common"))
    await typo.condition("Rejected", containing="tier odd has a selector that reads colour")
    await unique.waiting_reason(containing="distinctAttribute is not supported")
    await sharing.waiting_reason(containing="ResourceClaim 'common' does not exist")

    await cluster.add(claim("common", exactly(count=2)), dra_fleet("a100=1x1"))
    await crowd.waiting_reason(containing="257 Pods share ResourceClaim common")
    assert await floor.nodes() == ["a100-0"]
    assert await sharing.nodes() == ["h100-0"] * 3
    assert (await admission_of(sharing))["podSetAssignments"][0]["resourceUsage"] == {DRIVER: "2"}


async def test_a_republished_slice_and_a_kill_between_narrowing_and_ungating(cluster):
    await cluster.add(dra_fleet("h100=3x2", "a100=2x2"), device_queue())
    await cluster.add(claim_template("best", best_of("h100", "a100", count=2)))
    # A gate of its own holds the gang where its claims are narrowed and its Pods are not yet let go.
    job = await cluster.submit(claiming("train", "best", schedulingGates=[{"name": "example.com/hold"}]))

    async def narrowed():
        claims = await cluster.list(CLAIMS)
        names = {c["metadata"]["name"] for c in claims if labels.WORKLOAD in c["metadata"]["annotations"]}
        statuses = (status for pod in await job.pods() for status in pod["status"].get("resourceClaimStatuses", ()))
        assert len(claims) == len(names) == 2
        return {status["resourceClaimName"] for status in statuses} == names and names

    async def plan():
        [workload] = await cluster.list(WORKLOADS)
        return sorted(node["name"] for node in workload["status"]["admission"]["podSetAssignments"][0]["nodes"])

    names = await eventually(narrowed)
    assert await plan() == ["h100-0", "h100-1"]
    await cluster.patch(SLICES, f"h100-0-{DRIVER}", {"spec": resource_slice("h100-0", "h100", 1, generation=2)["spec"]})

    async def has_moved():
        return await plan() == ["h100-1", "h100-2"]

    await eventually(has_moved)
    cluster.operator.kill()
    for pod in await job.pods():
        await cluster.patch(pod, {"spec": {"schedulingGates": [{"name": labels.GATE}]}})
    await cluster.operator.start()
    assert await job.nodes() == ["h100-1", "h100-2"]
    assert await narrowed() == names
    assert await allocations(cluster) == ["gpu/h100"] * 2
    assert len(await job.ever_created()) == 2
