"""The interface of a kind that keeps Pods running and cannot be suspended. The webhook labels its Pod templates."""

from typing import ClassVar

from msgspec import Struct

from muster.api import labels
from muster.api.resources import Resource
from muster.api.wire import Json, Key, key_of
from muster.integrations.generic_job import GenericJob
from muster.integrations.metadata import JOB_LABELS
from muster.integrations.paths import Path, at
from muster.integrations.plain_pods import GroupPods, PlainGroup
from muster.integrations.queued_pods import QueuedPod
from muster.parse.volumes import Volumes


class PodOwner(Struct, frozen=True, kw_only=True):
    """What is kept of an object of such a kind."""

    resource: Resource
    key: Key
    uid: str
    queue: str  # that its new Pods name
    settings: Json  # its labels and annotations as a job

    def job(self, pods: GroupPods, others: list[QueuedPod], volumes: Volumes) -> PlainGroup | None:
        """One of its gangs. `others` are its Pods that are in another queue, or in none."""
        return None


class ServingKind:
    resource: ClassVar[Resource]
    templates: ClassVar[tuple[Path, ...]]  # the first is always there
    copied_labels: ClassVar[tuple[str, ...]] = (labels.QUEUE_NAME,)  # from its own metadata to that of its templates

    def read(self, obj: Json) -> PodOwner:
        raise NotImplementedError

    def declared(self, obj: Json) -> GenericJob:
        """One of its Workloads, as far as the manifest tells. That is enough to validate it."""
        raise NotImplementedError

    def owner_fields(self, obj: Json) -> Json:
        """A label counts in the template too, where tools that know only Pods put it."""
        metadata, of_pods = obj["metadata"], at(obj, (*self.templates[0], "metadata", "labels")) or {}
        own = {
            field: {key: value for key, value in (metadata.get(field) or {}).items() if key.startswith(labels.PREFIX)}
            for field in ("labels", "annotations")
        }
        own["labels"] = {key: of_pods[key] for key in JOB_LABELS if key in of_pods} | own["labels"]
        queue = of_pods.get(labels.QUEUE_NAME, "")
        return {"resource": self.resource, "key": key_of(obj), "uid": metadata["uid"], "queue": queue, "settings": own}

    def is_queued(self, obj: Json) -> bool:
        return any(at(obj, (*path, "metadata", "labels", labels.QUEUE_NAME)) is not None for path in self.templates)

    def stray_queue_key(self, obj: Json) -> str:
        """The field by which it asks for a queue in vain, as when it was made without the webhook."""
        is_stray = labels.QUEUE_NAME in (obj["metadata"].get("labels") or ()) and not self.is_queued(obj)
        return f"metadata.labels[{labels.QUEUE_NAME}]" if is_stray else ""

    def label_templates(self, obj: Json, old: Json | None) -> None:
        """The same labels give the same templates, so applying a manifest again starts no rollout."""
        now, before = (at(each, ("metadata", "labels")) or {} for each in (obj, old))
        for template in filter(None, (at(obj, path) for path in self.templates)):
            metadata = template["metadata"] = template.get("metadata") or {}
            own = metadata["labels"] = metadata.get("labels") or {}
            for key in self.copied_labels:
                if key in now:
                    own[key] = now[key]
                elif key in before and own.get(key) == before[key]:
                    del own[key]
