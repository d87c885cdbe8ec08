"""Seats the judges, and brings each question to the right one. It does no I/O: `runner` does."""

from collections.abc import Callable, Iterable, Mapping

from muster.api.admission_check import AdmissionCheck
from muster.api.conditions import find
from muster.api.resources import Resource
from muster.api.wire import Key
from muster.api.workload import MAX_VERDICT_MESSAGE
from muster.cache.view import WorkloadView
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin import BUILTIN_CHECKS
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest


class CheckRegistry:
    """`on_report` is called with the name of a built-in check whose status may have changed."""

    def __init__(
        self,
        requeue: Callable[[Iterable[Key]], None],
        requeue_all: Callable[[str], None],
        node_labels: Callable[[str], Mapping[str, str]],
    ) -> None:
        self.on_report: Callable[[str], None] = lambda _: None
        self.followed: dict[Resource, bool] = {}  # the kinds that have been listed, and whether they are served
        self.context = CheckContext(
            requeue,
            requeue_all,
            self._report,
            node_labels,
            self._is_served,
            is_listed=self.followed.__contains__,
        )
        self._judges = [kind(self.context) for kind in BUILTIN_CHECKS]
        self.seated: dict[str, BuiltinCheck] = {}
        self._in_use: dict[BuiltinCheck, None] = {}

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        before = self.seated.pop(name, None)
        judge = next((judge for judge in self._judges if check and getattr(check.spec, judge.field)), None)
        if before and before is not judge:
            before.configure(name, None)
        if judge:
            self.seated[name], self._in_use[judge] = judge, None
            judge.configure(name, check)
            self._report(name)

    def fault(self, name: str, check: AdmissionCheck | None) -> str:
        """Why no answer can be expected of the check."""
        if not check:
            return f"AdmissionCheck {name} does not exist"
        if judge := self.seated.get(name):
            cause = judge.fault(check)
        elif not (active := find(check.status.conditions, "Active")):
            cause = f"its controller {check.spec.controller_name} has not set the condition Active"
        else:
            cause = "" if active.status == "True" else active.message[:MAX_VERDICT_MESSAGE] or "it gives no cause"
        return cause and f"AdmissionCheck {name} is not Active: {cause}"

    def answer(self, check: AdmissionCheck, view: WorkloadView, version: str) -> CheckAnswer | None:
        """Of a check without a `fault`."""
        judge = self.seated.get(check.metadata.name)
        if not judge or not self.is_informed(judge):
            return None
        return judge.answer(CheckRequest(check, view, version))

    def is_informed(self, judge: BuiltinCheck) -> bool:
        return all(resource in self.followed for resource in judge.watches)

    def observe(self, key: Key, view: WorkloadView | None) -> None:
        for judge in self._in_use:
            judge.observe(key, view)

    def _report(self, name: str) -> None:
        self.on_report(name)

    def _is_served(self, resource: Resource) -> bool:
        return self.followed.get(resource, True)
