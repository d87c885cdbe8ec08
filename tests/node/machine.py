"""A qemu guest with systemd, containerd and a kubelet. Its only way out is to the API server on loopback."""

import asyncio
import base64
import os
import re
import shutil
from pathlib import Path

from muster.api.resources import NODES
from muster.api.wire import Key
from muster.sandbox.manifests import GPU
from muster.sandbox.processes import Component, free_port
from tests.harness.guest import FOR_SPEED
from tests.harness.waiting import eventually
from tests.node import images
from tests.node.control_plane import API_ADDRESS, NODE
from tests.node.debian import run

GUEST_FILES = Path(__file__).with_name("guest")
UNITS = ("node-network", "shell", "tunnel", "containerd", "kubelet", "kube-proxy", "gpus")
NEEDLESS = ("systemd-logind", "getty-static", "serial-getty@", "ldconfig", "apt-daily.timer", "apt-daily-upgrade.timer")
MEMORY_MIB = 3072
# With its addresses left alone, a program is translated once, not at each start.
KERNEL = f"root=/dev/vda rw console=ttyS0 loglevel=3 panic=-1 psi=1 norandmaps {FOR_SPEED}"


class Machine:
    def __init__(self, plane, client):
        self.plane, self.client = plane, client
        self._turn = asyncio.Lock()

    async def boot(self, system, wanted_images, scratch):
        plane, port = self.plane, free_port()
        disk = await asyncio.to_thread(self._make_disk, system, wanted_images, scratch)
        connected = asyncio.get_running_loop().create_future()
        shell = await asyncio.start_unix_server(
            lambda *streams: connected.set_result(streams), plane.folder / "shell.sock", limit=2**26
        )
        relay = f"guestfwd=tcp:{API_ADDRESS}:{plane.port}-cmd:socat - TCP:127.0.0.1:{plane.port}"
        qemu = [
            *("qemu-system-x86_64", *_processor(), "-m", str(MEMORY_MIB), "-nodefaults", "-display", "none"),
            *("-kernel", system / "kernel", "-initrd", system / "initrd", "-serial", "stdio", "-no-reboot"),
            *(
                "-append",
                KERNEL,
                "-drive",
                f"file={disk},format=raw,if=virtio,cache=unsafe",
                "-device",
                "virtio-rng-pci",
            ),
            *("-nic", f"user,model=virtio-net-pci,restrict=on,{relay},hostfwd=tcp:127.0.0.1:{port}-:8888"),
            *("-chardev", "socket,id=shell,path=shell.sock"),
            *("-device", "virtio-serial-pci", "-device", "virtserialport,chardev=shell"),
        ]
        self._qemu = Component(plane.group, "qemu", list(map(str, qemu)))
        self._qemu.launch()
        Component(
            plane.group, "egress", ["socat", f"UNIX-LISTEN:{plane.egress},fork", f"TCP:127.0.0.1:{port}"]
        ).launch()
        try:
            async with asyncio.timeout(600):
                self._replies, self._commands = await connected
                await self._replies.readline()
        except TimeoutError:
            raise RuntimeError(f"the node does not boot:\n{self._qemu.log_tail(40)}") from None
        finally:
            shell.close()
        await self.sh(f"systemctl start containerd\n{images.UNPACK}")
        await self.offers(gpus=8)

    async def offers(self, gpus):
        async def check():
            node = await self.client.get(NODES, Key("", NODE))
            assert not node["spec"].get("taints")
            return node["status"]["allocatable"].get(GPU) == str(gpus)

        await eventually(check, f"the node to offer {gpus} GPUs")

    async def sh(self, script):
        """Runs it as root on the node, and returns its output."""
        async with self._turn:
            self._commands.write(base64.b64encode(script.encode()) + b"\n")
            code, _, encoded = (await self._replies.readline()).partition(b" ")
        output = base64.b64decode(encoded).decode(errors="replace")
        assert code == b"0", f"on the node, {script!r} ended with {code.decode()}:\n{output}"
        return output

    def _make_disk(self, system, wanted_images, scratch):
        root = scratch / "root"
        run("cp", "--archive", system / "root", root)
        shutil.copytree(GUEST_FILES, root, dirs_exist_ok=True)
        for program in ("kubelet", "kube-proxy"):
            shutil.copy(self.plane.binaries / program, root / "usr/local/bin")
            (root / f"etc/kubernetes/{program}.kubeconfig").write_text(self.plane.guest_kubeconfig(program))
        for image in wanted_images:
            image.put_on(root)
        run("chroot", root, "protoc", "--proto_path=/opt/gpus", "--python_out=/opt/gpus", "kubelet.proto")
        run("chroot", root, "systemctl", "add-wants", "multi-user.target", *UNITS)
        run("chroot", root, "systemctl", "mask", *NEEDLESS)
        run("/sbin/mkfs.ext4", "-q", "-O", "^has_journal", "-d", root, scratch / "disk", "16G")
        return scratch / "disk"


def _processor():
    # Some virtual machines have a /dev/kvm although their processor cannot run a guest.
    if os.access("/dev/kvm", os.W_OK) and re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()):
        return "-accel", "kvm", "-cpu", "host"
    return "-accel", "tcg,tb-size=2048", "-cpu", "Nehalem"
