"""Where the webhooks' certificate comes from: cert-manager's folder, or a Secret that the replicas share."""

import base64
import ipaddress
import os
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from prometheus_client import Gauge

from muster.api.resources import MUTATING_WEBHOOKS, SECRETS
from muster.api.wire import BadInputError, Json, Key
from muster.kube.client import Client
from muster.webhooks.registration import CONFIGURATION

LIFETIME = timedelta(days=365)
RENEW_BEFORE = timedelta(days=120)
EXPIRY = Gauge(
    "muster_webhook_certificate_expiry_timestamp_seconds",
    "When the certificate that this replica serves expires. 0 without webhooks.",
)


class KeyPair(NamedTuple):
    certificate: bytes
    key: bytes

    def context(self) -> ssl.SSLContext:
        """OpenSSL wants a file. One in memory keeps the key off the disk, which may be read-only."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        with os.fdopen(os.memfd_create("webhook-tls"), "wb", buffering=0) as file:
            file.write(self.certificate + b"\n" + self.key)
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
        return context


class ReloadableTls:
    """A context whose certificate can be changed while it serves."""

    def __init__(self, pair: KeyPair) -> None:
        self._pair: KeyPair | None = None
        self.use(pair)
        self.context = pair.context()
        self.context.sni_callback = lambda connection, *_: setattr(connection, "context", self._newest)

    def use(self, pair: KeyPair) -> None:
        if pair != self._pair:
            try:
                self._newest, self._pair = pair.context(), pair
            except ssl.SSLError:
                raise BadInputError("the webhooks' tls.crt and tls.key are not a PEM certificate and its key") from None
            EXPIRY.set(x509.load_pem_x509_certificate(pair.certificate).not_valid_after_utc.timestamp())


class CertificateFolder:
    """A mounted Secret of cert-manager's, which injects the CA too."""

    def __init__(self, path: Path) -> None:
        self._path = path

    async def current(self) -> KeyPair:
        try:
            return KeyPair((self._path / "tls.crt").read_bytes(), (self._path / "tls.key").read_bytes())
        except OSError as error:
            raise BadInputError(f"--webhook-cert-dir: cannot read {error.filename}: {error.strerror}") from None


class CertificateSecret:
    """Any replica may renew it: resourceVersion picks one winner, and the others take that certificate up.

    A new certificate is served one round after the API server was told to trust it, and the last one stays trusted.
    """

    def __init__(self, client: Client, key: Key, hosts: Sequence[str]) -> None:
        self._client, self._key, self._hosts = client, key, hosts
        self._served: KeyPair | None = None
        self._trusted: KeyPair | None = None

    async def current(self) -> KeyPair:
        # In this order, a replica that has read an older Secret cannot overwrite a newer bundle.
        configuration = await self._client.get_or_none(MUTATING_WEBHOOKS, Key("", CONFIGURATION))
        newest = await self._read_or_renew()
        if configuration:
            await self._inject(configuration, newest)
        if self._served is None or newest == self._trusted:
            self._served = newest
        self._trusted = newest
        return self._served

    async def _read_or_renew(self) -> KeyPair:
        secret = await self._client.get_or_none(SECRETS, self._key)
        data = (secret or {}).get("data") or {}
        pair = KeyPair(base64.b64decode(data.get("tls.crt", "")), base64.b64decode(data.get("tls.key", "")))
        if _is_good(pair, self._hosts):
            return pair
        pair = make_pair(self._hosts)
        data = {"tls.crt": _encoded(pair.certificate), "tls.key": _encoded(pair.key)}
        if secret:
            version = {"resourceVersion": secret["metadata"]["resourceVersion"]}
            await self._client.patch(SECRETS, self._key, {"metadata": version, "data": data})
        else:
            metadata = self._key._asdict()
            await self._client.create(SECRETS, {"metadata": metadata, "type": "kubernetes.io/tls", "data": data})
        return pair

    async def _inject(self, configuration: Json, newest: KeyPair) -> None:
        """Only caBundle is written, and no manifest names that field, so a GitOps tool sees no drift."""
        hooks = configuration.get("webhooks") or ()
        bundles = {hook["name"]: base64.b64decode(hook["clientConfig"].get("caBundle", "")) for hook in hooks}
        needed = [newest.certificate, *([self._served.certificate] if self._served else [])]
        if all(certificate in bundle for bundle in bundles.values() for certificate in needed):
            return
        last = [found for bundle in bundles.values() for found in _certificates(bundle)][:1]
        bundle = _encoded(b"".join(dict.fromkeys([*needed, *last])))
        body = {
            "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
            "webhooks": [{"name": name, "clientConfig": {"caBundle": bundle}} for name in bundles],
        }
        await self._client.patch(MUTATING_WEBHOOKS, Key("", CONFIGURATION), body, kind="strategic")


CertificateSource = CertificateFolder | CertificateSecret  # `current` is asked every few seconds for the pair to serve


def make_pair(hosts: Sequence[str], lifetime: timedelta = LIFETIME) -> KeyPair:
    """It signs itself, so there is no CA key to keep."""
    key, now, serial = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), x509.random_serial_number()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"muster-webhooks-{serial % 2**32:08x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - timedelta(hours=1), now + lifetime)
        .add_extension(x509.SubjectAlternativeName(map(_name_of, hosts)), critical=False)
        .sign(key, hashes.SHA256())
    )
    return KeyPair(
        certificate.public_bytes(Encoding.PEM), key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )


def _is_good(pair: KeyPair, hosts: Sequence[str]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(pair.certificate)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        pair.context()
    except (ValueError, x509.ExtensionNotFound, ssl.SSLError):
        return False
    is_fresh = certificate.not_valid_after_utc - datetime.now(UTC) > RENEW_BEFORE
    return is_fresh and set(map(_name_of, hosts)) <= set(names)


def _name_of(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ipaddress.ip_address(host))
    if not host or not host.isascii():
        raise BadInputError(f"--webhook-host: {host!r} is not a DNS name or an IP address")
    return x509.DNSName(host)


def _certificates(bundle: bytes) -> list[bytes]:
    with suppress(ValueError):
        return [found.public_bytes(Encoding.PEM) for found in x509.load_pem_x509_certificates(bundle)]
    return []


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
