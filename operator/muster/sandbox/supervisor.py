"""Cleans up after a sandbox, however that ends. Run as a script by `processes.ProcessGroup`.

The supervisor leads the process group that every component joins, and reads a pipe whose other end only the sandbox
holds. The kernel closes that end even on SIGKILL. Unlike PR_SET_PDEATHSIG, this works on macOS and from any thread.
"""

import os
import shutil
import signal
import sys
import time
from pathlib import Path


def guard(folder: Path) -> None:
    for ignored in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ignored, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()  # Ends with the group.
        return
    os.setsid()  # Step out of the group, to outlive it.
    os.killpg(group, signal.SIGKILL)
    for _ in range(50):  # A dying process may still add a file.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)


if __name__ == "__main__":
    guard(Path(sys.argv[1]))
