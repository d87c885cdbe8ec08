"""The Approval kind, and the admission policy that checks who wrote one."""

from typing import Annotated, Literal

from pydantic import Field

from muster.api.admission_policy import bound_policy, rule
from muster.api.model import IMMUTABLE, Column, Model, Object, Rule
from muster.api.resources import ADMISSION_CHECKS, APPROVALS, Resource
from muster.api.scalars import Name
from muster.api.wire import Json

POLICY_NAME = "approvals.muster.dev"
POLICY_FILE = "crds/approval-policy.yaml"
MAX_COMMENT = 200

Decision = Literal["Approved", "Revoked"]


class ApprovalSpec(Model):
    check: Name = Field(description="The AdmissionCheck that is answered.")
    workload_name: Name = Field(description="The Workload, in this namespace.")
    workload_uid: str = Field(alias="workloadUID", max_length=36, pattern="^[-0-9a-f]{36}$", description="Its UID.")
    version: str = Field(max_length=63, description="The question that is approved, from its status.verdicts.")
    decision: Decision = Field(description="Approved holds for that version only, and Revoked for any.")
    actor: str = Field(min_length=1, max_length=253, description="Who says so. It must be who creates the object.")
    comment: str = Field("", max_length=MAX_COMMENT, description="Why. The job's owner can read it.")


class Approval(Object):
    """A person's answer to an approval check. `muster approve` and `muster revoke` write it."""

    short_names = ("mapp",)
    columns = (
        Column("Workload", ".spec.workloadName"),
        Column("Decision", ".spec.decision"),
        Column("Actor", ".spec.actor"),
        Column("Comment", ".spec.comment", wide=True),
    )
    rules = (
        Rule(
            "self.metadata.name == self.spec.check + '.' + self.spec.workloadUID",
            "metadata.name must be spec.check, a dot and spec.workloadUID",
        ),
    )

    kind: str = "Approval"
    # Since it never changes, what the policy saw at its creation holds for good.
    spec: Annotated[ApprovalSpec, IMMUTABLE] = Field(description="Who answers what.")


def approval_name(check: str, workload_uid: str) -> str:
    return f"{check}.{workload_uid}"


def policy() -> dict[Resource, Json]:
    # No namespace is given, so only a ClusterRoleBinding counts: a namespace's owner cannot grant it to themselves.
    check = (
        f"authorizer.group('{ADMISSION_CHECKS.group}').resource('{ADMISSION_CHECKS.plural}').name(object.spec.check)"
    )
    checks = {
        f"{check}.check('approve').allowed()": (
            f"this needs the verb approve on that check in {ADMISSION_CHECKS}, by a ClusterRoleBinding"
        ),
        "object.spec.actor == request.userInfo.username": "spec.actor must be your own user name",
    }
    return bound_policy({"name": POLICY_NAME}, [rule(APPROVALS.group, [APPROVALS.plural], "CREATE", scope="*")], checks)
