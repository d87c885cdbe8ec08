"""The sandbox's control plane, with what only tests need: pausing a component, and reading the audit log."""

import signal

import orjson

from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.processes import Component

WRITES = ("create", "update", "patch", "delete", "deletecollection")


class PausableComponent(Component):
    _paused_process = None

    @property
    def paused(self):
        return self._process is not None and self._process is self._paused_process

    def pause(self):
        if self._process:
            self._process.send_signal(signal.SIGSTOP)
            self._paused_process = self._process

    def resume(self):
        if self._process:
            self._process.send_signal(signal.SIGCONT)
            self._paused_process = None

    async def stop(self, *args, **options):
        self.resume()
        return await super().stop(*args, **options)


class HarnessControlPlane(ControlPlane):
    def operator_writes(self, since=0):
        """The audit events of the operator's writes, Leases aside, from byte `since` of the audit log on."""
        return [event for event in self.operator_requests(since) if event["verb"] in WRITES]

    def operator_requests(self, since=0):
        with self.audit_log.open("rb") as log:
            log.seek(since)
            return [orjson.loads(line) for line in log if line.endswith(b"\n") and line.startswith(b'{"kind":"Event"')]

    def _component(self, name, flags, is_ready=None):
        return PausableComponent(self.group, name, [str(self.binaries / name), *flags], is_ready=is_ready)
