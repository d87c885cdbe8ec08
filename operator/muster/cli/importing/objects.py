"""One of Kueue's objects while it is being converted, with notes on what was dropped or must be checked."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from enum import StrEnum

from muster.api.wire import BadInputError, Json
from muster.parse.manifests import Manifest

# What a cluster adds. Copied labels of Argo CD or Helm would have them prune the new object, or refuse to adopt it.
_WRITTEN = ("name", "generateName", "namespace", "labels", "annotations")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_OWNERSHIP = (
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "meta.helm.sh/",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
)


class ImportResult(StrEnum):
    LEFT_OUT = "left out"
    DROPPED = "dropped"
    CHECK = "check"


@dataclass(frozen=True, slots=True)
class ImportNote:
    result: ImportResult
    subject: str
    words: str

    def __str__(self) -> str:
        return f"{self.result}: {self.subject}: {self.words}"


class ImportedObject:
    """Raise BadInputError while converting one to leave the whole object out."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.notes: list[ImportNote] = []
        self.was_stored = "uid" in manifest.obj["metadata"]
        self.obj = deepcopy(manifest.obj)
        self.obj.pop("status", None)
        metadata = {field: value for field, value in self.obj["metadata"].items() if field in _WRITTEN}
        foreign = (_LAST_APPLIED, *(_OWNERSHIP if self.was_stored else ()))
        for field in ("labels", "annotations"):
            metadata[field] = {k: v for k, v in metadata.get(field, {}).items() if not k.startswith(foreign)}
        self.obj["metadata"] = {field: value for field, value in metadata.items() if value}

    def dropped(self, field: str, why: str) -> None:
        self.notes.append(ImportNote(ImportResult.DROPPED, str(self.manifest), f"{field}: {why}"))

    def check(self, words: str) -> None:
        self.notes.append(ImportNote(ImportResult.CHECK, str(self.manifest), words))


def block(obj: Json, path: str) -> Json:
    """The map at a dotted path. If it is absent, an empty one that is not attached."""
    for step in path.split("."):
        obj = obj.get(step, {})
        if not isinstance(obj, dict):
            raise BadInputError(f"{path}: expected keys with values")
    return obj


def blocks(value: object, path: str = "") -> Iterator[tuple[str, Json]]:
    """Every map at any depth, with its path. Each may be changed before the walk goes into it."""
    if isinstance(value, dict):
        yield path, value
        for key, below in list(value.items()):
            yield from blocks(below, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, below in enumerate(value):
            yield from blocks(below, f"{path}[{index}]")
