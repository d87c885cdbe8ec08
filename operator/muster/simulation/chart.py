"""Draws GPUs over time as SVG. A chart's size does not depend on the length of the trace."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, log10
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import NDArray

from muster.simulation.history import StepSeries
from muster.simulation.tables import spell

BINS = 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 16, 12, 22
_TIME_STEPS = (1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14400, 21600, 43200)
_MOST_TICKS = 8

Series = NDArray[np.float64]


def averaged(level: StepSeries, span: float) -> Series:
    return np.diff(level.gpu_seconds(np.linspace(0, span, BINS + 1))) * BINS / span


@dataclass(frozen=True, slots=True)
class Frame:
    """The axes. Charts that are compared share one."""

    span: float
    peak: float
    width: int
    height: int

    def draw(
        self, label: str, layers: Sequence[tuple[str, str, Series]], limit: int = 0, marks: Iterable[float] = ()
    ) -> Element:
        """Layers are (name, class, series), stacked. `limit` is a dashed line, and `marks` are times."""
        size = f"0 0 {_LEFT + self.width + _RIGHT} {_TOP + self.height + _BOTTOM}"
        svg = Element("svg", {"viewBox": size, "role": "img", "aria-label": label})
        self._axes(svg)
        floor = np.zeros(BINS)
        for name, style, series in layers:
            outline = [*self._steps(floor + series), *reversed(list(self._steps(floor)))]
            area = SubElement(svg, "polygon", {"class": style, "points": " ".join(outline)})
            SubElement(area, "title").text = f"{name}: {series.mean():,.1f} GPUs on average"
            floor = floor + series
        if limit:
            SubElement(svg, "path", {"class": "limit", "d": f"M{_LEFT} {self._y(limit):.1f}h{self.width}"})
        if places := sorted({round(self._x(time)) for time in marks}):
            SubElement(svg, "path", {"class": "marks", "d": "".join(f"M{x} 0v8" for x in places)})
        return svg

    @property
    def _gpu_step(self) -> int:
        least = max(self.peak / 4, 1)
        power: int = 10 ** int(log10(least))
        return next(step * power for step in (1, 2, 5, 10) if step * power >= least)

    def _x(self, time: float) -> float:
        return _LEFT + self.width * time / self.span

    def _y(self, gpus: float) -> float:
        return _TOP + self.height * (1 - gpus / max(self.peak, 1))

    def _steps(self, series: Series) -> Iterator[str]:
        heights = [f"{self._y(value):.1f}" for value in series]
        for index, height in enumerate(heights):
            if index == 0 or heights[index - 1] != height:
                yield f"{self._x(self.span * index / BINS):.1f},{height}"
            if index == BINS - 1 or heights[index + 1] != height:
                yield f"{self._x(self.span * (index + 1) / BINS):.1f},{height}"

    def _axes(self, svg: Element) -> None:
        for gpus in range(0, int(self.peak) + 1, self._gpu_step):
            y = f"{self._y(gpus):.1f}"
            SubElement(svg, "path", {"class": "grid", "d": f"M{_LEFT} {y}h{self.width}"})
            SubElement(svg, "text", {"x": str(_LEFT - 6), "y": y, "dy": "4", "text-anchor": "end"}).text = f"{gpus:,}"
        least = self.span / _MOST_TICKS
        step = next((step for step in _TIME_STEPS if step >= least), 86400 * ceil(least / 86400))
        for time in range(0, int(self.span) + 1, step):
            place = {"x": f"{self._x(time):.1f}", "y": str(_TOP + self.height + 16), "text-anchor": "middle"}
            SubElement(svg, "text", place).text = spell(time)
