"""A follower's folder becomes the leader's, whatever it held before. The server is the real one, on loopback."""

import asyncio
import shutil
import stat
from types import SimpleNamespace

import aiohttp
import pytest
from msgspec.structs import replace

from muster.api.wire import BadInputError
from muster.app.endpoints import Address
from muster.app.replication import replica
from muster.app.replication.replica import JournalFollower
from muster.app.replication.server import JournalEndpoint, JournalServer
from muster.app.settings import ReplicationSettings
from muster.journal import mirror
from muster.journal.replay import replay
from muster.journal.segments import JournalLimits
from muster.sandbox.processes import free_port
from tests.harness.waiting import eventually
from tests.journal.recorded import random_history, short_story
from tests.kube.rig import running


class FixedToken:
    async def authorization(self):
        return "Bearer token"


def segments(folder):
    return {path.name: path.read_bytes() for path in sorted(folder.glob("*.jsonl"))}


@pytest.fixture
async def pair(tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "CHUNK_SIZE", 1000)
    theirs, ours, address = tmp_path / "theirs", tmp_path / "ours", Address("127.0.0.1", free_port())
    short_story(theirs)
    server = JournalServer(theirs, address, FixedToken())
    server.is_leader = True
    async with server.serving(), aiohttp.ClientSession() as session:
        endpoint = JournalEndpoint("leader", str(address), server.fingerprint)

        def follower(**limits):
            return JournalFollower(JournalLimits(ours, **limits), session, FixedToken())

        yield SimpleNamespace(theirs=theirs, ours=ours, endpoint=endpoint, server=server, follower=follower)


async def test_a_copy_is_exact_private_and_pruned_with_the_leaders(pair):
    (pair.theirs / "0000000004.jsonl").touch()  # A leader was killed before its first write.
    await pair.follower().copy(pair.endpoint)
    assert segments(pair.ours) == segments(pair.theirs)
    assert {stat.S_IMODE(path.stat().st_mode) for path in pair.ours.iterdir()} == {0o600}
    min(pair.theirs.iterdir()).unlink()
    short_story(pair.theirs)
    await pair.follower().copy(pair.endpoint)
    assert segments(pair.ours) == segments(pair.theirs)
    assert replay(pair.ours).same
    assert not (pair.ours / "diverged").exists()


@pytest.mark.parametrize("size", [0, 10, 1500, 10**6])
async def test_a_shorter_or_longer_segment_is_mended(pair, size):
    shutil.copytree(pair.theirs, pair.ours)
    with min(pair.ours.iterdir()).open("r+b") as segment:
        segment.truncate(size)
    await pair.follower().copy(pair.endpoint)
    assert segments(pair.ours) == segments(pair.theirs)


async def test_another_history_is_moved_aside(pair):
    random_history(pair.ours, seed=1)
    before = segments(pair.ours)
    await pair.follower().copy(pair.endpoint)
    assert segments(pair.ours) == segments(pair.theirs)
    assert segments(pair.ours / "diverged") == before


async def test_a_leader_without_a_journal_costs_no_copy(pair):
    pair.theirs.rename(pair.ours)
    await pair.follower().copy(pair.endpoint)
    assert replay(pair.ours).segments == 3


async def test_a_smaller_limit_keeps_the_newest(pair):
    newest = dict(list(segments(pair.theirs).items())[1:])
    await pair.follower(total=sum(map(len, newest.values()))).copy(pair.endpoint)
    assert segments(pair.ours) == newest


async def test_a_server_with_another_certificate_is_refused(pair):
    with pytest.raises(aiohttp.ServerFingerprintMismatch):
        await pair.follower().copy(replace(pair.endpoint, fingerprint=bytes(32)))


async def test_a_replica_that_cannot_copy_gives_way_and_is_ready_in_the_end(pair, monkeypatch):
    async def acquire(gives_way):
        lease.gives_way = gives_way
        await asyncio.Event().wait()

    held = {"metadata": {"annotations": pair.endpoint.annotations()}, "spec": {"holderIdentity": "leader"}}
    lease = SimpleNamespace(observed=held, acquire=acquire)
    standby = replica.JournalReplica(lease, JournalEndpoint("standby", "127.0.0.1:1", b""), None, pair.follower())
    pair.server.is_leader = False
    async with running(standby.acquire_lease()):
        await eventually(replica.COPY_FAILING._value.get)
        assert not standby.is_ready
        monkeypatch.setattr(replica, "READY_ANYWAY_SECONDS", 0)
        await eventually(lambda: standby.is_ready)
        assert lease.gives_way()
        pair.server.is_leader = True
        await eventually(lambda: not replica.COPY_FAILING._value.get())
        assert not lease.gives_way()


@pytest.mark.parametrize(
    ("listen", "has_journal", "cause"),
    [(":8082", True, "cannot connect"), ("8082", True, "not an address"), ("127.0.0.1:8082", False, "needs --journal")],
)
def test_bad_flags_are_refused(tmp_path, listen, has_journal, cause):
    with pytest.raises(BadInputError, match=cause):
        ReplicationSettings.parse(listen, JournalLimits(tmp_path) if has_journal else None, leader_elect=True)
