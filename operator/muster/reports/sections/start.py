"""When the job is expected to start."""

from muster.api import labels
from muster.api.duration import format_time, parse_time
from muster.reports.forecast import Forecast, forecast
from muster.reports.inquiry import ExplainInput
from muster.reports.models import JobPhase, Section
from muster.reports.text import roughly


def section(inquiry: ExplainInput) -> Section | None:
    snapshot, nomination = inquiry.snapshot, inquiry.case.status.nomination
    if inquiry.summary.state is not JobPhase.WAITING:
        return None
    if nomination and nomination.reason == "ScaleUp":
        words = "when the nodes that it has asked for arrive, or sooner if others come free"
        return Section(name="start", title="Starts", lines=(words,), facts={"estimatedStart": None})
    if snapshot.outlook:
        found = forecast(snapshot.new_scheduler(), inquiry.case.key, snapshot.now)
    elif nomination and nomination.start_by:
        found = Forecast(parse_time(nomination.start_by))
    else:
        return None
    if found.too_long:
        words = "no estimate: the line ahead is too long to play through"
    elif found.start is None:
        words = f"no estimate: what is in its way declares no run time ({labels.MAX_EXEC_TIME})"
    elif found.start <= snapshot.now:
        words = "as soon as the Pods that must leave are gone"
    else:
        when = f"in about {roughly(found.start - snapshot.now)}, at {format_time(found.start)}"
        words = f"{when}, if runs take the time that they declared and nothing arrives ahead of it"
    facts = {"estimatedStart": None if found.start is None else format_time(found.start)}
    return Section(name="start", title="Starts", lines=(words,), facts=facts)
