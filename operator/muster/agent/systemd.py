"""Tells systemd what the agent has written to a slice. It would put its own values back at each change of that slice.

A container's scope is left out: any change makes systemd rebuild the scope's device filter too, and that takes away
GPUs which a runtime hook has added. systemd rewrites a scope only on a reload or a resize.
"""

import os
import socket
import time
from collections.abc import Container
from pathlib import Path

from jeepney import DBusAddress, MessageType, Parser, new_method_call

from muster.agent.cgroups import HIGH, LOW, MAX, MIN, UNLIMITED

_MANAGER = DBusAddress("/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager")
_PROPERTIES = {MIN: "MemoryMin", LOW: "MemoryLow", HIGH: "MemoryHigh", MAX: "MemoryMax"}
_INFINITY = 2**64 - 1
_TIMEOUT_SECONDS = 10
_PAUSE_SECONDS = 30  # after a timeout, or each of hundreds of values would wait for its own


class Systemd:
    def __init__(self, socket_file: Path | None) -> None:
        self._socket_file = socket_file if socket_file and socket_file.exists() else None
        self._told: dict[tuple[str, str], int] = {}
        self._paused_until = 0.0

    def knows(self, path: str, file: str, value: int) -> bool:
        """Also true if it need not know."""
        is_managed = self._socket_file and path.endswith(".slice") and file in _PROPERTIES
        return not is_managed or self._told.get((path, file)) == value

    def tell(self, path: str, file: str, value: int) -> None:
        """It holds until the slice goes or the node reboots. Raises OSError."""
        if self.knows(path, file, value):
            return
        if time.monotonic() < self._paused_until:
            raise TimeoutError("timed out")
        setting = (_PROPERTIES[file], ("t", _INFINITY if value >= UNLIMITED else value))
        try:
            self._set_unit_properties(path.rpartition("/")[2], [setting])
        except TimeoutError:
            self._paused_until = time.monotonic() + _PAUSE_SECONDS
            raise
        self._told[path, file] = value

    def forget(self, path: str, file: str) -> None:
        self._told.pop((path, file), None)

    def keep_only(self, paths: Container[str]) -> None:
        self._told = {key: value for key, value in self._told.items() if key[0] in paths}

    def _set_unit_properties(self, unit: str, settings: list[tuple[str, tuple[str, int]]]) -> None:
        call = new_method_call(_MANAGER, "SetUnitProperties", "sba(sv)", (unit, True, settings))
        with socket.socket(socket.AF_UNIX) as stream:
            stream.settimeout(_TIMEOUT_SECONDS)
            stream.connect(str(self._socket_file))
            # In one piece, as systemctl does: systemd overlooks a call that arrives together with BEGIN.
            stream.sendall(f"\0AUTH EXTERNAL {str(os.geteuid()).encode().hex()}\r\nBEGIN\r\n".encode())
            stream.recv(1024)
            stream.sendall(call.serialise(serial=1))
            parser = Parser()
            while data := stream.recv(65536):
                for message in parser.feed(data):
                    if message.header.message_type == MessageType.error:
                        raise OSError(*message.body)
                    if message.header.message_type == MessageType.method_return:
                        return
        raise ConnectionResetError("the connection was closed")
