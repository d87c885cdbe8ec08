"""Makes the kernel hold a plan's values, and puts back what was there when a value is no longer planned.

What a file held is on disk before the file is first written, so a kill at any point loses nothing.
"""

import errno
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from muster.agent.cgroups import HIGH, MAX, PROTECTIONS, SETTINGS, UNLIMITED, Cgroups, shown, whole_pages
from muster.agent.plan import Goal
from muster.agent.state_file import StateFile
from muster.agent.systemd import Systemd
from muster.agent.tree import NodeProblem, Tree

FILE_NAME = "saved-values.json"


class SavedValue(msgspec.Struct):
    found: int
    ours: list[int]  # what the file holds unless somebody else wrote it: several while a write is under way


class SavedCgroup(msgspec.Struct):
    inode: int
    files: dict[str, SavedValue] = {}


class _Write(NamedTuple):
    path: str
    file: str
    old: int
    new: int
    restores: bool

    def turn(self) -> tuple[int, int]:
        """Children give up protection before their parents, and get it after them."""
        depth = self.path.count("/")
        return (0, -depth) if self.new < self.old else (1, depth)


@dataclass(slots=True)
class ApplyResult:
    faults: dict[str, NodeProblem] = field(default_factory=dict)  # by path: what is to be tried again
    ceded: int = 0  # files that are left to the kubelet's MemoryQoS
    repairs: int = 0
    restored: int = 0
    is_restored: bool = True  # nothing that should be put back is left


