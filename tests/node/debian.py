"""Two trees of Debian's packages, made once and cached: the node's system, and a stand-in for the image's base."""

import hashlib
import shutil
import subprocess

from muster.sandbox.binaries import cache_folder

NODE = (
    *("linux-image-cloud-amd64", "tiny-initramfs", "kmod", "systemd", "systemd-sysv", "dbus", "iproute2", "iptables"),
    *("containerd", "runc", "crun", "containernetworking-plugins", "tinyproxy-bin", "busybox-static"),
    *("python3-grpcio", "python3-protobuf", "protobuf-compiler"),
)
PYTHON = ("python3", "python3-pip", "python3-venv", "ca-certificates", "tzdata")


def node_system():
    """A folder with `root`, and a `kernel` and an `initrd` that boot a disk of it."""

    def finish(folder):
        root = folder / "root"
        [version] = (path.name for path in (root / "usr/lib/modules").iterdir())
        drivers = "--include-modules=virtio_pci,virtio_blk,virtio_net,virtio_console"
        run("chroot", root, "mktirfs", "-o", "/initrd", "--microcode=no", "--auto-modules=no", drivers, version)
        shutil.move(root / "initrd", folder / "initrd")
        shutil.move(root / f"boot/vmlinuz-{version}", folder / "kernel")

    return _cached("trixie", NODE, finish)


def python_base():
    return _cached("bookworm", PYTHON) / "root"


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, argv))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout.strip()


def _cached(suite, packages, finish=None):
    folder = cache_folder() / f"{suite}-{hashlib.sha256(' '.join(packages).encode()).hexdigest()[:8]}"
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        options = ["--variant=apt", "--skip=output/dev", "--dpkgopt=force-unsafe-io", f"--include={','.join(packages)}"]
        run("mmdebstrap", *options, suite, folder / "root")
        if finish:
            finish(folder)
        (folder / "complete").touch()
    return folder
