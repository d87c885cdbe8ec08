"""Reads DeviceTaintRules, by which an administrator taints devices without their driver."""

from collections.abc import Mapping
from typing import NamedTuple

from muster.api.wire import Json
from muster.parse.devices import read_selectors, read_taint
from muster.scheduler.dra.cel import evaluate
from muster.scheduler.dra.values import Device, DeviceClass, DeviceId, DeviceTaint


class TaintRule(NamedTuple):
    """An empty field stands for any. Kubernetes 1.35 dropped the last two."""

    taint: DeviceTaint
    driver: str
    pool: str
    device: str
    device_class: str
    selectors: tuple[str, ...]

    def covers(self, driver: str, pool: str) -> bool:
        return self.driver in ("", driver) and self.pool in ("", pool)

    def selects(self, id: DeviceId, device: Device, classes: Mapping[str, DeviceClass]) -> bool:
        if not self.covers(id[0], id[1]) or self.device not in ("", device.name):
            return False
        if self.device_class and self.device_class not in classes:
            return False
        selectors = self.selectors + (classes[self.device_class].selectors if self.device_class else ())
        return all(evaluate(selector, id[0], device) is True for selector in selectors)


def read_taint_rule(obj: Json) -> TaintRule:
    """kube-scheduler applies a rule without a selector to every device, although the API reference says to none."""
    selector = obj["spec"].get("deviceSelector") or {}
    driver, pool, device, device_class = (selector.get(f, "") for f in ("driver", "pool", "device", "deviceClassName"))
    return TaintRule(read_taint(obj["spec"]["taint"]), driver, pool, device, device_class, read_selectors(selector))
