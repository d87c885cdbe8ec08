"""What only JobSet's own webhook would show."""

from tests.harness.job_kinds import job_controllers
from tests.integrations.examples import example


async def test_a_manifest_that_is_applied_again_keeps_the_defaults_that_jobset_gave_it(cluster):
    (written,), (defaulted,) = example("jobset"), example("jobset")
    for bare, full in zip(written["spec"]["replicatedJobs"], defaulted["spec"]["replicatedJobs"], strict=True):
        del bare["template"]["spec"]["template"]["spec"]["restartPolicy"]
        full["template"]["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure"
        full["template"]["spec"]["completionMode"] = "Indexed"
    async with job_controllers(cluster, ["JobSet"]):
        (stored,) = await cluster.add(defaulted)
        assert (await cluster.patch(stored, {"spec": written["spec"]}))["spec"] == stored["spec"]
