import asyncio
from pathlib import Path

import pytest

from tests.manual.pages import ROOT, blocks
from tools.programs import fetch_clients


@pytest.fixture(scope="session")
async def clients():
    """The virtual environment that has them."""
    return await asyncio.to_thread(fetch_clients)


@pytest.fixture(scope="session")
def confined(clients, control_plane):
    """The start of a command that runs a client, which may reach only the control plane."""
    server = control_plane.server.removeprefix("https://")
    return [str(clients / "bin/python"), "-I", str(Path(__file__).with_name("confined.py")), server]


@pytest.fixture(scope="session")
def documented():
    """The blocks of the manual's page, by language."""
    return {block.language: block.text for block in blocks(ROOT / "docs/clients.md")}
