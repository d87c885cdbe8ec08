"""DevicePolicies on the real control plane: tiers, revisions, health and the canary."""

import orjson

from muster.api import labels
from muster.api.resources import ADMISSION_CHECKS, CLAIMS, CONTROLLER_REVISIONS, DEVICE_POLICIES, NODES
from muster.api.wire import Key
from muster.journal.replay import replay
from muster.parse.device_policies import bucket
from muster.sandbox.device_faults import break_device
from muster.sandbox.gpus import CARDS, DRIVER
from muster.sandbox.job_view import condition_of
from muster.sandbox.manifests import GPU
from tests.harness.builders import admission_check, gang, manifest, nodes
from tests.harness.devices import claim_template, claiming, device_queue, dra_fleet, exactly
from tests.harness.waiting import eventually

H100, A100 = CARDS["h100"].product, CARDS["a100"].product
HOPPER = {"name": "hopper", "architectures": ["Hopper"]}
AMPERE = {"name": "ampere", "architectures": ["Ampere"]}
MARKS = [{"attribute": "health", "values": ["Unhealthy"]}]


def policy(name, *tiers, **spec):
    return manifest(DEVICE_POLICIES, name, spec={"tiers": list(tiers), **spec})


def under(policy_name, name, pods=2, template="one", **options):
    return claiming(name, template, pods, labels={labels.DEVICE_POLICY: policy_name}, **options)


async def status_of(cluster, name, holds):
    async def check():
        stored = await cluster.get(DEVICE_POLICIES, name)
        status = stored.get("status", {})
        assert status.get("observedGeneration") == stored["metadata"]["generation"]
        assert holds(status), status
        return status

    return await eventually(check, f"the status of {name}")


def condition(status, type):
    return next(each for each in status["conditions"] if each["type"] == type)


async def tier_of(job):
    return (await job.workload())["status"]["admission"]["podSetAssignments"][0]["tier"]


async def told(job, status="True"):
    """Waits until all running Pods have the condition, and returns its messages."""

    async def check():
        found = [condition_of(pod, labels.DEVICES_CONDITION, status) for pod in await job.running()]
        return all(found) and {each["message"] for each in found}

    return await eventually(check, f"the Pods of {job.name} to know their devices")


async def held(cluster, job):
    """The devices of its running Pods, as node/device."""
    uids = {pod["metadata"]["uid"] for pod in await job.running()}
    claims = (c["status"] for c in await cluster.list(CLAIMS))
    own = (c for c in claims if any(user["uid"] in uids for user in c.get("reservedFor", ())))
    return sorted(f"{r['pool']}/{r['device']}" for c in own for r in c["allocation"]["devices"]["results"])


async def test_a_policy_sets_the_tiers_and_a_run_keeps_its_revision(bare_cluster, tmp_path):
    cluster = bare_cluster
    await cluster.operator.start(f"--journal={tmp_path}")
    floor = {"minMemory": "79Gi", "minDriverVersion": "570", "isolation": "WholeDevice"}
    tiers = [HOPPER | {"resourceName": "example.com/h100"}, AMPERE | {"resourceName": "example.com/a100"}]
    await cluster.add(
        dra_fleet("h100=2x2", "a100=1x2", "a100-40gb=2x2"),
        device_queue(devices=2, resources=("example.com/h100", "example.com/a100", "example.com/small")),
        claim_template("one", exactly()),
        policy("training", *tiers, requirements=floor | {"interconnect": "resource.kubernetes.io/pcieRoot"}),
        policy(
            "odd",
            {"name": "broken", "selectors": ["device.driver =="]},
            {"name": "colourful", "selectors": [f'device.attributes["{DRIVER}"].colour == "red"']},
            HOPPER | {"name": "big", "minMemory": "80Gi"},
        ),
    )
    odd = await status_of(cluster, "odd", lambda status: "largest" in condition(status, "Active")["message"])
    broken, colourful, big = condition(odd, "TiersUsable")["message"].split(" | tier ")
    assert condition(odd, "Active")["status"] == "False"
    assert broken.startswith("tier broken has a selector that does not compile")
    assert colourful == "colourful has a selector that reads colour, which the device does not have"
    assert big == "big finds no device with enough memory: needs 80Gi; the largest has 81559Mi"
    old = await status_of(cluster, "training", lambda s: condition(s, "TiersUsable")["status"] == "True")
    old = old["activeRevision"]

    # H100s are free, but not their quota. Then the small A100s are free, but below the floor.
    first = await cluster.submit(under("training", "first"))
    assert await told(first) == {f"1 x {H100}, in tier hopper"}
    second = await cluster.submit(under("training", "second"))
    assert await told(second) == {f"1 x {A100}, in tier ampere"}
    assert {pod["metadata"]["annotations"][labels.DEVICE_MODEL] for pod in await second.running()} == {A100}
    third = await cluster.submit(under("training", "third"))
    lost = await cluster.submit(under("missing", "lost"))
    await lost.waiting_reason("DevicePolicy missing does not exist")
    await third.waiting_reason("example.com/a100")

    await cluster.add(policy("training", AMPERE | {"name": "small", "resourceName": "example.com/small"}))
    assert await told(third) == {f"1 x {CARDS['a100-40gb'].product}, in tier small"}
    new = (await status_of(cluster, "training", lambda status: status["activeRevision"] != old))["activeRevision"]
    assert (await tier_of(third))["origin"]["revision"] == new

    await cluster.operator.restart()
    await first.fail_pod()
    assert await told(first) == {f"1 x {H100}, in tier hopper"}
    assert (await tier_of(first))["origin"]["revision"] == old
    assert (await first.workload())["status"]["generation"] == 1
    assert {old, new} <= {each["metadata"]["name"] for each in await cluster.client.list(CONTROLLER_REVISIONS)}

    explained = (await cluster.muster("explain", "second")).stdout
    for words in (f"revision {old}", "passed over tier hopper", "got tier ampere", f"2 x {A100}", "gpu-0, gpu-1"):
        assert words in explained
    report = replay(tmp_path)
    assert report.decisions
    assert not report.differences


