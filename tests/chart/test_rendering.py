import re
import tomllib

import pytest
import yaml

from muster.api.crds import crds
from muster.webhooks.installation import Installation
from muster.webhooks.registration import manifests
from tests.harness.memory import AGENT_MANIFESTS
from tools import chart
from tools.chart import CHART, IMAGE, ROOT, HelmError, helm, render, render_text

EVERYTHING = {
    "image": {"digest": "sha256:" + "0" * 64, "pullSecrets": ["pull"]},
    "operator": {"fairSharing": True, "extraArgs": ["--retry-limit=2"], "podLabels": {"team": "platform"}},
    "webhooks": {"certManager": {"enabled": True}},
    "journal": {"existingClaim": "history"},
    "agent": {"enabled": True, "seLinuxOptions": {"type": "spc_t"}},
    "roles": {"approvers": ["sign-off"]},
}


def named(objects, kind):
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == kind}


async def test_generated_files_are_fresh():
    assert chart.JOB_KIND_RULES.read_text() == chart.job_kind_rules(), "run `make generate`"
    assert chart.REGISTRATION.read_text() == chart.registration(), "run `make generate`"
    assert chart.PLAIN_MANIFEST.read_text() == await chart.plain_manifest(), "run `make generate`"
    assert chart.ROLES.read_text() == await chart.sandbox_roles(), "run `make generate`"


async def test_a_package_renders_as_the_folder_does_every_time(tmp_path):
    await helm("lint", CHART, IMAGE, "--strict", "--kube-version=1.34.3")
    await helm("package", CHART, f"--destination={tmp_path}")
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    package = tmp_path / f"muster-{version}.tgz"
    packaged = await helm("template", "muster", package, IMAGE, "--namespace=muster-system", values=EVERYTHING)
    assert packaged == await render_text(EVERYTHING)
    for template in (path for path in (CHART / "templates").rglob("*") if path.is_file()):
        assert not re.search(r"\{\{[^}]*\b(lookup|rand[A-Z]\w+|now|uuidv4|gen[A-Z]\w+)\b", template.read_text())


@pytest.mark.parametrize("kueue_labels", [False, True, None])
async def test_definitions_and_policies_are_those_of_the_code(kueue_labels):
    objects = await render({"kueueLabels": kueue_labels}, namespace="elsewhere")
    own = manifests(
        Installation("elsewhere", "system:serviceaccount:elsewhere:muster", kueue_labels=bool(kueue_labels))
    )
    assert str(objects).count("kueue-labels") == str(own).count("kueue-labels") + bool(kueue_labels)  # and the flag
    for source in (*crds(), *own):
        rendered = named(objects, source["kind"])[source["metadata"]["name"]]
        assert rendered | {"metadata": None} == source | {"metadata": None}
    assert all("argocd.argoproj.io/sync-wave" in obj["metadata"]["annotations"] for obj in objects)
    rules = [rule for role in named(objects, "ClusterRole").values() for rule in role["rules"]]
    assert not any("*" in values for rule in rules for values in rule.values())


async def test_options_reach_their_objects():
    objects = await render(EVERYTHING)
    pod = named(objects, "Deployment")["muster"]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    assert container["image"] == "muster@sha256:" + "0" * 64
    assert {"--fair-sharing", "--retry-limit=2", "--webhook-cert-dir=/etc/muster/tls"} <= set(container["args"])
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert volumes["journal"]["persistentVolumeClaim"] == {"claimName": "history"}
    certificate = named(objects, "Certificate")["muster-webhooks"]["spec"]
    assert volumes["tls"]["secret"]["secretName"] == certificate["secretName"]
    assert certificate["dnsNames"] == ["muster-webhooks.muster-system.svc"]
    assert certificate["issuerRef"]["name"] in named(objects, "Issuer")
    assert named(objects, "Certificate")["muster-ca"]["spec"]["privateKey"] == {"rotationPolicy": "Never"}
    [agent] = named(objects, "DaemonSet")["muster-agent"]["spec"]["template"]["spec"]["containers"]
    assert agent["securityContext"]["seLinuxOptions"] == {"type": "spc_t"}
    example = list(yaml.safe_load_all(AGENT_MANIFESTS.read_bytes()))  # the agent's tests run under these roles
    for kind in ("ClusterRole", "Role"):
        assert named(objects, kind)["muster-agent"]["rules"] == named(example, kind)["muster-agent"]["rules"]
    roles = named(objects, "ClusterRole")
    assert "mutatingwebhookconfigurations" not in str(roles["muster-operator"])
    by_hand = {"apiGroups": ["muster.dev"], "resources": ["memorypolicies/status"], "verbs": ["update"]}
    assert by_hand in roles["muster-admin"]["rules"]
    assert roles["muster-approver-sign-off"]["rules"][0]["resourceNames"] == ["sign-off"]


