import time

import pytest

from muster.api.approval import POLICY_NAME, policy
from muster.api.duration import parse_time
from muster.api.resources import ADMISSION_CHECKS, ADMISSION_POLICY_BINDINGS, APPROVALS, GROUP
from muster.api.wire import key_of
from muster.controllers.checks.builtin.approval import POLICY_LAG_SECONDS
from muster.kube.client import Client
from muster.kube.errors import ForbiddenError, InvalidError
from muster.sandbox.credentials import TENANT
from tests.controllers.checks.builtin.asking import activity, check, checked_queue, grant, verdict
from tests.harness.builders import gang, nodes
from tests.harness.waiting import eventually

USER = {"kind": "User", "name": TENANT}
BINDING = policy()[ADMISSION_POLICY_BINDINGS]


async def policy_in_force(cluster):
    since = parse_time((await cluster.get(BINDING))["metadata"]["creationTimestamp"]) + POLICY_LAG_SECONDS
    await eventually(lambda: time.time() > since, "the policy to be trusted")


async def approval_of(job, actor, **changes):
    metadata, asked = (await job.workload())["metadata"], await verdict(job, "Pending")
    spec = {"check": "sign-off", "workloadName": metadata["name"], "workloadUID": metadata["uid"], "actor": actor}
    spec |= {"version": asked["version"], "decision": "Approved"} | changes
    named = {"name": f"{spec['check']}.{metadata['uid']}", "namespace": metadata["namespace"]}
    return {"apiVersion": APPROVALS.api_version, "kind": "Approval", "metadata": named, "spec": spec}


async def test_only_an_approver_starts_and_stops_a_job(cluster):
    kubeconfig = cluster.control_plane.credentials.kubeconfigs[TENANT]

    async def as_tenant(*args):
        return await cluster.muster(*args, "--kubeconfig", str(kubeconfig), "-n", cluster.namespace)

    await cluster.add(nodes(2, gpus=8), check("sign-off", approval={"instructions": "ask the lab's lead"}))
    await cluster.add(checked_queue("research", "sign-off"), grant("owner", USER, (GROUP, "*", "*")))
    reader = grant(f"{cluster.namespace}-reader", USER, (GROUP, "admissionchecks", "get"), kind="ClusterRole")
    await cluster.add(reader)
    job = await cluster.submit(gang(pods=2))
    await job.waiting_reason(containing="nobody has approved it yet; ask the lab's lead")
    await policy_in_force(cluster)

    # Every right in one's own namespace is not enough.
    refused = await as_tenant("approve", "train")
    assert (refused.returncode, "needs the verb approve" in refused.stderr) == (1, True), refused.stderr
    assert await job.ever_created() == []

    rule = (GROUP, ADMISSION_CHECKS.plural, "approve", "sign-off")
    approver = grant(f"{cluster.namespace}-approver", USER, rule, kind="ClusterRole")
    await cluster.add(approver)
    async with await Client.connect(kubeconfig) as tenant:

        async def is_allowed():
            try:
                return await tenant.create(APPROVALS, await approval_of(job, TENANT), dry_run=True)
            except ForbiddenError:
                return False

        await eventually(is_allowed)
        with pytest.raises(ForbiddenError, match="must be your own user name"):
            await tenant.create(APPROVALS, await approval_of(job, "admin"))
        with pytest.raises(ForbiddenError, match="needs the verb approve"):
            await tenant.create(APPROVALS, await approval_of(job, TENANT, check="another"))
        approved = await as_tenant("approve", "job/train", "-m", "within [the] plan")
        assert approved.stdout.startswith("Approved by tenant"), approved.stderr
        await job.running()
        assert (await verdict(job, "Ready", containing="within [the] plan"))["actor"] == TENANT
        [stored] = await cluster.list(APPROVALS)
        with pytest.raises(InvalidError, match="cannot be changed"):
            await tenant.patch(APPROVALS, key_of(stored), {"spec": {"actor": "admin"}})
    for obj in (*reader, *approver):
        await cluster.delete(obj)

    revoked = await cluster.muster("revoke", "train", "-m", "wrong data")
    assert revoked.returncode == 0, revoked.stderr
    await job.running(0)
    await job.waiting_reason(containing="revoked by admin: wrong data")

    await job.delete()
    again = await cluster.submit(gang(pods=2))
    await again.waiting_reason(containing="nobody has approved it yet")


async def test_approval_holds_for_one_version_and_only_under_the_policy(cluster):
    await cluster.add(nodes(1, gpus=8), check("sign-off", approval={}), checked_queue("research", "sign-off"))
    job = await cluster.submit(gang(pods=2))  # it does not fit, so it can still be changed
    await policy_in_force(cluster)
    await cluster.add(await approval_of(job, "admin"))
    await verdict(job, "Ready", "Approved")
    await job.patch({"spec": {"parallelism": 1}})
    await verdict(job, "Pending", containing="the job or the check has changed")

    [old] = await cluster.list(APPROVALS)
    await cluster.delete(old)
    try:
        await cluster.delete(BINDING)
        await activity(cluster, "sign-off", False, containing=f"ValidatingAdmissionPolicyBinding {POLICY_NAME}")
        await cluster.add(await approval_of(job, "admin"))
        await cluster.add(BINDING | {"spec": BINDING["spec"] | {"validationActions": ["Warn"]}})
        await cluster.queue_active(status=False)
    finally:
        await cluster.add(BINDING)
    await activity(cluster, "sign-off", True)
    await verdict(job, "Pending", containing="older than the policy")
    assert await job.ever_created() == []
