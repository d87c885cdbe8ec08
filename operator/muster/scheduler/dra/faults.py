"""Explains why a DRA request matches no device, and which device comes nearest."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from muster.api.quantity import parse_quantity
from muster.scheduler.dra.cel import compile_fault, version_order
from muster.scheduler.dra.device_index import Kind, run_selectors, selectors_of
from muster.scheduler.dra.values import DeviceClass, DeviceRequest

# The device's field, the CEL function, the order, a value above any other, and the word for the best.
_SCALES: tuple[tuple[str, str, Callable[[str], Any], str, str], ...] = (
    ("capacity", "quantity", parse_quantity, "1e30", "largest"),
    ("versions", "semver", version_order, "999999999.0.0", "newest"),
)
_FLOOR = r"""(\w+)["'\]]*\s*\.\s*(?:compareTo|isGreaterThan|isLessThan)\(\s*{}\(\s*["']([^"']+)"""


def fault_of(request: DeviceRequest, kinds: Collection[Kind], classes: Mapping[str, DeviceClass]) -> str:
    name = request.device_class
    if name not in classes:
        return f"needs DeviceClass {name}, which does not exist"
    selectors = selectors_of(request, classes)
    if fault := next(filter(None, map(compile_fault, selectors)), ""):
        return f"has a selector that {fault}"
    verdicts = {kind: run_selectors(selectors, kind) for kind in kinds}
    if errors := [verdict for verdict in verdicts.values() if isinstance(verdict, str)]:
        return f"has a selector that {min(errors)}"
    if selected := [device for (_, device), verdict in verdicts.items() if verdict]:
        taints = [t.key for device in selected for t in device.taints if not t.yields_to(request.tolerations)]
        return f"matches only devices that {f'have the taint {min(taints)}' if taints else 'are unhealthy or withheld'}"
    in_class = [kind for kind in kinds if run_selectors(classes[name].selectors, kind) is True]
    if not in_class:
        return f"needs a device of class {name}, and no complete pool has one"
    return _missed_floor(selectors, in_class) or f"matches no device of class {name}{_existing_values(in_class)}"


def _missed_floor(selectors: Sequence[str], kinds: Sequence[Kind]) -> str:
    """A floor is to blame if a device would do with more of that one thing."""
    for field, function, order, top, superlative in _SCALES:
        for name, floor in re.findall(_FLOOR.format(function), " ".join(selectors)):
            near = []
            for driver, device in kinds:
                values = dict(getattr(device, field))
                for key in [key for key in values if key.partition("/")[2] == name]:
                    raised: dict[str, Any] = {field: tuple((values | {key: top}).items())}
                    if run_selectors(selectors, (driver, replace(device, **raised))) is True:
                        near.append(values[key])
            if near:
                best = max(sorted(near), key=order)
                return f"finds no device with enough {name}: needs {floor}; the {superlative} has {best}"
    return ""


def _existing_values(kinds: Sequence[Kind]) -> str:
    """The values that exist, of the first attribute that the selectors read and that sets devices apart."""
    values: dict[str, set[str]] = {}
    for _, device in kinds:
        for name, value in (*device.attributes, *device.versions):
            values.setdefault(name.partition("/")[2], set()).add(str(value))
    if not values:
        return ""
    name = min(values, key=lambda name: (len(values[name]) == 1, name))
    found = sorted(values[name])
    return f"; they have the {name} {', '.join(found[:4])}{' and others' if len(found) > 4 else ''}"
