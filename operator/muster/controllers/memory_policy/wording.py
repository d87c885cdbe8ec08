"""A kill in words, and what to ask for next time."""

from math import ceil

from muster.api.node_memory import KillCause
from muster.api.quantity import format_amount
from muster.api.workload import MemoryKill

MIB = 2**20
ROUND_TO = 64 * MIB
# A limit hides how much more was wanted, so it gets the wider margin.
MARGIN_AT_LIMIT = 1.5
MARGIN_OTHERWISE = 1.25

_FROM_OUTSIDE = (KillCause.NODE, KillCause.PARENT_LIMIT)


def suggested_bytes(kill: MemoryKill) -> int | None:
    if kill.cause in _FROM_OUTSIDE:
        size = (kill.peak_bytes or 0) * MARGIN_OTHERWISE
    else:
        size = max(kill.peak_bytes or 0, kill.limit_bytes or 0) * MARGIN_AT_LIMIT
    return ceil(size / ROUND_TO) * ROUND_TO or None


def describe(kill: MemoryKill) -> str:
    who = f"Container {kill.container} of Pod {kill.pod}" if kill.container else f"Pod {kill.pod}"
    limit = f" of {_size(kill.limit_bytes)}" if kill.limit_bytes else ""
    whose = f"MemoryPolicy {kill.policy}'s" if kill.policy else "its own"
    how = {
        None: "ran out of memory" + (f", with a limit{limit}" if limit else ""),
        KillCause.OWN_LIMIT: f"was killed at {whose} memory limit{limit}",
        KillCause.PARENT_LIMIT: f"was killed at a memory limit{limit} that it shares with other Pods",
        KillCause.NODE: "was killed when the node ran out of memory",
        KillCause.STALL: f"was stopped for crawling above its memory.high{limit}",
    }[kill.cause]
    peak = f" (peak {_size(kill.peak_bytes)})" if kill.peak_bytes else ""
    return f"{who} on node {kill.node} {how}{peak}"


def advice(kill: MemoryKill) -> str:
    if kill.excused:
        return f"Revision {kill.revision} was on trial, so this is not held against the job"
    size = suggested_bytes(kill)
    if not size:
        return "Set a memory request and limit; no size can be suggested without a limit or a peak"
    if kill.cause in _FROM_OUTSIDE:
        return f"Try a memory request of {_size(size)}, so that its node keeps that much for it"
    if kill.policy:
        return f"Try a memory request and limit for which MemoryPolicy {kill.policy} allows {_size(size)}"
    return f"Try a memory request and limit of {_size(size)}"


def _size(size: int) -> str:
    return format_amount("memory", ceil(size / MIB) * MIB)
