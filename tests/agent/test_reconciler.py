"""Names, conditions and guards, on plain files. test_kernel.py has what only a kernel can show."""

import errno
import json
import os
import shutil
from dataclasses import replace
from unittest.mock import Mock

import pytest
from prometheus_client import REGISTRY

from muster.agent import reconciler
from muster.agent.metrics import LINGER_SECONDS, NamespaceSeries
from muster.agent.plan import PolicyRevision
from muster.agent.pods import LocalContainer, LocalNode, LocalPod
from muster.agent.reconciler import AgentSettings, NodeInputs, NodeReconciler
from muster.api.conditions import find
from muster.api.memory_policy import MemoryRules
from tests.harness.plain_cgroups import make

GI = 2**30
UID, ID = "0f1e2d3c-0000-4000-8000-123456789abc", "ab" * 32
SLUG = UID.replace("-", "_")
PATH = f"kubepods/burstable/pod{UID}/{ID}"
POD = LocalPod("a", "x", UID, UID, (LocalContainer("main", 2 * GI, 4 * GI, id=ID),))
WORKLOAD = {"min": {"percentOfRequest": 50}, "high": {"percentOfLimit": 50}, "max": {"quantity": "3Gi"}}
POLICY = PolicyRevision("p", "p-1", MemoryRules.model_validate({"workload": WORKLOAD}))


class Rig:
    def __init__(self, folder):
        self.mount, self.state = folder / "cgroup", folder / "state"
        self.reconciler = NodeReconciler(AgentSettings(self.mount, self.state))

    def reconcile(self, *policies, pod=POD):
        return self.reconciler.reconcile(NodeInputs(LocalNode("uid", {}, 64 * GI), (pod,), policies))

    def restart(self):
        self.reconciler.watcher.close()
        self.reconciler = NodeReconciler(AgentSettings(self.mount, self.state))

    def reason(self, condition):
        return find(self.reconciler.status.conditions, condition).reason

    def changed(self):
        return {str(f.parent.relative_to(self.mount)) for f in self.mount.rglob("memory.min") if held(f) != "0"}


def held(file):
    return file.read_text().strip()


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.reconciler.watcher.close()


@pytest.mark.parametrize(
    "path",
    [
        PATH,
        f"kubepods/pod{UID}/crio-{ID}",
        f"kubepods/besteffort/pod{UID}/{ID}",
        f"kubepods.slice/kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope",
        f"kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{SLUG}.slice/crio-{ID}.scope",
    ],
)
def test_each_driver_and_runtime_gets_protection_from_the_root_down_and_nowhere_else(rig, path):
    make(rig.mount, path)
    make(rig.mount, f"{path.rpartition('/')[0]}/crio-conmon-{ID}.scope")
    make(rig.mount, "system.slice")
    rig.reconcile(POLICY)
    parts = path.split("/")
    assert rig.changed() == {"/".join(parts[: end + 1]) for end in range(len(parts))}
    assert rig.reason("InSync") == "Applied"


def test_under_crun_protection_and_group_kill_reach_the_processes_and_are_put_back(rig):
    inner = make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice/crio-{ID}.scope/container")
    (inner / "memory.oom.group").write_text("1")
    files = [inner / f"memory.{name}" for name in ("min", "oom.group", "high", "max")]
    rig.reconcile(PolicyRevision("p", "p-1", MemoryRules.model_validate({"workload": WORKLOAD | {"oomGroup": False}})))
    assert [held(file) for file in files] == [str(GI), "0", "max", "max"]
    assert (held(inner.parent / "memory.high"), rig.reason("InSync")) == (str(2 * GI), "Applied")
    rig.reconcile()
    assert [held(file) for file in files] == ["0", "1", "max", "max"]


def test_a_nested_root_is_found_and_what_is_above_it_is_reported_not_written(rig):
    root = "kubelet.slice/kubelet-kubepods.slice"
    make(rig.mount, f"{root}/kubelet-kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope")
    rig.reconcile(POLICY)
    assert min(rig.changed()) == root
    assert rig.reason("InSync") == "AncestorUnprotected"


def test_the_tree_that_another_cgroup_driver_left_behind_is_passed_over(rig):
    make(rig.mount, "kubepods/burstable")
    make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope")
    (rig.mount / "kubepods/cgroup.events").write_text("populated 0\nfrozen 0\n")
    (rig.mount / "kubepods.slice/cgroup.events").write_text("populated 1\nfrozen 0\n")
    rig.reconcile(POLICY)
    assert {path.partition("/")[0] for path in rig.changed()} == {"kubepods.slice"}


