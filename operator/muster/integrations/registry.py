"""Lists the kinds of job that Muster queues, and reads a job of any of them. After a change, run `make generate`."""

from muster.api import labels
from muster.api.resources import JOBS, LEADER_WORKER_SETS, PODS, Resource
from muster.api.wire import Json
from muster.integrations.batch import BatchJobKind
from muster.integrations.deployment import DeploymentKind
from muster.integrations.generic_job import GenericJob
from muster.integrations.jobset import JobSetKind
from muster.integrations.kind import Children, JobKind
from muster.integrations.kubeflow import (
    JAXJobKind,
    MPIJobKind,
    PaddleJobKind,
    PyTorchJobKind,
    TFJobKind,
    XGBoostJobKind,
)
from muster.integrations.leaderworkerset import LeaderWorkerSetKind
from muster.integrations.plain_pods import declared_pod
from muster.integrations.raycluster import RayClusterKind
from muster.integrations.rayjob import RayJobKind
from muster.integrations.reader import JobReader, controller_of
from muster.integrations.statefulset import StatefulSetKind
from muster.integrations.trainjob import TrainJobKind

_KINDS = (
    BatchJobKind(),
    JobSetKind(),
    PyTorchJobKind(),
    TFJobKind(),
    JAXJobKind(),
    XGBoostJobKind(),
    PaddleJobKind(),
    MPIJobKind(),
    TrainJobKind(),
    RayJobKind(),
    RayClusterKind(),
)

JOB_KINDS: dict[Resource, JobKind] = {kind.resource: kind for kind in _KINDS}
SERVING_KINDS = {kind.resource: kind for kind in (DeploymentKind(), StatefulSetKind(), LeaderWorkerSetKind())}
OPTIONAL = frozenset((*JOB_KINDS, LEADER_WORKER_SETS)) - {JOBS}  # their CRDs may come and go
INTERMEDIATES = dict(each for kind in _KINDS for each in kind.intermediates)
# A job that one of these controls is a part of it.
PARENT_KINDS = sorted(
    f"{resource.group}/{resource.kind}"
    for resource in (*(kind.resource for kind in _KINDS if kind.makes_jobs), *INTERMEDIATES)
)
_NO_CHILDREN = Children()


def read_job(resource: Resource, obj: Json, children: Children = _NO_CHILDREN) -> GenericJob | None:
    """None for a job that Muster does not manage."""
    if not is_managed(obj):
        return None
    kind, spec = JOB_KINDS[resource], obj.get("spec") or {}
    reader = JobReader(resource, obj, kind.annotations, kind.on_member_failure)
    for field, holder in (("spec", spec), ("spec.runPolicy", spec.get("runPolicy") or {})):
        if (manager := holder.get("managedBy")) and manager != kind.controller:
            reader.faults.append(f"{field}.managedBy: only a job that {kind.controller} runs can be queued")
    return kind.read(obj, reader, children)


def declared_job(resource: Resource, obj: Json) -> GenericJob | None:
    """What a manifest of any queued kind asks for. The operator itself reads some kinds from their Pods."""
    if serving := SERVING_KINDS.get(resource):
        return serving.declared(obj) if serving.is_queued(obj) else None
    if resource is PODS:
        own = obj["metadata"].get("labels") or ()
        return declared_pod(obj) if labels.QUEUE_NAME in own and labels.POD_GROUP not in own else None
    return read_job(resource, obj)


def is_managed(obj: Json) -> bool:
    """A child is never queued itself, whatever labels it inherits: its parent's controller suspends and resumes it."""
    metadata = obj["metadata"]
    is_marked = labels.STATE in (metadata.get("annotations") or ())
    if "deletionTimestamp" in metadata or not (is_marked or labels.QUEUE_NAME in (metadata.get("labels") or ())):
        return False
    return not has_parent(obj)


def has_parent(obj: Json) -> bool:
    parent = controller_of(obj)
    return f"{parent.get('apiVersion', '').partition('/')[0]}/{parent.get('kind')}" in PARENT_KINDS
