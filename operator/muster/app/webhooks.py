"""Runs the webhooks in every replica, leader or not, and keeps their certificate fresh."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

from muster.api.resources import NAMESPACES
from muster.api.wire import Key
from muster.app.endpoints import Address
from muster.app.settings import WebhookSettings
from muster.kube.client import Client
from muster.kube.errors import ConflictError, KubeError
from muster.webhooks.certificates import CertificateFolder, CertificateSecret, CertificateSource, KeyPair, ReloadableTls
from muster.webhooks.review import WebhookCache
from muster.webhooks.server import ReviewHandler, serving

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5.0


@asynccontextmanager
async def serving_webhooks(
    leaders_client: Client, settings: WebhookSettings, view: WebhookCache
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    async with Client(leaders_client.credentials) as client:  # the leader's may write only under the Lease

        async def read_namespace(name: str) -> Mapping[str, str]:
            reading = asyncio.run_coroutine_threadsafe(client.get_or_none(NAMESPACES, Key("", name)), loop)
            namespace = await asyncio.wrap_future(reading)
            return (namespace["metadata"].get("labels") or {}) if namespace else {}

        source: CertificateSource = (
            CertificateFolder(settings.folder)
            if settings.folder
            else CertificateSecret(client, Key(client.namespace, settings.secret), settings.hosts)
        )
        tls = ReloadableTls(await _current(source))
        async with serving(ReviewHandler(view, read_namespace), _listen(settings.listen), tls.context):
            refreshing = asyncio.create_task(_refresh(source, tls))
            try:
                yield
            finally:
                refreshing.cancel()


def _listen(address: Address) -> socket.socket:
    both = not address.host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=both)
    except OSError as error:
        raise address.refusal(error, "--webhook-listen") from None


async def _current(source: CertificateSource) -> KeyPair:
    while True:
        with suppress(ConflictError):  # another replica wrote first
            return await source.current()
        await asyncio.sleep(0.1)


async def _refresh(source: CertificateSource, tls: ReloadableTls) -> None:
    while True:
        await asyncio.sleep(REFRESH_SECONDS)
        try:
            tls.use(await _current(source))
        except (KubeError, ValueError) as error:
            log.warning("Cannot refresh the webhooks' certificate; the last one is served", extra={"error": str(error)})
