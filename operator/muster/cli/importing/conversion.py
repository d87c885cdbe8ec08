"""Converts a set of manifests. Each object is carried over, or has a note that says why not."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from muster.api.resources import CLUSTER_QUEUES
from muster.api.wire import BadInputError, Json
from muster.cli.importing.jobs import convert_job, convert_labels, queue_named
from muster.cli.importing.objects import ImportedObject, ImportNote, ImportResult
from muster.cli.importing.queues import Known, convert_kueue_kind
from muster.integrations.kueue_labels import KUEUE
from muster.parse.manifests import Manifest


@dataclass(slots=True)
class Conversion:
    objects: list[Json] = field(default_factory=list)
    notes: list[ImportNote] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return all(note.result is ImportResult.CHECK for note in self.notes)


def convert(manifests: Sequence[Manifest], *, hold: bool = False) -> Conversion:
    known = {(found.kind, found.key.name): found.obj for found in reversed(manifests) if found.group == KUEUE}
    conversion, seen = Conversion(), dict[tuple[str, ...], Json]()
    for manifest in manifests:
        try:
            draft = ImportedObject(manifest)
            objects = [obj for obj in _convert(draft, known) if _is_new(obj, seen)]
        except BadInputError as error:
            conversion.notes.append(ImportNote(ImportResult.LEFT_OUT, str(manifest), str(error)))
            continue
        conversion.objects += objects
        conversion.notes += draft.notes
    for obj in conversion.objects if hold else ():
        is_queue = (obj["apiVersion"], obj["kind"]) == (CLUSTER_QUEUES.api_version, CLUSTER_QUEUES.kind)
        if is_queue and obj.setdefault("spec", {}).get("stopPolicy", "None") == "None":
            obj["spec"]["stopPolicy"] = "Hold"
    return conversion


def _convert(draft: ImportedObject, known: Known) -> list[Json]:
    if draft.manifest.group == KUEUE:
        convert_labels(draft)
        return convert_kueue_kind(draft, known)
    if queue_named(draft.obj) is not None:
        return convert_job(draft)
    if KUEUE in str(draft.obj):
        draft.check(f"it mentions {KUEUE}, and is copied as it is")
    return [draft.obj]


def _is_new(obj: Json, seen: dict[tuple[str, ...], Json]) -> bool:
    metadata = obj["metadata"]
    if "name" not in metadata:
        return True
    first = seen.setdefault((obj["apiVersion"], obj["kind"], metadata.get("namespace", ""), metadata["name"]), obj)
    if first != obj:
        raise BadInputError(f"an earlier object gives the {obj['kind']} {metadata['name']} differently")
    return first is obj
