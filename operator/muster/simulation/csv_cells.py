"""Parses the numbers, durations and dates in a trace's CSV cells. A cell with two possible readings is refused."""

import re
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal, get_args

from dateutil import parser

from muster.api.wire import BadInputError

DateOrder = Literal["dmy", "mdy", "ymd"]

LONGEST = 10 * 365 * 86400
_UNIX_TIMES = 10**9, 10**10  # the years 2001 to 2286. The same in finer units has 13, 16 or 19 digits.

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][+-]?[0-9]{1,2})?")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")

_UNITS = {
    spelling: seconds
    for spellings, seconds in (
        ("w week weeks", 7 * 86400),
        ("d day days", 86400),
        ("h hr hrs hour hours", 3600),
        ("m min mins minute minutes", 60),
        ("s sec secs second seconds", 1),
        ("ms millisecond milliseconds", 1e-3),
        ("us \u00b5s \u03bcs microsecond microseconds", 1e-6),
        ("ns nanosecond nanoseconds", 1e-9),
    )
    for spelling in spellings.split()
}
_TERM = re.compile(r"([0-9]{1,20}(?:[.,][0-9]*)?|\.[0-9]+) ?([^\W0-9]+)(?:, | )?")
_CLOCK = r"([0-9]{1,9}):([0-5][0-9]):([0-5][0-9])(?:[.,]([0-9]+))?"
_WITH_UNITS = re.compile(rf"(?:{_TERM.pattern})+")
# Other notations, and the same with units.
_NOTATIONS = (
    (re.compile(rf"(.*[a-z],? )?{_CLOCK}"), r"\1\2h\3m\4.\5s"),  # also after days, from pandas, Python and PostgreSQL
    (re.compile(rf"([0-9]{{1,5}})[-.]{_CLOCK}"), r"\1d\2h\3m\4.\5s"),  # Slurm and .NET
    (re.compile(r"([0-9]{1,5})-([0-9]{1,2}):([0-5][0-9])"), r"\1d\2h\3m"),  # Slurm
    (re.compile(r"p([0-9.,]+[wd])?(?:t([0-9.,hms]+))?"), r"\1\2"),  # ISO 8601
)

_YEAR, _MONTH, _DAY = "(19[7-9][0-9]|20[0-9][0-9])", "(0[1-9]|1[0-2])", "(0[1-9]|[12][0-9]|3[01])"
_HOUR, _MINUTE = "([01][0-9]|2[0-3])", "([0-5][0-9])"
# Dates without separators, and the same with them.
_COMPACT = (
    (re.compile(rf"{_YEAR}{_MONTH}{_DAY}(\.0)?"), r"\1-\2-\3"),
    (re.compile(rf"{_YEAR}{_MONTH}{_DAY}({_HOUR}{_MINUTE}{{0,2}})(\.0)?"), r"\1-\2-\3T\4"),
    (re.compile(rf"([0-3]?[0-9]){_DAY}{_YEAR}(\.0|([ T_-].+))?"), r"\1-\2-\3\5"),
    (re.compile(rf"([0-3][0-9]){_DAY}([0-3][0-9])(\.0|([ T_-].+))?"), r"\1-\2-\3\5"),
)
_UNORDERED = re.compile(r"(?<![0-9:./-])([0-9]{1,2})[-./] ?([0-9]{1,2})[-./] ?([0-9]{4}|[0-9]{1,2})(?![0-9])")


