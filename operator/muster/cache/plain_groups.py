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
_LOBBY = "podgroup/"


class PlainGroups:
    def __init__(self, touch: Callable[[Key], None]) -> None:
        self._touch = touch
        self._groups: dict[Key, PodGroup] = {}  # by Workload
        self._workload_of: dict[Key, Key] = {}  # by group
        self._applicants: dict[Key, dict[Key, GatedPod]] = {}  # by group
        self._group_of: dict[Key, Key] = {}  # by Pod
        self._told: dict[Key, tuple[str, EventNote]] = {}  # by Pod
        self._successes: dict[Key, dict[str, MemberPod]] = {}  # by Workload: a Pod may go before it is on record
        self.stale: set[Key] = set()  # the Workloads whose owner must be read again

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

    def take_pod(self, key: Key, applicant: GatedPod | None) -> None:
        if before := self._group_of.pop(key, None):
            del self._applicants[before][key]
            if not self._applicants[before]:
                del self._applicants[before]
            self._changed(before)
        if applicant and applicant.member.is_active:
            self._group_of[key] = applicant.group
            self._applicants.setdefault(applicant.group, {})[key] = applicant
            self._changed(applicant.group)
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
        if group in self._applicants:
            self._touch(Key(group.namespace, _LOBBY + group.name))

    def owner(self, key: Key, members: Collection[MemberPod], workload: StoredWorkload | None) -> PlainGroup:
        self.stale.discard(key)
        group = self._groups[key]
        applicants = self._applicants.get(Key(key.namespace, group.metadata.name), {})
        seen = self._successes.pop(key, {})
        owner = read_plain_group(group, applicants.values(), members, seen.values(), workload)
        if seen and not (workload and workload.status.succeeded_pods == owner.successes_to_store):
            self._successes[key] = {
                id: seen[id] for entry in owner.successes_to_store for id in entry.ids if id in seen
            }
        return owner

    def lobbies(self) -> list[Key]:
        return [Key(group.namespace, _LOBBY + group.name) for group in self._applicants]

    def unexplained(self, lobby: Key, owner_of: Callable[[Key], object]) -> Iterator[tuple[MemberPod, EventNote]]:
        """The Pods that no Workload speaks for, each once per reason."""
        if not lobby.name.startswith(_LOBBY):
            return
        group = Key(lobby.namespace, lobby.name.removeprefix(_LOBBY))
        owner = owner_of(workload) if (workload := self._workload_of.get(group)) else None
        for key, applicant in self._applicants.get(group, {}).items():
            note = _why_left_out(applicant, owner if isinstance(owner, PlainGroup) else None)
            if note and self._told.get(key) != (applicant.member.uid, note):
                self._told[key] = applicant.member.uid, note
                yield applicant.member, note


def _why_left_out(applicant: GatedPod, owner: PlainGroup | None) -> EventNote | None:
    name = applicant.group.name
    if not owner:
        return EventNote("PodGroupMissing", f"It is held until the PodGroup {name} exists", warning=True)
    if not owner.is_queued:
        message = f"It is held until the PodGroup {name} has the label {labels.QUEUE_NAME}"
        return EventNote("PodGroupNotQueued", message, warning=True)
    if owner.outcome:
        return EventNote("PodGroupEnded", f"It is held, because the PodGroup {name} has ended", warning=True)
    if owner.started is not None and all(part.name != applicant.member.pod_set for part in owner.spec.pod_sets):
        message = f"It is held until the next run of the PodGroup {name}: this one has no member of its shape"
        return EventNote("ShapeNotAdmitted", message, warning=True)
    return None
