"""What each check of `muster doctor` takes (a ClusterReader) and returns (Findings, whose JSON is public)."""

from collections.abc import Iterable
from enum import StrEnum

from muster.api.model import Model
from muster.api.resources import Resource
from muster.api.wire import Json
from muster.kube.client import Client
from muster.kube.errors import NotFoundError

MOST_NAMES = 5


class Severity(StrEnum):
    OK = "ok"
    WARNING = "warning"
    ERROR = "error"


class Finding(Model):
    area: str = ""
    level: Severity
    message: str
    fix: str | None = None


class DoctorReport(Model):
    format: int = 1
    findings: tuple[Finding, ...]

    def count(self, level: Severity) -> int:
        return sum(finding.level is level for finding in self.findings)


def fine(message: str) -> Finding:
    return Finding(level=Severity.OK, message=message)


def warning(message: str, fix: str) -> Finding:
    return Finding(level=Severity.WARNING, message=message, fix=fix)


def error(message: str, fix: str) -> Finding:
    return Finding(level=Severity.ERROR, message=message, fix=fix)


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = len(ordered) - MOST_NAMES
    return ", ".join(ordered[:MOST_NAMES]) + (f" and {rest} more" if rest > 0 else "")


DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet", True)


class ClusterReader:
    """Lists each kind once, however many checks ask for it."""

    def __init__(self, client: Client, account: str | None, now: float) -> None:
        self.client = client
        self.account = account  # NAMESPACE/NAME of the operator's ServiceAccount, if the user has said
        self.now = now
        self._read: dict[tuple[Resource, str, str], list[Json]] = {}

    async def all(self, resource: Resource, *, labels: str = "", fields: str = "") -> list[Json]:
        """A kind that is not served has no objects."""
        query = resource, labels, fields
        if query not in self._read:
            try:
                self._read[query] = await self.client.list(resource, labels=labels, fields=fields)
            except NotFoundError:
                self._read[query] = []
        return self._read[query]

    async def by_name(self, resource: Resource) -> dict[str, Json]:
        return {obj["metadata"]["name"]: obj for obj in await self.all(resource)}

    async def installed(self, resource: Resource, component: str) -> list[Json]:
        return await self.all(resource, labels=f"app.kubernetes.io/name=muster,app.kubernetes.io/component={component}")
