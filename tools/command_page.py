"""Generates the reference page of the `muster` command from its Typer application."""

from collections.abc import Iterator
from enum import EnumType
from typing import Literal, get_args, get_origin, get_type_hints

from typer.main import get_command

from muster.cli.main import app

INTRODUCTION = """\
# The command

`muster` is also installed as `kubectl-muster`, so `kubectl muster` works too. `muster --version` gives the version.
"""


def command_page() -> str:
    return "\n".join([INTRODUCTION, *_sections("muster", get_command(app))])


def _sections(path: str, group) -> Iterator[str]:
    for name, command in group.commands.items():
        if command.hidden:
            continue
        if command.callback:
            yield f"## {path} {name}\n\n{command.help}\n"
            if rows := [_row(command, parameter) for parameter in command.params if not parameter.hidden]:
                yield "\n".join(["| Argument or flag | Default | Meaning |", "|---|---|---|", *rows, ""])
        if hasattr(command, "commands"):
            yield from _sections(f"{path} {name}", command)


def choices_of(command, parameter) -> list[str]:
    return _choices(get_type_hints(command.callback)[parameter.name])


def _choices(hint) -> list[str]:
    if isinstance(hint, EnumType):
        return [member.value for member in hint]
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [choice for part in get_args(hint) for choice in _choices(part)]


def _row(command, parameter) -> str:
    if parameter.param_type_name == "argument":
        spelling = f"`{parameter.metavar or parameter.name.upper()}`"
    else:
        value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.split('_')[-1].upper()}"
        spelling = ", ".join(f"`{flag}{value}`" for flag in [*parameter.opts, *parameter.secondary_opts])
    meaning = " ".join((parameter.help or "").split())
    if choices := choices_of(command, parameter):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    return "| {} | {} | {} |".format(spelling, _default(parameter), meaning.replace("|", r"\|"))


def _default(parameter) -> str:
    default = parameter.show_default if isinstance(parameter.show_default, str) else parameter.default
    if parameter.required:
        return "required"
    if default is True:
        return "on"
    return "" if default is False or default in (None, "", (), []) else f"`{default}`"
