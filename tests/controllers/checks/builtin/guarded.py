"""A queue under one built-in check."""

from muster.api.resources import ADMISSION_CHECKS
from muster.sandbox.job_view import condition_of
from tests.harness.builders import manifest, queue
from tests.harness.waiting import eventually

NAME = "guard"


def check(**spec):
    return manifest(ADMISSION_CHECKS, NAME, spec=spec)


def guarded_queue(gpus):
    return queue(gpus=gpus, admissionChecksStrategy={"admissionChecks": [{"name": NAME}]})


def lasting(seconds):
    return {"muster.dev/max-exec-time-seconds": str(seconds)}


async def inactive(cluster, containing):
    async def is_inactive():
        found = condition_of(await cluster.get(ADMISSION_CHECKS, NAME), "Active", "False")
        assert found
        assert containing in found["message"]
        return True

    await eventually(is_inactive, f"the check to be inactive ({containing=})")
