"""Plain Pods in a PodGroup that a user applied, read as a job. Pods with the same shape are one PodSet."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b

import orjson
from msgspec import Struct
from msgspec.structs import replace

from muster.api import labels
from muster.api.conditions import find, is_true
from muster.api.duration import parse_time
from muster.api.pod_group import PodGroup
from muster.api.resources import POD_GROUPS, PODS
from muster.api.wire import BadInputError, Json, Key
from muster.api.workload import Is, SucceededPods
from muster.integrations.generic_job import GenericJob, JobOutcome, JobState
from muster.integrations.metadata import TEMPLATE_ANNOTATIONS, pod_set
from muster.integrations.reader import JobReader
from muster.kube.writes import Write, delete
from muster.parse.member_pods import MemberPod, read_member
from muster.parse.pod_dependencies import PodDependencies
from muster.parse.pods import read_template
from muster.parse.reading import shared
from muster.parse.workloads import NO_STATUS, StoredWorkload

WORKLOAD_PREFIX = f"{POD_GROUPS.kind.lower()}-"
# What tells one rank from another, and means nothing to placement or to a check.
_OWN_FIELDS = ("hostname", "subdomain", "schedulingGates")
_OWN_CONTAINER_FIELDS = ("name", "command", "args", "env", "volumeMounts")
_TOKEN_VOLUME = "kube-api-access-"


class GatedPod(Struct, frozen=True, gc=False):
    """Its `member` is of no Workload and no run yet. Pods with the same `template` are one PodSet."""

    group: Key
    member: MemberPod
    template: bytes
    labels: frozenset[tuple[str, str]]


def read_gated_pod(pod: Json, pod_dependencies: PodDependencies) -> GatedPod | None:
    metadata = pod["metadata"]
    pod_labels, annotations = metadata.get("labels") or {}, metadata.get("annotations") or {}
    group = pod_labels.get(labels.POD_GROUP)
    # A manifest that was saved from a running member still has the marks of its run.
    if not group or not is_plain(annotations.get(labels.WORKLOAD, WORKLOAD_PREFIX)):
        return None
    member = read_member(pod, pod_dependencies, {labels.WORKLOAD: group})
    if not member or not member.gated:
        return None
    template = {
        "metadata": {"annotations": {key: annotations[key] for key in TEMPLATE_ANNOTATIONS if key in annotations}},
        "spec": _shared_part(pod["spec"]),
    }
    deciding: list[str | None] = []  # the labels that its own hard rules look at
    with suppress(BadInputError):  # the Workload reports it
        deciding = [pod_labels.get(key) for key in sorted(read_template(template).required_label_keys)]
    written = orjson.dumps(template, option=orjson.OPT_SORT_KEYS)
    name = "pods-" + blake2b(written + orjson.dumps(deciding), digest_size=4).hexdigest()
    own = frozenset(label for label in pod_labels.items() if not label[0].startswith(labels.PREFIX))
    member = replace(member, pod_set=shared(name), generation=0)
    return GatedPod(Key(member.key.namespace, group), member, shared(written), own)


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


def success_id(member: MemberPod) -> str:
    return blake2b(member.uid.encode(), digest_size=5).hexdigest()


def _to_store(
    succeeded: Mapping[str, tuple[int, str]], least: int, run: int, places: Mapping[str, int]
) -> tuple[SucceededPods, ...]:
    """Enough successes to free the `places` that this run keeps in each PodSet, and `least` in all."""
    kept: dict[tuple[int, str], list[str]] = {}
    others = []
    for id, key in succeeded.items():
        if key[0] == run and len(kept.get(key, ())) < places.get(key[1], 0):
            kept.setdefault(key, []).append(id)
        else:
            others.append(id)
    for id in others[: max(0, least - len(succeeded) + len(others))]:
        kept.setdefault(succeeded[id], []).append(id)
    return tuple(SucceededPods(run=key[0], name=key[1], ids=tuple(ids)) for key, ids in sorted(kept.items()))


class PlainGroup(GenericJob, frozen=True, gc=False, kw_only=True):
    """Nothing can be suspended or marked: gates hold the Pods, and only deletion stops one that was ungated."""

    gated_members: tuple[MemberPod, ...]
    succeeded: int
    successes_to_store: tuple[SucceededPods, ...]

    def end(self, reason: str, message: str, now: float) -> Write | None:
        return next((delete(PODS, member.key, member.uid) for member in self.gated_members), None)


def read_plain_group(
    group: PodGroup,
    gated_pods: Collection[GatedPod],
    members: Collection[MemberPod],
    seen_to_succeed: Collection[MemberPod],
    workload: StoredWorkload | None,
) -> PlainGroup:
    """`members` are the Pods that were ungated, in any run."""
    reader = JobReader(POD_GROUPS, {"metadata": _as_a_job(group)})
    status = workload.status if workload else NO_STATUS
    gang = group.spec.scheduling_policy.gang
    least = gang.min_count if gang else 1
    gated = sorted(gated_pods, key=lambda gated_pod: gated_pod.member.order)
    waiting = [gated_pod for gated_pod in gated if not gated_pod.member.other_gates]
    started = [member for member in members if member.is_active]
    # The run and the PodSet of each Pod that has succeeded. No controller counts them, and they may be deleted.
    succeeded = {id: (entry.run, entry.name) for entry in status.succeeded_pods or () for id in entry.ids}
    seen = (*seen_to_succeed, *(member for member in members if member.phase == "Succeeded"))
    succeeded |= {success_id(member): (member.generation, member.pod_set) for member in seen}
    current = [member for member in started if member.generation == status.generation]
    done = Counter(name for run, name in succeeded.values() if run == status.generation)
    # A member that was ungated has been pinned, so only the Workload still knows what it asked for.
    written = orjson.loads(workload.spec_json)["podSets"] if workload and workload.spec_json else []
    stored = {part["name"]: part for part in written}

    needed, lacks = max(1, least - len(succeeded)), ""
    if len(waiting) < needed and not (workload and workload.admission and current):
        lacks = f"it has {len(waiting)} of the {needed} Pods that it needs{_held_by_others(gated)}"
    if workload and workload.admission:
        names = [assignment.pod_set for assignment in workload.admission.assignments]
        asked = {part["name"]: part for part in _pod_sets(waiting, needed, reader.faults)} | stored
        present = done + Counter(member.pod_set for member in (*current, *(gated_pod.member for gated_pod in waiting)))
        pod_sets = [_resized(asked[name], present[name]) for name in names if name in asked]
    else:
        # The Workload is not rewritten for each Pod that arrives.
        pod_sets = list(stored.values()) if lacks and stored else _pod_sets(waiting or gated, needed, reader.faults)
        done.clear()

    finished, admitted = find(status.conditions, Is.FINISHED), find(status.conditions, Is.ADMITTED)
    has_succeeded = (
        finished.reason == "Succeeded"
        if finished
        else (len(succeeded) >= least and not gated and all(member.has_ended for member in members))
    )
    may_run = is_true(status.conditions, Is.ADMITTED) and not is_true(status.conditions, Is.EVICTED) and not finished
    places = {part["name"]: _least(part) for part in pod_sets}
    newest = max((member.generation for member in members), default=0)
    return PlainGroup(
        **reader.job_fields(pod_sets),
        own_group=group.metadata.name,
        lacks=lacks,
        state=JobState.RELEASED if may_run or started else JobState.HELD,
        generation=status.generation if may_run else newest,
        started=parse_time(admitted.last_transition_time) if admitted and may_run else None,
        done=tuple(done[part["name"]] for part in pod_sets),
        outcome=JobOutcome(True, "its members have succeeded") if has_succeeded else None,
        gated_members=tuple(gated_pod.member for gated_pod in gated),
        succeeded=len(succeeded),
        successes_to_store=_to_store(succeeded, least, status.generation, places),
    )


def joining(group: PlainGroup) -> list[MemberPod]:
    """A gated Pod is of no run, so it outlives an eviction. It joins the run that has a PodSet for it."""
    if group.started is None:
        return []
    names = {part.name for part in group.spec.pod_sets}
    return [
        replace(member, workload=group.workload, generation=group.generation)
        for member in group.gated_members
        if member.pod_set in names and not member.other_gates
    ]


def _held_by_others(gated: Sequence[GatedPod]) -> str:
    if not (held := [gated_pod.member for gated_pod in gated if gated_pod.member.other_gates]):
        return ""
    more = f" and {len(held) - 1} more" if held[1:] else ""
    return f"; the scheduling gate {held[0].other_gates[0]} still holds Pod {held[0].key.name}{more}"


def _least(written: Json) -> int:
    return int(written.get("minCount") or written["count"])


def _as_a_job(group: PodGroup) -> Json:
    """The metadata of a job that asks for the same in annotations."""
    spec = group.spec
    policies = {
        labels.SCHEDULING_POLICY: "gang" if spec.scheduling_policy.gang else "basic",
        labels.DISRUPTION_MODE: spec.disruption_mode,
        labels.ON_MEMBER_FAILURE: spec.on_member_failure.value,
        labels.DEADLINE: spec.deadline,
        labels.RETRY_LIMIT: spec.retry_limit,
    }
    metadata = group.metadata.to_json()
    given = {key: str(value) for key, value in policies.items() if value is not None}
    return metadata | {"annotations": (metadata.get("annotations") or {}) | given}


def _pod_sets(waiting: Sequence[GatedPod], needed: int, faults: list[str]) -> list[Json]:
    """The start needs the oldest Pod of each shape, and then the oldest others up to `needed`. The rest may follow."""
    alike: dict[str, list[GatedPod]] = {}
    for gated_pod in waiting:
        alike.setdefault(gated_pod.member.pod_set, []).append(gated_pod)
    others = [a.member.pod_set for a in waiting if a is not alike[a.member.pod_set][0]]
    required = Counter([*alike, *others[: max(0, needed - len(alike))]])
    pod_sets = []
    for name, gated_pods in sorted(alike.items()):
        template = orjson.loads(gated_pods[0].template)
        template["metadata"]["labels"] = dict(frozenset.intersection(*(a.labels for a in gated_pods)))
        written = pod_set(name, template, len(gated_pods), f"Pod {gated_pods[0].member.key.name}", faults)
        pod_sets.append(_resized(written | {"minCount": min(required[name], written["count"])}, written["count"]))
    return pod_sets


def _resized(written: Json, present: int) -> Json:
    """The places that the start needed are kept for replacements. Others come and go with their Pods."""
    least = _least(written)
    resized = {field: value for field, value in written.items() if field != "minCount"}
    return resized | ({"count": present, "minCount": least} if present > least else {"count": least})
