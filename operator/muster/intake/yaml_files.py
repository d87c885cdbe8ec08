"""Reads YAML or JSON that a person wrote, within bounds on its depth and on what its aliases stand for."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from muster.api.wire import BadInputError, Json
from muster.intake.text_files import read_text, source_name

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MOST_LEVELS = 100
MOST_VALUES_FROM_ALIASES = 1_000_000


def read_documents(path: Path) -> list[tuple[int, object]]:
    """Each document that is not empty, after the number of its first line. `-` is standard input."""
    # Files that were joined keep their byte order marks.
    return parse_documents(read_text(path).replace("\n\ufeff", "\n"), source_name(path))


def parse_documents(text: str, source: str) -> list[tuple[int, object]]:
    try:
        _check_bounds(text)
        return list(_documents(text))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInputError(f"{source}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise BadInputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


class _Loader(SafeLoader):
    """Gives only what JSON has. A null field is an absent one, as it is to the API server."""

    def construct_fields(self, node: yaml.MappingNode) -> Json:
        seen: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("a key must be text; is this a template that was not rendered?", key.start_mark)
            if key.value in seen and key.value != "<<":
                raise _refusal(f"the key {key.value!r} appears twice; is a --- missing?", key.start_mark)
            seen.add(key.value)
        # Merging rewrites a node, and an anchor may be read again.
        merged = yaml.MappingNode(node.tag, list(node.value))
        self.flatten_mapping(merged)
        fields = {str(key.value): self.construct_object(value, deep=True) for key, value in merged.value}
        return {key: value for key, value in fields.items() if value is not None}


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_fields)
for _tag in ("timestamp", "binary", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _check_bounds(text: str) -> None:
    """Before anything is built: deep nesting would overflow the stack, and aliases can multiply without end."""
    sizes: dict[str | None, int] = {}
    unfinished: list[tuple[str | None, int]] = []
    values = from_aliases = 0
    for event in yaml.parse(text, SafeLoader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in unfinished):
                raise _refusal(f"the alias *{event.anchor} contains itself", event.start_mark)
            values += sizes.get(event.anchor, 1)
            from_aliases += sizes.get(event.anchor, 1)
            if from_aliases > MOST_VALUES_FROM_ALIASES:
                raise _refusal(f"its aliases stand for more than {MOST_VALUES_FROM_ALIASES:,} values", event.start_mark)
        elif isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, values))
            if len(unfinished) > MOST_LEVELS:
                raise _refusal(f"it is nested more than {MOST_LEVELS} levels deep", event.start_mark)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = unfinished.pop()
            sizes[anchor] = values - before
        values += 1


def _documents(text: str) -> Iterator[tuple[int, object]]:
    loader = _Loader(text)
    while loader.check_node() and (node := loader.get_node()):
        try:
            document = loader.construct_document(node)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise _refusal(f"a value cannot be read: {str(error)[:80]}", node.start_mark) from None
        if document is not None:
            yield node.start_mark.line + 1, document
