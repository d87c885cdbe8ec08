"""Certificates are shared, renewed and reloaded without a failed request."""

import asyncio
import base64
import contextlib
import ssl
from datetime import timedelta

import aiohttp
import pytest

from muster.api.resources import JOBS, LEASES, MUTATING_WEBHOOKS, SECRETS
from muster.api.wire import BadInputError, Key
from muster.kube.errors import ConflictError
from muster.sandbox.operator_process import OperatorProcess
from muster.sandbox.processes import free_port
from muster.webhooks.certificates import CertificateFolder, CertificateSecret, KeyPair, ReloadableTls, make_pair
from muster.webhooks.installation import Installation
from muster.webhooks.registration import CONFIGURATION, PATH, webhook_configuration
from tests.harness.builders import gang, manifest
from tests.harness.waiting import eventually

HOSTS = ["127.0.0.1"]


def secret_data(pair):
    return {
        "data": {name: base64.b64encode(pem).decode() for name, pem in zip(("tls.crt", "tls.key"), pair, strict=True)}
    }


async def served_at(port):
    return (await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", port))).encode()


async def test_replicas_agree_and_what_either_serves_is_always_trusted(bare_cluster):
    client, key = bare_cluster.client, Key(bare_cluster.namespace, "tls")
    wanted = webhook_configuration(Installation("muster-system", "muster"))
    for hook in wanted["webhooks"]:
        hook["namespaceSelector"] = {"matchLabels": {"no": "namespace"}}
    await client.apply(MUTATING_WEBHOOKS, wanted)
    replicas = [CertificateSecret(client, key, HOSTS) for _ in range(2)]

    async def racing(replica):
        with contextlib.suppress(ConflictError):
            await replica.current()

    await asyncio.gather(*map(racing, replicas))
    served = [await replica.current() for replica in replicas]
    assert served[0] == served[1]

    async def rounds():
        for index in (0, 1, 0, 1):
            served[index] = await replicas[index].current()
            stored = await client.get(MUTATING_WEBHOOKS, Key("", CONFIGURATION))
            for hook in stored["webhooks"]:
                assert all(pair.certificate in base64.b64decode(hook["clientConfig"]["caBundle"]) for pair in served)
        assert served[0] == served[1]
        return served[0], stored

    old = make_pair(HOSTS, timedelta(days=30))
    seen = {served[0], old}
    for spoil in (
        lambda: client.patch(SECRETS, key, secret_data(old)),
        lambda: client.patch(SECRETS, key, secret_data(KeyPair(b"not", b"PEM"))),
        lambda: client.delete(SECRETS, key),
    ):
        await spoil()
        renewed, stored = await rounds()
        assert renewed not in seen
        seen.add(renewed)

    # Neither a quiet round nor a sync from Git writes anything.
    assert await rounds() == (renewed, stored)
    assert await client.apply(MUTATING_WEBHOOKS, wanted) == stored


async def test_a_standby_serves_from_a_folder_and_takes_up_a_new_certificate(bare_cluster, tmp_path):
    def issue():
        pair = make_pair(HOSTS)
        (tmp_path / "tls.key").write_bytes(pair.key)
        (tmp_path / "tls.crt").write_bytes(pair.certificate)
        return pair

    cluster, port, first = bare_cluster, free_port(), issue()
    electing = ("--leader-elect", f"--lease-namespace={cluster.namespace}")
    holder = {"holderIdentity": "another-replica", "leaseDurationSeconds": 3600}
    await cluster.add(manifest(LEASES, "muster", spec=holder))
    plane = cluster.control_plane
    standby = OperatorProcess(plane.group, plane.kubeconfig, "standby")  # the chart's Role is for another namespace
    try:
        await standby.start(*electing, f"--webhook-listen=127.0.0.1:{port}", f"--webhook-cert-dir={tmp_path}")
        assert await served_at(port) == first.certificate
        second = issue()

        async def is_renewed():
            return await served_at(port) == second.certificate

        await eventually(is_renewed)
        job = await cluster.client.create(JOBS, gang(), dry_run=True)
        request = {"uid": "1", "kind": {"group": "batch", "kind": "Job"}, "namespace": "default", "object": job}
        trust = aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=second.certificate.decode()))
        async with aiohttp.ClientSession(f"https://127.0.0.1:{port}", connector=trust) as http:
            async with http.post(PATH, json={"request": request}) as reply:
                assert "LocalQueue research does not exist" in (await reply.json())["response"]["warnings"][0]
            for body in (b"", b"[]", b'{"request": {}}'):
                async with http.post(PATH, data=body) as reply:
                    assert reply.status == 400
        assert (await cluster.get(LEASES, "muster"))["spec"]["holderIdentity"] == "another-replica"
        assert await standby.stop() == 0
    finally:
        standby.kill()


async def test_a_bad_folder_is_named(tmp_path):
    with pytest.raises(BadInputError, match=r"--webhook-cert-dir: cannot read .*tls\.crt"):
        await CertificateFolder(tmp_path).current()
    with pytest.raises(BadInputError, match="not a PEM certificate and its key"):
        ReloadableTls(KeyPair(make_pair(HOSTS).certificate, make_pair(HOSTS).key))
