"""Runs a Kueue that has been built elsewhere: on loopback, with no client rate limit and no webhook registered."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from benchmarks.rig import System
from muster.api.resources import SECRETS, Resource
from muster.api.wire import BadInputError, Json
from muster.kube.client import Client
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.credentials import OPERATOR
from muster.sandbox.manifests import manifest
from muster.sandbox.processes import Component, free_port
from muster.webhooks.certificates import make_pair

GROUP, VERSION = "kueue.x-k8s.io", "v1beta2"
ROLE_BINDINGS = Resource("rbac.authorization.k8s.io", "v1", "clusterrolebindings", "ClusterRoleBinding", False)
NAMESPACE = "kube-system"  # Kueue leaves the Jobs of its own namespace alone
WORKERS = 16  # for each kind, as many as Muster has in all
_SECRET = "kueue-certificates"


@dataclass(frozen=True, kw_only=True)
class Kueue(System):
    manager: Path
    webhook_port: int

    @classmethod
    def at(cls, manager: Path, folder: Path) -> Self:
        if not manager.is_file() or not os.access(manager, os.X_OK):
            raise BadInputError(
                f"--kueue: {manager} is not a program: `make build` in Kueue's source makes bin/manager"
            )
        texts, port = (file.read_text() for file in sorted(folder.glob("*.yaml"))), free_port()
        documents = (document for text in texts for document in yaml.load_all(text, yaml.CSafeLoader) if document)
        own = (each for each in documents if each.get("kind") == "CustomResourceDefinition")
        crds = tuple(crd for each in own if (crd := _in_one_version(each, port)))
        if not any(crd["metadata"]["name"] == f"workloads.{GROUP}" for crd in crds):
            hint = "in Kueue's source it is in config/components/crd/bases"
            raise BadInputError(f"--kueue-crds: {folder} has no CRD for the Workload of {GROUP}/{VERSION}: {hint}")
        return cls("Kueue", GROUP, VERSION, crds, manager=manager.absolute(), webhook_port=port)

    async def install(self, plane: ControlPlane, client: Client) -> Component:
        role, user = {"kind": "ClusterRole", "name": "cluster-admin"}, {"kind": "User", "name": OPERATOR}
        await client.create(ROLE_BINDINGS, manifest(ROLE_BINDINGS, "kueue", roleRef=role, subjects=[user]))
        # Kueue manages its own certificates, as by default, or it would read them from /etc. It then waits for a
        # kubelet to mount that Secret, and any pair will do.
        await client.create(SECRETS, {"metadata": {"name": _SECRET, "namespace": NAMESPACE}})
        for name, content in zip(("tls.crt", "tls.key"), make_pair(["127.0.0.1"]), strict=True):
            (plane.folder / name).write_bytes(content)
        kinds = ("Job.batch", "Pod", *(f"{kind}.{GROUP}" for kind in ("Workload", "LocalQueue", "ClusterQueue")))
        configuration = {
            "apiVersion": f"config.{GROUP}/{VERSION}",
            "kind": "Configuration",
            "namespace": NAMESPACE,
            "clientConnection": {"qps": -1},
            "controller": {"groupKindConcurrency": dict.fromkeys(kinds, WORKERS)},
            "featureGates": {"VisibilityOnDemand": False},  # its server listens on every address
            "health": {"healthProbeBindAddress": f"127.0.0.1:{free_port()}"},
            "integrations": {"frameworks": ["batch/job"]},
            "internalCertManagement": {"enable": True, "webhookSecretName": _SECRET},
            "leaderElection": {"leaderElect": False},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": "127.0.0.1", "port": self.webhook_port, "certDir": str(plane.folder)},
        }
        (file := plane.folder / "kueue.json").write_text(json.dumps(configuration))
        argv = [str(self.manager), f"--config={file}", "--zap-log-level=error"]
        return Component(plane.group, "kueue", argv, env={"KUBECONFIG": str(plane.operator_kubeconfig)})


def _in_one_version(crd: Json, port: int) -> Json | None:
    """So nothing is ever converted. Kueue does not start until it has put its CA into the conversion's settings."""
    versions = [version for version in crd["spec"]["versions"] if version["name"] == VERSION]
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"url": f"https://127.0.0.1:{port}/convert"}}
    spec = crd["spec"] | {"versions": versions, "conversion": {"strategy": "Webhook", "webhook": webhook}}
    return crd | {"spec": spec} if versions else None
