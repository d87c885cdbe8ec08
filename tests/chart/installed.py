"""Plays the kubelet's part for the chart's Pods: runs their command as a child, with their ServiceAccount's token."""

import sys

import aiohttp

from muster.sandbox.processes import free_port
from tests.harness.account import account_kubeconfig
from tests.harness.control_plane import PausableComponent


class Replica(PausableComponent):
    """Has the container's own arguments, but listens on loopback, and finds its volumes in the test's folder."""

    @classmethod
    async def of(cls, plane, workload, name, folders, *, webhook_port=None, placed=None):
        """`folders` has a folder by mount path, and `placed` is the Pod to which the token is bound."""
        pod = workload["spec"]["template"]["spec"]
        [container] = pod["containers"]
        account = workload["metadata"]["namespace"], pod["serviceAccountName"]
        kubeconfig = await account_kubeconfig(plane, *account, placed and placed["metadata"]["name"])
        fields = {"spec.nodeName": placed and placed["spec"]["nodeName"], "status.podIP": "127.0.0.1"}
        ports = {
            "--listen": free_port(),
            "--journal-listen": free_port(),
            "--webhook-listen": webhook_port or free_port(),
        }
        env = {
            entry["name"]: entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            for entry in container.get("env", ())
        }

        def outside(argument):
            flag = argument.partition("=")[0]
            if flag in ports:
                return f"{flag}=127.0.0.1:{ports[flag]}"
            for path, folder in folders.items():
                assert path in [mount["mountPath"] for mount in container["volumeMounts"]]
                argument = argument.replace(path, str(folder))
            return argument

        url = f"http://127.0.0.1:{ports['--listen']}"

        async def is_ready():
            return await _get(url + container["readinessProbe"]["httpGet"]["path"]) is not None

        argv = [sys.executable, "-m", "muster", *map(outside, container["args"])]
        env = {variable: outside(value) for variable, value in env.items()} | {"KUBECONFIG": str(kubeconfig)}
        replica = cls(plane.group, name, argv, env=env, is_ready=is_ready)
        replica.url = url
        replica.log.write_text("")
        return replica

    async def leads(self):
        return "\nmuster_leader 1.0" in (await _get(f"{self.url}/metrics") or "")

    def complaints(self):
        signs = ("forbidden", "May not read", '"level":"error"', '"level":"critical"', "Traceback")
        return [line for line in self.log.read_text().splitlines() if any(sign in line for sign in signs)]


async def _get(url):
    try:
        async with aiohttp.request("GET", url) as reply:
            return await reply.text() if reply.ok else None
    except aiohttp.ClientError:
        return None
