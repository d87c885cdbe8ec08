"""Downloads what the tests would download on first use. `make programs` runs it."""

import asyncio
import fcntl
import hashlib
import subprocess
import sys
import venv
from pathlib import Path

from muster.sandbox.binaries import cache_folder, fetch, fetch_binaries
from tools.chart import HELM

CLIENT_REQUIREMENTS = Path(__file__).parents[1] / "tests/clients/requirements.txt"


def fetch_clients() -> Path:
    """Returns a virtual environment with Airflow and Dask's operator, whose pins need not agree with Muster's."""
    digest = hashlib.sha256(CLIENT_REQUIREMENTS.read_bytes() + f"{sys.base_prefix} {sys.version}".encode()).hexdigest()
    prefix = cache_folder() / f"clients-{digest[:12]}"
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "clients.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Installing Airflow and Dask's operator into {prefix}", file=sys.stderr)
            venv.create(prefix, clear=True, symlinks=True)
            pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python", "--disable-pip-version-check"]
            flags = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
            subprocess.run([*pip, "install", *flags, "--requirement", CLIENT_REQUIREMENTS], check=True)
            (prefix / "complete").touch()
    return prefix


async def _fetch_all() -> None:
    await asyncio.gather(fetch_binaries(), fetch(HELM), asyncio.to_thread(fetch_clients))


if __name__ == "__main__":
    asyncio.run(_fetch_all())