def test_the_series_of_a_namespace_go_an_hour_after_its_last_pod():
    def shown():
        samples = (sample for metric in REGISTRY.collect() for sample in metric.samples)
        return {sample.labels.get("namespace") for sample in samples} & {"stays", "returns", "goes"}

    series = NamespaceSeries()
    series.follow({"stays", "returns", "goes"}, 0)
    series.follow({"stays"}, 10)
    series.follow({"stays", "returns"}, LINGER_SECONDS)
    assert shown() == {"stays", "returns", "goes"}
    series.follow({"stays", "returns"}, 10 + LINGER_SECONDS)
    assert shown() == {"stays", "returns"}


def test_the_kubelets_memory_qos_is_not_fought(rig):
    container = make(rig.mount, PATH)
    (container / "memory.min").write_text(str(2 * GI))
    (container / "memory.high").write_text(str(3 * GI))
    rig.reconcile(POLICY)
    assert [int(held(container / f"memory.{name}")) / GI for name in ("min", "high", "max")] == [2, 3, 3]
    assert (rig.changed(), rig.reason("InSync")) == ({PATH}, "KubeletMemoryQoS")


def test_the_kubelets_throttle_on_a_whole_pod_is_not_fought(rig):
    high = make(rig.mount, PATH).parent / "memory.high"
    high.write_text(str(3 * GI))
    rig.reconcile(POLICY, pod=replace(POD, own_request=2 * GI, own_limit=4 * GI))
    assert (held(high), rig.reason("InSync")) == (str(3 * GI), "KubeletMemoryQoS")


@pytest.mark.parametrize("policies", [(POLICY,), ()])
def test_a_throttle_that_the_kubelet_sets_later_is_neither_raised_nor_lifted(rig, policies):
    high = make(rig.mount, PATH) / "memory.high"
    rig.reconcile(POLICY)
    high.write_text(str(GI))
    rig.reconcile(*policies)
    assert held(high) == str(GI)
    rig.reconcile()
    assert held(high) == str(GI)


def test_a_resize_to_the_policys_own_limit_is_not_undone(rig):
    limit = make(rig.mount, PATH) / "memory.max"
    limit.write_text(str(4 * GI))
    rig.reconcile(POLICY)
    resized = LocalPod("a", "x", UID, UID, (LocalContainer("main", 2 * GI, 3 * GI, id=ID),))
    rig.reconcile(POLICY, pod=resized)
    rig.reconcile(pod=resized)
    assert held(limit) == str(3 * GI)


def test_an_observing_policy_does_not_displace_an_enforced_one(rig):
    container = make(rig.mount, PATH)
    rules = {"mode": "Observe", "priority": 5, "workload": {"min": {"percentOfRequest": 25}}}
    rig.reconcile(POLICY, PolicyRevision("o", "o-1", MemoryRules.model_validate(rules)))
    assert held(container / "memory.min") == str(GI)
    assert rig.reconciler.status.cgroups[0].settings[0].desired == str(GI // 2)


def test_counters_are_read_by_key_and_what_came_before_the_agent_is_not_counted(rig):
    container = make(rig.mount, PATH)

    def count(kills):
        for folder in (container, container.parent):
            (folder / "memory.events").write_text(f"novel 7\noom_kill {kills}\noom {kills}\n")

    count(1)
    assert rig.reconcile() == []
    count(2)
    assert [event.reason for event in rig.reconcile()] == ["OOMKilled"]
    rig.restart()
    assert rig.reconcile() == []
    assert [(kill.cause, kill.processes) for kill in rig.reconciler.status.kills] == [("OwnLimit", 1)]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda rig: shutil.rmtree(rig.mount), "NoCgroupMount"),
        (lambda rig: [(rig.mount / "cgroup.controllers").unlink(), (rig.mount / "memory").mkdir()], "CgroupV1"),
        (lambda rig: (rig.mount / "cgroup.controllers").write_text("cpu"), "NoMemoryController"),
        (lambda rig: shutil.rmtree(rig.mount / "kubepods"), "NoPodCgroups"),
        (lambda rig: rig.state.touch(), "StateUnusable"),
    ],
)
def test_a_node_that_will_not_do_says_why_and_heals(rig, spoil, reason):
    make(rig.mount, PATH)
    spoil(rig)
    rig.reconcile(POLICY)
    assert (rig.reason("Supported"), rig.changed()) == (reason, set())
    rig.state.unlink(missing_ok=True)
    shutil.rmtree(rig.mount, ignore_errors=True)
    make(rig.mount, PATH)
    rig.reconcile(POLICY)
    assert rig.reason("InSync") == "Applied"


