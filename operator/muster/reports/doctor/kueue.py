"""The check of `muster doctor` on a Kueue that runs beside Muster, and on what one that is gone has left behind."""

from collections.abc import AsyncIterator

from muster.api.resources import DEPLOYMENTS, MUTATING_WEBHOOKS, PODS
from muster.api.wire import Json, key_of
from muster.integrations.kueue_labels import KUEUE, MANAGED, POD_SET, is_kueues
from muster.reports.doctor.findings import ClusterReader, Finding, error, fine, some, warning
from muster.webhooks.kueue_labels import is_registered
from muster.webhooks.registration import CONFIGURATION

FLAG = "--kueue-labels"


async def kueue(cluster: ClusterReader) -> AsyncIterator[Finding]:
    configurations = await cluster.by_name(MUTATING_WEBHOOKS)
    has_hook = is_registered(configurations.get(CONFIGURATION, {}))
    has_flag = any(map(_has_flag, await cluster.installed(DEPLOYMENTS, "operator")))
    if has_flag and CONFIGURATION in configurations and not has_hook:
        yield error(
            f"the operator has {FLAG} and the webhooks do not, so only jobs that are created suspended are queued",
            "upgrade the chart with kueueLabels=true",
        )
    # A managed Kueue may have no Deployment in the cluster, and webhooks may outlive theirs.
    deployments = await cluster.all(DEPLOYMENTS, labels="app.kubernetes.io/name=kueue")
    parts = [f"the Deployment {key_of(each)}" for each in deployments if each["spec"]["replicas"]]
    parts += (f"the webhooks {name}" for name, each in configurations.items() if _serves_kueue(each))
    if parts and (has_flag or has_hook):
        fix = "remove Kueue as docs/migrating.md says, and until then keep the ClusterQueues of both on Hold"
        yield error(f"Kueue takes the same jobs as Muster, which reads its labels: {some(parts)}", fix)
    elif parts:
        fix = "give each its own nodes or a share of the quota, or finish the move as docs/migrating.md says"
        yield warning(f"Kueue runs beside Muster, and neither counts the other's jobs: {some(parts)}", fix)
    elif stuck := {
        str(key_of(pod)) for label in (MANAGED, POD_SET) for pod in await cluster.all(PODS, labels=label) if _waits(pod)
    }:
        fix = "remove the finalizers, and delete the gated Pods, as docs/migrating.md says"
        yield warning(f"Kueue is gone, and these Pods still have its finalizer or its gate: {some(stuck)}", fix)
    else:
        yield fine("none runs beside Muster" + (", which reads its labels" if has_flag or has_hook else ""))


def _has_flag(deployment: Json) -> bool:
    return any(FLAG in each.get("args", ()) for each in deployment["spec"]["template"]["spec"]["containers"])


def _serves_kueue(configuration: Json) -> bool:
    rules = (rule for hook in configuration.get("webhooks", ()) for rule in hook.get("rules", ()))
    return any(KUEUE in rule["apiGroups"] for rule in rules)


def _waits(pod: Json) -> bool:
    gates = (gate["name"] for gate in pod["spec"].get("schedulingGates", ()))
    return any(map(is_kueues, (*gates, *pod["metadata"].get("finalizers", ()))))
