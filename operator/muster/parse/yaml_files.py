"""Reads YAML and JSON to the values that kubectl gets, and writes YAML that kubectl reads back the same.

PyYAML only parses here. Its own idea of a value is not kubectl's: it has base 60 and dates, and lacks `0o17` and `y`.
"""

import base64
import json
import math
import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ctypes import c_float
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from muster.api.wire import BadInputError, Json
from muster.parse.text_files import read_text, source_name

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MOST_LEVELS = 100
MOST_VALUES_FROM_ALIASES = 1_000_000

_TOO_DEEP = f"it is nested more than {MOST_LEVELS} levels deep"
_TAG = "tag:yaml.org,2002:"
_TYPES = {f"{_TAG}null": (type(None),), f"{_TAG}bool": (bool,), f"{_TAG}int": (int,), f"{_TAG}float": (int, float)}
_WORDS = {
    spelling: value
    for words, value in (("y yes true on", True), ("n no false off", False), ("null ~", None))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | {"": None}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_WHOLE = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[bB][01]+|(?P<octal>0[oO]?[0-7]+)|0|[1-9][0-9]{0,19})")
_DECIMAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BLANKS = re.compile(r"\s*")


def read_documents(path: Path) -> list[tuple[int, object]]:
    """Each document that is not empty, after the number of its first line. `-` is standard input."""
    return parse_documents(read_text(path), source_name(path))


def parse_documents(text: str, source: str) -> list[tuple[int, object]]:
    """A null field is an absent one, as it is to the API server."""
    text = text.replace("\n\ufeff", "\n")  # files that were joined keep their byte order marks
    try:
        with suppress(ValueError, RecursionError):  # As for kubectl, what only begins like JSON is YAML.
            return list(_json_documents(text))
        # kubectl ends the last line too, which shows in a block of text.
        return list(_YamlReader(text.removesuffix("\n") + "\n").documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BadInputError(f"{source}:{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise BadInputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


def format_documents(documents: Iterable[object]) -> str:
    """In ASCII. Text is quoted if either kubectl or a reader of YAML 1.1 would take it for something else."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(f"{_TAG}str", data, style=None if _unquoted(data) == data else "'")


_Dumper.add_representer(str, _Dumper.represent_str)


def _json_documents(text: str) -> Iterator[tuple[int, object]]:
    """Objects may follow one another with nothing between them, as jq prints them."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while (blanks := _BLANKS.match(text, end)) and blanks.end() < len(text):
        line, start = line + text.count("\n", start, blanks.end()), blanks.end()
        if text[start] != "{":
            raise ValueError("not a JSON object")
        document, end = decoder.raw_decode(text, start)
        yield line, _as_sent(document)


class _YamlReader:
    """Builds values from the parser's events, within bounds on their depth and on what aliases stand for."""

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, SafeLoader)
        self._anchors: dict[str, tuple[object, int] | None] = {}  # with its number of values; None until it ends
        self._values = self._from_aliases = 0

    def documents(self) -> Iterator[tuple[int, object]]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent) and event.start_mark:
                self._anchors.clear()
                try:
                    document = _as_sent(self._value(event, 1))
                except ValueError as error:
                    raise _refusal(str(error), event) from None
                if document is not None:
                    yield event.start_mark.line + 1, document

    def _value(self, event: Any, level: int) -> object:
        try:
            return self._node(event, level)
        except ValueError as error:
            raise _refusal(str(error), event) from None

    def _node(self, event: Any, level: int) -> object:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor))
        before, self._values = self._values, self._values + 1
        if event.anchor:
            self._anchors[event.anchor] = None
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event)
        elif level > MOST_LEVELS:
            raise ValueError(_TOO_DEEP)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, level + 1) for item in self._children()]
        else:
            value = self._mapping(level)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _alias(self, name: str) -> object:
        if not (anchored := self._anchors.get(name)):
            raise ValueError(f"the alias *{name} {'contains itself' if name in self._anchors else 'has no anchor'}")
        value, size = anchored
        self._values += size
        self._from_aliases += size
        if self._from_aliases > MOST_VALUES_FROM_ALIASES:
            raise ValueError(f"its aliases stand for more than {MOST_VALUES_FROM_ALIASES:,} values")
        return value

    def _mapping(self, level: int) -> Json:
        """What comes later wins, be it a repeated key or a merge."""
        fields: Json = {}
        written: set[str] = set()
        for event in self._children():
            key, value = _key(self._value(event, level + 1), event), self._value(next(self._events), level + 1)
            if key == "<<" and _is_merge(event):
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise _refusal("<< takes a mapping, or a list of them", event)
                    fields |= merged
            elif level == 1 and key in ("apiVersion", "kind") and key in written:  # kubectl would lose an object
                raise _refusal(f"the key {key!r} appears twice; is a --- missing?", event)
            else:
                fields[key] = value
                written.add(key)
        return fields


