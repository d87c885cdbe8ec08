"""The alerts, the dashboard and the live /metrics, under the real promtool and Prometheus."""

import asyncio
import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import pytest
import yaml
from prometheus_client import CollectorRegistry, start_http_server

from muster.agent import metrics as agent
from muster.agent.cgroups import Cgroups
from muster.api import resources as r
from muster.api.labels import MAX_EXEC_TIME, PAUSED
from muster.controllers.checks.approving import submit_approval
from muster.sandbox.processes import Component, free_port
from tests.harness.builders import gang, manifest, nodes, queue
from tests.harness.devices import claim_template, claiming, device_queue, dra_fleet, exactly
from tests.harness.memory import memory_policy
from tests.harness.waiting import eventually
from tools import dashboard
from tools.chart import HelmError, render
from tools.metrics_page import metrics

ROOT = Path(__file__).parents[2]
ALERTS_FILE = ROOT / "charts/muster/files/alerts.yaml"
ALERTS = {
    rule["alert"]: rule for group in yaml.safe_load(ALERTS_FILE.read_bytes())["groups"] for rule in group["rules"]
}
RULE_TESTS = Path(__file__).with_name("alerts_test.yaml")
BUDGET = {"limit": 500, "unit": "EUR", "period": "Week", "prices": [{"flavor": "h100", "perHour": "2.50"}]}
PANELS = json.loads(dashboard.FILE.read_bytes())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel.get("targets", ())]


@pytest.fixture
def promtool():
    if not (shutil.which("promtool") and shutil.which("prometheus")):
        (pytest.fail if os.environ.get("MUSTER_REQUIRE_PROMETHEUS") else pytest.skip)("Prometheus is not installed")

    def run(*args, stdin=""):
        result = subprocess.run(["promtool", *args], input=stdin, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def test_each_alert_has_a_runbook_entry_and_a_test():
    assert re.findall(r"^## (\w+)", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == list(ALERTS)
    assert all(rule["annotations"]["runbook_url"] == f"runbook.md#{name.lower()}" for name, rule in ALERTS.items())
    assert set(re.findall(r'alertname="(\w+)"', RULE_TESTS.read_text())) == set(ALERTS)


def test_alerts_name_only_metrics_and_labels_that_exist():
    labels_of = {metric.name: set(metric.labels) for metric in metrics()}
    for name, rule in ALERTS.items():
        used = [re.sub("_seconds_count$", "_seconds", found) for found in re.findall(r"muster_\w+", rule["expr"])]
        known = {"job", "instance", "node"}.union(*(labels_of[metric] for metric in used))
        grouped = ", ".join(re.findall(r"by \((.*?)\)", rule["expr"]))
        named = re.findall(r'(\w+)[=!~]+"', rule["expr"]) + re.findall(r"\w+", grouped)
        assert {*named, *re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])} <= known, name


def test_alerts_fire_when_they_should(promtool):
    promtool("check", "rules", ALERTS_FILE)
    promtool("test", "rules", RULE_TESTS)


async def test_the_chart_carries_them_when_asked():
    rules = {"enabled": True, "without": ["MusterQuotaIdle"], "runbookUrl": "https://docs.example.com/runbook/"}
    on = {"enabled": True}
    monitoring = {"labels": {"release": "main"}, "serviceMonitor": on, "prometheusRule": rules, "dashboard": on}
    objects = await render({"crds": {"install": False}, "agent": on, "monitoring": monitoring})

    def of(kind):
        return [obj for obj in objects if obj["kind"] == kind]

    [rule], [config_map] = of("PrometheusRule"), of("ConfigMap")
    rendered = {found["alert"]: found for group in rule["spec"]["groups"] for found in group["rules"]}
    assert rendered.keys() == ALERTS.keys() - {"MusterQuotaIdle"}
    assert rendered["MusterAgentDown"]["annotations"] == ALERTS["MusterAgentDown"]["annotations"] | {
        "runbook_url": "https://docs.example.com/runbook/#musteragentdown"
    }
    assert json.loads(config_map["data"]["muster.json"])["panels"] == PANELS
    scraped = [
        service["metadata"]["name"]
        for monitor in of("ServiceMonitor")
        for service in of("Service")
        if monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        and monitor["spec"]["endpoints"][0]["port"] in (port.get("name") for port in service["spec"]["ports"])
    ]
    assert sorted(scraped) == ["muster-agent-metrics", "muster-metrics"]
    assert {obj["metadata"]["labels"]["release"] for obj in (rule, *of("ServiceMonitor"))} == {"main"}
    with pytest.raises(HelmError, match="there is no alert Typo"):
        await render({"crds": {"install": False}, "monitoring": {"prometheusRule": rules | {"without": ["Typo"]}}})


