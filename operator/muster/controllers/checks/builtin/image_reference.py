"""Parses container image references, and fills in their defaults as container runtimes do."""

import re
import reprlib
from typing import NamedTuple

from muster.api.wire import BadInputError

DEFAULT_REGISTRY = "docker.io"
MAX_NAME_LENGTH = 255
MAX_LENGTH = 1024

_HOST_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
_HOST = re.compile(rf"(?:{_HOST_LABEL}(?:\.{_HOST_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?")
_SEGMENT = re.compile(r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_DIGEST = re.compile("sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")


class Repository(NamedTuple):
    registry: str
    path: tuple[str, ...]

    def contains(self, other: "Repository") -> bool:
        """By whole segments, so `ml` does not contain `ml-evil`."""
        return self.registry == other.registry and other.path[: len(self.path)] == self.path

    def __str__(self) -> str:
        return "/".join((self.registry, *self.path))


class Image(NamedTuple):
    """It has a tag or a digest, never both: with a digest, a runtime ignores the tag."""

    repository: Repository
    tag: str = ""
    digest: str = ""

    def __str__(self) -> str:
        return f"{self.repository}@{self.digest}" if self.digest else f"{self.repository}:{self.tag}"


def parse_image(text: str) -> Image:
    try:
        if len(text) > MAX_LENGTH:
            raise BadInputError(f"it is longer than {MAX_LENGTH} characters")
        name, at, digest = text.partition("@")
        tag = "latest"
        if ":" in name.rpartition("/")[2]:
            name, _, tag = name.rpartition(":")
        if at and not _DIGEST.fullmatch(digest):
            raise BadInputError("its digest is not a whole sha256, sha384 or sha512")
        if not _TAG.fullmatch(tag):
            raise BadInputError("its tag is malformed")
        return Image(_repository(name), "" if digest else tag, digest)
    except BadInputError as error:
        raise BadInputError(f"{reprlib.repr(text)} is not an image reference: {error}") from None


def parse_prefix(text: str) -> Repository:
    """A registry, with an optional path in it."""
    host, *path = text.removesuffix("/").split("/")
    if not _looks_like_host(host):
        raise BadInputError("it must start with a registry's host, like registry.example.com")
    return _checked(host, path)


def _repository(name: str) -> Repository:
    host, *path = name.split("/")
    if not path or not _looks_like_host(host):
        host, path = DEFAULT_REGISTRY, [host, *path]
    repository = _checked(host, path)
    if repository.registry == DEFAULT_REGISTRY and len(path) == 1:
        repository = Repository(DEFAULT_REGISTRY, ("library", *path))
    if len("/".join(repository.path)) > MAX_NAME_LENGTH:
        raise BadInputError(f"its path is longer than {MAX_NAME_LENGTH} characters")
    return repository


def _looks_like_host(segment: str) -> bool:
    return "." in segment or ":" in segment or segment == "localhost" or segment != segment.lower()


def _checked(host: str, path: list[str]) -> Repository:
    if not _HOST.fullmatch(host):
        raise BadInputError("its host is malformed")
    if not all(map(_SEGMENT.fullmatch, path)):
        raise BadInputError("its path must be lower-case letters and digits, joined by . _ - or /")
    # Only its capitals make a bare word a host, so it keeps them.
    registry = host.lower() if _looks_like_host(host.lower()) else host
    return Repository(DEFAULT_REGISTRY if registry == f"index.{DEFAULT_REGISTRY}" else registry, tuple(path))
