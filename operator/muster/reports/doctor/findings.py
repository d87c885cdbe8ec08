"""What an examination reports. Its JSON is public."""

from collections.abc import Iterable
from enum import StrEnum

from muster.api.model import Model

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


class Examination(Model):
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
