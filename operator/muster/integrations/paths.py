"""Paths into a job's JSON: reads the value at one, and builds the patches that write it."""

from typing import Any

from muster.api.wire import Json

Path = tuple[str | int, ...]


def at(obj: Any, path: Path) -> Any:
    """None if it is not there."""
    try:
        for part in path:
            obj = obj[part]
    except (LookupError, TypeError):
        return None
    return obj


def field_name(path: Path) -> str:
    """As the API server's errors spell it: spec.replicatedJobs[0].template."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def nested(path: Path, value: object) -> Json:
    return {str(path[0]): nested(path[1:], value) if path[1:] else value}


def put(path: Path, value: object) -> Json:
    return {"op": "add", "path": _pointer(path), "value": value}


def remove(path: Path) -> Json:
    return {"op": "remove", "path": _pointer(path)}


def _pointer(path: Path) -> str:
    return "".join("/" + str(part).replace("~", "~0").replace("/", "~1") for part in path)
