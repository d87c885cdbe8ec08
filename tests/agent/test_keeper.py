"""Names, conditions and guards, on plain files. test_kernel.py has what only a kernel can show."""

import json
import shutil
from dataclasses import replace

import pytest
from prometheus_client import REGISTRY

from muster.agent import keeper as keeping
from muster.agent.keeper import Keeper, Orders, Settings
from muster.agent.metrics import LINGER_SECONDS, NamespaceSeries
from muster.agent.plan import Policy
from muster.agent.pods import Container, Host, Pod
from muster.api.conditions import find
from muster.api.memory_policy import MemoryRules
from tests.harness.plain_cgroups import make

GI = 2**30
UID, ID = "0f1e2d3c-0000-4000-8000-123456789abc", "ab" * 32
SLUG = UID.replace("-", "_")
PATH = f"kubepods/burstable/pod{UID}/{ID}"
POD = Pod("a", "x", UID, UID, (Container("main", 2 * GI, 4 * GI, id=ID),))
WORKLOAD = {"min": {"percentOfRequest": 50}, "high": {"percentOfLimit": 50}, "max": {"quantity": "3Gi"}}
POLICY = Policy("p", "p-1", MemoryRules.model_validate({"workload": WORKLOAD}))


class Rig:
    def __init__(self, folder):
        self.mount, self.state = folder / "cgroup", folder / "state"
        self.keeper = Keeper(Settings(self.mount, self.state))

    def turn(self, *policies, pod=POD):
        return self.keeper.turn(Orders(Host("uid", {}, 64 * GI), (pod,), policies))

    def restart(self):
        self.keeper.notifier.close()
        self.keeper = Keeper(Settings(self.mount, self.state))

    def reason(self, condition):
        return find(self.keeper.status.conditions, condition).reason

    def changed(self):
        return {str(f.parent.relative_to(self.mount)) for f in self.mount.rglob("memory.min") if held(f) != "0"}


def held(file):
    return file.read_text().strip()


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.keeper.notifier.close()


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
    rig.turn(POLICY)
    parts = path.split("/")
    assert rig.changed() == {"/".join(parts[: end + 1]) for end in range(len(parts))}
    assert rig.reason("InSync") == "Applied"


def test_under_crun_protection_and_group_kill_reach_the_processes_and_are_put_back(rig):
    inner = make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice/crio-{ID}.scope/container")
    (inner / "memory.oom.group").write_text("1")
    files = [inner / f"memory.{name}" for name in ("min", "oom.group", "high", "max")]
    rig.turn(Policy("p", "p-1", MemoryRules.model_validate({"workload": WORKLOAD | {"oomGroup": False}})))
    assert [held(file) for file in files] == [str(GI), "0", "max", "max"]
    assert (held(inner.parent / "memory.high"), rig.reason("InSync")) == (str(2 * GI), "Applied")
    rig.turn()
    assert [held(file) for file in files] == ["0", "1", "max", "max"]


def test_a_nested_root_is_found_and_what_is_above_it_is_reported_not_written(rig):
    root = "kubelet.slice/kubelet-kubepods.slice"
    make(rig.mount, f"{root}/kubelet-kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope")
    rig.turn(POLICY)
    assert min(rig.changed()) == root
    assert rig.reason("InSync") == "AncestorUnprotected"


def test_the_tree_that_another_cgroup_driver_left_behind_is_passed_over(rig):
    make(rig.mount, "kubepods/burstable")
    make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope")
    (rig.mount / "kubepods/cgroup.events").write_text("populated 0\nfrozen 0\n")
    (rig.mount / "kubepods.slice/cgroup.events").write_text("populated 1\nfrozen 0\n")
    rig.turn(POLICY)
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
    rig.turn(POLICY)
    assert [int(held(container / f"memory.{name}")) / GI for name in ("min", "high", "max")] == [2, 3, 3]
    assert (rig.changed(), rig.reason("InSync")) == ({PATH}, "KubeletMemoryQoS")


def test_the_kubelets_throttle_on_a_whole_pod_is_not_fought(rig):
    high = make(rig.mount, PATH).parent / "memory.high"
    high.write_text(str(3 * GI))
    rig.turn(POLICY, pod=replace(POD, own_request=2 * GI, own_limit=4 * GI))
    assert (held(high), rig.reason("InSync")) == (str(3 * GI), "KubeletMemoryQoS")


@pytest.mark.parametrize("policies", [(POLICY,), ()])
def test_a_throttle_that_the_kubelet_sets_later_is_neither_raised_nor_lifted(rig, policies):
    high = make(rig.mount, PATH) / "memory.high"
    rig.turn(POLICY)
    high.write_text(str(GI))
    rig.turn(*policies)
    assert held(high) == str(GI)
    rig.turn()
    assert held(high) == str(GI)


