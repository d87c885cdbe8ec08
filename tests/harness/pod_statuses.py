"""The order and shape of the statuses that a kubelet writes. A real one and the sandbox's are held to one record."""

from contextlib import asynccontextmanager
from pathlib import Path

import yaml

from muster.api.resources import PODS
from muster.kube.watch import Watch
from muster.sandbox.background import Background

RECORD = Path(__file__).with_suffix(".yaml")


def recorded(story):
    return yaml.safe_load(RECORD.read_text())[story]


@asynccontextmanager
async def statuses_of(client, name):
    """A list that gains a line whenever that Pod's status changes shape."""
    lines = []

    def note(_, pod):
        if (line := _shape(pod)) not in lines[-1:]:
            lines.append(line)

    async with Background() as background:
        await background.follow(Watch(client, PODS, note, fields=f"metadata.name={name}"))
        yield lines


def _shape(pod):
    if pod is None:
        return "gone"
    status = pod["status"]
    parts = [_words(status, "phase", "reason") + (" deleted" if "deletionTimestamp" in pod["metadata"] else "")]
    for container in status.get("containerStatuses", ()):
        [(state, detail)] = container["state"].items()
        flags = "".join(f" {flag}" for flag in ("started", "ready") if container.get(flag))
        parts.append(f"{state} {_words(detail, 'reason', 'exitCode')}".strip() + flags)
    parts += sorted(_words(condition, "type", "status", "reason") for condition in status.get("conditions", ()))
    return ", ".join(parts)


def _words(obj, *fields):
    return " ".join(str(obj[field]) for field in fields if field in obj)
