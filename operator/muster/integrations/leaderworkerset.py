"""The LeaderWorkerSet: each replica is a gang of a leader and its workers.

With `startupPolicy: LeaderReady` or an exclusive topology, the workers are made only once the leader is ready or bound.
They are then planned from their template, and the leader does not wait for them.
"""

from muster.api import labels
from muster.api.resources import LEADER_WORKER_SETS
from muster.api.wire import Json
from muster.integrations.generic_job import GenericJob
from muster.integrations.metadata import pod_set
from muster.integrations.named_pods import Vacancy, claim_templates_of, read_gang, template_with_labels
from muster.integrations.paths import at
from muster.integrations.plain_pods import GroupPods, PlainGroup
from muster.integrations.queued_pods import LWS_GROUP, LWS_NAME, GatedPod, QueuedPod, template_of
from muster.integrations.reader import JobReader
from muster.integrations.serving import PodOwner, ServingKind
from muster.parse.volumes import Volumes

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_EXCLUSIVE, _SUBGROUP_EXCLUSIVE = _PREFIX + "exclusive-topology", _PREFIX + "subgroup-exclusive-topology"
_GROUP_KEY = _PREFIX + "group-key"
_TEMPLATES = ("spec", "leaderWorkerTemplate")
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_NO_SUBGROUPS = f"Muster cannot plan for it; put {labels.SLICE_TOPOLOGY} on the workers' template"


class LeaderWorkerSet(PodOwner, frozen=True, kw_only=True):
    replicas: int
    size: int
    has_late_workers: bool
    has_exclusive_subgroups: bool
    worker: Json
    claim_templates: dict[str, Json]

    def job(self, pods: GroupPods, others: list[QueuedPod], volumes: Volumes) -> PlainGroup | None:
        group = pods.group
        is_wanted = group.replica < self.replicas and (group.size, group.queue) == (self.size, self.queue)
        if not is_wanted and all(pod.is_terminating for pod in pods.pods):
            return None
        settings = self.settings | {"labels": self.settings["labels"] | {labels.QUEUE_NAME: group.queue}}
        reader = pods.reader(LEADER_WORKER_SETS, self.key, self.uid, settings)
        if self.has_exclusive_subgroups:
            reader.annotations.refuse(_SUBGROUP_EXCLUSIVE, _NO_SUBGROUPS)
        gated, name = {each.member.key.name: each for each in pods.gated}, f"{self.key.name}-{group.replica}"
        workers = [f"{name}-{number}" for number in range(1, group.size)]
        real = next((template_with_labels(gated[worker]) for worker in workers if worker in gated), None)
        foreseen = real or (self._worker_beside(gated[name]) if name in gated else None)
        vacancies = [
            Vacancy(name, "leader", gated.get(name)),
            *(Vacancy(worker, "worker", gated.get(worker), foreseen, self.has_late_workers) for worker in workers),
        ]
        taken = {member.key.name for member in pods.members if member.is_active}
        return read_gang(reader, pods, [v for v in vacancies if v.pod not in taken], self.claim_templates, volumes)

    def _worker_beside(self, leader: GatedPod) -> Json:
        """The workers' template, with what the API server and LeaderWorkerSet's webhook have added to the leader."""
        real, template = template_with_labels(leader), template_of(self.worker)
        spec, of_leader = template["spec"], real["metadata"]["labels"]
        template["metadata"]["labels"] = (at(self.worker, ("metadata", "labels")) or {}) | {
            key: of_leader[key] for key in (LWS_NAME, LWS_GROUP, _GROUP_KEY) if key in of_leader
        }
        limits = {name for each in spec["containers"] for name in at(each, ("resources", "limits")) or ()}
        added = [toleration for toleration in real["spec"].get("tolerations", ()) if toleration.get("key") in limits]
        spec["tolerations"] = [*(spec.get("tolerations") or ()), *added]
        for kind in ("podAffinity", "podAntiAffinity"):
            if terms := [term for term in at(real, ("spec", "affinity", kind, _REQUIRED)) or () if _is_exclusive(term)]:
                own = at(spec, ("affinity", kind)) or {}
                rules = own | {_REQUIRED: [*(own.get(_REQUIRED) or ()), *terms]}
                spec["affinity"] = (spec.get("affinity") or {}) | {kind: rules}
        return template


def _is_exclusive(term: Json) -> bool:
    return bool(at(term, ("labelSelector", "matchExpressions", 0, "key")) == _GROUP_KEY)


class LeaderWorkerSetKind(ServingKind):
    resource = LEADER_WORKER_SETS
    templates = ((*_TEMPLATES, "workerTemplate"), (*_TEMPLATES, "leaderTemplate"))

    def read(self, obj: Json) -> LeaderWorkerSet:
        spec, group, annotations = obj["spec"], at(obj, _TEMPLATES), obj["metadata"].get("annotations") or {}
        return LeaderWorkerSet(
            **self.owner_fields(obj),
            replicas=spec.get("replicas", 1),
            size=group.get("size", 1),
            has_late_workers=spec.get("startupPolicy") == "LeaderReady" or _EXCLUSIVE in annotations,
            has_exclusive_subgroups=_SUBGROUP_EXCLUSIVE in annotations,
            worker=group["workerTemplate"],
            claim_templates=claim_templates_of(group),
        )

    def declared(self, obj: Json) -> GenericJob:
        own, group, field = self.read(obj), at(obj, _TEMPLATES), ".".join(_TEMPLATES)
        reader = JobReader(LEADER_WORKER_SETS, {"metadata": obj["metadata"] | own.settings})
        if own.has_exclusive_subgroups:
            reader.annotations.refuse(_SUBGROUP_EXCLUSIVE, _NO_SUBGROUPS)
        leader = "leaderTemplate" if group.get("leaderTemplate") else "workerTemplate"
        if at(group, (leader, "metadata", "labels", labels.QUEUE_NAME)) != own.queue:
            reader.faults.append(f"{field}: its templates name different queues; put the label in metadata.labels")
        roles = [("leader", leader, 1), ("worker", "workerTemplate", own.size - 1)]
        pod_sets = [pod_set(name, group[path], count, f"{field}.{path}", reader.faults) for name, path, count in roles]
        return GenericJob(**reader.job_fields(pod_sets), done=(0, 0))
