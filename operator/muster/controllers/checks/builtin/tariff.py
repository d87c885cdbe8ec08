"""A budget's settings as whole numbers, so that no sum is ever rounded.

A price is in billionths of the unit for an hour. An amount is a price times GPU-seconds.
"""

from collections.abc import Mapping
from math import ceil

from muster.api.check_settings import BudgetSettings
from muster.api.duration import parse_duration
from muster.api.quantity import parse_quantity
from muster.controllers.checks.builtin.calendar import Span, period_around, read_zone

_BILLION = 10**9
UNIT = 3600 * _BILLION


class Tariff:
    def __init__(self, budget: BudgetSettings) -> None:
        self.unit, self.resources = budget.unit, frozenset(budget.resources)
        self.assumed_seconds = max(1, ceil(parse_duration(budget.assumed_run_time)))
        self._period, self._zone = budget.period, read_zone(budget.time_zone, "spec.budget.timeZone")
        self._limit = int(parse_quantity(budget.limit) * UNIT)
        self._limits = {queue.name: int(parse_quantity(queue.limit) * UNIT) for queue in budget.queues}
        self._prices = {price.flavor: int(parse_quantity(price.per_hour) * _BILLION) for price in budget.prices}
        self._highest_price = max(self._prices.values(), default=_BILLION)

    def limit(self, queue: str) -> int:
        return self._limits.get(queue, self._limit)

    def price(self, flavor: str) -> int:
        return self._prices.get(flavor, self._highest_price)

    def cost(self, by_flavor: Mapping[str, int]) -> int:
        return sum(self.price(flavor) * count for flavor, count in by_flavor.items())

    def period(self, time: float) -> Span:
        return period_around(time, self._period, self._zone)

    def words(self, amount: int) -> str:
        return f"{decimal(amount)} {self.unit}"


def decimal(amount: int) -> str:
    """Rounded up to six decimals."""
    whole, millionths = divmod(-(-amount * 10**6 // UNIT), 10**6)
    return f"{whole}.{millionths:06}".rstrip("0").rstrip(".")
