"""A check that cannot answer tells its jobs why."""

import pytest

from muster.api.resources import ADMISSION_CHECKS
from muster.sandbox.job_view import condition_of
from tests.controllers.virtual import ACTIVE, Virtual, check, workload
from tests.harness.builders import manifest

STAGES = pytest.mark.parametrize("stage", ["BeforeQuota", "AfterQuota"])


def built_in(**spec):
    return manifest(ADMISSION_CHECKS, "scan", spec=spec)


def windows(**window):
    return {"maintenanceWindow": {"windows": [{"cron": "0 2 1 6 *", "duration": "1h"} | window]}}


def why(cluster):
    return condition_of(cluster.get("a"), "QuotaReserved", "False")["message"]


@STAGES
@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (windows(cron="0 25 * * *"), "spec.maintenanceWindow.windows[0].cron"),
        (windows(timeZone="Europe/Olso"), "spec.maintenanceWindow.windows[0].timeZone"),
        ({"imagePolicy": {"allowedRegistries": ["not a registry"]}}, "spec.imagePolicy.allowedRegistries[0]"),
    ],
)
def test_a_bad_setting_is_named_and_the_job_outlasts_it(stage, spec, cause):
    terms = {"stage": stage, "timeout": {"after": "1m", "action": "Reject"}}
    cluster = Virtual(built_in(**spec, **terms))
    cluster.put(workload("a"))
    cluster.wait(3600)
    assert why(cluster).count(f"AdmissionCheck scan is not Active: {cause}") == 1

    cluster.put(built_in(**windows(), **terms))
    assert cluster.stand("a") == "runs"


def test_a_bad_setting_stops_no_run():
    cluster = Virtual(built_in(**windows(), guards="Run"))
    cluster.put(workload("a"))
    cluster.put(built_in(**windows(cron="never"), guards="Run"))
    cluster.wait(3600)
    assert cluster.stand("a") == "runs"
    assert not condition_of(cluster.get("a"), "Evicted")


@STAGES
def test_a_controller_s_own_cause_is_passed_on_and_a_deleted_check_is_named(stage):
    broken = {"conditions": [ACTIVE | {"status": "False", "message": "no such scanner profile"}]}
    cluster = Virtual(check(stage=stage) | {"status": broken})
    cluster.put(workload("a"))
    assert "AdmissionCheck scan is not Active: no such scanner profile" in why(cluster)

    cluster.delete(ADMISSION_CHECKS, "scan")
    assert "AdmissionCheck scan does not exist" in why(cluster)