def test_a_resize_to_the_policys_own_limit_is_not_undone(rig):
    limit = make(rig.mount, PATH) / "memory.max"
    limit.write_text(str(4 * GI))
    rig.turn(POLICY)
    resized = Pod("a", "x", UID, UID, (Container("main", 2 * GI, 3 * GI, id=ID),))
    rig.turn(POLICY, pod=resized)
    rig.turn(pod=resized)
    assert held(limit) == str(3 * GI)


def test_an_observing_policy_does_not_displace_an_enforced_one(rig):
    container = make(rig.mount, PATH)
    rules = {"mode": "Observe", "priority": 5, "workload": {"min": {"percentOfRequest": 25}}}
    rig.turn(POLICY, Policy("o", "o-1", MemoryRules.model_validate(rules)))
    assert held(container / "memory.min") == str(GI)
    assert rig.keeper.status.cgroups[0].settings[0].desired == str(GI // 2)


def test_counters_are_read_by_key_and_what_came_before_the_agent_is_not_counted(rig):
    container = make(rig.mount, PATH)

    def count(kills):
        for folder in (container, container.parent):
            (folder / "memory.events").write_text(f"novel 7\noom_kill {kills}\noom {kills}\n")

    count(1)
    assert rig.turn() == []
    count(2)
    assert [notice.reason for notice in rig.turn()] == ["OOMKilled"]
    rig.restart()
    assert rig.turn() == []
    assert [(kill.cause, kill.processes) for kill in rig.keeper.status.kills] == [("OwnLimit", 1)]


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
    rig.turn(POLICY)
    assert (rig.reason("Supported"), rig.changed()) == (reason, set())
    rig.state.unlink(missing_ok=True)
    shutil.rmtree(rig.mount, ignore_errors=True)
    make(rig.mount, PATH)
    rig.turn(POLICY)
    assert rig.reason("InSync") == "Applied"


def test_a_read_only_mount_without_psi_is_only_observed(rig, monkeypatch):
    make(rig.mount, PATH)
    (rig.mount / "kubepods/memory.pressure").unlink()
    monkeypatch.setattr(keeping, "is_read_only", lambda *_: True)
    rig.turn(POLICY)
    assert (rig.reason("Supported"), rig.reason("PressureKnown"), rig.changed()) == ("ReadOnly", "NoPSI", set())
    assert not rig.keeper.status.policies[0].applied


def test_saved_values_of_a_newer_format_are_left_alone_and_those_of_another_boot_are_dropped(rig):
    make(rig.mount, PATH)
    rig.turn(POLICY)
    file = rig.state / "saved-values.json"
    saved = json.loads(file.read_bytes())
    for change, reason in (({"format": 2}, "StateUnusable"), ({"boot": "another"}, "CgroupV2")):
        file.write_text(json.dumps(saved | change))
        rig.restart()
        rig.turn()
        assert (rig.reason("Supported"), len(rig.changed())) == (reason, 4)


def test_a_systemd_that_cannot_be_told_is_reported_and_the_values_are_written_all_the_same(rig, tmp_path):
    path = f"kubepods.slice/kubepods-pod{SLUG}.slice/cri-containerd-{ID}.scope"
    scope = make(rig.mount, path)
    (tmp_path / "socket").touch()
    rig.keeper.notifier.close()
    rig.keeper = Keeper(Settings(rig.mount, rig.state, systemd_socket=tmp_path / "socket"))
    rig.turn(POLICY)
    assert rig.reason("InSync") == "SystemdNotTold"
    assert "(and 1 more)" in find(rig.keeper.status.conditions, "InSync").message  # the two slices, and not the scope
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
    rig.keeper.notifier.close()
    rig.keeper = Keeper(Settings(rig.mount, rig.state, systemd_socket=tmp_path))
    return heard


def limited_slice(rig):
    folder = make(rig.mount, f"kubepods.slice/kubepods-pod{SLUG}.slice")
    (folder / "memory.max").write_text(str(4 * GI))
    return folder


def test_a_restore_that_systemd_has_not_heard_is_told_later(rig, told):
    unit = limited_slice(rig).name
    rig.turn(POLICY)
    assert told[unit, "MemoryMax"] == 3 * GI
    told["deaf"] = True
    rig.turn()
    told["deaf"] = False
    rig.turn()
    assert (told[unit, "MemoryMax"], told[unit, "MemoryMin"]) == (4 * GI, 0)


def test_an_older_limit_that_systemd_writes_back_is_not_taken_for_the_kubelets(rig, told):
    limit = limited_slice(rig) / "memory.max"
    raised = Policy("p", "p-2", MemoryRules.model_validate({"workload": {"max": {"quantity": "3.5Gi"}}}))
    rig.turn(POLICY)
    told["deaf"] = True
    rig.turn(raised)
    rig.turn(raised)
    limit.write_text(str(3 * GI))
    told["deaf"] = False
    rig.turn(raised)
    assert int(held(limit)) == 3.5 * GI
    rig.turn()
    assert int(held(limit)) == 4 * GI
