"""Links users' own PodGroups to the gated Pods that name them. Either may come first."""

from collections.abc import Callable, Collection, Iterator

from muster.api import labels
from muster.api.pod_group import PodGroup
from muster.api.resources import POD_GROUPS
from muster.api.wire import Key
from muster.api.workload import MAX_GANG_SIZE
from muster.integrations.generic_job import workload_key
from muster.integrations.plain_pods import GatedPod, PlainGroup, read_plain_group, success_id
from muster.kube.writes import EventNote
from muster.parse.member_pods import MemberPod
from muster.parse.workloads import StoredWorkload

# No Workload has such a name. The key stands for the Pods of a group that may not exist.
_GATED_PREFIX = "podgroup/"


class PlainGroups:
    def __init__(self, touch: Callable[[Key], None]) -> None:
        self._touch = touch
        self._groups: dict[Key, PodGroup] = {}  # by Workload
        self._workload_of: dict[Key, Key] = {}  # by group
        self._gated_pods: dict[Key, dict[Key, GatedPod]] = {}  # by group
        self._group_of: dict[Key, Key] = {}  # by Pod
        self._told: dict[Key, tuple[str, EventNote]] = {}  # by Pod
        self._successes: dict[Key, dict[str, MemberPod]] = {}  # by Workload: a Pod may go before it is on record
        self.stale: set[Key] = set()  # the Workloads whose job must be read again

    def take_group(self, key: Key, group: PodGroup | None) -> Key | None:
        """Returns the group's Workload."""
        if before := self._workload_of.pop(key, None):
            del self._groups[before]
            self.stale.discard(before)
        workload = workload_key(POD_GROUPS.kind, key, group.metadata.uid or "") if group else None
        if group and workload:
            self._workload_of[key], self._groups[workload] = workload, group
        if before and before != workload:
            self._successes.pop(before, None)
        self._changed(key)
        return workload

    def take_pod(self, key: Key, gated_pod: GatedPod | None) -> None:
        if before := self._group_of.pop(key, None):
            del self._gated_pods[before][key]
            if not self._gated_pods[before]:
                del self._gated_pods[before]
            self._changed(before)
        if gated_pod and gated_pod.member.is_active:
            self._group_of[key] = gated_pod.group
            self._gated_pods.setdefault(gated_pod.group, {})[key] = gated_pod
            self._changed(gated_pod.group)
        else:
            self._told.pop(key, None)

    def workload_of(self, group: Key) -> Key | None:
        return self._workload_of.get(group)

    def take_member(self, member: MemberPod) -> None:
        if member.phase == "Succeeded" and member.workload in self._groups:
            seen = self._successes.setdefault(member.workload, {})
            if len(seen) < MAX_GANG_SIZE:  # a standby never takes them out
                seen[success_id(member)] = member
        self.outdate(member.workload)

    def outdate(self, workload: Key) -> None:
        """The Workload, or one of its members, has changed."""
        if group := self._groups.get(workload):
            self._changed(Key(workload.namespace, group.metadata.name))

    def _changed(self, group: Key) -> None:
        if workload := self._workload_of.get(group):
            self.stale.add(workload)
            self._touch(workload)
        if group in self._gated_pods:
            self._touch(Key(group.namespace, _GATED_PREFIX + group.name))

    def job(self, key: Key, members: Collection[MemberPod], workload: StoredWorkload | None) -> PlainGroup:
        self.stale.discard(key)
        group = self._groups[key]
        gated_pods = self._gated_pods.get(Key(key.namespace, group.metadata.name), {})
        seen = self._successes.pop(key, {})
        job = read_plain_group(group, gated_pods.values(), members, seen.values(), workload)
        if seen and not (workload and workload.status.succeeded_pods == job.successes_to_store):
            self._successes[key] = {id: seen[id] for entry in job.successes_to_store for id in entry.ids if id in seen}
        return job

    def gated_keys(self) -> list[Key]:
        return [Key(group.namespace, _GATED_PREFIX + group.name) for group in self._gated_pods]

    def unexplained(self, gated_key: Key, job_of: Callable[[Key], object]) -> Iterator[tuple[MemberPod, EventNote]]:
        """The Pods that no Workload speaks for, each once per reason."""
        if not gated_key.name.startswith(_GATED_PREFIX):
            return
        group = Key(gated_key.namespace, gated_key.name.removeprefix(_GATED_PREFIX))
        job = job_of(workload) if (workload := self._workload_of.get(group)) else None
        for key, gated_pod in self._gated_pods.get(group, {}).items():
            note = _why_left_out(gated_pod, job if isinstance(job, PlainGroup) else None)
            if note and self._told.get(key) != (gated_pod.member.uid, note):
                self._told[key] = gated_pod.member.uid, note
                yield gated_pod.member, note


def _why_left_out(gated_pod: GatedPod, job: PlainGroup | None) -> EventNote | None:
    name = gated_pod.group.name
    if not job:
        return EventNote("PodGroupMissing", f"It is held until the PodGroup {name} exists", warning=True)
    if not job.is_queued:
        message = f"It is held until the PodGroup {name} has the label {labels.QUEUE_NAME}"
        return EventNote("PodGroupNotQueued", message, warning=True)
    if job.outcome:
        return EventNote("PodGroupEnded", f"It is held, because the PodGroup {name} has ended", warning=True)
    if job.started is not None and all(part.name != gated_pod.member.pod_set for part in job.spec.pod_sets):
        message = f"It is held until the next run of the PodGroup {name}: this one has no member of its shape"
        return EventNote("ShapeNotAdmitted", message, warning=True)
    return None
