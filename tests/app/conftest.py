import asyncio
import json
import os
import sys
from pathlib import Path

import aiohttp
import pytest

from muster.api.resources import NAMESPACES
from muster.api.wire import Key
from muster.sandbox.processes import free_port
from tests.kube.rig import unique

SMALL_OPERATOR = Path(__file__).with_name("small_operator.py")


class Replica:
    def __init__(self, process, port):
        self.process = process
        self.port = port

    async def get(self, path):
        try:
            async with aiohttp.request("GET", f"http://127.0.0.1:{self.port}{path}") as response:
                return response.status, await response.text()
        except aiohttp.ClientConnectionError:
            return None

    async def logged(self, message):
        passed = []
        async for line in self.process.stderr:
            passed.append(json.loads(line))
            if passed[-1]["message"] == message:
                return passed[-1]
        raise AssertionError(f"ended without logging {message!r}: {passed}")

    async def messages_until(self, last):
        messages = []
        async with asyncio.timeout(60):
            while last not in messages:
                line = await self.process.stderr.readline()
                assert line, f"ended without logging {last!r}: {messages}"
                messages.append(json.loads(line)["message"])
        return messages

    async def ending(self):
        _, stderr = await self.process.communicate()
        return self.process.returncode, stderr.decode().splitlines()

    async def error_line(self):
        code, lines = await self.ending()
        assert (code, len(lines)) == (1, 1), lines
        return lines[0]


@pytest.fixture
async def lease(client):
    name = unique("process")
    await client.create(NAMESPACES, {"metadata": {"name": name}})
    return Key(name, "muster")


@pytest.fixture
async def start(control_plane, lease):
    processes = []

    async def start(*flags, kubeconfig=control_plane.kubeconfig, fault="", **more_env):
        port = free_port()
        argv = [SMALL_OPERATOR, "operator", f"--listen=127.0.0.1:{port}", f"--lease-namespace={lease.namespace}"]
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "KUBERNETES_SERVICE_HOST": "", "FAULT": fault} | more_env
        pipes = {"stdin": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        processes.append(await asyncio.create_subprocess_exec(sys.executable, *argv, *flags, env=env, **pipes))
        return Replica(processes[-1], port)

    yield start
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.wait()
