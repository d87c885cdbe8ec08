"""A Pod, read twice: for the room that it holds, and, if it belongs to a gang, for where it stands."""

from collections.abc import Iterable
from contextlib import suppress

import orjson
from msgspec import Struct
from msgspec.structs import replace

from muster.api import labels
from muster.api.duration import parse_time
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.core.placement.values import Shape, Standing, Toleration
from muster.core.workloads import Member, Pod
from muster.intake.admissions import read_charge
from muster.intake.occupants import read_occupant
from muster.intake.pods import shape_of_pod
from muster.intake.reading import shared, shared_in_gang
from muster.intake.surroundings import Surroundings
from muster.records.failure import Trouble, read_trouble

RANK_LABEL = "batch.kubernetes.io/job-completion-index"
_KUBEFLOW_RANK = "training.kubeflow.org/replica-index"
_CHILD_JOB_INDEX = "jobset.sigs.k8s.io/job-index"


class Gated(Struct, frozen=True, gc=False):
    """What is needed to pin a Pod, kept only until then. The shape is missing if it could not be worked out."""

    metadata: bytes  # without managedFields
    has_appliers: bool  # somebody manages some of its fields by server-side apply
    spec: bytes
    shape: Shape | None
    other_gates: tuple[str, ...]


class MemberClaim(Struct, frozen=True, gc=False):
    """One of a Pod's resourceClaims. `name` is the ResourceClaim that stands for it now, if any does yet."""

    entry: str
    template: str
    name: str


