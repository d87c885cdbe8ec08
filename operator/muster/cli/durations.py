"""Flags whose value is a duration."""

from muster.api.duration import parse_duration
from muster.api.wire import BadInputError


def seconds_of(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except BadInputError as error:
        raise BadInputError(f"{flag}: {error}") from None
