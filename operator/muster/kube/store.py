"""Remembers which version of each object of one kind has been delivered, and delivers only what is newer.

Objects arrive in lists, in watch events and in the replies to our own writes. All carry a resourceVersion from one
rising sequence, and that alone decides. The store keeps versions, never objects. feed.py fills it.
"""

import logging
from collections.abc import Callable, Container

from muster.api.resources import Resource
from muster.api.wire import Json, Key

log = logging.getLogger(__name__)

OnChange = Callable[[Key, Json | None], None]  # None: the object is gone


class VersionStore:
    def __init__(self, resource: Resource, on_change: OnChange) -> None:
        self.position = 0  # every change up to this version is accounted for, deletions too
        self.tombstones: dict[Key, int] = {}  # deletions after `position`
        self.unconfirmed: dict[Key, int] = {}  # our own writes, until a watch with selectors reports them
        self._resource = resource
        self._on_change = on_change
        self._delivered: dict[Key, tuple[str, int]] = {}  # uid and resourceVersion

    def update(self, key: Key, obj: Json, version: int) -> bool:
        """Whether it was delivered. An object that replaces another of its name comes after that one's deletion."""
        last = self._delivered.get(key)
        if (last and last[1] >= version) or (self.tombstones and self.tombstones.get(key, 0) >= version):
            return False
        uid = obj["metadata"]["uid"]
        self._delivered[key] = (uid, version)
        if last and last[0] != uid:
            self._deliver(key, None)
        self._deliver(key, obj)
        return True

    def remove(self, key: Key, version: int) -> None:
        """The object did not exist at `version`. One that was delivered at a later version stays."""
        if version > self.position:
            self.tombstones[key] = max(version, self.tombstones.get(key, 0))
        last = self._delivered.get(key)
        if last and last[1] <= version:
            del self._delivered[key]
            self._deliver(key, None)

    def remove_unconfirmed(self) -> None:
        """The watch passed these writes without reporting them, so it will never report their deletion either."""
        for key, version in [entry for entry in self.unconfirmed.items() if entry[1] <= self.position]:
            del self.unconfirmed[key]
            self.remove(key, version)

    def finish_list(self, version: int, listed: Container[Key]) -> list[Key]:
        """Returns the keys that the list lacks, for the caller to `remove`."""
        self.position = version
        self.tombstones = {key: deleted for key, deleted in self.tombstones.items() if deleted > version}
        self.unconfirmed = {key: written for key, written in self.unconfirmed.items() if written > version}
        return [key for key in self._delivered if key not in listed]

    def clear(self) -> None:
        for key in list(self._delivered):
            del self._delivered[key]
            self._deliver(key, None)

    def newest_version(self) -> int:
        return max([self.position, *self.tombstones.values(), *(version for _, version in self._delivered.values())])

    def forget_versions(self) -> None:
        log.warning("The cluster's history went back; reading all again", extra={"resource": str(self._resource)})
        self._delivered = {key: (uid, 0) for key, (uid, _) in self._delivered.items()}
        self.tombstones.clear()
        self.unconfirmed.clear()
        self.position = 0

    def _deliver(self, key: Key, obj: Json | None) -> None:
        try:
            self._on_change(key, obj)
        except Exception:
            log.exception("Cannot take in a change", extra={"resource": str(self._resource), "key": str(key)})
