"""The adapter for a user's own PodGroup. It has no template: its PodSets are the shapes of its Pods."""

from collections import Counter
from collections.abc import Collection, Sequence

import orjson
from msgspec.structs import replace

from muster.api import labels
from muster.api.conditions import find, is_true
from muster.api.duration import parse_time
from muster.api.pod_group import PodGroup
from muster.api.resources import POD_GROUPS, PODS
from muster.api.wire import Json
from muster.api.workload import Is, SucceededPods
from muster.integrations.generic_job import GenericJob, JobOutcome, JobState, Release
from muster.integrations.marks import pod_set
from muster.integrations.plain_pods import Applicant
from muster.integrations.plain_successes import Successes
from muster.integrations.reading import Reading
from muster.kube.writes import Write, delete
from muster.parse.member_pods import MemberPod
from muster.parse.workloads import NO_STATUS, StoredWorkload


class PlainGroup(GenericJob, frozen=True, gc=False, kw_only=True):
    """Nothing can be suspended or marked: gates hold the Pods, and only deletion stops one that was let go."""

    gated_members: tuple[MemberPod, ...]
    succeeded: int
    successes_to_store: tuple[SucceededPods, ...]

    def release(self, release: Release) -> Write | None:
        return None

    def disown(self) -> Write | None:
        return None

    def end(self, reason: str, message: str, now: float) -> Write | None:
        return next((delete(PODS, member.key, member.uid) for member in self.gated_members), None)


def read_plain_group(
    group: PodGroup,
    applicants: Collection[Applicant],
    members: Collection[MemberPod],
    seen_to_succeed: Collection[MemberPod],
    workload: StoredWorkload | None,
) -> PlainGroup:
    """`applicants` are the Pods that are still gated, and `members` those that were let go, in any run."""
    reading = Reading(POD_GROUPS, {"metadata": _as_a_job(group)})
    status = workload.status if workload else NO_STATUS
    gang = group.spec.scheduling_policy.gang
    least = gang.min_count if gang else 1
    gated = sorted(applicants, key=lambda applicant: applicant.member.order)
    waiting = [applicant for applicant in gated if not applicant.member.other_gates]
    started = [member for member in members if member.is_active]
    succeeded = Successes(
        status.succeeded_pods or (), (*seen_to_succeed, *(m for m in members if m.phase == "Succeeded"))
    )
    current = [member for member in started if member.generation == status.generation]
    done = succeeded.in_run(status.generation)
    stored = {part["name"]: part for part in _stored_pod_sets(workload)}

    needed, lacks = max(1, least - len(succeeded)), ""
    if len(waiting) < needed and not (workload and workload.admission and current):
        lacks = f"it has {len(waiting)} of the {needed} Pods that it needs{_held_by_others(gated)}"
    if workload and workload.admission:
        names = [assignment.pod_set for assignment in workload.admission.assignments]
        asked = {part["name"]: part for part in _pod_sets(waiting, needed, reading.faults)} | stored
        present = done + Counter(member.pod_set for member in (*current, *(applicant.member for applicant in waiting)))
        pod_sets = [_resized(asked[name], present[name]) for name in names if name in asked]
    else:
        # The Workload is not rewritten for each Pod that arrives.
        pod_sets = list(stored.values()) if lacks and stored else _pod_sets(waiting or gated, needed, reading.faults)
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
        **reading.owner_fields(pod_sets),
        own_group=group.metadata.name,
        lacks=lacks,
        state=JobState.RELEASED if may_run or started else JobState.HELD,
        generation=status.generation if may_run else newest,
        started=parse_time(admitted.last_transition_time) if admitted and may_run else None,
        done=tuple(done[part["name"]] for part in pod_sets),
        outcome=JobOutcome(True, "its members have succeeded") if has_succeeded else None,
        gated_members=tuple(applicant.member for applicant in gated),
        succeeded=len(succeeded),
        successes_to_store=succeeded.to_store(least, status.generation, places),
    )


def joining(owner: PlainGroup) -> list[MemberPod]:
    """A gated Pod is of no run, so it outlives an eviction. It joins the run that has a PodSet for it."""
    if owner.started is None:
        return []
    names = {part.name for part in owner.spec.pod_sets}
    return [
        replace(member, workload=owner.workload, generation=owner.generation)
        for member in owner.gated_members
        if member.pod_set in names and not member.other_gates
    ]


def _held_by_others(gated: Sequence[Applicant]) -> str:
    if not (held := [applicant.member for applicant in gated if applicant.member.other_gates]):
        return ""
    more = f" and {len(held) - 1} more" if held[1:] else ""
    return f"; the scheduling gate {held[0].other_gates[0]} still holds Pod {held[0].key.name}{more}"


def _least(written: Json) -> int:
    return int(written.get("minCount") or written["count"])


def _stored_pod_sets(workload: StoredWorkload | None) -> list[Json]:
    """A member that was let go has been pinned, so only the Workload still knows what it asked for."""
    return list(orjson.loads(workload.spec_json)["podSets"]) if workload and workload.spec_json else []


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


def _pod_sets(waiting: Sequence[Applicant], needed: int, faults: list[str]) -> list[Json]:
    """The start needs the oldest Pod of each shape, and then the oldest others up to `needed`. The rest may follow."""
    alike: dict[str, list[Applicant]] = {}
    for applicant in waiting:
        alike.setdefault(applicant.member.pod_set, []).append(applicant)
    others = [a.member.pod_set for a in waiting if a is not alike[a.member.pod_set][0]]
    required = Counter([*alike, *others[: max(0, needed - len(alike))]])
    pod_sets = []
    for name, applicants in sorted(alike.items()):
        template = orjson.loads(applicants[0].template)
        template["metadata"]["labels"] = dict(frozenset.intersection(*(a.labels for a in applicants)))
        written = pod_set(name, template, len(applicants), f"Pod {applicants[0].member.key.name}", faults)
        pod_sets.append(_resized(written | {"minCount": min(required[name], written["count"])}, written["count"]))
    return pod_sets


def _resized(written: Json, present: int) -> Json:
    """The places that the start needed are kept for replacements. Others come and go with their Pods."""
    least = _least(written)
    resized = {field: value for field, value in written.items() if field != "minCount"}
    return resized | ({"count": present, "minCount": least} if present > least else {"count": least})
