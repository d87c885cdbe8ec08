"""Lists the public fields, flags, metrics and labels as a flat table, and finds changes that would break users."""

import json
from collections.abc import Iterator

import yaml
from typer.main import get_command

from muster.api import labels
from muster.api.crds import crds
from muster.api.wire import Json
from muster.cli.main import app
from tools.command_page import choices_of
from tools.metrics_page import metrics
from tools.surface import RECORD, ROOT

Surface = dict[str, Json]

OFFERS = ("spellings", "labels", "shortNames", "subresources")  # may grow
CEILINGS = ("maximum", "maxLength", "maxItems", "maxProperties")
FLOORS = ("minimum", "minLength", "minItems", "minProperties")
DEMANDS = ("required", "rules")  # may shrink
RESTRICTIONS = ("pattern", "format")  # may go
FIXED = ("type", "default", "x-kubernetes-list-type", "x-kubernetes-list-map-keys", "x-kubernetes-int-or-string")
KEYWORDS = (*FIXED, "x-kubernetes-preserve-unknown-fields", "enum", "required", *CEILINGS, *FLOORS, *RESTRICTIONS)


def present() -> Surface:
    entries = [*_kinds(), *_marks(), *_commands("muster", get_command(app)), *_values(), *_metrics()]
    return json.loads(json.dumps(dict(sorted(entries, key=lambda entry: entry[0]))))


def recorded() -> Surface:
    return dict(map(json.loads, RECORD.read_text(encoding="utf-8").splitlines()))


def record(surface: Surface) -> None:
    RECORD.write_text("".join(json.dumps(entry) + "\n" for entry in surface.items()), encoding="utf-8")


def breaks(old: Surface, new: Surface) -> Iterator[str]:
    for name, before in old.items():
        if (after := new.get(name)) is None:
            yield f"{name}: it is gone"
            continue
        for term in sorted(before | after):
            if not _is_kept(term, before.get(term), after.get(term)):
                yield f"{name}: {term} was {before.get(term)!r}, and is {after.get(term)!r}"


def _is_kept(term: str, before, after) -> bool:
    if before == after:
        return True
    if term in OFFERS:
        return set(before or ()) <= set(after or ())
    if term in DEMANDS:
        return set(after or ()) <= set(before or ())
    if term == "arguments":
        return after[: len(before)] == before
    if term not in ("enum", *CEILINGS, *FLOORS, *RESTRICTIONS):
        return False
    if after is None or before is None or term in RESTRICTIONS:
        return after is None
    return set(before) <= set(after) if term == "enum" else after > before if term in CEILINGS else after < before


def fields(name: str, schema: Json, definitions: Json) -> Iterator[tuple[str, Json]]:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    terms = {keyword: schema[keyword] for keyword in KEYWORDS if keyword in schema}
    if rules := schema.get("x-kubernetes-validations"):
        terms["rules"] = [rule["rule"] for rule in rules]
    yield name, terms
    below = {f".{field}": part for field, part in schema.get("properties", {}).items()}
    for step, part in (below | {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}).items():
        if isinstance(part, dict):
            yield from fields(name + step, part, definitions)


def _kinds():
    for crd in crds():
        spec, names = crd["spec"], crd["spec"]["names"]
        yield f"crd {crd['metadata']['name']}", {"scope": spec["scope"], "shortNames": names["shortNames"]}
        for version in spec["versions"]:
            kind = f"{version['name']} {names['kind']}"
            yield f"kind {kind}", {"subresources": list(version.get("subresources", ()))}
            yield from fields(f"field {kind}", version["schema"]["openAPIV3Schema"], {})


def _marks():
    for constant, name in vars(labels).items():
        if constant.isupper() and isinstance(name, str) and name != labels.PREFIX:
            yield f"mark {name}", {}


def _commands(path: str, command):
    options = [parameter for parameter in command.params if parameter.param_type_name == "option"]
    arguments = [parameter.name for parameter in command.params if parameter not in options]
    required = [parameter.opts[0] for parameter in command.params if parameter.required]
    yield f"command {path}", {"arguments": arguments, "required": required}
    for option in options:
        if not option.hidden:
            terms = {"spellings": [*option.opts, *option.secondary_opts], "takesValue": not option.is_flag}
            if option.default is not None and not callable(option.default):
                terms["default"] = str(option.default)
            if choices := choices_of(command, option):
                terms["enum"] = choices
            yield f"flag {path} {option.opts[0]}", terms
    for name, below in getattr(command, "commands", {}).items():
        if not below.hidden:
            yield from _commands(f"{path} {name}", below)


def _values():
    chart = ROOT / "charts/muster"
    schema = json.loads((chart / "values.schema.json").read_bytes())
    defaults = dict(_leaves("chart values", yaml.safe_load((chart / "values.yaml").read_bytes())))
    for name, terms in fields("chart values", schema, schema["definitions"]):
        yield name, terms | ({"default": defaults[name]} if name in defaults else {})


def _leaves(name: str, value):
    if isinstance(value, dict):
        for field, part in value.items():
            yield from _leaves(f"{name}.{field}", part)
    else:
        yield name, value


def _metrics():
    for metric in metrics():
        yield f"metric {metric.name}", {"type": metric.type, "labels": metric.labels}
