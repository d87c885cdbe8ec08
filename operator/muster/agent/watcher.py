"""Watches cgroups with inotify, to learn when one comes or goes, a setting is written or a counter rises."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from inotify_simple import INotify, flags

from muster.agent.cgroups import SETTINGS, Cgroups

log = logging.getLogger(__name__)


@dataclass(slots=True)
class CgroupChanges:
    tree_changed: bool = False
    overflowed: bool = False  # events were lost
    written: set[str] = field(default_factory=set)  # the cgroups with a changed setting
    counted: set[str] = field(default_factory=set)  # those with a changed memory.events


class CgroupWatcher:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._inotify: INotify | None = None
        with suppress(OSError):  # no inotify instance is left
            self._inotify = INotify(nonblocking=True)
        self.descriptor: int = self._inotify.fileno() if self._inotify else -1
        self.is_complete = self._inotify is not None  # if not, the caller must poll
        self._watches: dict[tuple[str, int], list[int]] = {}
        self._paths: dict[int, str] = {}

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()

    def follow(self, inodes: Mapping[str, int]) -> None:
        """Watches these cgroups and no others. The kernel keeps the watch of a removed cgroup until it is told."""
        if not self._inotify:
            return
        for key in self._watches.keys() - inodes.items():
            for watch in self._watches.pop(key):
                self._paths.pop(watch, None)
                with suppress(OSError):
                    self._inotify.rm_watch(watch)
        for key in inodes.items() - self._watches.keys():
            self._watches[key] = list(self._add(self._inotify, key[0]))

    def drain(self) -> CgroupChanges:
        changes = CgroupChanges()
        for watch, mask, _, name in self._inotify.read(timeout=0) if self._inotify else ():
            if mask & flags.Q_OVERFLOW:
                changes.overflowed = True
            elif mask & flags.ISDIR:
                changes.tree_changed = True
            elif (path := self._paths.get(watch)) is None:
                continue
            elif name in SETTINGS:
                changes.written.add(path)
            elif not name:
                changes.counted.add(path)
        return changes

    def _add(self, inotify: INotify, path: str) -> Iterator[int]:
        # The file needs a watch of its own: the kernel reports a counter only while the file's inode is cached.
        for file in ("", "memory.events"):
            try:
                watch = inotify.add_watch(self._cgroups.locate(path, file), flags.MODIFY | flags.CREATE | flags.DELETE)
            except OSError as error:
                if self.is_complete and not isinstance(error, FileNotFoundError):
                    self.is_complete = False
                    log.warning("Cannot watch a cgroup, so polling instead", extra={"error": error.strerror})
            else:
                self._paths[watch] = path
                yield watch
