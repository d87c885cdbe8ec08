"""Pods and Jobs that run a shell script in busybox."""

from tests.harness import builders
from tests.node.images import BUSYBOX

UNTIL_STOPPED = "trap 'exit 143' TERM; sleep 1d & wait"


def pod(name, script=UNTIL_STOPPED, *, gpus=0, memory=None, **options):
    made = builders.pod(name, gpus, **options)
    return _running(made, made["spec"], script, memory)


def gang(name, script=UNTIL_STOPPED, *, pods=2, gpus=4, memory=None, **options):
    made = builders.gang(name, pods, gpus, **options)
    made["spec"]["completionMode"] = "Indexed"
    return _running(made, made["spec"]["template"]["spec"], script, memory)


def deployment(name, script=UNTIL_STOPPED, *, replicas=2, gpus=4, **options):
    made = builders.deployment(name, replicas, gpus, **options)
    return _running(made, made["spec"]["template"]["spec"], script, None)


def _running(made, spec, script, memory):
    """Unless it asks otherwise it has the host's network, since each run of CNI takes an emulated node seconds."""
    [main] = spec["containers"]
    generation = {"fieldRef": {"fieldPath": "metadata.labels['muster.dev/generation']"}}
    main |= {
        "image": BUSYBOX,
        "command": ["sh", "-c", script],
        "env": [{"name": "GENERATION", "valueFrom": generation}],
    }
    if memory:
        request, limit = memory
        main["resources"] = {"requests": {"memory": request}, "limits": main["resources"].get("limits", {})}
        main["resources"]["limits"]["memory"] = limit
    if volumes := spec.get("volumes"):
        main["volumeMounts"] = [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes]
    spec.setdefault("hostNetwork", True)
    spec |= {"automountServiceAccountToken": False, "dnsPolicy": "Default"}
    return made


def shared_folder(name):
    """A volume that is /shared in the Pod, and /srv/NAME on the node."""
    return {"name": "shared", "hostPath": {"path": f"/srv/{name}", "type": "DirectoryOrCreate"}}