@dataclass(frozen=True, slots=True)
class CellParser:
    """What is known of how one file writes its cells."""

    separator: str
    date_orders: tuple[DateOrder, ...]
    has_dates: bool  # so 20270118 is a date, and no number of seconds

    @classmethod
    def of(cls, separator: str, times: Sequence[str], date_order: DateOrder | None) -> "CellParser":
        """Most cells decide, so that a stray one is refused and does not change how the others are read."""
        has_dates = 2 * sum(map(_looks_like_date, times)) > len(times)
        orders: tuple[DateOrder, ...] = (date_order,) if date_order else get_args(DateOrder)
        for found in filter(None, (_UNORDERED.search(_rewritten(cell, _COMPACT)) for cell in times)):
            orders = tuple(order for order in orders if _day(found, order)) or orders
        return cls(separator, orders, has_dates)

    def number(self, cell: str) -> float:
        if not _NUMBER.fullmatch(cell):
            raise _refusal(cell, "is not a number")
        if (grouped := _GROUPED.fullmatch(cell)) and (grouped[1], self.separator) != (".", ","):
            raise _refusal(cell, "could be thousands or a fraction: write it without a thousands separator")
        return float(cell.replace(",", "."))

    def whole(self, cell: str, least: int, most: int) -> int:
        number = self.number(cell)
        if not number.is_integer() or not least <= number <= most:
            raise _refusal(cell, f"is not a whole number from {least:,} to {most:,}")
        return int(number)

    def length(self, cell: str) -> float:
        seconds = self._seconds(cell)
        if seconds is None:
            raise _refusal(cell, "is not a length of time: write seconds, 1h30m or 1:30:00")
        if not 0 <= seconds <= LONGEST:
            raise _refusal(cell, "is not between zero and ten years")
        return seconds

    def moment(self, cell: str) -> tuple[float, bool]:
        """Seconds, and whether they are a date rather than a length of time."""
        text = _rewritten(cell, _COMPACT) if self.has_dates else cell
        if (seconds := self._seconds(text)) is None:
            return self._date(cell, text), True
        if 0 <= seconds < _UNIX_TIMES[0]:
            return seconds, False
        for per_second in (1, 10**3, 10**6, 10**9):
            if _UNIX_TIMES[0] <= seconds / per_second < _UNIX_TIMES[1]:
                if _is_rounded(cell, per_second):
                    raise _refusal(cell, "has lost digits in a spreadsheet: format the column as whole numbers")
                return seconds / per_second, True
        raise _refusal(cell, "is out of range: a plain number counts seconds, or is a Unix time")

    def _seconds(self, cell: str) -> float | None:
        if _NUMBER.fullmatch(cell):
            return self.number(cell)
        text = _rewritten(cell.lower(), _NOTATIONS)
        terms = _TERM.findall(text) if _WITH_UNITS.fullmatch(text) else []
        if not terms or any(unit not in _UNITS for _, unit in terms):
            return None
        # Nobody groups thousands with a point before a unit: 1.500s is how Go and Polars write a fraction.
        return sum((self.number(n) if "," in n else float(n)) * _UNITS[unit] for n, unit in terms)

    def _date(self, cell: str, text: str) -> float:
        if found := _UNORDERED.search(text):
            days = {order: day for order in self.date_orders if (day := _day(found, order))}
            if not days:
                raise _refusal(cell, f"is not a date if read as {' or '.join(self.date_orders)}")
            if len(set(days.values())) > 1:
                choices = " or ".join(f"{order} for {day}" for order, day in days.items())
                unit = ", or add the unit s to seconds" if cell.isdecimal() else ""
                raise _refusal(cell, f"has more than one reading: pass --date-order {choices}{unit}")
            text = text.replace(found[0], days.popitem()[1])
        try:
            moment = _parse_date(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (ValueError, ArithmeticError):
            raise _refusal(cell, "is not a time: write 2027-01-09 14:30:00, 1h30m or seconds") from None


def _is_rounded(cell: str, per_second: int) -> bool:
    """A spreadsheet saves a long number as 1.80028E+12. Python and Java keep every digit, and write no E+."""
    is_scientific = "E+" in cell and _NUMBER.fullmatch(cell)
    return bool(is_scientific and 10 ** int(Decimal(cell.replace(",", ".")).as_tuple().exponent) > per_second)


def _rewritten(cell: str, notations: Sequence[tuple[re.Pattern[str], str]]) -> str:
    return next((found.expand(plain) for pattern, plain in notations if (found := pattern.fullmatch(cell))), cell)


def _looks_like_date(cell: str) -> bool:
    text = _rewritten(cell, _COMPACT)
    if found := _UNORDERED.search(text):
        return any(_day(found, order) for order in get_args(DateOrder))
    return bool(re.search(f"{_YEAR}[-./]", text)) and not _NUMBER.fullmatch(text)


def _day(found: re.Match[str], order: DateOrder) -> str | None:
    """As ISO 8601 writes it, if that order gives a day of the calendar."""
    parts = dict(zip(order, found.groups(), strict=True))
    pattern = "%Y %m %d" if len(parts["y"]) == 4 else "%y %m %d"
    try:
        return datetime.strptime(f"{parts['y']} {parts['m']} {parts['d']}", pattern).date().isoformat()
    except ValueError:
        return None


def _parse_date(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        # dateutil fills in what is missing, so a whole date is one that two defaults agree on.
        text = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)
        moment, other = (parser.parse(text, default=datetime(2000 + n, n, n), tzinfos=_zone) for n in (1, 3))
        if moment != other:
            raise
    if not 1970 <= moment.year < 2286:
        raise ValueError(text)
    return moment


def _zone(name: str | None, offset: int | None) -> int:
    if name and offset is None:
        raise ValueError(f"{name} is the name of more than one zone")
    return offset or 0


def _refusal(cell: str, cause: str) -> BadInputError:
    return BadInputError(f"{reprlib.repr(cell)} {cause}")
