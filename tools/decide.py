"""Says what Muster decides for a set of objects, with no cluster: whom it admits, and whom it evicts for that.

It is for comparing Muster with another scheduler, case by case. Victims are deleted, and do not come back. Nobody
is overdue unless the queue sets `aging`: the objects' ages give their order, and say nothing of a wait under Muster.
"""

from msgspec.structs import replace

from muster.api.duration import parse_time
from muster.api.queues import ClusterQueue
from muster.api.wire import BadInputError, Key, key_of
from muster.api.workload import Workload
from muster.cache.objects import RESOURCES
from muster.controllers.scheduler_feed import SchedulerFeed
from muster.parse.admissions import write_admission
from muster.parse.manifests import Manifest
from muster.scheduler.changes import ChangeKind, Gone
from muster.scheduler.config import SchedulerConfig
from muster.scheduler.placement.values import Occupant
from muster.scheduler.workloads import PodCharge, PodInfo

_MODELS = {"ClusterQueue": ClusterQueue, "Workload": Workload}
_RESOURCES = {(resource.api_version, resource.kind): resource for resource in RESOURCES}


def decide(case):
    """Takes `id`, `now`, `fairSharing` and `objects`. Returns `admitted` and `evicted`, or else `refused`."""
    now, feed = parse_time(case["now"]), SchedulerFeed(SchedulerConfig(fair_sharing=case["fairSharing"]))
    try:
        for obj in case["objects"]:
            if obj["kind"] == "ClusterQueue":
                obj["spec"].setdefault("aging", {"reserveAfter": "Never"})
            if model := _MODELS.get(obj["kind"]):
                Manifest(case["id"], obj).parse(model)
            feed.cache.take(_RESOURCES[obj["apiVersion"], obj["kind"]], key_of(obj), obj, now)
    except BadInputError as error:
        return {"refused": str(error)}
    feed.update(now)
    scheduler, evicted = feed.scheduler, []
    pods = [pod for run in list(scheduler.workloads.values()) if run.admission for pod in _start(scheduler, run)]
    scheduler.decide(now)
    while victims := [key for key, workload in scheduler.workloads.items() if workload.evicting]:
        evicted += victims
        for key in victims:
            scheduler.apply(Gone(ChangeKind.WORKLOAD, key))
        for pod in pods:
            if pod.member.workload in victims:
                scheduler.apply(Gone(ChangeKind.POD, Key("", pod.uid)))
        scheduler.decide(now)
    runs = {key: workload.admission for key, workload in scheduler.workloads.items() if workload.admission}
    admitted = {str(key): write_admission(admission).to_json() for key, admission in runs.items()}
    return {"admitted": admitted, "evicted": [str(key) for key in evicted]}


def _start(scheduler, run):
    """An admission that is given is taken to be for the present spec. If its checks have passed, its Pods run."""
    run = replace(run, admission=replace(run.admission, ask=run.ask), started=run.released)
    pods = []
    for pod_set, assignment in run.parts() if run.started else ():
        charge = PodCharge(run.key, pod_set.name, run.admission.queue, assignment.per_pod)
        for node in filter(scheduler.state.node_cache.node, assignment.open_places(())):
            pods.append(PodInfo(f"{run.key}/{len(pods)}", Occupant(node, pod_set.shape, pod_set.labels), charge))
    for change in (*pods, run):
        scheduler.apply(change)
    return pods
