"""`muster explain -f`: takes the job of a file through a dry run, and adds it to the snapshot as if it were stored."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from muster.api import labels
from muster.api.resources import DEPLOYMENTS, PODS, STATEFUL_SETS, Resource
from muster.api.wire import BadInputError, Json, key_of
from muster.cache.job_names import GROUP, JobName
from muster.controllers.workload.dry_runs import DryRuns
from muster.integrations import kueue_labels as kueue
from muster.integrations.paths import at
from muster.integrations.queued_pods import LWS_GROUP, LWS_NAME, LWS_SIZE, is_gated
from muster.integrations.registry import JOB_KINDS, SERVING_KINDS
from muster.kube.client import Client
from muster.kube.errors import ApiError, ConflictError
from muster.parse.pods import read_template
from muster.parse.text_files import source_name
from muster.parse.yaml_files import read_documents
from muster.reports.job_lookup import has_queue_label, not_queued
from muster.reports.models import Explanation
from muster.reports.references import parse_reference
from muster.reports.replicas import explain_job
from muster.reports.snapshot import ClusterSnapshot, read_cluster

MOST_PODS_TRIED = 5000
_KINDS = (*JOB_KINDS, *SERVING_KINDS, PODS)
_LAST = float("inf")  # it arrives last in its second
_REVISION = "dry-run"


class Manifests(NamedTuple):
    """One job of a file. Only a named group has more than one object."""

    resource: Resource
    objects: list[Json]


def pick_manifests(file: Path, reference: str | None) -> Manifests:
    """The file's other objects are passed over, and so are Pods and Deployments that ask for no queue."""
    source = source_name(file)
    documents = [document for _, document in read_documents(file) if isinstance(document, dict)]
    for document in list(documents):
        if isinstance(items := document.get("items"), list):
            documents += [item for item in items if isinstance(item, dict)]
    asked, jobs = parse_reference(reference) if reference else None, dict[tuple[JobName, int], Manifests]()
    for number, document in enumerate(documents):
        written = document.get("apiVersion"), document.get("kind")
        if not (resource := next((each for each in _KINDS if written == (each.api_version, each.kind)), None)):
            continue
        if not isinstance(document.get("metadata"), dict):
            raise BadInputError(f"{source}: metadata: a job needs it, with a name or a generateName")
        name = _name(resource, document)
        if not asked or asked.matches(name):
            jobs.setdefault((name, 0 if name.kind == GROUP else number), Manifests(resource, [])).objects.append(
                document
            )
    jobs = {key: job for key, job in jobs.items() if _may_be_queued(job.resource, job.objects[0])} or jobs
    if not jobs:
        kinds = " or ".join(f"{each.api_version} {each.kind}" for each in _KINDS)
        raise BadInputError(f"{source} has no {kinds}" + (f" named {reference}" if reference else ""))
    if len(jobs) > 1:
        names = ", ".join(name.reference for name, _ in jobs)
        raise BadInputError(f"{source} has several jobs ({names}): name one, as in `muster explain NAME -f FILE`")
    return next(iter(jobs.values()))


def _may_be_queued(resource: Resource, obj: Json) -> bool:
    """The webhook may yet add the label: for the namespace's default queue, or for Kueue's label."""
    return resource in JOB_KINDS or has_queue_label(resource, obj) or kueue.has_label(obj, kueue.QUEUE_NAME)


def _name(resource: Resource, obj: Json) -> JobName:
    for key in (labels.POD_GROUP_NAME, kueue.kueue_key(labels.POD_GROUP_NAME)) if resource is PODS else ():
        if group := at(obj, ("metadata", "labels", key)):
            return JobName(GROUP, str(group))
    return JobName(resource.kind, str(obj["metadata"].get("name") or obj["metadata"].get("generateName", "")))


async def explain_unsaved(client: Client, picked: Manifests, namespace: str | None) -> Explanation:
    """`namespace` is the one that the user named."""
    resource = picked.resource
    stored = [await _dry_run(client, resource, manifest, namespace) for manifest in picked.objects]
    first, within = stored[0], stored[0]["metadata"]["namespace"]
    snapshot = await read_cluster(client, within, time.time())
    if resource in JOB_KINDS:
        await _add_job(client, snapshot, resource, first)
    elif resource is PODS:
        _add_pods(snapshot, stored)
    else:
        snapshot.cache.take(resource, key_of(first), first, _LAST)
        _add_pods(snapshot, await _pods_of(client, resource, first))
    return explain_job(snapshot, within, _name(resource, first), dry_run=True)


