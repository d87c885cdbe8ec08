"""What a check says about one Workload, whoever says it."""

from dataclasses import dataclass

from muster.api.workload import CheckState, PodSetUpdate
from muster.scheduler.placement.values import Selector

UNANSWERED = "Unanswered"  # the reason with which a built-in check tells of an outage: its timeout runs on


@dataclass(frozen=True, slots=True)
class CheckAnswer:
    """Pending is a reasoned "not yet", such as an open window. From a built-in check it is not silence."""

    state: CheckState
    reason: str  # one CamelCase word from a small set: it becomes a metric's label
    message: str = ""
    actor: str = ""  # who said so, if not the check itself
    is_undecided: bool = False  # with Pending: somebody has yet to answer, so nothing is withdrawn
    stops_run: bool = False  # even if the check guards only the start
    changes_at: float | None = None  # when the clock alone may change the answer
    retry_after: float | None = None
    barred_nodes: tuple[Selector, ...] = ()  # with Ready: where the gang must not be planned
    barred_flavors: tuple[str, ...] = ()
    updates: tuple[PodSetUpdate, ...] = ()


@dataclass(frozen=True, slots=True)
class Exclusion:
    """Nodes and flavors that a check keeps a Workload from, while it may go elsewhere."""

    words: str
    nodes: tuple[Selector, ...] = ()
    flavors: tuple[str, ...] = ()
