"""The types of single values that several kinds share: names, labels, quantities, durations and times."""

import sys
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from muster.api import duration, quantity
from muster.api.model import Keywords, Rule
from muster.api.wire import BadInputError

_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = f"{_DNS_LABEL}([.]{_DNS_LABEL})*"
_LABEL_WORD = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_LABEL_KEY = f"^({_DNS_NAME}/)?{_LABEL_WORD}$"
_NUMBER = "([0-9]+([.][0-9]*)?|[.][0-9]+)"


def has_long_exponent(text: str) -> str:
    """CEL. Rules run even where a pattern has failed, and Kubernetes would expand 1e-999999999 digit by digit."""
    return f"{text}.matches('[eE].{{4}}')"


def _check_quantity(value: str | int) -> str | int:
    if quantity.parse_quantity(value) < 0:
        raise BadInputError(f"{value!r} must not be negative")
    return value


def _check_duration(text: str) -> str:
    if duration.parse_duration(text) < 0:
        raise BadInputError(f"{text!r} must not be negative")
    return text


Name = Annotated[str, Field(max_length=253, pattern=f"^{_DNS_NAME}$")]
ShortName = Annotated[str, Field(max_length=63, pattern=f"^{_DNS_LABEL}$")]
LabelKey = Annotated[str, Field(max_length=317, pattern=_LABEL_KEY)]
LabelKeyOrEmpty = Annotated[str, Field(max_length=317, pattern=f"^$|{_LABEL_KEY}")]
LabelValue = Annotated[str, Field(max_length=63, pattern=f"^({_LABEL_WORD})?$")]
ResourceName = LabelKey
Labels = Annotated[
    dict[str, LabelValue],
    Rule(f"self.all(key, key.matches('{_LABEL_KEY}'))", "each key must be a label name, like example.com/gpu-model"),
]

# One copy is kept of a word that many objects repeat.
Word = Annotated[str, AfterValidator(sys.intern)]

Int32 = Annotated[int, Field(ge=-(2**31), le=2**31 - 1)]
Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Positive = Annotated[int, Field(ge=1, le=2**31 - 1)]
Percent = Annotated[int, Field(ge=0, le=100)]

Quantity = Annotated[str | int, WithJsonSchema({"x-kubernetes-int-or-string": True})]
NonNegativeQuantity = Annotated[
    Quantity,
    AfterValidator(_check_quantity),
    Keywords(
        {
            "maxLength": 32,
            "pattern": f"^[+-]?{_NUMBER}([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{{1,2}})?$",
        }
    ),
    Rule(
        f"type(self) == int || !{has_long_exponent('self')} && isQuantity(self)",
        "must be a quantity, like 8, 500m or 64Gi",
    ),
    Rule("type(self) == int ? self >= 0 : !self.startsWith('-')", "must not be negative"),
]
_IS_DURATION = f"self.matches('^(0|({_NUMBER}(ns|us|ms|s|m|h))+)$') && duration(self) >= duration('0s')"
_MUST_BE_DURATION = "must be a duration with the units h, m, s or ms, like 90s or 1h30m"
Duration = Annotated[
    str, Field(max_length=duration.MAX_LENGTH), AfterValidator(_check_duration), Rule(_IS_DURATION, _MUST_BE_DURATION)
]
DurationOrNever = Annotated[
    str,
    Field(max_length=duration.MAX_LENGTH),
    AfterValidator(lambda text: text if text == duration.NEVER else _check_duration(text)),
    Rule(f"self == '{duration.NEVER}' || {_IS_DURATION}", f"{_MUST_BE_DURATION}, or {duration.NEVER}"),
]
Time = Annotated[str, Keywords({"format": "date-time"})]

StopPolicy = Literal["None", "Hold", "HoldAndDrain"]
DisruptionMode = Literal["PodGroup", "Pod"]
