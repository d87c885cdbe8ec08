"""Reads label selectors, node selectors, taints and tolerations. Equal meanings come out as equal values."""

from collections.abc import Iterable
from typing import Literal

from msgspec import field as wire_field

from muster.api.wire import Json
from muster.parse.reading import Wire, parse, shared
from muster.scheduler.placement.values import (
    NOTHING,
    NodeAffinity,
    NodeTerm,
    Requirement,
    Selector,
    SelectorOperator,
    TaintInfo,
    TolerationInfo,
)

Effect = Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"]


class _Expression(Wire):
    key: str
    operator: SelectorOperator
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.operator in (SelectorOperator.IN, SelectorOperator.NOT_IN) and not self.values:
            raise ValueError(f"the operator {self.operator} needs values")
        if self.operator in (SelectorOperator.EXISTS, SelectorOperator.DOES_NOT_EXIST) and self.values:
            raise ValueError(f"the operator {self.operator} takes no values")
        if self.operator in (SelectorOperator.GT, SelectorOperator.LT) and len(self.values) != 1:
            raise ValueError(f"the operator {self.operator} needs exactly one value")

    def read(self) -> Requirement:
        return Requirement(self.key, self.operator, tuple(sorted(set(self.values))))


class WireSelector(Wire):
    match_labels: dict[str, str] = wire_field(default_factory=dict)
    match_expressions: tuple[_Expression, ...] = ()

    def __post_init__(self) -> None:
        if any(
            expression.operator in (SelectorOperator.GT, SelectorOperator.LT) for expression in self.match_expressions
        ):
            raise ValueError("a label selector knows only In, NotIn, Exists and DoesNotExist")

    def read(self) -> Selector:
        labels = [Requirement(key, SelectorOperator.IN, (value,)) for key, value in self.match_labels.items()]
        return selector_of([*labels, *(expression.read() for expression in self.match_expressions)])


class WireNodeTerm(Wire):
    match_expressions: tuple[_Expression, ...] = ()
    match_fields: tuple[_Expression, ...] = ()

    def __post_init__(self) -> None:
        for field in self.match_fields:
            if field.key != "metadata.name" or field.operator not in (SelectorOperator.IN, SelectorOperator.NOT_IN):
                raise ValueError("matchFields knows only metadata.name, with In or NotIn")

    def read(self) -> NodeTerm:
        if not self.match_expressions and not self.match_fields:
            return NodeTerm(NOTHING)
        return NodeTerm(
            selector_of(expression.read() for expression in self.match_expressions),
            selector_of(expression.read() for expression in self.match_fields),
        )


class WireNodeSelector(Wire):
    node_selector_terms: tuple[WireNodeTerm, ...] = ()

    def read(self) -> NodeAffinity:
        return tuple(term.read() for term in self.node_selector_terms) or (NodeTerm(NOTHING),)


class WireToleration(Wire):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Effect = ""

    def read(self) -> TolerationInfo:
        return TolerationInfo(self.key, self.operator or "Equal", self.value, self.effect)


class _Taint(Wire):
    key: str
    effect: Effect
    value: str = ""


def selector_of(requirements: Iterable[Requirement]) -> Selector:
    return Selector(tuple(sorted(set(requirements))))


def read_selector(selector: Json | None, field: str = "selector") -> Selector:
    """As in Kubernetes, an empty selector matches everything, and an absent one nothing."""
    return NOTHING if selector is None else parse(selector, WireSelector, field).read()


def read_taints(taints: list[Json] | None, field: str = "taints") -> tuple[TaintInfo, ...]:
    read = parse(taints or (), tuple[_Taint, ...], field)
    return shared(tuple(sorted({TaintInfo(taint.key, taint.value, taint.effect) for taint in read})))


def read_tolerations(tolerations: list[Json] | None, field: str = "tolerations") -> tuple[TolerationInfo, ...]:
    read = parse(tolerations or (), tuple[WireToleration, ...], field)
    return shared(tuple(sorted({toleration.read() for toleration in read})))
