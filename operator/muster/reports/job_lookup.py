"""Finds the job that `muster explain` is asked about: one in the cluster, or one in a file, by a dry run."""

from pathlib import Path

from msgspec.structs import replace

from muster.api import labels
from muster.api.resources import POD_GROUPS, WORKLOADS, Resource
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.cache.view import WorkloadView
from muster.controllers.workload.dry_runs import DryRuns
from muster.integrations.registry import JOB_KINDS
from muster.kube.client import Client
from muster.kube.errors import ConflictError, ForbiddenError, NotFoundError
from muster.parse.pods import read_template
from muster.parse.text_files import source_name
from muster.parse.yaml_files import read_documents
from muster.reports.snapshot import ClusterSnapshot

_KINDS = (*JOB_KINDS, POD_GROUPS, WORKLOADS)


class NoSuchJobError(BadInputError):
    """The cluster does not have it. A journal might."""


def split_namespace(reference: str) -> tuple[str | None, str]:
    """`muster status -A` prints NAMESPACE/NAME. A first part that spells a kind is that kind."""
    first, _, rest = reference.partition("/")
    return (first, rest) if rest and not _kinds_named(first) else (None, reference)


async def find_view(client: Client, snapshot: ClusterSnapshot, namespace: str, reference: str) -> WorkloadView:
    """`reference` is NAME or KIND/NAME."""
    spelling, _, name = reference.rpartition("/")
    kinds, key = _kinds_named(spelling), Key(namespace, name)
    if not kinds:
        raise BadInputError(f"cannot explain a {spelling}: the kinds are {', '.join(kind.kind for kind in _KINDS)}")
    found = [owner for owner in snapshot.cache.jobs.values() if owner.key == key and owner.resource in kinds]
    if len(found) > 1:
        choices = " or ".join(f"{owner.resource.kind.lower()}/{name}" for owner in found)
        raise BadInputError(f"several jobs are named {name}: say {choices}")
    if found:
        return snapshot.views[found[0].workload]
    if WORKLOADS in kinds and key in snapshot.cache.workloads:
        return snapshot.views[key]
    for kind in kinds:
        try:
            obj = await client.get(kind, key)
        except (NotFoundError, ForbiddenError):
            continue
        if kind is WORKLOADS or labels.QUEUE_NAME in (obj["metadata"].get("labels") or ()):
            raise NoSuchJobError(f"{kind.kind} {name} is being created or deleted just now")
        raise _not_queued(kind, name)
    is_elsewhere = any(owner.key.name == name and owner.resource in kinds for owner in snapshot.cache.jobs.values())
    hint = "; another namespace has one, so name it with -n" if is_elsewhere else ""
    raise NoSuchJobError(f"there is no {kinds[0].kind} named {name} in namespace {namespace}{hint}")


def _kinds_named(spelling: str) -> list[Resource]:
    word = spelling.lower().partition(".")[0]
    return [kind for kind in _KINDS if word in ("", kind.kind.lower(), kind.plural)]


def _not_queued(kind: Resource, name: str) -> BadInputError:
    return BadInputError(f"{kind.kind} {name} has no label {labels.QUEUE_NAME}, so Muster does not queue it")


def pick_manifest(file: Path, name: str | None) -> tuple[Resource, Json]:
    """The one job of a file. Its other objects are passed over."""
    source = source_name(file)
    documents = [document for _, document in read_documents(file) if isinstance(document, dict)]
    for document in list(documents):
        if isinstance(items := document.get("items"), list):
            documents += [item for item in items if isinstance(item, dict)]
    jobs = [
        (kind, document)
        for document in documents
        for kind in JOB_KINDS
        if (document.get("apiVersion"), document.get("kind")) == (kind.api_version, kind.kind)
    ]
    if not all(isinstance(job.get("metadata"), dict) for _, job in jobs):
        raise BadInputError(f"{source}: metadata: a job needs it, with a name or a generateName")
    jobs = [(kind, job) for kind, job in jobs if name in (None, job["metadata"].get("name"))]
    if not jobs:
        kinds = " or ".join(f"{kind.api_version} {kind.kind}" for kind in JOB_KINDS)
        raise BadInputError(f"{source} has no {kinds}" + (f" named {name}" if name else ""))
    if len(jobs) > 1:
        names = ", ".join(str(job["metadata"].get("name", "one without a name")) for _, job in jobs)
        raise BadInputError(f"{source} has several jobs ({names}): name one, as in `muster explain NAME -f FILE`")
    return jobs[0]


async def dry_run(client: Client, kind: Resource, manifest: Json, namespace: str | None) -> Json:
    """The job as the server would store it, with its defaults. `namespace` is the one that the user named."""
    metadata = manifest["metadata"]
    if namespace and metadata.get("namespace") not in (None, "", namespace):
        raise BadInputError(f"the file says namespace {metadata['namespace']}, but the command says {namespace}")
    metadata = metadata | {"namespace": str(metadata.get("namespace") or namespace or client.namespace)}
    try:
        job = await client.create(kind, manifest | {"metadata": metadata}, dry_run=True)
    except ConflictError as error:
        name = metadata.get("name")
        raise BadInputError(f"{kind.kind} {name} already exists: run `muster explain {name}`, or rename it") from error
    if labels.QUEUE_NAME not in (job["metadata"].get("labels") or ()):
        raise _not_queued(kind, job["metadata"]["name"])
    return job


async def add_unsaved_job(client: Client, snapshot: ClusterSnapshot, kind: Resource, job: Json) -> WorkloadView:
    """Adds a job that is not stored, as it would be once Muster holds it and has tried its Pods."""
    job["metadata"]["resourceVersion"] = "0"
    JOB_KINDS[kind].set_suspended(job, True)
    key = key_of(job)
    snapshot.cache.take(kind, key, job, float("inf"))  # it arrives last in its second
    owner = next(each for each in snapshot.cache.jobs.values() if (each.resource, each.key) == (kind, key))
    specs = await DryRuns(client).specs(owner)
    pod_sets = tuple(
        replace(each, template=read_template({"spec": specs[each.name]}))
        if each.template and each.name in specs
        else each
        for each in owner.spec.pod_sets
    )
    snapshot.cache.jobs[owner.workload] = replace(owner, spec=replace(owner.spec, pod_sets=pod_sets))
    return snapshot.views[owner.workload]
