"""Types that every package uses: raw JSON, an object's namespace and name, and the error for bad input."""

from typing import Any, NamedTuple

Json = dict[str, Any]


class Key(NamedTuple):
    """An object's identity within its kind. The namespace is empty for cluster-scoped kinds."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(obj: Json) -> Key:
    metadata = obj["metadata"]
    return Key(metadata.get("namespace", ""), metadata["name"])


class BadInputError(ValueError):
    """Something that a user wrote cannot be used. The message names the field and the cause."""
