"""Runs watches and other asyncio tasks for as long as an `async with` block lasts."""

import asyncio
from collections.abc import Coroutine
from typing import Self

from muster.kube.watch import Watch


class Background:
    """Unlike a TaskGroup, it cancels its tasks on leaving, and raises a task's failure unwrapped."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)
        if kind is None:
            self.raise_failure()

    def spawn(self, work: Coroutine[object, object, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    async def follow(self, watch: Watch) -> None:
        """Runs the watch, and returns once it has delivered what exists now."""
        self.spawn(watch.run())
        while not watch.synced.is_set():
            self.raise_failure()
            await asyncio.sleep(0.005)

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            self._failure = self._failure or task.exception()