@contextmanager
def agents_metrics(folder):
    """The agent's own collectors, on a folder in place of the kernel. tests/agent has them on a real one."""
    (folder / "pod").mkdir()
    pressure = "".join(f"{line} avg10=0.00 avg60=0.00 avg300=0.00 total=5\n" for line in ("some", "full"))
    (folder / "pod/memory.pressure").write_text(pressure)
    (folder / "pod/memory.current").write_text("4096\n")
    track = SimpleNamespace(path="pod", container_id=None, pod=SimpleNamespace(namespace="team", name="train"))
    registry = CollectorRegistry()
    registry.register(agent.PodMemoryCollector(Cgroups(folder), lambda: [track]))
    for metric in (agent.SUSTAINED_HIGH, agent.MAX_REACHED, agent.OOM_KILLS, agent.STALLS, agent.CONDITION):
        registry.register(metric)
    agent.NamespaceSeries().follow({"team"}, now=0)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@pytest.fixture
async def prometheus(cluster, promtool, tmp_path):
    """Gives the targets' addresses, and a function that answers a query."""
    address = f"127.0.0.1:{free_port()}"

    async def query(expression):
        try:
            async with aiohttp.request("GET", f"http://{address}/api/v1/query", params={"query": expression}) as reply:
                assert reply.ok, await reply.text()
                return (await reply.json())["data"]["result"]
        except aiohttp.ClientConnectionError:
            return []

    with agents_metrics(tmp_path) as agent_address:
        targets = [cluster.operator.address, agent_address]
        scrape = {"job_name": "muster", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
        (tmp_path / "config").write_text(json.dumps({"scrape_configs": [scrape], "rule_files": [str(ALERTS_FILE)]}))
        flags = [f"--config.file={tmp_path}/config", f"--storage.tsdb.path={tmp_path}/data"]
        argv = [shutil.which("prometheus"), *flags, f"--web.listen-address={address}"]
        server = Component(cluster.control_plane.group, "prometheus", argv)
        server.launch()
        try:
            yield targets, query
        finally:
            server.kill()


async def test_every_panel_has_data_and_deleted_objects_leave_no_series(cluster, prometheus, promtool):
    targets, query = prometheus
    checks = [
        manifest(r.ADMISSION_CHECKS, "watched-signature", spec={"approval": {}}),
        manifest(r.ADMISSION_CHECKS, "watched-budget", spec={"budget": BUDGET}),
    ]
    strategy = {"admissionChecks": [{"name": check["metadata"]["name"]} for check in checks]}
    objects = [*checks, *queue("watched", admissionChecksStrategy=strategy), memory_policy("watched-memory")]
    objects += device_queue("watched-dra")
    await cluster.add(nodes(2), dra_fleet("a100=1x4"), claim_template("one", exactly()), objects)
    await cluster.queue_active("watched")
    jobs = []

    async def start(name, decision):
        jobs.append(
            job := await cluster.submit(gang(name, pods=1, gpus=1, queue="watched", labels={MAX_EXEC_TIME: "600"}))
        )
        await job.waiting_reason("watched-signature")
        await submit_approval(cluster.client, cluster.namespace, name, None, decision, "")
        return job

    async def claim(name):
        jobs.append(job := await cluster.submit(claiming(name, "one", pods=1, queue="watched-dra")))
        await job.running()

    await claim("first-claim")
    first = await start("first", "Approved")
    await first.running()
    await first.patch({"metadata": {"annotations": {PAUSED: "true"}}})
    await start("refused", "Revoked")
    # A rate needs a step after the first sample.
    await eventually(lambda: query('muster_time_to_first_pod_seconds_count{cluster_queue="watched"}'), patience=60)
    await eventually(lambda: query("muster_device_wait_seconds_count{cluster_queue='watched-dra'}"))
    await claim("second-claim")
    await (await start("second", "Approved")).running()

    async def every_panel_has_data():
        filled = [text.replace("$queue", "watched.*").replace("$__rate_interval", "2m") for text in QUERIES]
        answers = await asyncio.gather(*map(query, filled))
        empty = [text for text, found in zip(filled, answers, strict=True) if {s["value"][1] for s in found} <= {"NaN"}]
        assert not empty, empty
        return True

    await eventually(every_panel_has_data)
    for target in targets:
        async with aiohttp.request("GET", f"http://{target}/metrics") as reply:
            promtool("check", "metrics", stdin=await reply.text())

    for job in jobs:
        await job.delete()
    for obj in objects:
        await cluster.delete(obj)

    async def nothing_is_left():
        left = [found["metric"] for found in await query('{job="muster"}') if "watched" in str(found["metric"])]
        assert not left, left[:5]
        return await query("muster_leader")

    await eventually(nothing_is_left)
