"""Images for the node: the Dockerfile's, built by buildah with no engine and no registry, and one of busybox.

An emulated containerd takes many minutes to unpack Python. So it imports only an image's settings, with a layer of
one empty file, and the image's files, which are on the node's disk already, are moved in beside that file.
"""

import hashlib
import io
import json
import os
import shutil
import tarfile
from pathlib import Path
from typing import NamedTuple

from tests.node.debian import python_base, run

REPOSITORY = "localhost/muster"
BUSYBOX = "localhost/busybox:1"
FOLDER = "/var/lib/images"  # on the node
UNPACK = f"""
for image in {FOLDER}/*; do
    ctr --namespace=k8s.io images import $image/settings.tar
    layer=$(dirname /var/lib/containerd/*.overlayfs/snapshots/*/fs/.$(basename $image))
    mv $image/files/* $layer
done
"""


class Image(NamedTuple):
    name: str
    files: Path
    config: dict

    def put_on(self, root):
        label = self.name.replace("/", "-").replace(":", "-")
        folder = root / FOLDER.lstrip("/") / label
        folder.mkdir(parents=True)
        run("cp", "--archive", "--link", self.files, folder / "files")
        layer = _tar({f".{label}": b""})
        rootfs = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]}
        config = {"architecture": "amd64", "os": "linux", "config": self.config, "rootfs": rootfs}
        manifest = [{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]
        parts = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
        (folder / "settings.tar").write_bytes(_tar(parts | {"layer.tar": layer}))


def busybox(system, scratch):
    """For the jobs. Left to its own command, it is also each Pod's pause container."""
    programs = scratch / "busybox/bin"
    programs.mkdir(parents=True)
    shutil.copy(system / "root/usr/bin/busybox", programs)
    for name in set(run(programs / "busybox", "--list").split()) - {"busybox"}:
        (programs / name).symlink_to("busybox")
    pause = ["sh", "-c", "trap exit TERM; sleep 365d & wait"]
    return Image(BUSYBOX, programs.parent, {"Env": ["PATH=/bin"], "Cmd": pause})


def build_all(sources, scratch):
    return [_build(source, tag, scratch) for tag, source in sources.items()]


def _build(source, tag, scratch):
    def buildah(*args):
        return run("buildah", f"--root={scratch}/layers", f"--runroot={scratch}/run", "--storage-driver=vfs", *args)

    if not buildah("images", "--quiet"):
        empty = buildah("from", "scratch")
        run("cp", "--archive", f"{python_base()}/.", buildah("mount", empty))
        buildah("config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", "--env=LANG=C.UTF-8", empty)
        buildah("commit", "--rm", empty, "localhost/base")
    name = f"{REPOSITORY}:{tag}"
    options = ["--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base", f"--tag={name}"]
    # pip needs this machine's index and authorities. As mounts, they stay out of the image.
    settings = filter(os.path.exists, ("/etc/pip.conf", "/etc/ssl/certs/ca-certificates.crt"))
    buildah("build", *options, *(f"--volume={file}:{file}:ro" for file in settings), source)
    files = Path(buildah("mount", buildah("from", "--pull-never", name)))
    return Image(name, files, json.loads(buildah("inspect", "--type=image", name))["OCIv1"]["config"])


def _tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()
