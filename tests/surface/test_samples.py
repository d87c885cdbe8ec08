"""What an earlier release has stored is still read, with nothing lost."""

import json
from pathlib import Path

import msgspec
import pytest

from muster.agent.state_file import StateFile
from muster.api import device_policy, memory_policy
from muster.api.check_settings import LEDGER_FORMAT
from muster.api.crds import KINDS
from muster.api.wire import key_of
from muster.parse.admissions import read_charge
from tools.surface import samples


def recorded(name):
    found = samples.recorded(name)
    assert found, f"there is no sample of {name}: run `make record`"
    return found


def lost(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        return [loss for name in old for loss in lost(old[name], new.get(name), f"{path}.{name}")]
    if isinstance(old, list) and isinstance(new, list | tuple) and len(old) == len(new):
        return [loss for pair in zip(old, new, strict=True) for loss in lost(*pair, f"{path}[]")]
    return [] if old == new else [f"{path}: {old!r} became {new!r}"]


@pytest.mark.parametrize("resource", KINDS, ids=str)
def test_the_operator_reads_each_kind_whole(resource):
    for obj in recorded(resource.plural):
        assert lost(obj, KINDS[resource].model_validate(obj).to_json()) == []


async def test_the_api_server_keeps_each_kind_whole(bare_cluster, client):
    for resource in KINDS:
        for obj in recorded(resource.plural):
            if resource.namespaced:
                obj["metadata"]["namespace"] = bare_cluster.namespace
            stored = await client.create(resource, obj, dry_run="status" not in obj)
            if "status" in obj:
                stored = await client.patch(resource, key_of(stored), {"status": obj["status"]}, status=True)
                await client.delete(resource, key_of(stored))
            assert lost(obj, stored) == [], resource.kind


def test_a_policy_keeps_its_revision():
    """With another name, an upgrade would start every rollout and canary again."""
    for sample in recorded("device-revisions"):
        policy = device_policy.DevicePolicy.model_validate(sample["policy"])
        assert lost(sample["revision"], device_policy.revision_for(policy, "default")) == []
    for sample in recorded("memory-revisions"):
        policy = memory_policy.MemoryPolicy.model_validate(sample["policy"])
        assert lost(sample["revision"], memory_policy.revision_for(policy, "default", 1)) == []


def test_the_budget_reads_every_format_of_its_ledger():
    ledgers = [obj["status"]["budget"] for obj in recorded("admissionchecks") if "status" in obj]
    assert {ledger["format"] for ledger in ledgers} == {LEDGER_FORMAT}


def test_a_running_pod_stays_charged():
    for charge in recorded("charges"):
        assert read_charge(json.dumps(charge)) == ("research", (("h100", "nvidia.com/gpu", 8),), 0)


@pytest.mark.parametrize("name", samples.AGENT_FILES)
def test_the_agent_reads_its_state(name, tmp_path, monkeypatch):
    monkeypatch.setattr("muster.agent.state_file._BOOT_ID", tmp_path / "absent")
    for sample in recorded(f"agent-{Path(name).stem}"):
        (tmp_path / name).write_text(json.dumps(sample))
        state = StateFile(tmp_path / name, samples.AGENT_FILES[name]).load()
        assert lost(sample["content"], msgspec.to_builtins(state)) == []
