"""Reads Kubernetes manifests as people keep them: YAML or JSON, several documents, Lists and kubectl's output."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from muster.api.model import Object
from muster.api.resources import Resource
from muster.api.wire import BadInputError, Json, Key
from muster.parse.text_files import read_text, source_name
from muster.parse.yaml_files import parse_documents

SUFFIXES = (".yaml", ".yml", ".json")

Kind = TypeVar("Kind", bound=Object)


@dataclass(frozen=True, slots=True)
class Manifest:
    """One object, and where it was written. It has an apiVersion, a kind and metadata."""

    source: str
    obj: Json

    @property
    def kind(self) -> str:
        return str(self.obj["kind"])

    @property
    def group(self) -> str:
        return str(self.obj["apiVersion"]).rpartition("/")[0]

    @property
    def key(self) -> Key:
        metadata = self.obj["metadata"]
        return Key(metadata.get("namespace") or "", metadata.get("name") or metadata["generateName"])

    def is_a(self, resource: Resource) -> bool:
        return (self.group, self.kind) == (resource.group, resource.kind)

    def __str__(self) -> str:
        return f"{self.source}: {self.kind} {self.key}"

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the file and the object to a BadInputError."""
        try:
            yield
        except BadInputError as error:
            raise BadInputError(f"{self}: {error}") from None

    def parse(self, model: type[Kind]) -> Kind:
        """As kubectl does, refuses a field of the spec that the kind does not have. The status is left out."""
        written = {field: value for field, value in self.obj.items() if field != "status"}
        with self.blamed():
            try:
                parsed = model.model_validate(written)
            except ValidationError as error:
                first = error.errors()[0]
                field = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
                raise BadInputError(f"{field[1:]}: {first['msg'].removeprefix('Value error, ')}") from None
            _refuse_unknown_fields(written | {"metadata": {}}, parsed, "")
        return parsed


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    """A path is a file, a folder of files, or `-` for standard input."""
    files = (file for path in paths for file in _files(path))
    return [found for file in files for found in parse_manifests(read_text(file), source_name(file))]


def parse_manifests(text: str, source: str) -> list[Manifest]:
    documents = parse_documents(text, source)
    return [found for line, document in documents for found in _objects(document, f"{source}:{line}")]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted(file for file in path.glob("*") if file.suffix.lower() in SUFFIXES and file.is_file()):
        return files
    raise BadInputError(f"{path}: the folder has no file that ends in {', '.join(SUFFIXES)}")


def _objects(document: object, source: str) -> Iterator[Manifest]:
    if not isinstance(document, dict):
        raise BadInputError(f"{source}: expected a Kubernetes object, with apiVersion, kind and metadata")
    for field in ("apiVersion", "kind"):
        if not isinstance(document.get(field), str):
            raise BadInputError(f"{source}: {field}: it is missing, or not text")
    kind, metadata = document["kind"], document.get("metadata")
    if kind.endswith("List") and isinstance(items := document.get("items", []), list):
        # The API server leaves these out of the items of a typed list.
        implied = {"apiVersion": document["apiVersion"], "kind": kind.removesuffix("List")} if kind != "List" else {}
        for index, item in enumerate(items):
            yield from _objects(implied | item if isinstance(item, dict) else item, f"{source} items[{index}]")
    elif isinstance(metadata, dict) and isinstance(metadata.get("name") or metadata.get("generateName"), str):
        _check_metadata(metadata, f"{source}: {kind}")
        yield Manifest(source, document)
    elif kind != "Kustomization":
        raise BadInputError(f"{source}: {kind}: metadata.name: it is missing, or not text")


def _check_metadata(metadata: Json, where: str) -> None:
    texts = {"namespace": metadata.get("namespace", "")}
    for field in ("labels", "annotations"):
        if not isinstance(entries := metadata.get(field, {}), dict):
            raise BadInputError(f"{where}: metadata.{field}: expected keys with values")
        texts |= {f"{field}[{key}]": value for key, value in entries.items()}
    for field, value in texts.items():
        if not isinstance(value, str):
            raise BadInputError(f"{where}: metadata.{field}: it must be text: put it in quotes")


def _refuse_unknown_fields(written: object, parsed: object, path: str) -> None:
    if isinstance(written, list) and isinstance(parsed, tuple):
        for index, (item, model) in enumerate(zip(written, parsed, strict=False)):
            _refuse_unknown_fields(item, model, f"{path}[{index}]")
    elif isinstance(written, dict) and isinstance(parsed, BaseModel):
        names = {field.alias or name: name for name, field in type(parsed).model_fields.items()}
        for key, value in written.items():
            below = f"{path}.{key}" if path else key
            if key not in names:
                hint = "".join(f"; did you mean {name}?" for name in get_close_matches(key, names, n=1))
                raise BadInputError(f"{below}: there is no such field{hint}")
            _refuse_unknown_fields(value, getattr(parsed, names[key]), below)
