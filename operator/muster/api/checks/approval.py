"""The settings of the approval check."""

from pydantic import Field

from muster.api.model import Model


class ApprovalSettings(Model):
    instructions: str | None = Field(
        None, max_length=200, description="How to get an approval. A job that waits for one shows this."
    )
