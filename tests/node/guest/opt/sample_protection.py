"""Runs on the node. Ten times a second it prints the least memory.min of a cgroup and those above it."""

import itertools
import sys
import time
from pathlib import Path

cgroup = Path(sys.argv[1])
files = [level / "memory.min" for level in (cgroup, *cgroup.parents) if (level / "memory.min").exists()]
start = time.monotonic()
for count in itertools.count(1):
    print(time.monotonic() - start, min(int(file.read_bytes()) for file in files), flush=True)
    time.sleep(max(start + count / 10 - time.monotonic(), 0))