def _is_merge(event: yaml.Event) -> bool:
    return isinstance(event, yaml.ScalarEvent) and (event.implicit[0] or event.tag == f"{_TAG}merge")


def _scalar(event: yaml.ScalarEvent) -> object:
    if event.tag in _TYPES:
        if type(value := _unquoted(event.value)) not in _TYPES[event.tag]:
            raise ValueError(f"{reprlib.repr(event.value)} is not a !!{event.tag.removeprefix(_TAG)}")
        return value
    if event.tag == f"{_TAG}binary":
        return base64.b64decode(event.value.replace("\n", ""), validate=True).decode(errors="replace")
    return event.value if event.tag or event.style else _unquoted(event.value)


def _unquoted(text: str) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    if text[0] not in "+-.0123456789":
        return text
    # After a leading point, an underscore counts only between digits.
    digits = re.sub(r"(?<=[0-9])_(?=[0-9])" if text[0] == "." else "_", "", text)
    if whole := _WHOLE.fullmatch(re.sub(r"^0b([-+])", r"\g<1>0b", digits)):
        number = int(whole[0], 8 if whole["octal"] else 0)
        if -(2**63) <= number < (2**63 if "+" in digits else 2**64):
            return number
    return float(digits) if _DECIMAL.fullmatch(digits) and math.isfinite(float(digits)) else text


def _as_sent(value: object, level: int = 1) -> object:
    """A copy as the API server gets it, in JSON: 2.0 is 2, and what does not fit 64 bits is a float."""
    if isinstance(value, dict | list) and level > MOST_LEVELS:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {_as_sent(key): _as_sent(item, level + 1) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_as_sent(item, level + 1) for item in value]
    if isinstance(value, str):  # An escape in JSON can spell half of a surrogate pair.
        return value if value.isascii() else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if value is None or isinstance(value, bool):
        return value
    if not math.isfinite(exact := Decimal(repr(value))):
        raise ValueError("this document has .inf or .nan, which JSON lacks: put it in quotes")
    return int(exact) if exact == int(exact) and -(2**63) <= exact < 2**63 else float(exact)


def _key(value: object, event: yaml.Event) -> str:
    if isinstance(value, float):
        return _float_key(value)
    if isinstance(value, int):
        return json.dumps(value)
    if not isinstance(value, str):
        hint = "put it in quotes" if value is None else "is this a template that was not rendered?"
        raise _refusal(f"a key must be text; {hint}", event)
    return value


def _float_key(value: float) -> str:
    """In the fewest digits that tell one 32-bit float from the next."""
    single = c_float(value).value
    if not math.isfinite(single):
        return str(single).replace("inf", ".inf").replace("nan", ".nan")
    digits = next(n for n in range(1, 10) if c_float(float(f"{single:.{n}g}")).value == single)
    return f"{single:.{digits - 1}e}" if abs(single) >= 1e6 else f"{float(f'{single:.{digits}g}'):.9g}"


def _refusal(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
