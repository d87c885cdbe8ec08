"""The first process of the guest. It answers calls from guest.py, a line of JSON each.

Importing is slow under emulation, so Muster is imported once, and each `muster` command is a fork of this process.
"""

import contextlib
import ctypes
import gc
import importlib
import io
import json
import os
import select
import signal
import sys
import tempfile
import time
import traceback
import urllib.request
from pathlib import Path

import typer.main

from muster.agent.cgroups import SETTINGS, Cgroups
from muster.agent.watcher import CgroupWatcher
from muster.api.memory_policy import MemoryPolicyStatus, MemoryRules
from muster.api.node_memory import AppliedPolicy, CgroupReport, Kill, MemoryTotals, NodeMemoryStatus, Setting
from muster.cli.main import app, main

for module in ("agent.service", "agent.drill", "app.endpoints", "app.logs"):
    importlib.import_module(f"muster.{module}")
# What each fork would otherwise load or build on first use.
for module in ("encodings.idna", "concurrent.futures.thread"):
    importlib.import_module(module)
for model in (
    MemoryPolicyStatus,
    MemoryRules,
    NodeMemoryStatus,
    AppliedPolicy,
    CgroupReport,
    Kill,
    MemoryTotals,
    Setting,
):
    model.model_rebuild()
typer.main.get_command(app)

MOUNT = Path("/sys/fs/cgroup")
MI = 2**20
exit_codes = {}


def write(files):
    """Paths are from the cgroup mount, unless they are absolute."""
    for path, text in files.items():
        (MOUNT / path).write_text(str(text))


def read(path):
    return (MOUNT / path).read_text().strip() if (MOUNT / path).exists() else None


def make(cgroups):
    for path, files in cgroups.items():
        (MOUNT / path).parent.joinpath("cgroup.subtree_control").write_text("+memory")
        (MOUNT / path).mkdir()
        write({f"{path}/{file}": value for file, value in files.items()})


def remove(path):
    write({f"{path}/cgroup.kill": 1})
    while "populated 1" in read(f"{path}/cgroup.events"):
        time.sleep(0.01)
    for folder, _, _ in os.walk(MOUNT / path, topdown=False):
        Path(folder).rmdir()


def settings():
    """Every setting of every cgroup."""
    cgroups = Cgroups(MOUNT)
    paths = [os.path.relpath(folder, MOUNT) for folder, _, _ in os.walk(MOUNT)][1:]
    return {f"{path}/{file}": cgroups.text(path, file).strip() for path in paths for file in SETTINGS}


def work(cgroup, steps):
    """Starts a process that takes the steps, and then idles."""

    def take_steps():
        write({f"{cgroup}/cgroup.procs": 0, "/proc/self/oom_score_adj": 1000})
        kept, nowhere = [], os.open(os.devnull, os.O_WRONLY)
        for step, mib in steps:
            if step == "hold":
                kept += [b"x" * MI for _ in range(mib)]
                continue
            kept.append(file := tempfile.TemporaryFile(dir="/run/disk"))  # noqa: SIM115
            file.truncate(mib * MI)
            while True:
                for offset in range(0, mib * MI, MI):
                    os.sendfile(nowhere, file.fileno(), offset, MI)  # fills the cache, and spares the copy
                if step == "read":
                    break
                assert step == "churn", step
        Path(f"/run/{os.getpid()}.done").touch()
        signal.pause()

    return _fork(take_steps)


def muster(args, log, privileged=False):
    """Starts the command as root: unless privileged, with no capability at all, as the agent's DaemonSet does."""

    def run():
        write({"/proc/self/oom_score_adj": -1000})
        for descriptor in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
        if not privileged:
            assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
        sys.argv = ["muster", *args]
        main()

    return _fork(run)


def state(pid):
    """ "working", "done", or the exit code."""
    with contextlib.suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            exit_codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return exit_codes.get(pid, "done" if Path(f"/run/{pid}.done").exists() else "working")


def send(pid, number):
    if state(pid) in ("working", "done"):
        os.kill(pid, number)


def kill_at_write(pid, cgroup):
    """From now on, a change to a setting of the cgroup is the last thing that the process does."""
    cgroups = Cgroups(MOUNT)
    watcher = CgroupWatcher(cgroups)
    watcher.follow({cgroup: 0})
    found = {file: cgroups.text(cgroup, file) for file in SETTINGS}

    def lie_in_wait():
        # The kernel tells of a file that is opened for writing, before anything is written.
        while all(cgroups.text(cgroup, file) == text for file, text in found.items()):
            select.select([watcher.descriptor], [], [])
            watcher.drain()
        os.kill(pid, signal.SIGKILL)

    os.sched_setscheduler(_fork(lie_in_wait), os.SCHED_FIFO, os.sched_param(50))
    watcher.close()


def metrics():
    with urllib.request.urlopen("http://127.0.0.1:8081/metrics", timeout=60) as reply:
        return reply.read().decode()


def _fork(action):
    if pid := os.fork():
        return pid
    code = 0
    try:
        action()
    except SystemExit as stop:
        if code := stop.code or 0:
            print("" if isinstance(code, int) else code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        sys.stdout.flush()
        os._exit(code if isinstance(code, int) else 1)


def _serve():
    gc.freeze()
    with next(Path("/dev").glob("vport*")).open("r+b", buffering=0) as port:
        calls, replies = io.BufferedReader(port), io.BufferedWriter(port)
        reply = [None, "ready"]
        while True:
            replies.write(json.dumps(reply).encode() + b"\n")
            replies.flush()
            function, args = json.loads(calls.readline())
            try:
                reply = [None, globals()[function](*args)]
            except Exception:
                reply = [traceback.format_exc(), None]


if __name__ == "__main__":
    _serve()
