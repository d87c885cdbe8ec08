"""GPUs from the node's device plugin and from its DRA driver."""

from muster.api import labels
from muster.api.resources import DEVICE_CLASSES, SLICES
from muster.sandbox.job_view import condition_of
from tests.harness.builders import manifest, queue
from tests.harness.devices import claim, claim_template, device_queue, exactly, first_available, terms
from tests.harness.waiting import eventually
from tests.node.builders import UNTIL_STOPPED, gang
from tests.node.control_plane import NODE
from tests.node.testbed import logged

DRIVER = "gpu.example.com"
MODELS = {"card-0": "new", "card-1": "old", "card-2": "old", "card-3": "old"}


async def claiming_gang(cluster, pods, source):
    cards = [{"name": name, "attributes": {"productName": {"string": model}}} for name, model in MODELS.items()]
    pool = {"name": NODE, "generation": 1, "resourceSliceCount": 1}
    selectors = {model: f'device.attributes["{DRIVER}"].productName == "{model}"' for model in ("new", "old")}
    await cluster.add(
        manifest(DEVICE_CLASSES, DRIVER, spec={}),
        manifest(SLICES, NODE, spec={"driver": DRIVER, "nodeName": NODE, "pool": pool, "devices": cards}),
        device_queue("cards", resources=(DRIVER,)),
        claim_template("card", first_available(**{m: terms(s, device_class=DRIVER) for m, s in selectors.items()})),
        claim("card", exactly(selectors["new"], device_class=DRIVER)),
    )
    claims = [{"name": "card", source: "card"}]
    job = gang("claiming", f"env; {UNTIL_STOPPED}", pods=pods, gpus=0, queue="cards", resourceClaims=claims)
    job["spec"]["template"]["spec"]["containers"][0]["resources"] = {"claims": [{"name": "card"}]}
    return await cluster.submit(job)


async def test_a_gang_waits_while_the_plugin_calls_a_gpu_unhealthy(cluster, machine):
    await cluster.add(queue(gpus=8))
    await machine.sh("touch /run/gpus/unhealthy/gpu-7")
    try:
        await machine.offers(gpus=7)
        job = await cluster.submit(gang("whole", "true"))
        await job.waiting_reason(containing="1 of 2 Pods fit")
        assert await job.ever_created() == []
    finally:
        await machine.sh("rm /run/gpus/unhealthy/gpu-7")
    await job.ended()


async def test_the_kubelet_prepares_the_claims_of_the_tier_that_fits_whole(cluster, machine):
    job = await claiming_gang(cluster, pods=2, source="resourceClaimTemplateName")
    printed = [await logged(cluster, pod, "CARD_") for pod in await job.running()]
    cards = sorted(line for text in printed for line in text.split() if line.startswith("CARD_"))
    assert cards == ["CARD_1=yes", "CARD_2=yes"]
    assert len((await machine.sh("ls /run/gpus/prepared")).split()) == 2
    await job.delete()

    async def are_unprepared():
        return not await machine.sh("ls /run/gpus/prepared")

    await eventually(are_unprepared)


async def test_a_member_is_told_when_its_device_turns_unhealthy(cluster, machine):
    # kubelet 1.34 reports on a claim only if the Pod's entry has the claim's own name.
    job = await claiming_gang(cluster, pods=1, source="resourceClaimName")
    [member] = await job.running()
    await machine.sh("touch /run/gpus/unhealthy/card-0")
    try:
        await job.event("DeviceFailed", containing="card-0, which is reported unhealthy by the kubelet")
        assert condition_of(await cluster.get(member), labels.DEVICES_CONDITION, "False")
    finally:
        await machine.sh("rm /run/gpus/unhealthy/card-0")
