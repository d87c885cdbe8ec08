import asyncio
import math
import time

import pytest

from muster.api.resources import LEASES, WORKLOADS
from muster.api.wire import Key
from muster.api.workload import WorkloadStatus
from muster.controllers.writer import Writer
from muster.kube.client import Client
from muster.kube.errors import ConfigError, NotLeaderError
from muster.kube.lease import Lease
from muster.kube.writes import replace_status
from tests.harness.builders import gang, manifest
from tests.kube.rig import WIDGETS, running, until, widget

LONG = 3600


@pytest.fixture
async def rival(control_plane):
    async with await Client.connect(control_plane.kubeconfig) as client:
        yield client


@pytest.fixture
def key(namespace):
    return Key(namespace, "muster")


def standing_by(caplog, lease):
    return any(getattr(record, "leader", None) == lease.identity for record in caplog.records)


async def test_only_the_holder_writes_and_a_release_hands_over(client, relayed, rival, key, caplog):
    caplog.set_level("INFO")
    first, second = Lease(relayed, key, duration=LONG), Lease(rival, key, duration=LONG)
    await first.acquire()
    async with running(second.acquire()) as acquiring:
        await until(lambda: standing_by(caplog, first))
        await relayed.apply(WIDGETS, widget(key))
        with pytest.raises(NotLeaderError):
            await rival.apply(WIDGETS, widget(key))
        await first.release()
        await acquiring
    await rival.apply(WIDGETS, widget(key))
    with pytest.raises(NotLeaderError):
        await relayed.apply(WIDGETS, widget(key))
    spec = (await client.get(LEASES, key))["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == (second.identity, 1)


@pytest.mark.parametrize("deleted", [False, True])
async def test_a_paused_leader_is_fenced_before_another_leads(client, relayed, rival, key, caplog, deleted):
    caplog.set_level("INFO")
    first, second = Lease(relayed, key, duration=2), Lease(rival, key, duration=LONG)
    await first.acquire()
    async with running(second.acquire()) as acquiring:
        await until(lambda: standing_by(caplog, first))
        if deleted:
            await client.delete(LEASES, key)
        await acquiring
    with pytest.raises(NotLeaderError):
        await relayed.create(WIDGETS, widget(key))
    with pytest.raises(NotLeaderError, match=f"lost the Lease {key} to {second.identity}"):
        await first.keep()
    await first.release()
    assert (await client.get(LEASES, key))["spec"]["holderIdentity"] == second.identity


async def test_the_fence_stops_a_retry_too(client, relay, relayed, key, monkeypatch):
    lease = Lease(relayed, key, duration=LONG)
    await lease.acquire()
    relay.cut()
    writing = asyncio.create_task(relayed.create(WIDGETS, widget(key)))
    await until(lambda: relay.refused)
    monkeypatch.setattr("muster.kube.lease._clock", lambda: math.inf)
    relay.refusing = False
    with pytest.raises(NotLeaderError):
        await writing
    assert await client.list(WIDGETS, key.namespace) == []


@pytest.mark.parametrize("passed", [1, 2])
async def test_an_admission_is_dropped_if_the_leader_freezes_just_past_the_fence(
    client, rival, key, monkeypatch, passed
):
    spec = {"podSets": [{"name": "main", "count": 1, "template": gang()["spec"]["template"]}]}
    await client.create(WORKLOADS, manifest(WORKLOADS, key.name, spec=spec) | {"metadata": key._asdict()})
    await Lease(rival, key, duration=LONG).acquire()

    async def admit(queue):
        admission = {"clusterQueue": queue, "podSetAssignments": [{"name": "main", "count": 1}]}
        version = (await client.get(WORKLOADS, key))["metadata"]["resourceVersion"]
        status = WorkloadStatus.model_validate({"admission": admission})
        await Writer(rival, {}).send(replace_status(WORKLOADS, key, version, status))

    def fence_then_freeze():
        fence()
        checks.append(True)
        if len(checks) == passed:
            time.sleep(2 if passed == 2 else 0)  # the whole process stands still, for longer than the grace
            monkeypatch.setattr("muster.kube.lease._clock", lambda: math.inf)

    await admit("in-time")
    fence, checks = rival.fence, []
    rival.fence, rival.grace_seconds = fence_then_freeze, 0.1
    with pytest.raises(NotLeaderError):
        await admit("too-late")
    assert (await client.get(WORKLOADS, key))["status"]["admission"]["clusterQueue"] == "in-time"


async def test_a_leader_without_a_rival_goes_on_after_an_outage(relay, relayed, key):
    lease = Lease(relayed, key, duration=2)
    await lease.acquire()
    async with running(lease.keep()) as keeping:
        relay.cut()
        await until(lambda: not lease.held)
        relay.refusing = False
        await until(lambda: lease.held)
        assert not keeping.done()


async def test_a_missing_namespace_names_the_flag(rival):
    with pytest.raises(ConfigError, match=r'"absent" not found.*--lease-namespace'):
        await Lease(rival, Key("absent", "muster")).acquire()


async def test_a_slow_api_server_does_not_stop_renewals(client, relayed, key, monkeypatch):
    lease = Lease(relayed, key, duration=6)
    await lease.acquire()
    taken, send = (await client.get(LEASES, key))["spec"], relayed._transport.send

    async def slowly(request):
        await asyncio.sleep(1.3)  # longer than the time between two renewals
        return await send(request)

    async def is_renewed():
        return (await client.get(LEASES, key))["spec"] != taken

    monkeypatch.setattr(relayed._transport, "send", slowly)
    async with running(lease.keep()):
        await until(is_renewed)
