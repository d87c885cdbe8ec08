"""Cron schedules and calendar periods in a time zone, correct across daylight-saving changes."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from muster.api.wire import BadInputError


class Span(NamedTuple):
    """It includes its start, and not its end."""

    start: float
    end: float


def read_zone(name: str | None, field: str) -> tzinfo:
    if name is None:
        return UTC
    if name not in _zone_names():
        raise BadInputError(f"{field}: {name!r} is not a time zone: write an IANA name, like Europe/Oslo")
    return ZoneInfo(name)


@cache
def _zone_names() -> set[str]:
    return available_timezones() - {"localtime"}


class Recurrence:
    def __init__(self, cron: str, seconds: float, zone: tzinfo, field: str) -> None:
        self._cron, self._seconds, self._zone = cron, seconds, zone
        self._found: tuple[float, Span] | None = None
        try:
            if len(cron.split()) != 5:
                raise CronSimError("it needs five fields, like '0 2 * * SUN'")
            if not next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)), None):
                raise CronSimError("no day matches it")
        except (CronSimError, ValueError) as error:
            raise BadInputError(f"{field}: {cron!r} is not a cron line: {error}") from None

    def upcoming(self, now: float) -> Span | None:
        """The first occurrence that has not ended."""
        if self._found and self._found[0] <= now < self._found[1].end:
            return self._found[1]
        for opening in CronSim(self._cron, datetime.fromtimestamp(now - self._seconds, self._zone)):
            # From within a repeated hour, the search can come up with a time in its first pass.
            if (span := Span(opening.timestamp(), opening.timestamp() + self._seconds)).end > now:
                self._found = now, span
                return span
        return None


def period_around(time: float, period: str, zone: tzinfo) -> Span:
    """The Day, the Week from Monday, or the Month."""
    first = datetime.fromtimestamp(time, zone).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    if period == "Month":
        first = first.replace(day=1)
        after = (first + timedelta(days=32)).replace(day=1)
    elif period == "Week":
        first -= timedelta(days=first.weekday())
        after = first + timedelta(days=7)
    else:
        after = first + timedelta(days=1)
    return Span(first.timestamp(), after.timestamp())
