import pytest

from muster.api.check_settings import DataAccessSettings
from muster.api.resources import GROUP
from muster.api.wire import BadInputError
from muster.controllers.checks.builtin.data_access import MOST_NEEDS, needs_of
from tests.controllers.checks.builtin.asking import activity, check, checked_queue, grant, verdict
from tests.harness.builders import gang, nodes

CLONE = {"volumeClaimTemplate": {"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "x"}}}}


def needs(spec, **metadata):
    return needs_of("team", [{"template": {"metadata": metadata, "spec": spec}}], DataAccessSettings())


@pytest.mark.parametrize(
    ("spec", "resource"),
    [
        ({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}]}, "persistentvolumeclaims"),
        ({"volumes": [{"ephemeral": CLONE}]}, "persistentvolumeclaims"),
        ({"volumes": [{"secret": {"secretName": "x", "optional": True}}]}, "secrets"),
        (
            {"volumes": [{"projected": {"sources": [{"configMap": {"name": "c"}}, {"secret": {"name": "x"}}]}}]},
            "secrets",
        ),
        ({"volumes": [{"csi": {"nodePublishSecretRef": {"name": "x"}}}]}, "secrets"),
        ({"volumes": [{"iscsi": {"secretRef": {"name": "x"}}}]}, "secrets"),
        ({"containers": [{}, {"env": [{"value": "v"}, {"valueFrom": {"secretKeyRef": {"name": "x"}}}]}]}, "secrets"),
        ({"initContainers": [{"envFrom": [{"secretRef": {"name": "x"}}]}], "volumes": None}, "secrets"),
    ],
)
def test_every_way_to_name_data_counts(spec, resource):
    assert [str(need) for need in needs(spec)] == [f"ServiceAccount default may not get {resource}/x"]


def test_datasets_are_named_by_annotation_and_reviewed_with_the_groups():
    first, second = needs({"serviceAccount": "reader"}, annotations={"muster.dev/datasets": "b, a,,a"})
    assert (first.name, second.name, first.group, first.resource) == ("a", "b", GROUP, "datasets")
    assert first.review()["spec"]["user"] == "system:serviceaccount:team:reader"
    assert "system:serviceaccounts:team" in first.review()["spec"]["groups"]


def test_bad_input_is_named():
    with pytest.raises(BadInputError, match=r"volumes\[0\].secret.secretName"):
        needs({"volumes": [{"secret": {"secretName": 7}}]})
    with pytest.raises(BadInputError, match=f"at most {MOST_NEEDS}"):
        needs({}, annotations={"muster.dev/datasets": ",".join(map(str, range(MOST_NEEDS + 1)))})


async def test_job_runs_only_while_its_account_may_read_its_data(cluster):
    await cluster.add(nodes(3, gpus=8), check("data", guards="Run", dataAccess={"interval": "1s"}))
    await cluster.add(checked_queue("research", "data"), check("hasty", dataAccess={"interval": "1ms"}))
    data = {"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}], "serviceAccountName": "reader"}
    job = await cluster.submit(gang(pods=2, pod_annotations={"muster.dev/datasets": "scans"}, **data))
    plain = await cluster.submit(gang("plain", pods=1))
    await plain.running()
    await job.waiting_reason(containing="ServiceAccount reader may not get secrets/keys")
    await activity(cluster, "hasty", False, containing="spec.dataAccess.interval")

    everyone = {"kind": "Group", "name": f"system:serviceaccounts:{cluster.namespace}"}
    await cluster.add(grant("keys", everyone, ("", "secrets", "get", "keys")))

    await verdict(job, "Rejected", "AccessDenied", containing="datasets/scans")
    assert await job.ever_created() == []
    role, binding = grant("scans", {"kind": "ServiceAccount", "name": "reader"}, (GROUP, "datasets", "get", "scans"))
    await cluster.add(role, binding)
    await job.running()

    await cluster.delete(binding)
    await job.running(0)
    await job.waiting_reason(containing="may not get datasets/scans")
    assert len(await plain.ever_created()) == 1
