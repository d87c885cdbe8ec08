"""A gated Pod that names a user's PodGroup, and which of the group's Pods it is like."""

from contextlib import suppress
from hashlib import blake2b

import orjson
from msgspec import Struct
from msgspec.structs import replace

from muster.api import labels
from muster.api.resources import POD_GROUPS
from muster.api.wire import BadInputError, Json, Key
from muster.integrations.marks import TEMPLATE_ANNOTATIONS
from muster.parse.member_pods import MemberPod, read_member
from muster.parse.pods import read_template
from muster.parse.reading import shared
from muster.parse.surroundings import Surroundings

WORKLOAD_PREFIX = f"{POD_GROUPS.kind.lower()}-"
# What tells one rank from another, and means nothing to placement or to a check.
_OWN_FIELDS = ("hostname", "subdomain", "schedulingGates")
_OWN_CONTAINER_FIELDS = ("name", "command", "args", "env", "volumeMounts")
_TOKEN_VOLUME = "kube-api-access-"


class Applicant(Struct, frozen=True, gc=False):
    """Its `member` is of no Workload and no run yet. Pods with the same `template` are one PodSet."""

    group: Key
    member: MemberPod
    template: bytes
    labels: frozenset[tuple[str, str]]


def read_applicant(pod: Json, surroundings: Surroundings) -> Applicant | None:
    metadata = pod["metadata"]
    pod_labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    # A manifest that was saved from a running member still has the marks of its run.
    if not (group := pod_labels.get(labels.POD_GROUP)) or not is_plain(
        annotations.get(labels.WORKLOAD, WORKLOAD_PREFIX)
    ):
        return None
    member = read_member(pod, surroundings, {labels.WORKLOAD: group})
    if not member or not member.gated:
        return None
    template = {
        "metadata": {"annotations": {key: annotations[key] for key in TEMPLATE_ANNOTATIONS if key in annotations}},
        "spec": _shared_part(pod["spec"]),
    }
    deciding: list[str | None] = []  # the labels that its own affinity rules look at
    with suppress(BadInputError):  # the Workload reports it
        deciding = [pod_labels.get(key) for key in sorted(read_template(template).label_keys)]
    written = orjson.dumps(template, option=orjson.OPT_SORT_KEYS)
    name = "pods-" + blake2b(written + orjson.dumps(deciding), digest_size=4).hexdigest()
    own = frozenset(label for label in pod_labels.items() if not label[0].startswith(labels.PREFIX))
    return Applicant(
        Key(member.key.namespace, group), replace(member, pod_set=shared(name), generation=0), shared(written), own
    )


def is_plain(workload: str) -> bool:
    return workload.startswith(WORKLOAD_PREFIX)


def _shared_part(spec: Json) -> Json:
    kept = {field: value for field, value in spec.items() if field not in _OWN_FIELDS}
    kept["volumes"] = [volume for volume in spec.get("volumes", ()) if not volume["name"].startswith(_TOKEN_VOLUME)]
    for field in ("containers", "initContainers"):
        kept[field] = [_container(number, container) for number, container in enumerate(spec.get(field, ()))]
    return {field: value for field, value in kept.items() if value != []}


def _container(number: int, container: Json) -> Json:
    kept = {field: value for field, value in container.items() if field not in _OWN_CONTAINER_FIELDS}
    references = [variable for variable in container.get("env", ()) if "valueFrom" in variable]
    return kept | {"name": f"container-{number}"} | ({"env": references} if references else {})
