"""Loads the kubeconfig or the service account, as kubectl does, and keeps the token fresh."""

import asyncio
import logging
import os
import ssl
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.config.incluster_config import SERVICE_TOKEN_FILENAME, load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader, KubeConfigMerger

from muster.kube.errors import ConfigError

log = logging.getLogger(__name__)
# The loaders log each failure that they also raise.
logging.getLogger("kubernetes_asyncio").setLevel(logging.CRITICAL)

REFRESH_SECONDS = 60.0
PLUGIN_TIMEOUT_SECONDS = 120.0  # a credential plugin may wait for a login in the browser

Loader = Callable[[Configuration], Awaitable[None]]


class Credentials:
    def __init__(self, source: str, namespace: str, loader: Loader) -> None:
        self.namespace = namespace
        self.server = ""
        self.proxy: str | None = None
        self.server_name: str | None = None
        self.tls: ssl.SSLContext | None = None
        self.authorization: str | None = None
        self.stale_at = 0.0
        self._source = source
        self._loader = loader
        self._refreshing = asyncio.Lock()

    @classmethod
    async def find(cls, kubeconfig: Path | None, context: str | None) -> "Credentials":
        wanted = _kubeconfig_paths(kubeconfig)
        if found := [path for path in wanted if os.path.exists(path)]:  # noqa: ASYNC240, PTH110
            credentials = cls._from_kubeconfig(os.pathsep.join(found), context)
        elif kubeconfig is None and context is None and os.environ.get("KUBERNETES_SERVICE_HOST"):
            credentials = cls._from_service_account()
        else:
            raise ConfigError(
                f"no kubeconfig at {' or '.join(wanted)}: set KUBECONFIG, pass --kubeconfig, "
                "or start a local cluster with `muster sandbox`"
            )
        await credentials._load()
        return credentials

    async def refresh(self) -> None:
        """Read token files and run plugins again. On failure the old credentials stay: they may still be good."""
        async with self._refreshing:
            if time.monotonic() < self.stale_at:
                return
            try:
                await self._load()
            except ConfigError as error:
                self.stale_at = time.monotonic() + REFRESH_SECONDS
                log.warning("Cannot refresh the credentials", extra={"error": str(error)})

    @classmethod
    def _from_kubeconfig(cls, paths: str, context: str | None) -> "Credentials":
        source = f"kubeconfig {paths}"
        try:
            files = KubeConfigMerger(paths)
            # kubectl takes the first file's current context; the merger would take the last one's.
            current = (config.get("current-context") for config in files.config_files.values())
            context = context or next(filter(None, current), None)
            if context is None:
                raise ValueError("it has no current context; pass --context")
            if not any(entry["name"] == context for entry in (files.config.value["contexts"] if files.config else ())):
                raise ValueError(f"it has no context named {context!r}")
            # An OIDC refresh token works once, so the next one has to go back into the file for kubectl.
            loader = KubeConfigLoader(
                files.config, context, config_base_path=None, config_persister=lambda _: files.save_changes()
            )
            namespace = (loader.current_context or {})["context"].get("namespace") or "default"
        except (AttributeError, KeyError, TypeError) as error:
            raise ConfigError(f"cannot use {source}: it is empty, or not a kubeconfig") from error
        except Exception as error:
            raise ConfigError(f"cannot use {source}: {error}") from error
        return cls(source, namespace, loader.load_and_set)

    @classmethod
    def _from_service_account(cls) -> "Credentials":
        async def load(configuration: Configuration) -> None:
            load_incluster_config(configuration, try_refresh_token=False)

        file = Path(SERVICE_TOKEN_FILENAME).with_name("namespace")
        return cls("the Pod's service account", file.read_text().strip() if file.exists() else "default", load)

    async def _load(self) -> None:
        configuration = Configuration()
        configuration.host = ""  # the library's default is localhost
        try:
            async with asyncio.timeout(PLUGIN_TIMEOUT_SECONDS):
                await self._loader(configuration)
            if not configuration.host.startswith(("https://", "http://")):
                raise ValueError("its cluster has no server URL that starts with https://")
            self.tls = self.tls or _trusting(configuration)
            if configuration.cert_file:
                self.tls.load_cert_chain(configuration.cert_file, configuration.key_file)
        except TimeoutError as error:
            raise ConfigError(f"cannot use {self._source}: its credential plugin did not finish") from error
        except Exception as error:  # the loaders raise whatever a malformed file leads them to
            raise ConfigError(f"cannot use {self._source}: {str(error) or 'it is incomplete'}") from error
        self.server = configuration.host
        self.proxy = configuration.proxy
        self.server_name = configuration.tls_server_name
        self.authorization = configuration.api_key.get("BearerToken", "").strip() or None
        self.stale_at = time.monotonic() + REFRESH_SECONDS


def _kubeconfig_paths(kubeconfig: Path | None) -> list[str]:
    named = [str(kubeconfig)] if kubeconfig else os.environ.get("KUBECONFIG", "").split(os.pathsep)
    return [str(Path(path).expanduser()) for path in list(filter(None, named)) or ["~/.kube/config"]]


def _trusting(configuration: Configuration) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default refuses many clusters' own authorities
    if not configuration.verify_ssl:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls
