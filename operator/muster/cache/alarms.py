"""When to look at each Workload again. Those due together are fed together, so the scheduler orders them."""

from heapq import heappop, heappush

from muster.api.wire import Key


class Alarms:
    def __init__(self) -> None:
        self._times: dict[Key, float] = {}
        self._heap: list[tuple[float, Key]] = []

    def set(self, key: Key, time: float | None) -> None:
        if time is None:
            self._times.pop(key, None)
        elif self._times.get(key) != time:
            self._times[key] = time
            heappush(self._heap, (time, key))
        if len(self._heap) > 2 * len(self._times) + 64:
            self._heap = sorted((time, key) for key, time in self._times.items())

    def next(self) -> float | None:
        while self._heap and self._times.get(self._heap[0][1]) != self._heap[0][0]:
            heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def ring(self, now: float) -> list[Key]:
        due = []
        while (time := self.next()) is not None and time <= now:
            due.append(key := heappop(self._heap)[1])
            del self._times[key]
        return due
