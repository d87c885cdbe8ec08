"""Keys, tokens and kubeconfig files, made afresh for each control plane and readable only by its owner."""

import base64
import ipaddress
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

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
        serving_key = ec.generate_private_key(ec.SECP256R1())
        certificate = _certificate(serving_key, addresses)
        self.certificate = self._write("serving.crt", certificate)
        self.serving_key = self._write("serving.key", _pem(serving_key))
        self.signing_key = self._write("service-accounts.key", _pem(ec.generate_private_key(ec.SECP256R1())))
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


def _pem(key: ec.EllipticCurvePrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def _certificate(key: ec.EllipticCurvePrivateKey, addresses: Sequence[str]) -> str:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "muster-sandbox")])
    hosts = [x509.DNSName("localhost"), *(x509.IPAddress(ipaddress.ip_address(each)) for each in addresses)]
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode()
