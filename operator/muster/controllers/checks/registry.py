"""Routes each admission check to its built-in implementation. It does no I/O: `runner.py` does."""

from collections.abc import Callable, Iterable, Mapping

from muster.api.admission_check import AdmissionCheck
from muster.api.conditions import find
from muster.api.resources import Resource
from muster.api.wire import Key
from muster.api.workload import MAX_VERDICT_MESSAGE
from muster.cache.changes import DueCheck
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
        self.listed: dict[Resource, bool] = {}  # the kinds that have been listed, and whether they are served
        self.context = CheckContext(
            requeue,
            requeue_all,
            report=lambda name: self.on_report(name),  # the runner sets it later
            node_labels=node_labels,
            is_served=lambda resource: self.listed.get(resource, True),
            is_listed=self.listed.__contains__,
        )
        self._builtins = [kind(self.context) for kind in BUILTIN_CHECKS]
        self.by_name: dict[str, BuiltinCheck] = {}
        self._in_use: dict[BuiltinCheck, None] = {}

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        before = self.by_name.pop(name, None)
        builtin = next((builtin for builtin in self._builtins if check and getattr(check.spec, builtin.field)), None)
        if before and before is not builtin:
            before.configure(name, None)
        if builtin:
            self.by_name[name], self._in_use[builtin] = builtin, None
            builtin.configure(name, check)
            self.on_report(name)

    def fault(self, name: str, check: AdmissionCheck | None) -> str:
        """Why no answer can be expected of the check."""
        if not check:
            return f"AdmissionCheck {name} does not exist"
        if builtin := self.by_name.get(name):
            cause = builtin.fault(check)
        elif not (active := find(check.status.conditions, "Active")):
            cause = f"its controller {check.spec.controller_name} has not set the condition Active"
        else:
            cause = "" if active.status == "True" else active.message[:MAX_VERDICT_MESSAGE] or "it gives no cause"
        return cause and f"AdmissionCheck {name} is not Active: {cause}"

    def answer(self, check: AdmissionCheck, view: WorkloadView, version: str, due: DueCheck) -> CheckAnswer | None:
        """Of a check without a `fault`."""
        builtin = self.by_name.get(check.metadata.name)
        if not builtin or not self.has_synced(builtin):
            return None
        return builtin.answer(CheckRequest(check, view, version, due))

    def has_synced(self, builtin: BuiltinCheck) -> bool:
        return all(resource in self.listed for resource in builtin.watches)

    def observe(self, key: Key, view: WorkloadView | None) -> None:
        for builtin in self._in_use:
            builtin.observe(key, view)
