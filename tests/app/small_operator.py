"""The `muster` command with small controllers, which the environment can make fail in a chosen way."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import pwd
import sys

from muster.api.resources import NAMESPACES, WORKLOADS
from muster.cli.main import main
from muster.kube.watch import Watch

FAULT = os.environ.get("FAULT")


class SlowWatch(Watch):
    """Starts to list when a line comes on stdin."""

    async def run(self):
        await asyncio.to_thread(sys.stdin.readline)
        await super().run()


class Controllers:
    def __init__(self, client, settings):
        self.settings = settings
        resource = dataclasses.replace(WORKLOADS, plural="absents") if FAULT == "no-crd" else NAMESPACES
        self.watches = [
            Watch(client, NAMESPACES, lambda *_: None),
            (SlowWatch if FAULT == "slow" else Watch)(client, resource, lambda *_: None),
        ]

    def serving(self):
        return contextlib.nullcontext()

    async def lead(self):
        logging.getLogger("small").info("Deciding", extra=dataclasses.asdict(self.settings))
        if FAULT == "raises":
            raise ValueError("a bug")
        if FAULT == "cancelled":
            raise asyncio.CancelledError
        if FAULT != "returns":
            await asyncio.Event().wait()


def forget_the_users_name():
    """As in the image, whose user is only a number."""
    pwd.getpwuid = {}.__getitem__
    for name in ("LOGNAME", "USER", "LNAME", "USERNAME"):
        os.environ.pop(name, None)


if __name__ == "__main__":
    forget_the_users_name()
    sys.modules["muster.app.controllers"] = sys.modules[__name__]
    main()
