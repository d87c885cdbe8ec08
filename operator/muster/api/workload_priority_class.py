"""The WorkloadPriorityClass kind: a priority for queueing that is separate from the Pods' own."""

from pydantic import Field

from muster.api.model import Column, Object
from muster.api.scalars import Int32


class WorkloadPriorityClass(Object):
    """A priority for queueing and preemption that leaves the Pods' own priority alone."""

    short_names = ("mwpc",)
    columns = (Column("Value", ".value", "integer"), Column("Description", ".description", wide=True))

    kind: str = "WorkloadPriorityClass"
    value: Int32 = Field(description="The priority. Higher goes first.")
    description: str | None = Field(None, max_length=2048, description="When to use this class.")
