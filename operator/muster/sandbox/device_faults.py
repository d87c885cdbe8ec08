"""`muster break-device`: marks a simulated GPU unhealthy in each way that a DRA driver or a kubelet would."""

import orjson

from muster.api.resources import CLAIMS, NODES, PODS, SLICES
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.kube.client import Client
from muster.sandbox.fleet import SIMULATED_LABEL
from muster.sandbox.gpus import DRIVER
from muster.sandbox.pod_script import is_running

AS_NEW = "sandbox.muster.dev/devices-as-new"
TAINT = {"key": f"{DRIVER}/unhealthy", "effect": "NoSchedule"}


async def break_device(client: Client, node: str, name: str, how: str) -> None:
    """`how` is taint, withdraw, attribute, report or mend."""
    if SIMULATED_LABEL not in ((await client.get(NODES, Key("", node)))["metadata"].get("labels") or {}):
        raise BadInputError(f"node {node} is not simulated, and only simulated devices can be broken")
    if not (slices := await client.list(SLICES, fields=f"spec.nodeName={node},spec.driver={DRIVER}")):
        raise BadInputError(f"node {node} publishes no devices; a pool does with MODEL=NODESxGPUS:dra")
    metadata, spec = slices[0]["metadata"], slices[0]["spec"]
    as_new = (metadata.get("annotations") or {}).get(AS_NEW) or orjson.dumps(spec["devices"]).decode()
    new = {device["name"]: device for device in orjson.loads(as_new)}
    if name not in new:
        raise BadInputError(f"node {node} has no device {name}; it has {', '.join(new)}")
    if how in ("report", "mend"):
        health = "Healthy" if how == "mend" else "Unhealthy"
        reported = await _report(client, (DRIVER, spec["pool"]["name"], name), health)
        if how == "report":
            if not reported:
                raise BadInputError(f"no running Pod has {name} of {node}, so there is no status to report it in")
            return
    marked = new[name]["attributes"] | {"health": {"string": "Unhealthy"}}
    forms = {
        "mend": new[name],
        "taint": new[name] | {"taints": [TAINT]},
        "attribute": new[name] | {"attributes": marked},
    }
    now = {device["name"]: device for device in spec.get("devices") or ()} | {name: forms.get(how)}
    body = {
        "metadata": {"resourceVersion": metadata["resourceVersion"], "annotations": {AS_NEW: as_new}},
        "spec": {
            "pool": {"generation": spec["pool"]["generation"] + 1},
            "devices": [now[each] for each in new if now.get(each)],
        },
    }
    await client.patch(SLICES, key_of(slices[0]), body)


async def _report(client: Client, device: tuple[str, str, str], health: str) -> bool:
    """Says whether a running Pod has the device."""
    is_reported = False
    for claim in await client.list(CLAIMS):
        status, namespace = claim.get("status") or {}, claim["metadata"]["namespace"]
        results = status.get("allocation", {}).get("devices", {}).get("results", ())
        if all((result["driver"], result["pool"], result["device"]) != device for result in results):
            continue
        for user in status.get("reservedFor") or ():
            if is_running(pod := await client.get(PODS, Key(namespace, user["name"]))):
                body = {"status": {"containerStatuses": _with_report(pod, "/".join(device), health)}}
                await client.patch(PODS, key_of(pod), body, status=True)
                is_reported = True
    return is_reported


def _with_report(pod: Json, device: str, health: str) -> list[Json]:
    statuses = {status["name"]: status for status in pod["status"]["containerStatuses"]}
    for container in pod["spec"]["containers"]:
        for use in container.get("resources", {}).get("claims", ())[:1]:
            name = "/".join(filter(None, (f"claim:{use['name']}", use.get("request"))))
            report = {"name": name, "resources": [{"resourceID": device, "health": health}]}
            statuses[container["name"]]["allocatedResourcesStatus"] = [report]
    return list(statuses.values())