async def test_unhealthy_devices_are_skipped_and_a_running_gang_follows_its_policy(cluster):
    def failing(how):
        return policy(how.lower(), HOPPER, AMPERE, health={"unhealthyWhen": MARKS, "onFailure": how})

    async def moves_off(job, device, how):
        await break_device(cluster.client, *device.split("/"), how)

        async def check():
            now = await held(cluster, job)
            return device not in now and len(now) == 2 and now

        return await eventually(check, f"{job.name} to leave {device}")

    checked = device_queue("checked", admissionChecksStrategy={"admissionChecks": [{"name": "by-hand"}]})
    await cluster.add(
        dra_fleet("h100=3x2", "a100=2x2"),
        admission_check("by-hand"),
        device_queue(),
        checked,
        claim_template("one", exactly()),
        claim_template("two", exactly(count=2)),
        [failing(how) for how in ("Continue", "Restart", "Fail")],
    )

    active = {"type": "Active", "status": "True", "reason": "Active", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    await cluster.patch(ADMISSION_CHECKS, "by-hand", {"status": {"conditions": [active]}}, status=True)

    # A device fails between the plan and the release.
    early = await cluster.submit(under("fail", "early", 1, "two", queue="checked"))
    await early.condition("QuotaReserved")

    async def plan():
        parts = (await early.workload())["status"].get("admission", {}).get("podSetAssignments", [{}])
        return [node["name"] for node in parts[0].get("nodes", ())]

    async def moved():
        return await plan() not in ([], ["h100-0"])

    assert await plan() == ["h100-0"]
    await break_device(cluster.client, "h100-0", "gpu-0", "attribute")
    await eventually(moved)
    status = (await early.workload())["status"]
    ready = [check | {"state": "Ready"} for check in status["admissionChecks"]]
    await cluster.patch(await early.workload(), {"status": {"admissionChecks": ready}}, status=True)
    assert await held(cluster, early) == ["h100-1/gpu-0", "h100-1/gpu-1"]

    await break_device(cluster.client, "h100-1", "gpu-0", "taint")
    await early.condition("Finished", reason="FatalDeviceFailure", containing="gpu-0, which has the taint")
    await early.ended("Failed")
    await early.delete()

    # Members are replaced on the H100s that are left, though the A100s are all free.
    steady = await cluster.submit(under("restart", "steady"))
    devices = await held(cluster, steady)
    assert {"h100-0/gpu-0", "h100-1/gpu-0"}.isdisjoint(devices)
    for how in ("withdraw", "attribute"):
        devices = await moves_off(steady, devices[0], how)
        assert all(device.startswith("h100") for device in devices)
    await steady.event("DeviceFailed", containing="which is marked unhealthy")
    assert (await steady.workload())["status"]["generation"] == 1

    calm = await cluster.submit(under("continue", "calm", 1))
    [pod], [device] = await calm.running(), await held(cluster, calm)
    assert device == "a100-0/gpu-0"
    await break_device(cluster.client, "a100-0", "gpu-0", "report")
    assert await told(calm, "False") == {"it has device gpu-0, which is reported unhealthy by the kubelet"}
    assert [each["metadata"]["uid"] for each in await calm.running()] == [pod["metadata"]["uid"]]
    counts = orjson.loads((await cluster.muster("status", "-o", "json")).stdout)["devices"]
    assert counts == [
        {"model": A100, "free": 2, "used": 0, "unhealthy": 1, "withheld": 1},
        {"model": H100, "free": 0, "used": 2, "unhealthy": 3, "withheld": 0},
    ]
    await calm.finish()
    after = await cluster.submit(under("continue", "after", 1))
    assert await held(cluster, after) == ["a100-1/gpu-0"]

    metrics = await cluster.operator.metrics()
    assert metrics[f'muster_device_health_changes_total{{model="{H100}",to="withdrawn"}}'] >= 1
    assert metrics[f'muster_devices_used{{cluster_queue="research",model="{H100}"}}'] == 2
    failures = 'muster_device_run_failures_total{class="terminal",cluster_queue="checked",reason="FatalDeviceFailure"}'
    assert metrics[failures] == 1


async def test_a_canary_converts_whole_gangs_and_is_rolled_back(cluster):
    names = [f"job-{number}" for number in range(64)]
    chosen = [name for name in names if bucket("move", Key(cluster.namespace, name)) < 50]
    left = [name for name in names if name not in chosen]

    def canary(**rollback):
        return policy("move", HOPPER, canary={"percent": 50, "rollback": rollback})

    def is_in(phase):
        return lambda status: status["canary"]["phase"] == phase

    await cluster.add(
        nodes(4, gpus=2),
        dra_fleet("h100=5x2"),
        device_queue(resources=(GPU, DRIVER)),
        canary(minRuns=1, maxSuccessDrop=10),
    )
    await cluster.patch(NODES, "h100-0", {"status": {"allocatable": {GPU: "2"}, "capacity": {GPU: "2"}}}, status=True)
    await status_of(cluster, "move", lambda status: "h100-0" in condition(status, "PoolsApart")["message"])
    await status_of(cluster, "move", is_in("Running"))

    control = await cluster.submit(gang(left[0], 1, 2))
    lasting = await cluster.submit(gang(chosen[0], 2, 2))
    doomed = await cluster.submit(gang(chosen[1], 2, 2, annotations={labels.ON_MEMBER_FAILURE: "Fail"}))
    assert sorted(await lasting.nodes() + await doomed.nodes()) == ["h100-1", "h100-2", "h100-3", "h100-4"]
    assert await told(lasting) == {f"2 x {H100}, in tier hopper"}
    assert all(GPU not in str(pod["spec"]["containers"]) for pod in await lasting.running())
    assert GPU in (await lasting.get())["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]
    assert (await lasting.workload())["status"]["admission"]["podSetAssignments"][0]["resourceUsage"] == {DRIVER: "4"}
    assert "resourceClaims" not in (await control.running())[0]["spec"]
    status = await status_of(
        cluster, "move", lambda s: (s["canary"]["converted"]["started"], s["canary"]["control"]["started"]) == (2, 1)
    )
    assert [status["canary"][cohort]["utilisationPercent"] for cohort in ("converted", "control")] == [100, 20]

    await control.finish()
    await status_of(cluster, "move", lambda status: status["canary"]["control"].get("successPercent") == 100)
    await doomed.fail_pod()
    status = await status_of(cluster, "move", is_in("RolledBack"))
    assert status["canary"]["message"].startswith("0 of 1 converted runs succeeded, against 100%")
    later = await cluster.submit(gang(chosen[2], 1, 2))
    assert "resourceClaims" not in (await later.running())[0]["spec"]
    assert len(await held(cluster, lasting)) == 4

    # A new spec starts it again, and a rollback by hand now stops what has started.
    await cluster.add(canary(boundJobs="Stop"))
    await status_of(cluster, "move", is_in("Running"))
    assert "--comment is longer than" in (await cluster.muster("rollback", "move", "-m", "x" * 40_000)).stderr
    result = await cluster.muster("rollback", "move", "--comment", "the driver leaks")
    assert "are stopped and queued again" in result.stdout, result.stderr
    await lasting.event("CanaryRolledBack", containing="the driver leaks")

    async def is_back_on_the_plugin():
        return all("resourceClaims" not in pod["spec"] for pod in await lasting.running())

    async def no_claim_is_left():
        return not [claim for claim in await cluster.list(CLAIMS) if claim["status"].get("allocation")]

    await eventually(is_back_on_the_plugin)
    await eventually(no_claim_is_left)
