"""The settings of each built-in admission check, and the ledger that a budget check keeps in its status."""

from typing import Annotated, Literal

from pydantic import Field

from muster.api.matching import LabelSelector
from muster.api.model import UNIQUE, Model, Rule, keyed_by
from muster.api.resources import GROUP
from muster.api.scalars import Duration, Name, NonNegativeQuantity, ResourceName, ShortName, Time


class Window(Model):
    rules = (
        Rule(
            "has(self.cron) ? has(self.duration) && !has(self.start) && !has(self.end)"
            " : has(self.start) && has(self.end) && !has(self.duration) && !has(self.timeZone)",
            "needs either start and end, or cron and duration with an optional timeZone",
        ),
        Rule("!has(self.start) || !has(self.end) || self.start < self.end", "end must be after start"),
    )

    name: ShortName | None = Field(None, description="What messages call it.")
    start: Time | None = Field(None, description="When a one-off window opens.")
    end: Time | None = Field(None, description="When it closes.")
    cron: str | None = Field(None, max_length=128, description="When a recurring window opens: cron's five fields.")
    duration: Duration | None = Field(None, description="How long it then stays open, in elapsed time.")
    time_zone: str | None = Field(None, max_length=64, description="The zone of cron, like Europe/Oslo. Absent: UTC.")
    node_selector: LabelSelector | None = Field(None, description="The nodes that it closes. Absent: all.")
    drain: bool = Field(False, description="Whether gangs that run there are stopped when it opens.")


class MaintenanceWindowSettings(Model):
    windows: tuple[Window, ...] = Field((), max_length=32, description="When no job may start.")


Severity = Literal["None", "Low", "Medium", "High", "Critical"]


class ImagePolicySettings(Model):
    allowed_registries: tuple[Annotated[str, Field(max_length=255)], ...] = Field(
        (),
        max_length=64,
        description="Hosts, each with an optional port and path, like registry.example.com/ml. Absent: any.",
    )
    require_digest: bool = Field(False, description="Whether every image must be pinned by a digest.")
    max_severity: Severity | None = Field(
        None, description="The highest severity that an image's VulnerabilityReports may show. Absent: none are read."
    )
    when_unscanned: Literal["Wait", "Reject", "Allow"] = Field(
        "Wait", description="With maxSeverity: what happens to a job with an image that has no report."
    )
    report_namespaces: tuple[ShortName, ...] = Field(
        (), max_length=64, description="Namespaces whose reports count for every job, besides the job's own."
    )


LEDGER_FORMAT = 1
MAX_LEDGER_QUEUES = 512


class QueueLimit(Model):
    name: Name = Field(description="The ClusterQueue.")
    limit: NonNegativeQuantity = Field(description="What it may spend in a period.")


class Price(Model):
    flavor: Name = Field(description="The ResourceFlavor.")
    per_hour: NonNegativeQuantity = Field(description="What one GPU of it costs for an hour, like '2.50'.")


class BudgetSettings(Model):
    limit: NonNegativeQuantity = Field(description="What each ClusterQueue may spend in a period.")
    queues: Annotated[tuple[QueueLimit, ...], keyed_by("name")] = Field(
        (), max_length=MAX_LEDGER_QUEUES, description="Queues with a limit of their own."
    )
    period: Literal["Day", "Week", "Month"] = Field("Month", description="By the calendar. A week starts on Monday.")
    time_zone: str | None = Field(None, max_length=64, description="Whose midnight ends a period. Absent: UTC.")
    prices: Annotated[tuple[Price, ...], keyed_by("flavor")] = Field(
        (), max_length=64, description="A flavor that is left out costs the highest price. Absent: each costs 1."
    )
    unit: str = Field("GPU-hours", max_length=32, description="What messages call the amounts, like EUR.")
    resources: Annotated[tuple[ResourceName, ...], UNIQUE] = Field(
        ("nvidia.com/gpu",), min_length=1, max_length=16, description="The resources that count as GPUs."
    )
    assumed_run_time: Duration = Field("1h", description="What is reserved for a job that declares no run time.")


class QueueSpending(Model):
    name: str = Field(description="The ClusterQueue.")
    spent: str = Field(description="Its use at today's prices, rounded up to six decimals.")
    gpu_seconds: dict[str, Annotated[int, Field(ge=0)]] = Field(default_factory=dict, description="Its use, by flavor.")


class BudgetStatus(Model):
    format: int = Field(description="The number of the format that this ledger is in.")
    period_start: Time = Field(description="When the period began.")
    period_end: Time = Field(description="When it ends.")
    counted_until: Time = Field(description="All use up to this time is in the ledger.")
    queues: tuple[QueueSpending, ...] = Field((), max_length=MAX_LEDGER_QUEUES, description="What each queue has used.")


Verb = Annotated[str, Field(max_length=63, pattern="^[a-z][-a-z]*$")]


class Datasets(Model):
    api_group: Name = Field(GROUP, description="The API group in the Roles. No such kind has to be served.")
    resource: ShortName = Field("datasets", description="The resource in the Roles.")
    verb: Verb = Field("get", description="The verb that the ServiceAccount needs on each dataset.")


class DataAccessSettings(Model):
    verb: Verb = Field("get", description="The verb that the ServiceAccount needs on each claim and Secret.")
    datasets: Datasets = Field(
        default_factory=Datasets, description="What the names in a Pod's muster.dev/datasets annotation stand for."
    )
    interval: Duration = Field("1m", description="How often each permission is reviewed again. At least 1s.")


class ApprovalSettings(Model):
    instructions: str | None = Field(
        None, max_length=200, description="How to get an approval. A job that waits for one shows this."
    )


_URL = Rule(
    "self.matches('^https?://[^/?#@ ]+([/?][^# ]*)?$') && isURL(self) && url(self).getHostname() != ''",
    "must be a URL like https://gate.example.com/check, with no user, password or fragment",
)


class SecretKey(Model):
    name: Name = Field(description="A Secret in the operator's namespace.")
    key: str = Field("token", min_length=1, max_length=253, description="The key that holds the token.")


class HttpSettings(Model):
    rules = (
        Rule(
            "self.url.startsWith('https://') || !has(self.tokenSecretRef) && !has(self.caBundle)",
            "tokenSecretRef and caBundle need a url that starts with https://",
        ),
    )

    url: Annotated[str, _URL] = Field(max_length=2048, description="Where each question is posted.")
    ca_bundle: str | None = Field(
        None, max_length=65536, description="The certificates to trust, as PEM text. Absent: the system's."
    )
    token_secret_ref: SecretKey | None = Field(None, description="A bearer token for the service.")
    request_timeout: Duration = Field("10s", description="How long one request may take, from 100ms to 5m.")
    interval: Duration | None = Field(
        None,
        description="How often Ready and Rejected are asked for again, so that the service can take them back. "
        "At least 1s. Absent: never.",
    )
    concurrency: int = Field(8, ge=1, le=64, description="The most requests that are under way at once.")
