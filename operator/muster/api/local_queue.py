"""The LocalQueue kind: a namespace's way into a ClusterQueue."""

from typing import Annotated

from pydantic import Field

from muster.api.model import IMMUTABLE, Column, Model, Object
from muster.api.quota import QUEUE_COLUMNS, FairSharing, FairSharingStatus, QueueStatus
from muster.api.scalars import Name, Quantity, StopPolicy, Time


class LocalQueueSpec(Model):
    cluster_queue: Annotated[Name, IMMUTABLE] = Field(description="The ClusterQueue whose quota is used.")
    stop_policy: StopPolicy = Field("None", description="Hold admits nothing new. HoldAndDrain also evicts what runs.")
    fair_sharing: FairSharing | None = Field(None, description="Its standing among its ClusterQueue's LocalQueues.")


class AdmissionFairSharingStatus(Model):
    consumed_resources: dict[str, Quantity] = Field(description="Past use by resource, decayed over time.")
    last_update: Time = Field(description="When that was computed.")


class LocalQueueFairSharingStatus(FairSharingStatus):
    admission_fair_sharing_status: AdmissionFairSharingStatus | None = Field(
        None, description="The past use that orders this queue among its siblings."
    )


class LocalQueueStatus(QueueStatus):
    fair_sharing: LocalQueueFairSharingStatus | None = Field(None, description="The share that this queue takes.")


class LocalQueue(Object):
    """A namespace's way into a ClusterQueue. A Job names one with the label muster.dev/queue-name."""

    short_names = ("mlq",)
    columns = (Column("ClusterQueue", ".spec.clusterQueue"), *QUEUE_COLUMNS)

    kind: str = "LocalQueue"
    spec: LocalQueueSpec = Field(description="Where it leads.")
    status: LocalQueueStatus = Field(default_factory=LocalQueueStatus, description="What Muster observes.")
