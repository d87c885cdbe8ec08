from muster.api.resources import EVENTS
from muster.kube.events import EventRecorder
from tests.kube.rig import running, until


def job(namespace, name):
    return {"apiVersion": "batch/v1", "kind": "Job", "namespace": namespace, "name": name, "uid": name[:8]}


async def posted(client, namespace, count):
    async def enough():
        found = await client.list(EVENTS, namespace)
        return found if len(found) >= count else None

    found = sorted(await until(enough), key=lambda event: int(event["metadata"]["resourceVersion"]))
    return [(event["involvedObject"]["name"], event["type"], event["message"]) for event in found]


async def test_repeats_are_dropped_and_warnings_go_first(client, namespace):
    events = EventRecorder(client)
    events.emit(job(namespace, "a"), "Waiting", "8 of 32 free")
    events.emit(job(namespace, "a"), "Waiting", "4 of 32 free")
    events.emit(job(namespace, "b"), "NoQueue", "no such queue", warning=True)
    async with running(events.run()):
        await posted(client, namespace, 2)
        events.emit(job(namespace, "a"), "Waiting", "4 of 32 free")
        events.emit(job(namespace, "c"), "Started", "started")
        assert await posted(client, namespace, 3) == [
            ("b", "Warning", "no such queue"),
            ("a", "Normal", "4 of 32 free"),
            ("c", "Normal", "started"),
        ]


async def test_a_flood_keeps_only_the_newest(client, namespace, monkeypatch):
    monkeypatch.setattr("muster.kube.events.MAX_WAITING", 2)
    events = EventRecorder(client)
    for name in "abcd":
        events.emit(job(namespace, name), "Started", "started")
    async with running(events.run()):
        assert [name for name, _, _ in await posted(client, namespace, 2)] == ["c", "d"]


async def test_an_event_that_cannot_be_posted_stops_no_other(client, namespace):
    events = EventRecorder(client)
    events.emit(job("no-such-namespace", "a"), "Started", "started")
    events.emit({}, "Started", "started")
    events.emit(job(namespace, "n" * 253), "Started", "m" * 5000)
    async with running(events.run()):
        assert await posted(client, namespace, 1) == [("n" * 253, "Normal", "m" * 1024)]