def test_a_read_only_mount_without_psi_is_only_observed(rig, monkeypatch):
    make(rig.mount, PATH)
    (rig.mount / "kubepods/memory.pressure").unlink()
    monkeypatch.setattr(reconciler, "is_read_only", lambda *_: True)
    rig.reconcile(POLICY)
    assert (rig.reason("Supported"), rig.reason("PressureKnown"), rig.changed()) == ("ReadOnly", "NoPSI", set())
    assert not rig.reconciler.status.policies[0].applied


def test_saved_values_of_a_newer_format_are_left_alone_and_those_of_another_boot_are_dropped(rig):
    make(rig.mount, PATH)
    rig.reconcile(POLICY)
    file = rig.state / "saved-values.json"
    saved = json.loads(file.read_bytes())
    for change, reason in (({"format": 2}, "StateUnusable"), ({"boot": "another"}, "CgroupV2")):
        file.write_text(json.dumps(saved | change))
        rig.restart()
        rig.reconcile()
        assert (rig.reason("Supported"), len(rig.changed())) == (reason, 4)


@pytest.mark.parametrize(("call", "number"), [("INotify.add_watch", errno.ENOSPC), ("INotify", errno.EMFILE)])
def test_without_inotify_a_changed_value_is_found_by_polling(tmp_path, monkeypatch, call, number):
    monkeypatch.setattr(f"muster.agent.watcher.{call}", Mock(side_effect=OSError(number, os.strerror(number))))
    make(tmp_path / "cgroup", PATH)
    polling = NodeReconciler(AgentSettings(tmp_path / "cgroup", tmp_path / "state", interval=0))
    inputs, file = (
        NodeInputs(LocalNode("uid", {}, 64 * GI), (POD,), (POLICY,)),
        tmp_path / "cgroup" / PATH / "memory.min",
    )
    polling.reconcile(inputs)
    file.write_text("4096")
    polling.reconcile(inputs)
    polling.watcher.close()
    assert (polling.watcher.is_complete, held(file)) == (False, str(GI))


def test_a_systemd_that_cannot_be_told_is_reported_and_the_values_are_written_all_the_same(rig, tmp_path):
    path = f"kubepods.slice/kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope"
    scope = make(rig.mount, path)
    (tmp_path / "socket").touch()
    rig.reconciler.watcher.close()
    rig.reconciler = NodeReconciler(AgentSettings(rig.mount, rig.state, systemd_socket=tmp_path / "socket"))
    rig.reconcile(POLICY)
    assert rig.reason("InSync") == "SystemdNotTold"
    assert (
        "(and 1 more)" in find(rig.reconciler.status.conditions, "InSync").message
    )  # the two slices, and not the scope
    assert held(scope / "memory.min") == held(scope.parent / "memory.min") == str(GI)


@pytest.fixture
def told(rig, tmp_path, monkeypatch):
    """What systemd has heard. It goes deaf while `told["deaf"]` is set. tests/node has the real one."""
    heard = {}

    def hear(_, unit, settings):
        if heard.get("deaf"):
            raise ConnectionRefusedError
        heard.update({(unit, name): value for name, (_, value) in settings})

    monkeypatch.setattr("muster.agent.systemd.Systemd._set_unit_properties", hear)
    rig.reconciler.watcher.close()
    rig.reconciler = NodeReconciler(AgentSettings(rig.mount, rig.state, systemd_socket=tmp_path))
    return heard


def limited_slice(rig):
    folder = make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice")
    (folder / "memory.max").write_text(str(4 * GI))
    return folder


def test_a_restore_that_systemd_has_not_heard_is_told_later(rig, told):
    unit = limited_slice(rig).name
    rig.reconcile(POLICY)
    assert told[unit, "MemoryMax"] == 3 * GI
    told["deaf"] = True
    rig.reconcile()
    told["deaf"] = False
    rig.reconcile()
    assert (told[unit, "MemoryMax"], told[unit, "MemoryMin"]) == (4 * GI, 0)


def test_an_older_limit_that_systemd_writes_back_is_not_taken_for_the_kubelets(rig, told):
    limit = limited_slice(rig) / "memory.max"
    raised = PolicyRevision("p", "p-2", MemoryRules.model_validate({"workload": {"max": {"quantity": "3.5Gi"}}}))
    rig.reconcile(POLICY)
    told["deaf"] = True
    rig.reconcile(raised)
    rig.reconcile(raised)
    limit.write_text(str(3 * GI))
    told["deaf"] = False
    rig.reconcile(raised)
    assert int(held(limit)) == 3.5 * GI
    rig.reconcile()
    assert int(held(limit)) == 4 * GI
