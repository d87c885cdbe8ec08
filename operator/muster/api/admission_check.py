"""The AdmissionCheck kind. Each built-in check has its settings in check_settings.py."""

from typing import Annotated, Literal

from pydantic import Field

from muster.api.check_settings import (
    ApprovalSettings,
    BudgetSettings,
    BudgetStatus,
    DataAccessSettings,
    HttpSettings,
    ImagePolicySettings,
    MaintenanceWindowSettings,
)
from muster.api.conditions import Status, condition_column
from muster.api.model import IMMUTABLE, Column, Model, Object, Rule
from muster.api.scalars import Count, Duration, Name, ShortName

Stage = Literal["BeforeQuota", "AfterQuota"]
Guards = Literal["Start", "Run"]

PositiveDuration = Annotated[Duration, Rule("self.matches('[1-9]')", "must be longer than zero")]

_ANSWERERS = ("controllerName", "maintenanceWindow", "imagePolicy", "budget", "dataAccess", "approval", "http")


class ParametersReference(Model):
    api_group: Name = Field(description="The object's API group.")
    kind: str = Field(max_length=63, pattern="^[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?$", description="Its kind.")
    name: ShortName = Field(description="Its name.")


class Timeout(Model):
    after: PositiveDuration = Field("10m", description="How long a question may go unanswered.")
    action: Literal["Retry", "Reject", "Wait"] = Field(
        "Retry",
        description="What silence counts as, before a start. Wait goes on asking, but gives back any quota.",
    )


class Retry(Model):
    limit: Count | None = Field(None, description="After this many retries the Workload is rejected. Absent: never.")
    backoff: Duration = Field("10s", description="The first delay. It doubles with each retry, with jitter.")
    max_backoff: Duration = Field("10m", description="The longest delay.")


class AdmissionCheckSpec(Model):
    rules = (
        Rule(
            f"[{', '.join(f'has(self.{name})' for name in _ANSWERERS)}].exists_one(given, given)",
            f"needs exactly one of {', '.join(_ANSWERERS)}",
        ),
    )

    owner: str | None = Field(None, max_length=253, description="Whom to ask about a Workload that this check holds.")
    stage: Stage | None = Field(
        None,
        description="BeforeQuota holds no quota while it waits, and AfterQuota is asked once quota is reserved. "
        "Absent: AfterQuota with controllerName, else BeforeQuota.",
    )
    guards: Guards | None = Field(
        None,
        description="With Run, a withdrawn verdict stops a running gang. With Start it only keeps one from starting "
        "or growing. Absent: Run with controllerName or approval, else Start.",
    )
    ttl: PositiveDuration | None = Field(
        None, description="A Ready verdict expires after this long, and is asked for again."
    )
    timeout: Timeout = Field(default_factory=Timeout, description="What happens when no answer comes.")
    retry: Retry = Field(default_factory=Retry, description="How a verdict of Retry backs off.")

    controller_name: Annotated[str, IMMUTABLE] | None = Field(
        None, min_length=1, max_length=253, description="The controller that answers, like example.com/scanner."
    )
    parameters: ParametersReference | None = Field(None, description="An object with settings for that controller.")
    maintenance_window: MaintenanceWindowSettings | None = Field(
        None, description="Keeps jobs out of maintenance windows."
    )
    image_policy: ImagePolicySettings | None = Field(None, description="Allows only images that meet a policy.")
    budget: BudgetSettings | None = Field(None, description="Limits what each queue spends in a period.")
    data_access: DataAccessSettings | None = Field(
        None, description="The job's ServiceAccount must be allowed its data."
    )
    approval: ApprovalSettings | None = Field(None, description="A person must approve the job.")
    http: HttpSettings | None = Field(None, description="An outside service answers.")

    @property
    def asked(self) -> Stage:
        return self.stage or ("AfterQuota" if self.controller_name else "BeforeQuota")

    @property
    def guards_run(self) -> bool:
        return self.guards == "Run" if self.guards else bool(self.controller_name or self.approval)


class AdmissionCheckStatus(Status):
    """Whoever answers the check sets the condition Active once it is ready to: Muster, for a built-in one."""

    budget: BudgetStatus | None = Field(None, description="What a budget check has counted.")


class AdmissionCheck(Object):
    """A question that must be answered with Ready before a Workload may start."""

    short_names = ("mac",)
    columns = (
        Column("Controller", ".spec.controllerName"),
        Column("Owner", ".spec.owner"),
        condition_column("Active", "Active"),
        condition_column("Message", "Active", "message", wide=True),
    )

    kind: str = "AdmissionCheck"
    spec: AdmissionCheckSpec = Field(description="Who answers, when, and for how long an answer holds.")
    status: AdmissionCheckStatus = Field(default_factory=AdmissionCheckStatus)
