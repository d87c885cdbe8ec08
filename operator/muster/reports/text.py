"""Formats counts, durations and untrusted text for the terminal."""

from muster.api.duration import format_duration


def printable(text: str) -> str:
    """Spells out what a terminal would obey instead of showing."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def roughly(seconds: float) -> str:
    """To the second for a short time, and to the minute for a long one."""
    unit = 1 if seconds < 600 else 60
    return format_duration(round(max(0.0, seconds) / unit) * unit)
