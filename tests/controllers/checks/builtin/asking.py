"""What the tests of the checks that ask somebody have in common."""

from muster.api.resources import ADMISSION_CHECKS
from muster.sandbox.job_view import condition_of
from tests.harness.builders import queue
from tests.harness.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def check(name, **spec):
    return {
        "apiVersion": ADMISSION_CHECKS.api_version,
        "kind": "AdmissionCheck",
        "metadata": {"name": name},
        "spec": spec,
    }


def checked_queue(name, check_name):
    return queue(name, gpus=64, admissionChecksStrategy={"admissionChecks": [{"name": check_name}]})


def grant(name, subject, *rules, kind="Role"):
    """A role and its binding. Each rule is (group, resource, verbs) and then any names."""
    rules = [{"apiGroups": [g], "resources": [r], "verbs": v.split(), "resourceNames": n} for g, r, v, *n in rules]
    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
    binding = {"roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject]}
    return [head | {"kind": kind, "rules": rules}, head | {"kind": f"{kind}Binding"} | binding]


async def verdict(job, state, reason=None, containing=""):
    async def find():
        verdicts = (await job.workload()).get("status", {}).get("verdicts")
        assert verdicts, "no verdict"
        [found] = verdicts
        assert (found["state"], found["reason"]) == (state, reason or found["reason"]), found
        assert containing in found.get("message", ""), found
        return found

    return await eventually(find, f"the verdict {state} on {job.name} ({reason=}, {containing=})")


async def activity(cluster, name, is_active, containing=""):
    async def find():
        stored = await cluster.get(ADMISSION_CHECKS, name)
        found = condition_of(stored, "Active", str(is_active))
        assert containing in (found or {"message": "?"})["message"], stored.get("status")
        return found

    return await eventually(find, f"Active={is_active} on the check {name} ({containing=})")
