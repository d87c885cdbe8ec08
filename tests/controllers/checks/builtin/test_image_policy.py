import pytest

from muster.api.wire import BadInputError, Key
from muster.controllers.checks.builtin.image_policy import images_in
from muster.controllers.checks.builtin.image_reference import DEFAULT_REGISTRY, parse_image
from muster.controllers.checks.builtin.vulnerability_reports import SEVERITIES, VulnerabilityIndex
from muster.controllers.checks.builtin.vulnerability_reports import VULNERABILITY_REPORTS as REPORTS
from muster.sandbox.definitions import CRDS, install_crds
from tests.controllers.checks.builtin.guarded import check, guarded_queue, inactive
from tests.harness.builders import gang, manifest, nodes
from tests.harness.waiting import eventually

HOST = "registry.example.com"
DIGEST = "sha256:" + "ab" * 32
ANYTHING = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
CRD = manifest(
    CRDS,
    str(REPORTS),
    spec={
        "group": REPORTS.group,
        "scope": "Namespaced",
        "names": {"plural": REPORTS.plural, "kind": REPORTS.kind},
        "versions": [{"name": REPORTS.version, "served": True, "storage": True, "schema": ANYTHING}],
    },
)


def report(name="scan", server=HOST, repository="ml/train", **counts):
    summary = {f"{level}Count": counts.get(level, 0) for level in ("critical", "high", "medium", "low", "unknown")}
    artifact = {"repository": repository, "tag": "1", "digest": DIGEST}
    return manifest(REPORTS, name) | {
        "report": {"registry": {"server": server}, "artifact": artifact, "summary": summary}
    }


def job(name, image, **pod_spec):
    made = gang(name, pods=1, gpus=1, **pod_spec)
    made["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return made


def test_every_image_of_every_pod_set_counts():
    spec = {kind: [{"name": "c", "image": kind.lower()}] for kind in ("initContainers", "ephemeralContainers")}
    volumes = [{"name": "tmp", "emptyDir": {}}, {"name": "weights", "image": {"reference": "weights"}}]
    first = {"name": "a", "template": {"spec": spec | {"volumes": volumes}}}
    second = {"name": "b", "template": {"spec": {"containers": [{"name": "c", "image": "main"}]}}}
    assert list(images_in([first, second]).values()) == [
        "init container c of PodSet a",
        "ephemeral container c of PodSet a",
        "volume weights of PodSet a",
        "container c of PodSet b",
    ]
    with pytest.raises(BadInputError, match="container c: '' is not an image reference"):
        images_in([{"template": {"spec": {"containers": [{"name": "c"}]}}}])


@pytest.mark.parametrize(
    ("counts", "severity"), [({}, "None"), ({"unknown": 1}, "Low"), ({"low": 9, "high": 1}, "High")]
)
def test_a_report_is_found_by_tag_and_by_digest(counts, severity):
    reports = VulnerabilityIndex()
    reports.take(Key("team", "scan"), report("scan", f"index.{DEFAULT_REGISTRY}", "library/train", **counts))
    for text in ("train:1", f"train:2@{DIGEST}"):
        assert SEVERITIES[reports.worst(parse_image(text), {"team"}).rank] == severity
    assert reports.worst(parse_image("train:2"), {"team"}) is None
    assert reports.worst(parse_image("train:1"), {"other"}) is None


@pytest.mark.parametrize("written", ["ml/train", "ml/train:1", f"{DEFAULT_REGISTRY}/ml/train"])
def test_a_report_on_a_pinned_image_counts_though_its_tag_is_the_images_name(written):
    reports, scan = VulnerabilityIndex(), report(server=f"index.{DEFAULT_REGISTRY}", critical=1)
    scan["report"]["artifact"]["tag"] = written
    reports.take(Key("team", "scan"), scan)
    assert SEVERITIES[reports.worst(parse_image(f"{written}@{DIGEST}"), {"team"}).rank] == "Critical"


def test_the_worst_report_counts_and_an_unreadable_one_does_not():
    reports, image = VulnerabilityIndex(), parse_image(f"{HOST}/ml/train:1")
    reports.take(Key("team", "bad"), report(critical=2))
    reports.take(Key("team", "clean"), report())
    assert SEVERITIES[reports.worst(image, {"team"}).rank] == "Critical"
    reports.take(Key("team", "bad"), None)
    assert image in reports.take(Key("team", "clean"), report(critical="none"))
    assert reports.worst(image, {"team"}) is None


async def test_images_pass_are_refused_and_are_revoked(cluster):
    await cluster.add(nodes(1), guarded_queue(8), check(imagePolicy={"allowedRegistries": ["ml"]}))
    await inactive(cluster, "spec.imagePolicy.allowedRegistries[0]")
    policy = {"allowedRegistries": [f"{HOST}/ml"], "requireDigest": True}
    await cluster.add(check(imagePolicy=policy))
    pinned = f"{HOST}/ml/train@{DIGEST}"
    foreign = await cluster.submit(job("foreign", pinned, initContainers=[{"name": "get", "image": "example.org/x"}]))
    loose = await cluster.submit(job("loose", f"{HOST}/ml/train:1"))
    early = await cluster.submit(job("early", pinned))
    await foreign.condition("Rejected", containing="init container get uses example.org/x:latest, which is not from")
    await loose.condition("Rejected", containing="is not pinned by a digest")
    await early.running()

    scanner = await cluster.add_namespace()
    policy |= {"maxSeverity": "Medium", "reportNamespaces": [scanner]}
    await cluster.add(check(guards="Run", imagePolicy=policy))
    await inactive(cluster, f"{REPORTS} cannot be read")
    await install_crds(cluster.client, [CRD])
    try:
        train = await cluster.submit(job("train", pinned))
        await train.waiting_reason("which has no VulnerabilityReport")
        await cluster.add(report(medium=3), namespace=scanner)
        await train.running()
        assert (await early.workload())["status"]["generation"] == 1, "a missing report stopped a running gang"

        await cluster.add(report(medium=3, high=2), namespace=scanner)
        await train.condition("Evicted", reason="AdmissionCheck", containing="vulnerabilities of severity High (2)")
        await train.condition("Rejected")
        await train.running(0)

        await cluster.add(check(imagePolicy=policy | {"whenUnscanned": "Reject"}))
        await cluster.client.delete(REPORTS, Key(scanner, "scan"))
        await train.condition("Rejected", containing="which has no VulnerabilityReport")
        await cluster.add(check(imagePolicy=policy | {"whenUnscanned": "Allow"}))
        await train.running()
        assert await foreign.ever_created() == await loose.ever_created() == []
    finally:
        await cluster.delete(CRD)

        async def is_gone():
            return not await cluster.client.serves(REPORTS)

        await eventually(is_gone)
