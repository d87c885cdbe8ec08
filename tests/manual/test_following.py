"""Does what the manual says, on a real control plane. docs/development.md says what is left out."""

import asyncio
import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from muster.api.crds import crds
from muster.api.resources import LEADER_WORKER_SETS
from muster.cli.main import app
from muster.journal.location import SANDBOX_FOLDER
from muster.sandbox.definitions import install_crds
from muster.sandbox.fleet import Fleet
from tests.harness.expectations import EXPECT, require
from tests.harness.job_kinds import crd
from tests.harness.waiting import eventually
from tests.manual.output import shows
from tests.manual.pages import PAGES, ROOT, blocks, commands, is_look, is_run, mentions, name_of
from tools.chart import CHART, render

PATIENCE_SECONDS = 90  # for several tries of a command, on a loaded machine
# What a part of a spec needs beside it.
REQUIRED = {"DevicePolicy": {"tiers": [{"name": "any"}]}}
VALUES = yaml.safe_load((CHART / "values.yaml").read_bytes())


@pytest.fixture(scope="module")
def sandbox_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sandbox")


@pytest.fixture(scope="module")
def operator_flags(sandbox_folder):
    return [f"--journal={sandbox_folder / SANDBOX_FOLDER}"]


@pytest.fixture
def terminal(cluster, sandbox_folder, tmp_path, monkeypatch):
    """A copy of the examples to work in, and what the sandbox tells a reader to export."""
    plane, kubeconfig = cluster.control_plane, sandbox_folder / "kubeconfig"
    kubeconfig.touch(mode=0o600)
    admin = plane.kubeconfig.read_text()
    kubeconfig.write_text(admin.replace("namespace: default", f"namespace: {cluster.namespace}"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
    monkeypatch.setenv("KUBECACHEDIR", str(plane.folder / "kubectl"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{plane.binaries}", prepend=os.pathsep)


def run(line):
    """Returns what it prints. A plain `muster` command runs in this process, as importing it again takes seconds."""
    words = shlex.split(line, comments=True)
    if words[0] == "muster" and commands(line) == [tuple(words)]:
        result = CliRunner().invoke(app, words[1:])
        assert result.exit_code == 0, f"{result.output}{result.exception!r}"
        return result.stdout
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], input="", capture_output=True, text=True, timeout=90)
    assert done.returncode == 0, done.stderr
    return done.stdout


async def enter(cluster, line, shown):
    """A reader is slower than the operator. Here a command is repeated until the operator has caught up."""

    async def works():
        printed = await asyncio.to_thread(run, line)
        assert shown is None or shows(shown, printed), f"it printed:\n{printed}"
        return True

    await eventually(works, f"`{line}` to do what the manual says", PATIENCE_SECONDS)
    if applied := re.fullmatch(r"kubectl apply -f (examples/\S+\.yaml)", line):
        objects = list(filter(None, yaml.safe_load_all((ROOT / applied[1]).read_bytes())))
        for obj in objects:
            obj["metadata"].setdefault("namespace", cluster.namespace)
        await require(cluster, objects, EXPECT)


def lines_of(page):
    return [line for block in blocks(page) for line, _ in block.steps()]


def fleet_of(page):
    files = [named[1] for line in lines_of(page) if (named := re.match(r"muster sandbox --fleet (\S+)", line))]
    return Fleet.from_file(ROOT / files[0]) if files else Fleet.from_flags()


def documents(block):
    return list(yaml.safe_load_all(block.text)) if block.language == "yaml" else []


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(is_run(page, line) for line in lines_of(page))], ids=name_of
)
async def test_a_reader_can_follow(cluster, terminal, page):
    await cluster.add_fleet(fleet_of(page))
    for block in blocks(page):
        if whole := [document for document in documents(block) if "apiVersion" in document]:
            await apply(cluster, whole)
        for line, shown in block.steps():
            if line.startswith("cd "):
                os.chdir(line.split()[1])
            elif is_run(page, line):
                await enter(cluster, line, shown)


async def test_every_manifest_is_accepted(cluster, tmp_path):
    whole, parts = [], []
    for block in (block for page in PAGES for block in blocks(page)):
        for document in documents(block):
            if "apiVersion" in document:
                filled_in = re.sub(r"\b(NODE|IMAGE)\b", lambda blank: blank[0].lower(), yaml.safe_dump(document))
                whole.append(yaml.safe_load(filled_in))
            elif "pools" in document:
                (tmp_path / "fleet").write_text(block.text)
                assert Fleet.from_file(tmp_path / "fleet").nodes()
            elif document.keys() <= VALUES.keys():
                assert await render(document)
            else:
                parts.append(completed(document, re.sub(r"\W", "-", block.place.lower())))
    await install_crds(cluster.client, [crd(LEADER_WORKER_SETS)])
    await apply(cluster, whole)
    await apply(cluster, parts, "--dry-run=server")
    await cluster.remove_crds(LEADER_WORKER_SETS)


async def test_what_a_sentence_says_to_look_at_exists(cluster):
    looks = sorted({words[1:] for page in PAGES for words in mentions(page) if is_look(words)})
    assert looks
    for words in looks:
        done = await cluster.kubectl(*words)
        assert done.returncode == 0 or re.search(r'\(NotFound\): \S+ "\S+" not found', done.stderr), (
            words,
            done.stderr,
        )


def completed(part, name):
    """The object that a part of a spec or of a container belongs in. Its fields tell the kind."""
    if "spec" not in part:
        container = {"name": "main", "image": "busybox"} | part
        return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}}
    kinds = [kind for kind, fields in spec_fields() if part["spec"].keys() <= fields and part.get("kind", kind) == kind]
    assert len(kinds) == 1, f"{name}: the kinds with these fields are {kinds}; it must be one, so give `kind`"
    spec = REQUIRED.get(kinds[0], {}) | part["spec"]
    return {"apiVersion": "muster.dev/v1alpha1", "kind": kinds[0], "metadata": {"name": name}, "spec": spec}


@functools.cache
def spec_fields():
    schemas = {crd["spec"]["names"]["kind"]: crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] for crd in crds()}
    return [(kind, set(schema["properties"].get("spec", {}).get("properties", ()))) for kind, schema in schemas.items()]


async def apply(cluster, objects, *flags):
    done = await cluster.kubectl("apply", "--server-side", "--filename=-", *flags, stdin=yaml.safe_dump_all(objects))
    assert done.returncode == 0, done.stderr
