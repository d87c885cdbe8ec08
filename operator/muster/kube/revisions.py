"""Stores a policy's history as ControllerRevisions, and prunes the oldest. api/revision.py builds each one."""

from collections.abc import Collection
from contextlib import suppress

from muster.api.resources import CONTROLLER_REVISIONS
from muster.api.wire import Json, key_of
from muster.kube.client import Client
from muster.kube.errors import NotFoundError


async def keep_revision(client: Client, newest: Json, *, limit: int, in_use: Collection[str | None]) -> dict[str, Json]:
    """Stores `newest` with the highest number, and returns the `data` of each revision that is kept, by name.

    Beyond `limit` the oldest go, but never one that is `in_use`. It can be repeated, or cut short, at any point.
    """
    key = key_of(newest)
    selector = ",".join(f"{label}={value}" for label, value in newest["metadata"]["labels"].items())
    stored = {key_of(obj).name: obj for obj in await client.list(CONTROLLER_REVISIONS, key.namespace, labels=selector)}
    number = 1 + max((obj["revision"] for name, obj in stored.items() if name != key.name), default=0)
    if key.name not in stored:
        stored[key.name] = await client.create(CONTROLLER_REVISIONS, newest | {"revision": number})
    elif stored[key.name]["revision"] < number:  # the spec has gone back to an earlier state
        stored[key.name] = await client.patch(CONTROLLER_REVISIONS, key, {"revision": number})
    spare = [obj for name, obj in stored.items() if name != key.name and name not in in_use]
    for obj in sorted(spare, key=lambda obj: obj["revision"])[: max(0, len(stored) - limit)]:
        with suppress(NotFoundError):
            await client.delete(CONTROLLER_REVISIONS, key_of(obj), uid=obj["metadata"]["uid"])
        del stored[key_of(obj).name]
    return {name: obj.get("data") or {} for name, obj in stored.items()}
