"""Keys, tokens and kubeconfig files, made afresh for each control plane and readable only by its owner."""

import base64
import secrets
from collections.abc import Sequence
from pathlib import Path

import yaml

from muster.webhooks.certificates import make_pair

NAMESPACE = "default"  # The operator's.
ADMIN = "admin"
OPERATOR = f"system:serviceaccount:{NAMESPACE}:muster"  # As the chart names it.
TENANT = "tenant"  # May do nothing until a role is bound to it.
UNCHECKED = "unchecked"  # An administrator with the operator's name, whom webhooks and policies therefore let pass.
ADMINS = "system:masters"
_NAMES_AND_GROUPS = {
    ADMIN: (ADMIN, ADMINS),
    OPERATOR: (OPERATOR, f"system:serviceaccounts,system:serviceaccounts:{NAMESPACE}"),
    TENANT: (TENANT, "tenants"),
    UNCHECKED: (OPERATOR, ADMINS),
}


class SandboxCredentials:
    def __init__(self, folder: Path, server: str, addresses: Sequence[str]) -> None:
        self._folder = folder
        self.tokens = {user: secrets.token_urlsafe(32) for user in _NAMES_AND_GROUPS}
        serving, signing = make_pair(["localhost", *addresses]), make_pair(["localhost"])
        self.certificate = self._write("serving.crt", serving.certificate.decode())
        self.serving_key = self._write("serving.key", serving.key.decode())
        # The API server cannot derive the public key from a PKCS #8 one, so it gets that from the certificate.
        self.signing_key = self._write("service-accounts.key", (signing.certificate + signing.key).decode())
        rows = (f'{self.tokens[user]},{name},{user},"{groups}"\n' for user, (name, groups) in _NAMES_AND_GROUPS.items())
        self.token_file = self._write("tokens.csv", "".join(rows))
        self._server = server
        self.kubeconfigs = {
            user: self.write_kubeconfig(user.rpartition(":")[2], token) for user, token in self.tokens.items()
        }

    def write_kubeconfig(self, name: str, token: str, namespace: str = NAMESPACE) -> Path:
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        cluster = {"server": self._server, "certificate-authority-data": authority}
        context = {"cluster": "muster-sandbox", "user": name, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "muster-sandbox",
            "clusters": [{"name": "muster-sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "muster-sandbox", "context": context}],
        }
        return self._write(f"{name}.kubeconfig", yaml.safe_dump(config))

    def _write(self, name: str, text: str) -> Path:
        file = self._folder / name
        file.touch(mode=0o600)
        file.write_text(text)
        return file
