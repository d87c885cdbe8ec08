"""Reads jobs as their watch events arrive, and reads a parent again when one of its children changes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import orjson

from muster.api.resources import JOBS, Resource
from muster.api.wire import Json, Key
from muster.integrations.batch import pods_done
from muster.integrations.generic_job import GenericJob
from muster.integrations.kind import Children
from muster.integrations.reader import controller_of
from muster.integrations.registry import JOB_KINDS, is_managed, read_job

_WRAPPERS = {resource.kind: kind for resource, kind in JOB_KINDS.items() if kind.child}
_WITH_CHILD_JOBS = {resource.kind: kind for resource, kind in JOB_KINDS.items() if kind.child_role_label}
# Their JSON is kept, since a change to another object has them, or their wrapper, read again.
_KEPT = {each for kind in (*_WRAPPERS.values(), *_WITH_CHILD_JOBS.values()) for each in (kind.resource, kind.child)}

ReadJobs = Iterator[tuple[Resource, Key, GenericJob | None]]


class _ChildJob(NamedTuple):
    """It is suspended between runs, not deleted, so a later run lacks the Pods that are `done`."""

    parent: tuple[Resource, Key]
    parent_uid: str
    role: str
    done: int


class JobTracker:
    """Parents and children may be seen in any order."""

    def __init__(self) -> None:
        self._parents: dict[tuple[Resource, Key], bytes] = {}
        self._wrappers: dict[tuple[Resource, Key], tuple[Resource, Key]] = {}  # by the child that each is read with
        self._children: dict[Key, _ChildJob] = {}
        self._done: dict[str, Counter[str]] = {}  # by the parent's UID, and by role

    def take(self, resource: Resource, key: Key, obj: Json | None) -> ReadJobs:
        """Yields each job that this bears on, as it is now. None is for one that is gone, or is not Muster's."""
        if resource in _KEPT:
            self._parents.pop((resource, key), None)
            before, wrapper = self._wrappers.pop((resource, key), None), _wrapper_of(resource, key, obj)
            if wrapper:
                self._wrappers[resource, key] = wrapper
            if obj and (wrapper or is_managed(obj)):
                trimmed = obj | {"metadata": obj["metadata"] | {"managedFields": None}}
                self._parents[resource, key] = orjson.dumps(trimmed)
            if before and before != wrapper:
                yield from self._read_parent(*before)
            yield from self._read_parent(resource, key)
            return
        yield resource, key, read_job(resource, obj) if obj else None
        if resource is JOBS:
            for parent in self._take_child(key, _read_child(key, obj) if obj else None):
                yield from self._read_parent(*parent)

    def _take_child(self, key: Key, child: _ChildJob | None) -> set[tuple[Resource, Key]]:
        """Returns the parents whose counts have changed."""
        if child == (before := self._children.get(key)):
            return set()
        if before:
            del self._children[key]
            self._done[before.parent_uid] -= Counter({before.role: before.done})
            if not self._done[before.parent_uid]:
                del self._done[before.parent_uid]
        if child:
            self._children[key] = child
            self._done.setdefault(child.parent_uid, Counter())[child.role] += child.done
        return {each.parent for each in (before, child) if each}

    def _read_parent(self, resource: Resource, key: Key) -> ReadJobs:
        """A job that wraps it is read again too."""
        if wrapper := self._wrappers.get((resource, key)):
            yield from self._read_parent(*wrapper)
        if not (obj := self._load(resource, key)):
            yield resource, key, None
            return
        kind = JOB_KINDS[resource]
        wrapped = self._load(kind.child, kind.child_key(key, obj)) if kind.child else None
        done: Mapping[str, int] = self._done.get((wrapped or obj)["metadata"]["uid"], {})
        yield resource, key, read_job(resource, obj, Children(wrapped, done))

    def _load(self, resource: Resource, key: Key) -> Json | None:
        obj: Json | None = orjson.loads(self._parents.get((resource, key), b"null"))
        return obj


def _wrapper_of(resource: Resource, key: Key, obj: Json | None) -> tuple[Resource, Key] | None:
    owner = controller_of(obj) if obj else {}
    kind = _WRAPPERS.get(owner.get("kind", ""))
    return (kind.resource, Key(key.namespace, owner["name"])) if kind and kind.child == resource else None


def _read_child(key: Key, job: Json) -> _ChildJob | None:
    parent, metadata = controller_of(job), job["metadata"]
    kind = _WITH_CHILD_JOBS.get(parent.get("kind", ""))
    if not kind or "deletionTimestamp" in metadata or not (done := pods_done(job)):
        return None
    role = (metadata.get("labels") or {}).get(kind.child_role_label, "")
    return _ChildJob((kind.resource, Key(key.namespace, parent["name"])), parent["uid"], role, done)
