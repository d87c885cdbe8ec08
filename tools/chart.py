"""Runs real helm, and writes the files that are generated for it and from it. `make generate` runs it."""

import asyncio
import json
import subprocess
from pathlib import Path

import yaml

from muster.integrations.registry import JOB_KINDS, SERVING_KINDS
from muster.sandbox import credentials
from muster.sandbox.binaries import Bundle, fetch
from muster.sandbox.definitions import ROLES
from muster.webhooks.installation import Installation
from muster.webhooks.registration import manifests

ROOT = Path(__file__).parents[1]
CHART = ROOT / "charts" / "muster"
PLAIN_MANIFEST = ROOT / "deploy" / "muster.yaml"
REGISTRATION = CHART / "files" / "webhooks.yaml"
JOB_KIND_RULES = CHART / "files" / "job-kind-rules.yaml"
NAMESPACE = "muster-system"
HELM_VERSION = "4.2.0"
HELM = Bundle(f"helm-{HELM_VERSION}", (f"kubernetes-helm=={HELM_VERSION}",), ("helm",), "Helm", "Helm (about 15 MB)")
IMAGE = "--set=image.repository=muster"
_ACCESS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")
_HEADER = "# Generated from charts/muster by `make generate`. Apply it after crds/, as docs/install.md says.\n"


class HelmError(Exception):
    pass


async def helm(*args: object, values: dict | None = None) -> str:
    argv = [await fetch(HELM) / "helm", *map(str, args), *(["--values=-"] if values else [])]
    done = await asyncio.to_thread(subprocess.run, argv, input=json.dumps(values), capture_output=True, text=True)
    if done.returncode:
        raise HelmError(done.stderr)
    return done.stdout


async def render_text(values: dict | None = None, namespace: str = NAMESPACE) -> str:
    return await helm("template", "muster", CHART, f"--namespace={namespace}", IMAGE, values=values)


async def render(values: dict | None = None, namespace: str = NAMESPACE) -> list[dict]:
    return [obj for obj in yaml.load_all(await render_text(values, namespace), yaml.CSafeLoader) if obj]


def registration() -> str:
    """templates/webhooks/registration.yaml fills in the blanks, and leaves out what is for kueueLabels."""
    operator = "system:serviceaccount:@NAMESPACE@:muster"
    blank = Installation("@NAMESPACE@", operator, kueue_labels=True, gpu_resources="@GPU_RESOURCES@")
    unaliased = json.loads(json.dumps(manifests(blank)))
    header = "# Generated from operator/muster/webhooks by `make generate`. Edit the code, not this file.\n"
    return header + yaml.safe_dump_all(unaliased, sort_keys=False, width=120)


def job_kind_rules() -> str:
    """The part of the operator's ClusterRole that lets it suspend, resume and fail jobs, and watch the other kinds."""
    rules = [
        {"apiGroups": [resource.group], "resources": [resource.plural + subresource], "verbs": verbs}
        for resource in JOB_KINDS
        for subresource, verbs in (("", ["list", "watch", "patch"]), ("/status", ["patch"]))
    ]
    rules += [{"apiGroups": [r.group], "resources": [r.plural], "verbs": ["list", "watch"]} for r in SERVING_KINDS]
    header = "# Generated from operator/muster/integrations by `make generate`. Edit the code, not this file.\n"
    return header + yaml.safe_dump(rules, sort_keys=False, default_flow_style=None)


async def plain_manifest() -> str:
    objects = await _without_helms_labels(NAMESPACE)
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    return _HEADER + yaml.safe_dump_all([namespace, *objects], sort_keys=False, width=120)


async def sandbox_roles() -> str:
    """The operator's account, and the roles for it and for people. No agent runs in the sandbox."""
    objects = [
        obj
        for obj in await _without_helms_labels(credentials.NAMESPACE)
        if obj["kind"] in _ACCESS and obj["metadata"]["labels"]["app.kubernetes.io/component"] != "agent"
    ]
    header = "# Generated from charts/muster by `make generate`. Edit the chart, not this file.\n"
    return header + yaml.safe_dump_all(objects, sort_keys=False, width=120, default_flow_style=None)


async def _without_helms_labels(namespace: str) -> list[dict]:
    objects = await render({"crds": {"install": False}}, namespace)
    for obj in objects:
        for label in ("helm.sh/chart", "app.kubernetes.io/managed-by"):
            obj["metadata"].get("labels", {}).pop(label, None)
    return objects


if __name__ == "__main__":
    JOB_KIND_RULES.write_text(job_kind_rules(), encoding="utf-8")
    REGISTRATION.write_text(registration(), encoding="utf-8")
    PLAIN_MANIFEST.write_text(asyncio.run(plain_manifest()), encoding="utf-8")
    ROLES.write_text(asyncio.run(sandbox_roles()), encoding="utf-8")
