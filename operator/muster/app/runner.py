"""Runs the operator under kopf, which owns the signals, start-up and shutdown. service.py does the work."""

import asyncio
import gc
import logging
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

import kopf
import uvloop

from muster.api.resources import LEASES
from muster.api.wire import BadInputError
from muster.app.service import LeaderElected, ProcessOptions, serve
from muster.kube.client import Client
from muster.kube.errors import ConfigError, KubeError
from muster.kube.feed import FeedFactory
from muster.kube.kopf_feed import KopfAdapter, KopfFeed

log = logging.getLogger(__name__)

# Parsed JSON is freed by reference counting. At the default thresholds, one page of a list sets off many collections.
GC_THRESHOLDS = (50_000, 20, 100)

OperatorFactory = Callable[[Client, FeedFactory], LeaderElected]


def run(options: ProcessOptions, make_operator: OperatorFactory) -> int:
    """Return the exit code. What a user can put right is raised, as a KubeError or a BadInputError."""
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        uvloop.run(_operate(options, make_operator))
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, KubeError | BadInputError):
            raise cause from None
        log.critical("Stopped by a failure", extra={"error": repr(cause)}, exc_info=error)
        return 1
    log.info("Stopped")
    return 0


def _report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop may answer TLS on a connection that a timeout has just closed. Its request has failed already."""
    if context["message"] == "Fatal error on SSL protocol" and "the handler is closed" in str(context.get("exception")):
        log.debug("TLS data arrived on a closed connection")
    else:
        loop.default_exception_handler(context)


async def _operate(options: ProcessOptions, make_operator: OperatorFactory) -> None:
    adapter = KopfAdapter()
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(_report_loop_error)
    main = asyncio.current_task()
    connected: asyncio.Future[Client] = loop.create_future()
    ended = asyncio.Event()
    service: asyncio.Task[None] | None = None

    async def connect_and_serve() -> None:
        async with await Client.connect(options.kubeconfig, options.context) as client:
            # Watches and kopf wait out an outage, so a wrong address has to be caught before them.
            if not await client.serves(LEASES):
                raise ConfigError(f"{client.credentials.server} does not answer as a Kubernetes API server")
            connected.set_result(client)
            await serve(client, options, make_operator(client, partial(KopfFeed, adapter)))

    def end(_: object) -> None:
        logging.getLogger("kopf").setLevel(logging.CRITICAL)  # or its remarks on being stopped bury the cause
        ended.set()

    @kopf.on.startup()
    async def start(**_: Any) -> None:
        nonlocal service
        service = asyncio.create_task(connect_and_serve())
        service.add_done_callback(end)

    @kopf.on.login()
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        client = await asyncio.shield(connected)
        return adapter.session(client.credentials)

    @kopf.on.cleanup()
    async def stop(**_: Any) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, log.info, "Already stopping")
        if service:
            service.cancel()
            await ended.wait()
        # Stopped early, kopf leaves its discovery requests behind, and would wait five seconds for them.
        for task in asyncio.all_tasks() - {main, asyncio.current_task()}:
            task.cancel()

    await adapter.run(stop=ended)
    if service and not service.cancelled():
        service.result()
