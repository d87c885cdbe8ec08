"""Stands in for the webhooks' Service: it hands each connection to a replica that is up."""

import asyncio
import contextlib


class Service:
    def __init__(self, replicas):
        self._replicas = replicas
        self._connections = set()

    @contextlib.asynccontextmanager
    async def listening(self, address):
        host, port = address.split(":")
        server = await asyncio.start_server(self._connect, host, port)
        try:
            yield
        finally:
            server.close()
            await asyncio.gather(*self._connections)  # they end with their replicas

    async def _connect(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        try:
            for replica in self._replicas:
                if not replica.paused and await _relay(reader, writer, replica):
                    return
        finally:
            self._connections.discard(task)
            writer.close()


async def _relay(reader, writer, replica):
    """False if the replica does not listen."""
    try:
        answers, questions = await asyncio.open_connection("127.0.0.1", replica.webhook_port)
    except OSError:
        return False
    await asyncio.gather(_copy(reader, questions), _copy(answers, writer))
    return True


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
