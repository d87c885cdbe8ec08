"""Saves the agent's state in files that name their format and are replaced atomically."""

import os
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

FORMAT = 1
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")

T = TypeVar("T")


class StateFileError(Exception):
    """The state cannot be read or written. The text says what to do."""


class _Envelope(msgspec.Struct):
    format: int
    boot: str = ""
    content: msgspec.Raw = msgspec.Raw(b"null")


class StateFile(Generic[T]):
    def __init__(self, file: Path, shape: type[T]) -> None:
        self._file = file
        self._shape = shape
        self._boot = _BOOT_ID.read_text().strip() if _BOOT_ID.exists() else ""
        self._stored = b""

    def load(self) -> T | None:
        """None if there is none, or if it is from before the last boot, whose cgroups are all gone."""
        try:
            envelope = msgspec.json.decode(self._file.read_bytes(), type=_Envelope)
            if envelope.boot != self._boot:
                return None
            if envelope.format != FORMAT:
                raise StateFileError(f"{self._file} has format {envelope.format}: run the Muster that wrote it")
            return msgspec.json.decode(envelope.content, type=self._shape)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StateFileError(f"cannot read {self._file}: {error.strerror}") from None
        except msgspec.DecodeError as error:
            raise StateFileError(f"{self._file} is damaged ({error}): drain the node, delete it and reboot") from None

    def save(self, content: T) -> None:
        data = msgspec.json.encode(_Envelope(FORMAT, self._boot, msgspec.Raw(msgspec.json.encode(content))))
        if data == self._stored:
            return
        draft = self._file.with_suffix(".new")
        try:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with draft.open("wb") as stream:
                stream.write(data)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(self._file)
        except OSError as error:
            raise StateFileError(f"cannot write {self._file}: {error.strerror}") from None
        self._stored = data
