"""inotify, by which the kernel says that a cgroup came or went, a setting was written or a counter rose."""

import ctypes
import errno
import logging
import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field

from muster.agent.cgroups import SETTINGS, Cgroups

log = logging.getLogger(__name__)

_MODIFY, _CREATE, _DELETE, _OVERFLOW, _IS_FOLDER = 0x2, 0x100, 0x200, 0x4000, 0x40000000
_HEADER = struct.Struct("iIII")


@dataclass(slots=True)
class News:
    reshaped: bool = False
    overflowed: bool = False
    written: set[str] = field(default_factory=set)
    counted: set[str] = field(default_factory=set)


class Notifier:
    def __init__(self, cgroups: Cgroups) -> None:
        self._cgroups = cgroups
        self._libc = ctypes.CDLL(None, use_errno=True)
        self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_complete = self.descriptor >= 0  # if not, the caller must look for itself
        self._watches: dict[tuple[str, int], list[int]] = {}
        self._paths: dict[int, str] = {}

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)

    def follow(self, inodes: Mapping[str, int]) -> None:
        """Watches these cgroups and no others. The kernel keeps the watch of a removed cgroup until it is told."""
        for key in self._watches.keys() - inodes.items():
            for watch in self._watches.pop(key):
                self._paths.pop(watch, None)
                self._libc.inotify_rm_watch(self.descriptor, watch)
        for key in inodes.items() - self._watches.keys():
            # The file needs a watch of its own: the kernel reports a counter only while the file's inode is cached.
            self._watches[key] = [watch for file in ("", "memory.events") if (watch := self._add(key[0], file)) >= 0]

    def drain(self) -> News:
        news = News()
        while data := self._read():
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                name = data[offset - length : offset].rstrip(b"\0").decode(errors="replace")
                if mask & _OVERFLOW:
                    news.overflowed = True
                elif mask & _IS_FOLDER:
                    news.reshaped = True
                elif (path := self._paths.get(watch)) is None:
                    continue
                elif name in SETTINGS:
                    news.written.add(path)
                elif not name:
                    news.counted.add(path)
        return news

    def _add(self, path: str, file: str) -> int:
        target = os.fsencode(self._cgroups.locate(path, file))
        watch: int = self._libc.inotify_add_watch(self.descriptor, target, _MODIFY | _CREATE | _DELETE)
        if watch >= 0:
            self._paths[watch] = path
        elif self.is_complete and (cause := ctypes.get_errno()) != errno.ENOENT:
            self.is_complete = False
            log.warning("Cannot watch a cgroup, so polling instead", extra={"error": os.strerror(cause)})
        return watch

    def _read(self) -> bytes:
        try:
            return os.read(self.descriptor, 65536) if self.descriptor >= 0 else b""
        except BlockingIOError:
            return b""
