"""The cluster as the history has shown it so far, and the few words needed to read its objects."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

# No controller sees a change at once. Muster may act on what others changed this long ago, but never on older facts.
LAG_SECONDS = 20
GPU = "nvidia.com/gpu"
GATE = "muster.dev/gang"


class Change(NamedTuple):
    version: int
    time: float
    kind: str
    is_deletion: bool
    object: dict


@dataclass
class Member:
    """A Pod that Muster has ungated, with what its Workload was granted at that moment."""

    workload: str  # its UID
    generation: int
    queue: str
    flavors: dict
    topology: str | None


class World:
    def __init__(self):
        self.now = 0.0
        self.objects = defaultdict(dict)  # by kind and UID
        self.members = {}  # by the Pod's UID
        self.succeeded = defaultdict(set)  # Pods, by the name of their Workload and the UID of their owner
        self.notes = defaultdict(dict)  # what a rule wants to remember
        self._past = defaultdict(lambda: defaultdict(list))  # by kind and name: [state or None, when it ended]

    @classmethod
    def after(cls, changes):
        world = cls()
        for change in sorted(changes, key=lambda change: change.version):
            world.take(change)
        return world

    def take(self, change):
        """Returns the object as it was before."""
        obj, self.now = change.object, max(self.now, change.time)
        before = self.objects[change.kind].pop(uid(obj), None)
        if not change.is_deletion:
            self.objects[change.kind][uid(obj)] = obj
        past = self._past[change.kind][name(obj)]
        if not past:
            past.append([None, None])
        past[-1][1] = self.now
        past.append([None if change.is_deletion else obj, math.inf])
        if change.kind == "Pod":
            self._note_pod(before, obj)
        return before

    def all(self, kind):
        return self.objects[kind].values()

    def named(self, kind, full_name):
        past = self._past[kind].get(full_name)
        return past[-1][0] if past else None

    def ever(self, kind, full_name):
        return [state for state, _ in self._past[kind].get(full_name, ()) if state]

    def lately(self, kind, full_name):
        """Each state that Muster may still believe in. None stands for its absence."""
        past = self._past[kind].get(full_name, [[None, math.inf]])
        return [state for state, until in past if until >= self.now - LAG_SECONDS]

    def went_lately(self, kind, full_name):
        since_creation = self._past[kind][full_name][1:]
        return any(state is None and until >= self.now - LAG_SECONDS for state, until in since_creation)

    def all_lately(self, kind):
        return [state for full_name in self._past[kind] for state in self.lately(kind, full_name) if state]

    def workload_of(self, pod):
        """The newest state of the Workload that the Pod names, if that exists or only just went."""
        states = self.lately("Workload", f"{namespace(pod)}/{annotation(pod, 'workload')}")
        return next((s for s in reversed(states) if s and owner(pod) in (None, owner(s))), None)

    def running_members(self):
        return [(pod, self.members[uid(pod)]) for pod in self.all("Pod") if uid(pod) in self.members and is_live(pod)]

    def _note_pod(self, before, pod):
        if pod["status"].get("phase") == "Succeeded":
            self.succeeded[annotation(pod, "workload"), owner(pod)].add(uid(pod))
        if is_ungating(before, pod) and (workload := self.workload_of(pod)) and (granted := admission(workload)):
            part = label(pod, "podset")
            flavors = next((a.get("flavors", {}) for a in granted["podSetAssignments"] if a["name"] == part), {})
            topology = annotation(pod, "podset-required-topology")
            self.members[uid(pod)] = Member(uid(workload), generation(pod), granted["clusterQueue"], flavors, topology)


def uid(obj):
    return obj["metadata"]["uid"]


def namespace(obj):
    return obj["metadata"].get("namespace", "")


def name(obj):
    return f"{namespace(obj)}/{obj['metadata']['name']}".lstrip("/")


def owner(obj):
    return next((reference["uid"] for reference in obj["metadata"].get("ownerReferences", ())), None)


def label(obj, key):
    return obj["metadata"].get("labels", {}).get(f"muster.dev/{key}")


def annotation(obj, key):
    return obj["metadata"].get("annotations", {}).get(f"muster.dev/{key}")


def status(obj):
    return (obj or {}).get("status", {})


def condition(obj, type, holds="True"):
    return next((c for c in status(obj).get("conditions", ()) if (c["type"], c["status"]) == (type, holds)), None)


def admission(workload):
    return status(workload).get("admission")


def generation(pod):
    return int(label(pod, "generation") or 0)


def is_gated(pod):
    return any(gate["name"] == GATE for gate in pod["spec"].get("schedulingGates", ()))


def is_ungating(before, pod):
    return bool(before) and is_gated(before) and not is_gated(pod)


def has_ended(pod):
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_live(pod):
    """Whether it runs or yet may. One that is terminating on a node still does."""
    is_stillborn = "deletionTimestamp" in pod["metadata"] and "nodeName" not in pod["spec"]
    return not is_gated(pod) and not has_ended(pod) and not is_stillborn


def job_is_over(job):
    return any(condition(job, type) for type in ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"))


def asks(pod_spec):
    """What one Pod needs. The soak's claim templates end in their number of devices."""
    needs = Counter()
    for container in pod_spec["containers"]:
        needs[GPU] += int(container.get("resources", {}).get("limits", {}).get(GPU, 0))
    for claim in pod_spec.get("resourceClaims", ()):
        needs["gpu.nvidia.com"] += int(claim["resourceClaimTemplateName"].rpartition("-")[2])
    return +needs
