"""The Cohort kind: queues that lend each other unused quota."""

from pydantic import Field

from muster.api.conditions import Status
from muster.api.model import Column, Model, Object, Rule
from muster.api.quota import FairSharing, FairSharingStatus, ResourceGroups, limits_need
from muster.api.scalars import Name


class CohortSpec(Model):
    rules = (limits_need("parentName"),)

    parent_name: Name | None = Field(None, description="The Cohort above this one. Absent: this is a root.")
    resource_groups: ResourceGroups = Field(
        (), description="Quota that the members share on top of their own, and limits for the whole subtree."
    )
    fair_sharing: FairSharing | None = Field(None, description="This Cohort's standing among its siblings.")


class CohortStatus(Status):
    fair_sharing: FairSharingStatus | None = Field(None, description="The share that the subtree takes now.")


class Cohort(Object):
    """ClusterQueues and other Cohorts that lend each other unused quota."""

    short_names = ("mco",)
    columns = (Column("Parent", ".spec.parentName"), Column("Share", ".status.fairSharing.weightedShare", "integer"))
    rules = (
        Rule(
            "!has(self.spec) || !has(self.spec.parentName) || self.spec.parentName != self.metadata.name",
            "spec.parentName must not be the Cohort's own name",
        ),
    )

    kind: str = "Cohort"
    spec: CohortSpec = Field(default_factory=CohortSpec, description="Its place in the tree, and its own quota.")
    status: CohortStatus = Field(default_factory=CohortStatus, description="What Muster observes.")
