"""The approval check: a job waits for an Approval, which counts only if the admission policy vetted its creation."""

from dataclasses import dataclass

from muster.api.admission_check import AdmissionCheck
from muster.api.approval import POLICY_FILE, POLICY_NAME, Approval, ApprovalSpec, approval_name, policy
from muster.api.duration import parse_time
from muster.api.resources import ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS, APPROVALS, Resource
from muster.api.wire import Json, Key
from muster.controllers.checks.answers import CheckAnswer
from muster.controllers.checks.builtin.check import BuiltinCheck, CheckContext, CheckRequest
from muster.parse.reading import put

POLICY_LAG_SECONDS = 3  # an API server takes a moment to enforce a new policy
MAX_CHECK_NAME = 253 - len(approval_name("", "0" * 36))
_NARROWING = ("matchConditions", "matchResources", "paramKind", "paramRef")


@dataclass(frozen=True, slots=True)
class _StoredApproval:
    spec: ApprovalSpec
    given_at: float


class ApprovalCheck(BuiltinCheck):
    field = "approval"
    watches = (APPROVALS, ADMISSION_POLICIES, ADMISSION_POLICY_BINDINGS)

    def __init__(self, context: CheckContext) -> None:
        super().__init__(context)
        self._checks: set[str] = set()
        self._approvals: dict[Key, _StoredApproval] = {}
        self._guarded_since: dict[Resource, float] = {}

    def configure(self, name: str, check: AdmissionCheck | None) -> None:
        (self._checks.add if check else self._checks.discard)(name)

    def fault(self, check: AdmissionCheck) -> str:
        if len(check.metadata.name) > MAX_CHECK_NAME:
            return f"metadata.name of an approval check may have at most {MAX_CHECK_NAME} characters"
        for kind in self.watches:
            if not self.context.is_served(kind):
                return f"spec.approval needs {kind}, which is not served or which the operator may not list and watch"
            if kind is not APPROVALS and self.context.is_listed(kind) and kind not in self._guarded_since:
                return f"spec.approval needs the {kind.kind} {POLICY_NAME}, unchanged: apply {POLICY_FILE}"
        return ""

    def on_event(self, resource: Resource, key: Key, obj: Json | None) -> None:
        if resource is APPROVALS:
            approval = _StoredApproval(Approval.model_validate(obj).spec, _created(obj)) if obj else None
            before = self._approvals.get(key)
            put(self._approvals, key, approval)
            self.context.requeue(Key(key.namespace, each.spec.workload_name) for each in (before, approval) if each)
        elif key.name == POLICY_NAME:
            self._guarded_since.pop(resource, None)
            if obj and _is_as_shipped(obj["spec"], policy()[resource]["spec"]):
                self._guarded_since[resource] = _created(obj) + POLICY_LAG_SECONDS
            for name in self._checks:
                self.context.report(name)
                self.context.requeue_all(name)

    def answer(self, request: CheckRequest) -> CheckAnswer | None:
        view, check = request.view, request.check
        assert view.workload
        assert check.spec.approval
        approval = self._approvals.get(Key(view.key.namespace, approval_name(check.metadata.name, view.workload.uid)))
        if not approval or approval.spec.workload_name != view.key.name:
            missing = "nobody has approved it yet"
        elif approval.given_at < max(self._guarded_since.values()):
            missing = "the last answer is older than the policy that vets answers, so it needs a new approval"
        elif approval.spec.decision == "Revoked":
            return CheckAnswer("Rejected", "Revoked", _message(approval.spec), approval.spec.actor)
        elif approval.spec.version == request.version:
            return CheckAnswer("Ready", "Approved", _message(approval.spec), approval.spec.actor)
        else:
            missing = f"the approval by {approval.spec.actor} has expired, or the job or the check has changed since"
        message = "; ".join(filter(None, (missing, check.spec.approval.instructions)))
        return CheckAnswer("Pending", "AwaitingApproval", message, is_undecided=True)


def _message(spec: ApprovalSpec) -> str:
    return f"{spec.decision.lower()} by {spec.actor}" + (f": {spec.comment}" if spec.comment else "")


def _created(obj: Json) -> float:
    return parse_time(obj["metadata"]["creationTimestamp"])


def _is_as_shipped(stored: Json, shipped: Json) -> bool:
    return all(stored.get(name) == value for name, value in shipped.items()) and not any(map(stored.get, _NARROWING))
