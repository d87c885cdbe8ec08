"""Creates the Approval with which a person approves or denies a job, with that person's own credentials."""

import asyncio
import contextlib

from muster.api.admission_check import AdmissionCheck
from muster.api.approval import MAX_COMMENT, Approval, ApprovalSpec, Decision, approval_name
from muster.api.conditions import find, is_true
from muster.api.model import Metadata, OwnerReference
from muster.api.resources import ADMISSION_CHECKS, APPROVALS, SELF_REVIEWS, WORKLOADS
from muster.api.wire import BadInputError, Json, Key, key_of
from muster.api.workload import Is, Verdict, WorkloadStatus
from muster.controllers.checks.answers import AWAITING_QUOTA
from muster.kube.client import Client
from muster.kube.errors import ConflictError, NotFoundError

PATIENCE_SECONDS = 5  # a job that has just been submitted has not been asked about yet


async def submit_approval(
    client: Client, namespace: str, job: str, check_name: str | None, decision: Decision, comment: str
) -> ApprovalSpec:
    if len(comment) > MAX_COMMENT:
        raise BadInputError(f"--comment has {len(comment)} characters, and may have {MAX_COMMENT}")
    workload, verdicts = await _find_asked(client, namespace, job)
    verdict = await _pick(client, job, verdicts, check_name)
    if verdict.reason == AWAITING_QUOTA and decision == "Approved":
        raise BadInputError(f"check {verdict.check} is asked only once {job} has quota, and it has none yet")
    review = await client.create(SELF_REVIEWS, {"apiVersion": SELF_REVIEWS.api_version, "kind": SELF_REVIEWS.kind})
    name, uid = workload["metadata"]["name"], workload["metadata"]["uid"]
    spec = ApprovalSpec(
        check=verdict.check,
        workload_name=name,
        workload_uid=uid,
        version=verdict.version,
        decision=decision,
        actor=review["status"]["userInfo"]["username"],
        comment=comment,
    )
    owner = OwnerReference(api_version=WORKLOADS.api_version, kind=WORKLOADS.kind, name=name, uid=uid)
    metadata = Metadata(name=approval_name(verdict.check, uid), namespace=namespace, owner_references=(owner,))
    await _replace(client, Approval(metadata=metadata, spec=spec).to_json())
    return spec


async def _replace(client: Client, approval: Json) -> None:
    """The policy is asked before a conflict is found, so somebody whom it refuses deletes nothing."""
    try:
        await client.create(APPROVALS, approval)
    except ConflictError:
        with contextlib.suppress(NotFoundError):
            await client.delete(APPROVALS, key_of(approval))
        await client.create(APPROVALS, approval)


async def _find_asked(client: Client, namespace: str, job: str) -> tuple[Json, tuple[Verdict, ...]]:
    for seconds_left in range(PATIENCE_SECONDS, -1, -1):
        found = [workload for workload in await client.list(WORKLOADS, namespace) if _is_named(workload, job)]
        status = WorkloadStatus.model_validate(found[0].get("status") or {}) if len(found) == 1 else None
        if status and is_true(status.conditions, Is.FINISHED):
            raise BadInputError(f"{job} has finished")
        if status and status.verdicts:
            return found[0], status.verdicts
        await asyncio.sleep(min(seconds_left, 1))
    if len(found) > 1:
        choices = " or ".join(f"workload/{workload['metadata']['name']}" for workload in found)
        raise BadInputError(f"several jobs are named {job}: say {choices}")
    if found:
        raise BadInputError(f"no check has been asked about {job}: does its queue have an approval check?")
    raise BadInputError(f"there is no queued job named {job} in namespace {namespace}")


def _is_named(workload: Json, reference: str) -> bool:
    """`reference` is NAME or KIND/NAME, of the Workload or of its job."""
    spelling, _, name = reference.rpartition("/")
    kind, metadata = spelling.lower().partition(".")[0].removesuffix("s"), workload["metadata"]
    names = [(WORKLOADS.kind, metadata["name"]), *((o["kind"], o["name"]) for o in metadata.get("ownerReferences", ()))]
    return any(name == each and kind in ("", its_kind.lower()) for its_kind, each in names)


async def _pick(client: Client, job: str, verdicts: tuple[Verdict, ...], wanted: str | None) -> Verdict:
    checks: list[tuple[Verdict, AdmissionCheck]] = []
    for verdict in verdicts:
        if wanted in (None, verdict.check):
            check = AdmissionCheck.model_validate(await client.get(ADMISSION_CHECKS, Key("", verdict.check)))
            checks += [(verdict, check)] if check.spec.approval else []
    if not checks:
        raise BadInputError(f"{job} has no approval check" + (f" named {wanted}" if wanted else ""))
    if len(checks) > 1:
        raise BadInputError(f"{job} has several approval checks: say --check {' or '.join(v.check for v, _ in checks)}")
    ((verdict, check),) = checks
    if (active := find(check.status.conditions, "Active")) and active.status != "True":
        raise BadInputError(f"check {verdict.check} is not Active: {active.message}")
    return verdict
