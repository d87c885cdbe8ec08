"""Waits for a condition, never for a fixed time."""

import asyncio
import inspect
import time

from muster.kube.errors import NotFoundError

PATIENCE_SECONDS = 30


async def eventually(check, what=None, patience=None):
    """Calls `check`, plain or async, until it returns something true, and returns that.

    A failed assertion or a missing object means "not yet". A check that only asserts must end with `return True`.
    """
    __tracebackhide__ = True
    patience = patience or PATIENCE_SECONDS
    deadline, pause = time.monotonic() + patience, 0.01
    while True:
        try:
            seen = check()
            seen = await seen if inspect.isawaitable(seen) else seen
            if seen:
                return seen
            last = repr(seen)
        except (AssertionError, NotFoundError) as error:
            last = str(error) or repr(error)
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {patience} s for {what or _source_of(check)}\nlast saw: {last}")
        await asyncio.sleep(pause)
        pause = min(pause * 1.5, PATIENCE_SECONDS / 150)


def _source_of(check):
    try:
        return inspect.getsource(check).strip()
    except (OSError, TypeError):
        return repr(check)