class MemberPod(Struct, frozen=True, gc=False):
    key: Key
    uid: str
    version: str
    workload: Key
    pod_set: str
    generation: int
    rank: int | None
    created: float
    pinned_at: float
    node: str  # where it is bound or pinned
    gated: Gated | None
    is_bound: bool
    is_terminating: bool
    phase: str
    finalizers: tuple[str, ...]
    trouble: Trouble | None = None
    tolerations: tuple[tuple[Toleration, int | None], ...] = ()  # each with its tolerationSeconds
    is_safe_to_force: bool = False
    has_succeeded: bool = False  # by itself: a Pod that is told to stop may exit 0 too
    overdue_at: float | None = None  # when its grace period ends, while it waits for its kubelet to remove it
    claims: tuple[MemberClaim, ...] = ()
    device_message: str = ""  # of the condition that says which devices it has

    @property
    def order(self) -> tuple[int, float, Key]:
        return self.rank or 0, self.created, self.key

    @property
    def other_gates(self) -> tuple[str, ...]:
        return self.gated.other_gates if self.gated else ()

    @property
    def has_ended(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_active(self) -> bool:
        return not self.has_ended and not self.is_terminating


def read_member(pod: Json, surroundings: Surroundings, marks: Json | None = None) -> MemberPod | None:
    """`marks` are read in place of its annotations."""
    metadata, spec = pod["metadata"], pod["spec"]
    annotations, pod_labels = marks or metadata.get("annotations") or {}, metadata.get("labels") or {}
    if not (workload := annotations.get(labels.WORKLOAD)):
        return None
    key, created = key_of(pod), parse_time(metadata["creationTimestamp"])
    conditions = (pod.get("status") or {}).get("conditions") or ()
    return MemberPod(
        key=key,
        uid=metadata["uid"],
        version=metadata["resourceVersion"],
        workload=shared_in_gang(Key(key.namespace, workload)),
        pod_set=shared(pod_labels.get(labels.POD_SET, "")),
        generation=_number(pod_labels.get(labels.GENERATION)) or 0,
        rank=_rank(pod_labels, annotations),
        created=created,
        pinned_at=_time(annotations.get(labels.PINNED_AT)) or created,
        node=shared(spec.get("nodeName") or _pin(spec)),
        gated=_gated(pod, surroundings),
        is_bound="nodeName" in spec,
        is_terminating="deletionTimestamp" in metadata,
        phase=shared((pod.get("status") or {}).get("phase", "Pending")),
        finalizers=shared(tuple(metadata.get("finalizers") or ())),
        trouble=read_trouble(pod),
        tolerations=shared(tuple(_toleration(toleration) for toleration in spec.get("tolerations") or ())),
        has_succeeded=_has_succeeded(pod),
        is_safe_to_force=(metadata.get("annotations") or {}).get(labels.SAFE_TO_FORCEFULLY_DELETE) == "true",
        overdue_at=_time(metadata.get("deletionTimestamp")) if metadata.get("deletionGracePeriodSeconds") else None,
        claims=_claims(pod) if "resourceClaims" in spec else (),
        device_message=_device_message(conditions) if "resourceClaims" in spec else "",
    )


def _has_succeeded(pod: Json) -> bool:
    metadata, status = pod["metadata"], pod.get("status") or {}
    if status.get("phase") != "Succeeded":
        return False
    if any(c["type"] == "DisruptionTarget" and c["status"] == "True" for c in status.get("conditions") or ()):
        return False
    if (removal := _time(metadata.get("deletionTimestamp"))) is None:
        return True
    deleted: float = removal - metadata.get("deletionGracePeriodSeconds", 0)
    exits = (
        (container.get("state") or {}).get("terminated") or {} for container in status.get("containerStatuses", ())
    )
    return max((_time(end.get("finishedAt")) or deleted for end in exits), default=deleted) < deleted


def _toleration(toleration: Json) -> tuple[Toleration, int | None]:
    field = toleration.get
    read = Toleration(field("key", ""), field("operator", "Equal"), field("value", ""), field("effect", ""))
    return read, field("tolerationSeconds")


def read_pod(pod: Json, member: MemberPod | None) -> Pod | None:
    """None if it holds no room."""
    charge = read_charge(pod["metadata"]["annotations"].get(labels.CHARGE, "")) if member else None
    if member and charge and member.node and not member.is_bound and not member.gated:
        occupant = read_occupant(pod | {"spec": pod["spec"] | {"nodeName": member.node}})
        occupant = occupant and replace(occupant, standing=Standing.PLANNED)
    else:
        occupant = read_occupant(pod)
    if not occupant:
        return None
    charged = shared_in_gang(Member(member.workload, member.pod_set, *charge)) if member and charge else None
    return Pod(pod["metadata"]["uid"], occupant, charged)


def _claims(pod: Json) -> tuple[MemberClaim, ...]:
    statuses = (pod.get("status") or {}).get("resourceClaimStatuses") or ()
    made = {status["name"]: status.get("resourceClaimName", "") for status in statuses}
    return tuple(
        MemberClaim(
            entry["name"],
            entry.get("resourceClaimTemplateName", ""),
            entry.get("resourceClaimName") or made.get(entry["name"], ""),
        )
        for entry in pod["spec"]["resourceClaims"]
    )


def _device_message(conditions: Iterable[Json]) -> str:
    return shared(next((c.get("message", "") for c in conditions if c["type"] == labels.DEVICES_CONDITION), ""))


def _gated(pod: Json, surroundings: Surroundings) -> Gated | None:
    gates = [gate["name"] for gate in pod["spec"].get("schedulingGates") or ()]
    if labels.GATE not in gates:
        return None
    shape = None
    with suppress(BadInputError):
        shape = shape_of_pod(pod, surroundings)
    metadata = dict(pod["metadata"])
    has_appliers = any(entry.get("operation") == "Apply" for entry in metadata.pop("managedFields", ()))
    other_gates = tuple(gate for gate in gates if gate != labels.GATE)
    return Gated(orjson.dumps(metadata), has_appliers, orjson.dumps(pod["spec"]), shape, other_gates)


def _pin(spec: Json) -> str:
    """Muster's pin is the last field requirement of every term."""
    if spec.get("schedulingGates"):
        return ""
    try:
        terms = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
        requirement = next(term["matchFields"][-1] for term in terms if term)
    except (KeyError, IndexError, StopIteration):
        return ""
    return str(requirement["values"][0]) if requirement["operator"] == "In" else ""


def _rank(pod_labels: Json, annotations: Json) -> int | None:
    rank = _number(pod_labels.get(RANK_LABEL) or pod_labels.get(_KUBEFLOW_RANK))
    if rank is not None and (pods_per_job := _number(annotations.get(labels.PODS_PER_JOB))):
        return rank + pods_per_job * (_number(pod_labels.get(_CHILD_JOB_INDEX)) or 0)
    return rank


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() else None


def _time(text: str | None) -> float | None:
    with suppress(BadInputError):
        return parse_time(text) if text else None
    return None
