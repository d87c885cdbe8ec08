"""Bounds what selectors may cost before they run. A clock would stop them too, but not alike in a replay."""

import re
from collections.abc import Iterable

from muster.api.caching import cached

MOST_STEPS = 2_000_000  # for one claim on all kinds of device
_MOST_ATTRIBUTES = 32  # Kubernetes' limit for one device

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\w+|\S""")
_LOOP = re.compile(r"all|exists\w*|map|filter|transform\w*")
_GROWERS = ("replace", "join", "format")
_UNREADABLE = re.compile(r"""//|\"{3}|'{3}|\b[rR][bB]?["']""")  # where _TOKEN could take code for text


def cost_fault(selectors: Iterable[str], kinds: int) -> str:
    if (steps := sum(map(most_steps, selectors))) * kinds <= MOST_STEPS:
        return ""
    each = f"up to {steps:,}" if steps <= MOST_STEPS else f"over {MOST_STEPS:,}"
    return (
        f"has selectors that cost too much: {each} steps for each of {kinds:,} kinds of device, and the limit is "
        f"{MOST_STEPS:,} in all; use fewer loops, or read no attribute that is unique to a device"
    )


@cached()
def most_steps(expression: str) -> int:
    """An estimate from above: each token counts once for each turn of the loops around it."""
    is_plain = not _UNREADABLE.search(expression)
    tokens = _TOKEN.findall(expression) if is_plain else re.findall(r"\w+|\S", expression)
    # A bound value can be used many times, so each binding can multiply a size.
    growth = (tokens.count("+") + 1) ** tokens.count("bind") * len(expression) ** sum(map(tokens.count, _GROWERS))
    turns = len(expression) if "split" in tokens else max(_MOST_ATTRIBUTES, tokens.count(",") + 1)
    weights, steps = [1], 0
    for before, token in zip(["", *tokens], tokens, strict=False):
        if token == "(":
            weights.append(weights[-1] * (turns if _LOOP.fullmatch(before) else 1))
        elif token == ")" and is_plain and len(weights) > 1:
            weights.pop()
        steps += weights[-1]
    return int(min(steps * growth, MOST_STEPS + 1))