async def test_managed_clusters_admit_the_agent_and_leave_the_webhooks_alone():
    objects = await render(EVERYTHING)
    [scope] = named(objects, "ResourceQuota")["muster-critical-pods"]["spec"]["scopeSelector"]["matchExpressions"]
    agent = named(objects, "DaemonSet")["muster-agent"]["spec"]["template"]["spec"]
    operator = named(objects, "Deployment")["muster"]["spec"]["template"]["spec"]
    assert scope["values"] == [operator["priorityClassName"], agent["priorityClassName"]]
    annotations = named(objects, "MutatingWebhookConfiguration")["muster"]["metadata"]["annotations"]
    assert annotations["admissions.enforcer/disabled"] == "true"


@pytest.mark.parametrize(("replicas", "claim", "surge"), [(1, "history", 0), (2, "history", 1), (1, "", 1)])
async def test_a_lone_replica_gives_up_its_claim_before_its_successor_starts(replicas, claim, surge):
    objects = await render({"operator": {"replicas": replicas}, "journal": {"existingClaim": claim}})
    strategy = named(objects, "Deployment")["muster"]["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": surge, "maxUnavailable": 1 - surge}


@pytest.mark.parametrize(
    ("journal", "copies"),
    [({}, True), ({"port": None}, True), ({"existingClaim": "history"}, False), ({"enabled": False}, False)],
)
async def test_replicas_copy_the_journal_unless_they_share_a_claim(journal, copies):
    objects = await render({"journal": journal, "webhooks": {"enabled": False}, "crds": {"install": False}})
    [container] = named(objects, "Deployment")["muster"]["spec"]["template"]["spec"]["containers"]
    assert ("--journal-listen=[$(POD_IP)]:8082" in container["args"]) == copies
    makes_token = {"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}
    assert (makes_token in named(objects, "Role")["muster-operator"]["rules"]) == copies


async def test_webhooks_at_an_address_get_a_certificate_for_that_address():
    objects = await render({"webhooks": {"url": "https://192.0.2.7:9443", "certManager": {"enabled": True}}})
    certificate = named(objects, "Certificate")["muster-webhooks"]["spec"]
    assert (certificate["ipAddresses"], certificate.get("dnsNames")) == (["192.0.2.7"], None)


async def test_a_value_that_is_left_blank_is_empty():
    def blanked(values):
        if values in ("", [], {}):
            return None
        return {name: blanked(value) for name, value in values.items()} if isinstance(values, dict) else values

    values = yaml.safe_load((CHART / "values.yaml").read_text())
    values["crds"]["install"] = False
    values["agent"] |= {"enabled": True, "priorityClassName": ""}
    for part in ("serviceMonitor", "prometheusRule", "dashboard"):
        values["monitoring"][part]["enabled"] = True
    assert await render_text(blanked(values)) == await render_text(values)


async def test_a_part_that_is_off_needs_no_values():
    values = {"crds": {"install": False}}
    assert await render_text(values | {"agent": {"port": None}}) == await render_text(values)


async def test_a_parent_chart_may_switch_it_on(tmp_path):
    dependency = {"name": "muster", "version": "*", "condition": "muster.enabled"}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(parent))
    await helm("package", CHART, f"--destination={tmp_path / 'charts'}")
    values = {"muster": {"enabled": True, "image": {"repository": "muster"}, "crds": {"install": False}}}
    assert "kind: Deployment" in await helm("template", "platform", tmp_path, values=values)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "set image.repository"),
        ([IMAGE, "--set=operator.replica=3"], "replica"),
        ([IMAGE, "--set=operator.bindTimeout=soon"], "bindTimeout"),
        ([IMAGE, "--set=operator.logLevel=null"], "operator.logLevel cannot be null"),
        (["--set=image.repository=muster:1"], "repository"),
    ],
)
async def test_bad_values_are_refused_by_name(flags, words):
    with pytest.raises(HelmError, match=words):
        await helm("template", "muster", CHART, *flags)
