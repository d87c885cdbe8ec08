"""Describes writes to the API server as values, so that a reconciler can decide without any I/O."""

from dataclasses import dataclass
from enum import StrEnum

from muster.api.model import Model
from muster.api.resources import Resource
from muster.api.wire import Json, Key


class Verb(StrEnum):
    CREATE = "create"
    MERGE = "merge"
    STRATEGIC = "strategic"
    JSON = "json"
    REPLACE = "replace"  # of a whole object, or of a status
    DELETE = "delete"


@dataclass(frozen=True, slots=True)
class Write:
    """`then` is sent only after this one has succeeded."""

    verb: Verb
    resource: Resource
    key: Key
    body: Json
    status: bool = False
    then: "Write | None" = None


def replace_status(resource: Resource, key: Key, version: str, status: Model) -> Write:
    """Fails with a conflict unless the object is still at `version`."""
    return Write(Verb.REPLACE, resource, key, {"version": version, "status": status.to_json()}, status=True)


def delete(resource: Resource, key: Key, uid: str, grace_seconds: int | None = None) -> Write:
    return Write(Verb.DELETE, resource, key, {"uid": uid, "grace_seconds": grace_seconds})


@dataclass(frozen=True, slots=True)
class EventNote:
    """An Event."""

    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class Step:
    """Writes that go out together, and the Events to post once they have. A lazy step only explains."""

    writes: tuple[Write, ...]
    notes: tuple[EventNote, ...] = ()
    lazy: bool = False


def step(*writes: Write | None, lazy: bool = False) -> Step | None:
    wanted = tuple(write for write in writes if write)
    return Step(wanted, lazy=lazy) if wanted else None