class Applier:
    def __init__(self, cgroups: Cgroups, state_folder: Path, systemd: Systemd) -> None:
        self._cgroups = cgroups
        self._systemd = systemd
        self._store = StateFile(state_folder / FILE_NAME, dict[str, SavedCgroup])
        self._saved = self._store.load() or {}
        self._actual: dict[str, dict[str, int | None]] = {}

    def forget(self, paths: Iterable[str] | None = None) -> None:
        """Has these cgroups, or all, read again."""
        for path in list(self._actual) if paths is None else paths:
            self._actual.pop(path, None)

    def actual(self, path: str, file: str) -> int | None:
        known = self._actual.setdefault(path, {})
        if file not in known:
            known[file] = self._cgroups.value(path, file)
        return known[file]

    def desired(self, path: str, file: str, planned: int) -> int:
        """The plan's value, unless that would raise a limit of the kubelet's."""
        saved = self._saved_for(path, file)
        found = saved.found if saved else self.actual(path, file)
        return min(planned, found) if file in (HIGH, MAX) and found is not None else planned

    def has_lowered(self, path: str, file: str, value: int | None) -> bool:
        saved = self._saved_for(path, file)
        return saved is not None and value in saved.ours and value != saved.found

    def converge(self, goals: Mapping[str, Goal], tree: Tree, relieved: Collection[str] = ()) -> ApplyResult:
        outcome = ApplyResult()
        self._saved = {path: saved for path, saved in self._saved.items() if tree.inodes.get(path) == saved.inode}
        self._systemd.keep_only(self._saved)
        kubelet_protects = any(self._shows_memory_qos(path, goal) for path, goal in goals.items())
        writes = []
        for path in goals.keys() | self._saved.keys():
            goal = goals.get(path)
            values = goal.values if goal else {}
            for file in SETTINGS:
                planned = None if file == HIGH and path in relieved else values.get(file)
                if planned is None and self._saved_for(path, file) is None:
                    continue
                cedes = kubelet_protects if file in PROTECTIONS else self._kubelet_throttles(path, file, goal)
                outcome.ceded += cedes and planned is not None
                if planned is None or cedes:
                    write = self._release(path, file, goal, cedes)
                else:
                    write = self._hold(path, file, planned, tree.inodes[path], outcome)
                writes += [write] if write else []
        self._save()
        for write in sorted(writes, key=_Write.turn):
            self._carry_out(write, outcome)
        if writes:
            self._save()
        return outcome

    def _hold(self, path: str, file: str, planned: int, inode: int, outcome: ApplyResult) -> _Write | None:
        actual = self.actual(path, file)
        if actual is None:
            return None
        saved = self._saved.setdefault(path, SavedCgroup(inode)).files.setdefault(file, SavedValue(actual, [actual]))
        has_drifted = actual not in saved.ours
        if has_drifted:
            self._systemd.forget(path, file)
            if file == MAX:
                saved.found = actual  # the kubelet rewrites it on a resize
        desired = self.desired(path, file, planned)
        is_known = self._systemd.knows(path, file, actual)
        saved.ours = [actual] if is_known else [saved.ours[0], actual]  # systemd may yet write back what it last heard
        if desired == actual and is_known:
            return None
        if file == MAX and desired < actual and desired < self._cgroups.unreclaimable(path):
            message = f"{path} holds more than its new {MAX} of {desired}, so writing that would kill"
            outcome.faults[path] = NodeProblem("LimitBelowUse", message)
            return None
        outcome.repairs += has_drifted and desired != actual
        saved.ours.append(desired)
        return _Write(path, file, actual, desired, restores=False)

    def _release(self, path: str, file: str, goal: Goal | None, cedes: bool) -> _Write | None:
        saved, actual = self._saved_for(path, file), self.actual(path, file)
        if saved is None:
            return None
        is_kubelets = actual not in saved.ours and (cedes or file in (HIGH, MAX))
        if file == MAX and goal and goal.limit:
            is_kubelets |= actual == whole_pages(goal.limit)  # resized to the very value that the policy had set
        # A value that is back as it was found is done with only once systemd has heard so too.
        is_done = self._systemd.knows(path, file, saved.found) if actual == saved.found else is_kubelets
        if actual is None or is_done:
            self._systemd.forget(path, file)
            del self._saved[path].files[file]
            return None
        return _Write(path, file, actual, saved.found, restores=True)

    def _carry_out(self, write: _Write, outcome: ApplyResult) -> None:
        path, file = write.path, write.file
        fault = None
        try:
            if self._cgroups.value(path, file) == write.old:  # earlier writes may have taken long
                self._cgroups.write(path, file, shown(write.new))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENODEV):
                fault = NodeProblem("WriteFailed", f"cannot write {path}/{file}: {error.strerror}")
        actual = self._actual.setdefault(path, {})[file] = self._cgroups.value(path, file)
        if actual == write.new:  # only now, or systemd itself would wait for the reclaim under a lower limit
            fault = self._tell_systemd(write)
        elif actual is None:
            fault = None  # the cgroup is gone
        elif not fault:
            fault = NodeProblem("NotReadBack", f"{path}/{file} reads {shown(actual)}, not {shown(write.new)}")
        if fault:
            outcome.faults[path] = fault
            outcome.is_restored &= not write.restores
        elif write.restores:
            del self._saved[path].files[file]
            outcome.restored += 1
        else:
            self._saved[path].files[file].ours = [write.new]

    def _tell_systemd(self, write: _Write) -> NodeProblem | None:
        try:
            self._systemd.tell(write.path, write.file, write.new)
        except OSError as error:
            return NodeProblem("SystemdNotTold", f"systemd will undo {write.path}/{write.file}: {error}")
        return None

    def _shows_memory_qos(self, path: str, goal: Goal) -> bool:
        """Somebody else protects exactly what is requested."""
        for file in PROTECTIONS if goal.request else ():
            saved, actual = self._saved_for(path, file), self.actual(path, file)
            if actual and actual == whole_pages(goal.request) and not (saved and actual in saved.ours):
                return True
        return False

    def _kubelet_throttles(self, path: str, file: str, goal: Goal | None) -> bool:
        """It does so for containers and for Pods with resources of their own: at the start, and at each resize."""
        if file != HIGH or goal is None or goal.pod is None:
            return False
        saved = self._saved_for(path, file)
        return self.actual(path, file) not in (UNLIMITED, None, *(saved.ours if saved else ()))

    def _saved_for(self, path: str, file: str) -> SavedValue | None:
        saved = self._saved.get(path)
        return saved.files.get(file) if saved else None

    def _save(self) -> None:
        self._saved = {path: saved for path, saved in self._saved.items() if saved.files}
        self._store.save(self._saved)
