"""The maintenanceWindow check: keeps jobs out of a window, or off its nodes if it selects some."""

from collections.abc import Callable
from dataclasses import dataclass

from muster.api.admission_check import AdmissionCheck
from muster.api.check_settings import Window
from muster.api.duration import format_duration, format_time, parse_duration, parse_time
from muster.api.wire import BadInputError
from muster.api.workload import Is
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.calendar import Recurrence, Span, read_zone
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest
from muster.parse.selectors import read_selector
from muster.scheduler.placement.values import Selector

RELABEL_SECONDS = 5  # a node may be labelled into an open window, and nothing tells the gangs on it


@dataclass(frozen=True, slots=True)
class ParsedWindow:
    title: str
    upcoming: Callable[[float], Span | None]
    nodes: Selector | None
    drains: bool


@dataclass(frozen=True, slots=True)
class WindowOverlap:
    """An occurrence that is open, or that the run would reach into."""

    window: ParsedWindow
    span: Span

    def message(self, view: WorkloadView) -> str:
        title, end = self.window.title, format_time(self.span.end)
        where = " on some nodes" if self.window.nodes else ""
        if self.span.start <= view.now:
            return f"{title} is open{where} until {end}"
        run_time, start = format_duration(view.time_asked or 0), format_time(self.span.start)
        return f"its run time of {run_time} would reach into {title}{where}, from {start} until {end}"


class MaintenanceWindowCheck(BuiltinCheck):
    field = "maintenance_window"

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._windows: dict[str, list[ParsedWindow]] = {}

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        self._windows.pop(name, None)
        self._faults.pop(name, None)
        if check and (settings := check.spec.maintenance_window):
            try:
                self._windows[name] = [
                    _read_window(window, f"spec.maintenanceWindow.windows[{index}]")
                    for index, window in enumerate(settings.windows)
                ]
            except BadInputError as error:
                self._faults[name] = str(error)

    def answer(self, request: CheckRequest) -> CheckAnswer:
        view = request.view
        is_under_way = view.is_under_way
        overlaps, changes_at = _overlaps(self._windows[request.check.metadata.name], view)
        # A gang that runs is left alone until the window opens, but gets no more time.
        looks_ahead = not is_under_way or view.asks_for_more_time
        holding = [c for c in overlaps if (c.span.start <= view.now or looks_ahead) and self._hits(c.window, view)]
        if holding:
            opened = [overlap for overlap in holding if is_under_way and overlap.span.start <= view.now]
            overlap = max(
                opened or holding, key=lambda overlap: (is_under_way and overlap.window.drains, overlap.span.end)
            )
            is_open = overlap.span.start <= view.now
            reason, drains = "WindowOpen" if is_open else "WindowAhead", is_open and overlap.window.drains
            message, spares = overlap.message(view), is_under_way and not is_open
            return CheckAnswer("Pending", reason, message, is_undecided=spares, stops_run=drains, changes_at=changes_at)
        barred = tuple(overlap.window.nodes for overlap in overlaps if overlap.window.nodes)
        message = "; ".join(overlap.message(view) for overlap in overlaps if overlap.window.nodes)
        return CheckAnswer(
            "Ready", "NodesClosed" if barred else "NoWindow", message, changes_at=changes_at, barred_nodes=barred
        )

    def _hits(self, window: ParsedWindow, view: WorkloadView) -> bool:
        if not window.nodes:
            return True
        assignments = view.admission.assignments if view.admission else ()
        planned = {node for assignment in assignments for node, _ in assignment.places}
        return any(window.nodes.matches(self.context.node_labels(node)) for node in planned)


def _overlaps(windows: list[ParsedWindow], view: WorkloadView) -> tuple[list[WindowOverlap], float | None]:
    """And when the clock next changes them."""
    now, run_time = view.now, view.time_asked or 0.0
    admitted = view.since(Is.ADMITTED) if view.admission and view.is_(Is.ADMITTED) else None
    overlaps, changes = [], []
    for window in windows:
        span = window.upcoming(now)
        if span and span.end > now:
            changes += [span.start, span.end] if admitted else [span.start - run_time, span.start, span.end]
            if span.start <= now or span.start - run_time <= (admitted or now):
                overlaps.append(WindowOverlap(window, span))
            if span.start <= now and window.nodes and admitted:
                changes.append((now // RELABEL_SECONDS + 1) * RELABEL_SECONDS)
    return overlaps, min((time for time in changes if time > now), default=None)


def _read_window(window: Window, field: str) -> ParsedWindow:
    title = f"the maintenance window {window.name}" if window.name else "a maintenance window"
    selector = window.node_selector and read_selector(window.node_selector.to_json(), f"{field}.nodeSelector")
    nodes = selector if selector and selector.requirements else None
    if window.cron is None:
        span = Span(_read_time(window.start, f"{field}.start"), _read_time(window.end, f"{field}.end"))
        return ParsedWindow(title, lambda _: span, nodes, window.drain)
    seconds = parse_duration(window.duration or "0")
    if seconds < 1:
        raise BadInputError(f"{field}.duration: it must be at least 1s")
    zone = read_zone(window.time_zone, f"{field}.timeZone")
    return ParsedWindow(title, Recurrence(window.cron, seconds, zone, f"{field}.cron").upcoming, nodes, window.drain)


def _read_time(text: str | None, field: str) -> float:
    try:
        time = parse_time(text or "")
        format_time(time)  # an offset can push it beyond the year 9999
    except ValueError as error:
        raise BadInputError(f"{field}: {error}") from None
    return time
