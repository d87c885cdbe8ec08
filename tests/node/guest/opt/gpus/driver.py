"""Runs on the node: a device plugin for eight nvidia.com/gpu, and a DRA driver. Their devices are only names.

In /run/gpus, a file in `unhealthy` is a device to report so, and while `refuse` exists no GPU is handed out.
`prepared` has a file for each claim that is prepared now.
"""

import base64
import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import Request, urlopen

import grpc
import kubelet_pb2 as wire

DRIVER, POOL = "gpu.example.com", "node-1"
STATE, CDI = Path("/run/gpus"), Path("/var/run/cdi")
GPUS = [f"gpu-{number}" for number in range(8)]
CARDS = [f"card-{number}" for number in range(4)]
HEALTHY, UNHEALTHY = 1, 2


def unhealthy(context):
    """At once, at each change, and often enough that the kubelet does not take the report for stale."""
    last, due = None, 0
    while context.is_active():
        now = {file.name for file in (STATE / "unhealthy").iterdir()}
        if now != last or time.monotonic() > due:
            last, due = now, time.monotonic() + 15
            yield now
        time.sleep(1)


def list_and_watch(_, context):
    for bad in unhealthy(context):
        yield wire.Devices(devices=[{"id": gpu, "health": "Unhealthy" if gpu in bad else "Healthy"} for gpu in GPUS])


def allocate(request, context):
    if (STATE / "refuse").exists():
        context.abort(grpc.StatusCode.INTERNAL, "the GPU does not answer")
    return wire.Containers(containers=[{"env": {"GPUS": ",".join(sorted(one.ids))}} for one in request.containers])


def watch_health(_, context):
    for bad in unhealthy(context):
        health = {card: UNHEALTHY if card in bad else HEALTHY for card in CARDS}
        yield wire.Healths(
            devices=[
                {"device": {"pool": POOL, "device": card}, "health": health[card], "updated": int(time.time())}
                for card in CARDS
            ]
        )


def prepare(request, _):
    reply = wire.PreparedClaims()
    for claim in request.claims:
        (STATE / "prepared" / claim.uid).touch()
        for result in read(claim)["status"]["allocation"]["devices"]["results"]:
            card, name = result["device"], result["request"].partition("/")[0]
            reply.claims[claim.uid].devices.add(
                requests=[name], pool=POOL, device=card, cdi_ids=[f"{DRIVER}/gpu={card}"]
            )
    return reply


def unprepare(request, _):
    for claim in request.claims:
        (STATE / "prepared" / claim.uid).unlink(missing_ok=True)
    return wire.PreparedClaims(claims={claim.uid: wire.PreparedClaim() for claim in request.claims})


def read(claim):
    path = f"/apis/resource.k8s.io/v1/namespaces/{claim.namespace}/resourceclaims/{claim.name}"
    config = json.loads(Path("/etc/kubernetes/kubelet.kubeconfig").read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    trust = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The sandbox's certificate is its own authority.
    with urlopen(
        Request(cluster["server"] + path, headers={"Authorization": f"Bearer {token}"}), context=trust
    ) as reply:
        return json.load(reply)


def nothing(*_):
    return wire.Empty()


def method(function, request=wire.Empty, *, streams=False):
    kind = grpc.unary_stream_rpc_method_handler if streams else grpc.unary_unary_rpc_method_handler
    return kind(function, request.FromString, lambda reply: reply.SerializeToString())


def serve(kind, name, versions, services):
    """The kubelet finds the socket, and finds it again when it restarts."""
    info = wire.PluginInfo(type=kind, name=name, supported_versions=versions)
    registration = {"GetInfo": method(lambda *_: info), "NotifyRegistrationStatus": method(nothing)}
    services = services | {"pluginregistration.Registration": registration}
    server = grpc.server(ThreadPoolExecutor(8), [grpc.method_handlers_generic_handler(*s) for s in services.items()])
    server.add_insecure_port(f"unix:/var/lib/kubelet/plugins_registry/{kind}.sock")
    server.start()
    return server


def main():
    for folder in (STATE / "unhealthy", STATE / "prepared", CDI, Path("/var/lib/kubelet/plugins_registry")):
        folder.mkdir(parents=True, exist_ok=True)
    edits = [{"name": card, "containerEdits": {"env": [f"{card.upper().replace('-', '_')}=yes"]}} for card in CARDS]
    (CDI / "gpus.json").write_text(json.dumps({"cdiVersion": "0.5.0", "kind": f"{DRIVER}/gpu", "devices": edits}))
    plugin = {
        "GetDevicePluginOptions": method(nothing),
        "ListAndWatch": method(list_and_watch, streams=True),
        "Allocate": method(allocate, wire.Allocations),
    }
    dra = {
        "k8s.io.kubelet.pkg.apis.dra.v1.DRAPlugin": {
            "NodePrepareResources": method(prepare, wire.Claims),
            "NodeUnprepareResources": method(unprepare, wire.Claims),
        },
        "v1alpha1.DRAResourceHealth": {"NodeWatchResources": method(watch_health, streams=True)},
    }
    servers = [
        serve("DevicePlugin", "nvidia.com/gpu", ["v1beta1"], {"v1beta1.DevicePlugin": plugin}),
        serve("DRAPlugin", DRIVER, ["v1.DRAPlugin", "v1alpha1.DRAResourceHealth"], dra),
    ]
    for server in servers:
        server.wait_for_termination()


main()