async def _dry_run(client: Client, resource: Resource, manifest: Json, namespace: str | None) -> Json:
    """The object as the server would store it, with its defaults."""
    metadata = manifest["metadata"]
    if namespace and metadata.get("namespace") not in (None, "", namespace):
        raise BadInputError(f"the file says namespace {metadata['namespace']}, but the command says {namespace}")
    metadata = metadata | {"namespace": str(metadata.get("namespace") or namespace or client.namespace)}
    try:
        obj = await client.create(resource, manifest | {"metadata": metadata}, dry_run=True)
    except ConflictError as error:
        name = JobName(resource.kind, metadata.get("name"))
        advice = f"run `muster explain {name.reference}`, or rename it"
        raise BadInputError(f"{name.kind} {name.name} already exists: {advice}") from error
    if resource is PODS and (group := at(obj, ("metadata", "labels", labels.POD_GROUP))):
        raise BadInputError(f"-f cannot try the members of a PodGroup: apply them, then explain podgroup/{group}")
    if not has_queue_label(resource, obj):
        raise not_queued(resource, obj)
    if serving := SERVING_KINDS.get(resource):
        serving.label_templates(obj, None)  # in case no webhook has
    obj["metadata"]["resourceVersion"] = "0"
    return obj


async def _add_job(client: Client, snapshot: ClusterSnapshot, resource: Resource, job: Json) -> None:
    """As it would be once Muster holds it and has tried its Pods."""
    JOB_KINDS[resource].set_suspended(job, True)
    key = key_of(job)
    snapshot.cache.take(resource, key, job, _LAST)
    owner = next(each for each in snapshot.cache.jobs.values() if (each.resource, each.key) == (resource, key))
    specs = await DryRuns(client).specs(owner)
    pod_sets = tuple(
        replace(each, template=read_template({"spec": specs[each.name]}))
        if each.template and each.name in specs
        else each
        for each in owner.spec.pod_sets
    )
    snapshot.cache.jobs[owner.workload] = replace(owner, spec=replace(owner.spec, pod_sets=pod_sets))


def _add_pods(snapshot: ClusterSnapshot, pods: list[Json]) -> None:
    for pod in pods:
        if not is_gated(pod):
            pod["spec"]["schedulingGates"] = [*(pod["spec"].get("schedulingGates") or ()), {"name": labels.GATE}]
        snapshot.cache.take(PODS, key_of(pod), pod, _LAST)
    snapshot.cache.read_all_jobs()


async def _pods_of(client: Client, resource: Resource, obj: Json) -> list[Json]:
    """Those that its controller would make. The server fills in each template, if the user may create Pods."""
    metadata, templates = obj["metadata"], []
    claims = (obj["spec"].get("leaderWorkerTemplate") or obj["spec"]).get("volumeClaimTemplates") or ()
    own = [{"name": claim["metadata"]["name"], "emptyDir": {}} for claim in claims]  # its mounts need them
    for template in filter(None, (at(obj, path) for path in SERVING_KINDS[resource].templates)):
        spec = template["spec"] | {"volumes": [*(template["spec"].get("volumes") or ()), *own]}
        named = {"namespace": metadata["namespace"], "generateName": f"{_REVISION}-"}
        with suppress(ApiError):
            pod = {"metadata": (template.get("metadata") or {}) | named, "spec": spec}
            spec = (await client.create(PODS, pod, dry_run=True))["spec"]
        templates.append(template | {"spec": spec})
    pods = list(islice(_replicas(resource, obj, worker=templates[0], leader=templates[-1]), MOST_PODS_TRIED + 1))
    if len(pods) > MOST_PODS_TRIED:
        raise BadInputError(f"{resource.kind} {metadata['name']}: spec.replicas: -f tries up to {MOST_PODS_TRIED} Pods")
    return pods


def _replicas(resource: Resource, obj: Json, worker: Json, leader: Json) -> Iterator[Json]:
    metadata, spec, name = obj["metadata"], obj["spec"], obj["metadata"]["name"]
    shared = {field: metadata[field] for field in ("namespace", "creationTimestamp", "resourceVersion")}
    controller = {"apiVersion": "apps/v1", "kind": resource.kind, "name": name, "uid": metadata["uid"]}
    fields = ("labels", "annotations")

    def pod(template: Json, suffix: str, owner: Json | None = None, **marks: Json) -> Json:
        own = {field: (at(template, ("metadata", field)) or {}) | marks.get(field, {}) for field in fields}
        own |= {"name": f"{name}-{suffix}", "uid": f"{metadata['uid']}-{suffix}"}
        owners = [owner | {"controller": True}] if owner else []
        return {"metadata": shared | own | {"ownerReferences": owners}, "spec": template["spec"]}

    start, size = at(spec, ("ordinals", "start")) or 0, at(spec, ("leaderWorkerTemplate", "size")) or 1
    for number in range(start, start + spec.get("replicas", 1)):
        if resource is DEPLOYMENTS:
            replica_set = controller | {"kind": "ReplicaSet", "name": f"{name}-{_REVISION}"}
            yield pod(worker, f"{_REVISION}-{number}", replica_set, labels={"pod-template-hash": _REVISION})
        elif resource is STATEFUL_SETS:
            yield pod(worker, str(number), controller)
        else:
            group, sized = {LWS_NAME: name, LWS_GROUP: str(number)}, {LWS_SIZE: str(size)}
            yield pod(leader, str(number), labels=group, annotations=sized)
            yield from (pod(worker, f"{number}-{rank}", labels=group, annotations=sized) for rank in range(1, size))
