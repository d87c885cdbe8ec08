"""Reads jobs as they change. Some need their children too: a TrainJob its JobSet, and a JobSet its Jobs."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from muster.api.resources import JOB_SETS, JOBS, TRAIN_JOBS, Resource
from muster.api.wire import Json, Key
from muster.integrations.batch import pods_done
from muster.integrations.generic_job import GenericJob
from muster.integrations.jobset import ROLE_LABEL, read_job_set
from muster.integrations.reader import controller_of, is_managed
from muster.integrations.registry import READERS
from muster.integrations.trainjob import read_train_job


class _Child(NamedTuple):
    """A Job of a JobSet. It is suspended, not deleted, so a later run lacks the Pods that are `done`."""

    parent: Key
    parent_uid: str
    role: str
    done: int


class JobTracker:
    """Parents and children may be seen in any order. A TrainJob and its JobSet have the same name."""

    def __init__(self) -> None:
        self._parents: dict[tuple[Resource, Key], bytes] = {}
        self._children: dict[Key, _Child] = {}
        self._done: dict[str, Counter[str]] = {}  # by the JobSet's UID, and by role

    def take(self, resource: Resource, key: Key, obj: Json | None) -> Iterator[tuple[Resource, Key, GenericJob | None]]:
        """Yields each job that this bears on, as it is now. None is for one that is gone, or is not Muster's."""
        if resource in (JOB_SETS, TRAIN_JOBS):
            self._parents.pop((resource, key), None)
            if obj and (is_managed(obj) or controller_of(obj).get("kind") == TRAIN_JOBS.kind):
                trimmed = obj | {"metadata": obj["metadata"] | {"managedFields": None}}
                self._parents[resource, key] = orjson.dumps(trimmed)
            yield from self._read_parents(resource, key)
            return
        yield resource, key, READERS[resource](obj) if obj else None
        if resource is JOBS:
            for parent in self._take_child(key, _read_child(key, obj) if obj else None):
                yield from self._read_parents(JOB_SETS, parent)

    def _take_child(self, key: Key, child: _Child | None) -> set[Key]:
        """Returns the JobSets whose counts have changed."""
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

    def _read_parents(self, changed: Resource, key: Key) -> Iterator[tuple[Resource, Key, GenericJob | None]]:
        """A TrainJob is read from its JobSet too, but no JobSet from its TrainJob."""
        job_set, train_job = (orjson.loads(self._parents.get((kind, key), b"null")) for kind in (JOB_SETS, TRAIN_JOBS))
        done = self._done.get(job_set["metadata"]["uid"]) if job_set else None
        if train_job or changed == TRAIN_JOBS:
            yield TRAIN_JOBS, key, read_train_job(train_job, job_set, done) if train_job else None
        if changed == JOB_SETS:
            yield JOB_SETS, key, read_job_set(job_set, done) if job_set else None


def _read_child(key: Key, job: Json) -> _Child | None:
    parent, metadata = controller_of(job), job["metadata"]
    if parent.get("kind") != JOB_SETS.kind or "deletionTimestamp" in metadata or not (done := pods_done(job)):
        return None
    role = (metadata.get("labels") or {}).get(ROLE_LABEL, "")
    return _Child(Key(key.namespace, parent["name"]), parent["uid"], role, done)
