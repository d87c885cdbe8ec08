"""The options that pick a cluster, a namespace and a form of output, spelled as kubectl spells them."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from muster.api.duration import parse_duration
from muster.api.wire import BadInputError

Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig", metavar="FILE", help="The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config."
    ),
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig context to use.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="The namespace, in place of the context's.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")]


class Format(StrEnum):
    JSON = "json"
    YAML = "yaml"


Output = Annotated[Format | None, typer.Option("--output", "-o", help="Print a report for programs.")]


Listen = Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve /metrics, /healthz and /readyz.")]
LogFormat = Annotated[Literal["json", "text"], typer.Option(help="The form of each line on stderr.")]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], typer.Option(help="The least severe level to log.")]


def seconds_of(flag: str, text: str) -> float:
    try:
        return parse_duration(text)
    except BadInputError as error:
        raise BadInputError(f"{flag}: {error}") from None
