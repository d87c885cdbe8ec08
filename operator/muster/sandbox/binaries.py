"""Fetches etcd and the Kubernetes programs from conda-forge into the user's cache, once."""

import asyncio
import os
import platform
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from muster.sandbox.errors import SandboxError
from muster.sandbox.processes import try_lock

KUBERNETES_VERSION = "1.34.3"
PACKAGES = (f"kubernetes-server=={KUBERNETES_VERSION}", f"kubernetes-client=={KUBERNETES_VERSION}", "etcd=3.4")
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


class Bundle(NamedTuple):
    folder: str
    packages: tuple[str, ...]
    programs: tuple[str, ...]
    name: str
    contents: str


KUBERNETES = Bundle(
    f"kubernetes-{KUBERNETES_VERSION}",
    PACKAGES,
    PROGRAMS,
    "Kubernetes",
    f"Kubernetes {KUBERNETES_VERSION} and etcd (about 160 MB)",
)


def cache_folder() -> Path:
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (chosen if chosen.is_absolute() else Path.home() / ".cache") / "muster"


async def fetch_binaries() -> Path:
    """Returns the folder that holds PROGRAMS, downloading them if need be."""
    system, machine = platform.system(), platform.machine()
    if (system, machine) != ("Linux", "x86_64"):
        raise SandboxError(
            f"the sandbox's own control plane needs Linux on x86_64, and this is {system} on {machine}. "
            "Start a test cluster (kind or minikube will do) and pass its file with --kubeconfig."
        )
    return await fetch(KUBERNETES)


async def fetch(bundle: Bundle) -> Path:
    prefix = cache_folder() / bundle.folder
    if _is_complete(prefix, bundle):
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with (prefix.parent / "download.lock").open("w") as lock:
            if not try_lock(lock):
                print("Waiting for another sandbox to finish downloading Kubernetes.", file=sys.stderr)
            while not try_lock(lock):  # noqa: ASYNC110 (the holder is another process)
                await asyncio.sleep(0.2)
            if not _is_complete(prefix, bundle):
                await _download(prefix, bundle)
    except OSError as error:
        raise SandboxError(f"cannot write to the cache: {error}. Set XDG_CACHE_HOME to a writable folder.") from error
    return prefix / "bin"


def _is_complete(prefix: Path, bundle: Bundle) -> bool:
    return (prefix / "complete").exists() and all((prefix / "bin" / program).exists() for program in bundle.programs)


async def _download(prefix: Path, bundle: Bundle) -> None:
    try:
        import rattler  # Slow to load, and needed only once.
    except ModuleNotFoundError as error:
        raise SandboxError(f"the image cannot download {bundle.name}: install Muster with pip for this") from error

    print(f"Downloading {bundle.contents} into {prefix}", file=sys.stderr)
    downloads = prefix.parent / "downloads"
    shutil.rmtree(prefix, ignore_errors=True)  # What an interrupted download left.
    progress = sys.stderr.isatty()
    try:
        records = await rattler.solve(
            ["conda-forge"],
            bundle.packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index", show_progress=progress),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=progress)
    except Exception as error:  # rattler's errors share no base class.
        cause = " ".join(str(error).split())
        raise SandboxError(f"cannot download {bundle.name} from conda-forge: {cause}") from error
    (prefix / "complete").touch()
    shutil.rmtree(downloads, ignore_errors=True)
