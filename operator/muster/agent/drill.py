"""Shows protection, throttling and group kill at work on this kernel, with processes of its own in a scratch cgroup.

The scratch cgroup has a memory.max, so the drill cannot take more than that from the node.
"""

import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from muster.agent.cgroups import HIGH, MAX, MIN, OOM_GROUP, Cgroups
from muster.agent.tree import lack_of
from muster.api.wire import BadInputError

MI = 2**20
ROOM, CACHE, LIMIT = 64 * MI, 16 * MI, 16 * MI
PATIENCE_SECONDS = 120.0


@dataclass(frozen=True, slots=True)
class DrillResult:
    name: str
    works: bool
    detail: str


def drill(mount: Path, folder: Path) -> Iterator[DrillResult]:
    cgroups = Cgroups(mount)
    if lack := lack_of(cgroups):
        raise BadInputError(lack.message)
    try:
        for exercise in (_protection, _throttling, _group_kill):
            with contextlib.closing(_ScratchCgroup(cgroups, folder)) as ground:
                ground.prepare()
                yield exercise(ground)
    except OSError as error:
        remedy = ": run it as root on the node, with all capabilities" if isinstance(error, PermissionError) else ""
        raise BadInputError(f"the drill cannot use {error.filename or mount}: {error.strerror}{remedy}") from None


class _ScratchCgroup:
    def __init__(self, cgroups: Cgroups, folder: Path) -> None:
        self.cgroups = cgroups
        self._folder = folder
        self._root = f"muster-drill-{os.getpid()}"
        self._made: list[str] = []
        self._children: set[int] = set()
        self._files = contextlib.ExitStack()

    def prepare(self) -> None:
        self._make(self._root, {MAX: ROOM})
        self.cgroups.write(self._root, "cgroup.subtree_control", "+memory")
        with contextlib.suppress(FileNotFoundError):
            self.cgroups.write(self._root, "memory.swap.max", "0")

    def cgroup(self, name: str, settings: dict[str, int]) -> str:
        return self._make(f"{self._root}/{name}", settings)

    def reader(self, size: int) -> Callable[[], None]:
        """Work that fills the page cache, from a sparse file that takes no room on the disk."""
        file = self._files.enter_context(tempfile.TemporaryFile(dir=self._folder))  # noqa: SIM115
        file.truncate(size)

        def read() -> None:
            for offset in range(0, size, MI):
                os.pread(file.fileno(), MI, offset)

        return read

    def start(self, path: str, work: Callable[[], object]) -> int:
        if pid := os.fork():
            self._children.add(pid)
            return pid
        try:
            self.cgroups.write(path, "cgroup.procs", "0")
            Path("/proc/self/oom_score_adj").write_text("1000")
            work()
        finally:
            os._exit(0)

    def ending(self, pid: int) -> int | None:
        """The exit code, or None if the process outlasts the drill's patience."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self._children.discard(pid)
                return os.waitstatus_to_exitcode(status)
            time.sleep(0.05)
        return None

    def close(self) -> None:
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        self._files.close()
        for path in reversed(self._made):
            Path(self.cgroups.locate(path)).rmdir()

    def _make(self, path: str, settings: dict[str, int]) -> str:
        Path(self.cgroups.locate(path)).mkdir()
        self._made.append(path)
        for file, value in settings.items():
            self.cgroups.write(path, file, str(value))
        return path


def _protection(ground: _ScratchCgroup) -> DrillResult:
    neighbours = [ground.cgroup("protected", {MIN: CACHE + 8 * MI}), ground.cgroup("exposed", {})]
    for path in neighbours:
        ground.ending(ground.start(path, ground.reader(CACHE)))
    if ground.cgroups.keyed(neighbours[0], "memory.stat").get("file", 0) < CACHE / 2:
        return DrillResult("protection", False, "reading a file filled no page cache: give --scratch-dir on a disk")
    # It grows until it is killed, so all that may be reclaimed is. A reader could get by on its own old cache.
    ground.ending(ground.start(ground.cgroup("hog", {}), lambda: b"x" * ROOM))
    kept, left = (ground.cgroups.keyed(path, "memory.stat").get("file", 0) for path in neighbours)
    detail = f"of {CACHE // MI}Mi of cache beside a hog, {kept // MI}Mi stayed with memory.min, {left // MI}Mi without"
    return DrillResult("protection", kept >= 0.9 * CACHE and left < kept / 2, detail)


def _throttling(ground: _ScratchCgroup) -> DrillResult:
    path = ground.cgroup("throttled", {HIGH: LIMIT})
    code = ground.ending(ground.start(path, ground.reader(3 * LIMIT)))
    events = ground.cgroups.keyed(path, "memory.events")
    highs, kills = events.get("high", 0), events.get("oom_kill", 0)
    detail = f"a reader of {3 * LIMIT // MI}Mi was held at {LIMIT // MI}Mi {highs} times, with {kills} kills"
    return DrillResult("throttling", code == 0 and highs > 0 and kills == 0, detail)


def _group_kill(ground: _ScratchCgroup) -> DrillResult:
    path = ground.cgroup("killed", {MAX: LIMIT, OOM_GROUP: 1})
    idle = ground.start(path, signal.pause)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not ground.cgroups.text(path, "cgroup.procs") and time.monotonic() < deadline:
        time.sleep(0.05)
    greedy = ground.start(path, lambda: b"x" * (2 * LIMIT))
    killed = [ground.ending(pid) for pid in (greedy, idle)].count(-signal.SIGKILL)
    detail = f"one of 2 processes passed memory.max of {LIMIT // MI}Mi, and {killed} were killed"
    return DrillResult("group kill", killed == 2, detail)
