"""The HTML report: one file, with no script and nothing to fetch. It is built as a tree, so text stays text."""

from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from muster.simulation.chart import Frame, Series, averaged
from muster.simulation.history import QueueHistory, SimulationResult
from muster.simulation.tables import Table, printable

COLOURS = 8
_WIDTH = 1040


def render(title: str, histories: Sequence[SimulationResult], tables: Sequence[Table], notes: Sequence[str]) -> str:
    page = Element("html", lang="en")
    head = SubElement(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    policy = {"http-equiv": "Content-Security-Policy", "content": "default-src 'none'; style-src 'unsafe-inline'"}
    SubElement(head, "meta", policy)
    _add(head, "title", title)
    SubElement(head, "style").text = files("muster.simulation").joinpath("page.css").read_text()
    body = SubElement(page, "body")
    _add(body, "h1", title)
    for note in notes:
        _add(body, "p", note, "note")
    timelines = _Timelines(body, histories)
    _table(body, tables[0])
    timelines.fleet()
    for table in tables[1:]:
        _table(body, table)
    for name in timelines.names:
        timelines.queue(name)
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = printable(text)
    return element


def _table(body: Element, table: Table) -> None:
    _add(body, "h2", table.title)
    element = SubElement(_add(body, "div", style="scrolls"), "table")
    for tag, cells in [("th", table.header), *(("td", row) for row in table.rows)]:
        row = SubElement(element, "tr")
        for index, cell in enumerate(cells):
            _add(row, tag, cell, "" if index < table.text_columns else "number")


class _Timelines:
    """Each configuration has a column of charts, on the same axes as its neighbour."""

    def __init__(self, body: Element, histories: Sequence[SimulationResult]) -> None:
        self._body, self._histories = body, histories
        self._span = max(1.0, *(history.end for history in histories))
        self.names = sorted({name for history in histories for name, queue in history.queues.items() if queue.fates})
        self._styles = {name: f"c{index % COLOURS}" for index, name in enumerate(self.names)}

    def fleet(self) -> None:
        _add(self._body, "h2", "The fleet")
        caption = "GPUs in use, by queue, from the first submission on. The dashed line is the size of the fleet."
        _add(self._body, "p", caption, "note")
        legend = _add(self._body, "ul", style="legend")
        for name in self.names:
            _add(legend, "li", name, self._styles[name])
        frame = self._frame(max(history.gpus for history in self._histories), 180)
        for history, figure in zip(self._histories, self._figures(), strict=True):
            layers = [self._layer(name, history.queues[name]) for name in self.names if name in history.queues]
            figure.append(frame.draw(f"GPUs in use in the fleet, {history.name}", layers, history.gpus))

    def queue(self, name: str) -> None:
        _add(self._body, "h2", f"ClusterQueue {name}")
        caption = (
            "Above: GPUs in use, the nominal quota dashed, and a tick for each preemption. Below: GPUs waited for."
        )
        _add(self._body, "p", caption, "note")
        queues = [history.queues.get(name, QueueHistory()) for history in self._histories]
        waited = [averaged(queue.waiting, self._span) for queue in queues]
        upper = self._frame(max(max(queue.quota, *queue.held.values) for queue in queues), 100)
        lower = self._frame(max(series.max() for series in waited), 56)
        for queue, series, figure in zip(queues, waited, self._figures(), strict=True):
            marks = [time for fate in queue.fates for time in fate.preempted_at]
            figure.append(upper.draw(f"GPUs in use in {name}", [self._layer(name, queue)], queue.quota, marks))
            figure.append(lower.draw(f"GPUs waited for in {name}", [("Waited for", "waiting", series)]))

    def _layer(self, name: str, queue: QueueHistory) -> tuple[str, str, Series]:
        return name, self._styles[name], averaged(queue.held, self._span)

    def _frame(self, peak: float, height: int) -> Frame:
        return Frame(self._span, peak, _WIDTH // len(self._histories), height)

    def _figures(self) -> list[Element]:
        row = _add(self._body, "div", style="columns")
        figures = [SubElement(row, "figure") for _ in self._histories]
        if len(figures) > 1:
            for history, figure in zip(self._histories, figures, strict=True):
                _add(figure, "figcaption", history.name)
        return figures
