"""The driver that `simulate`, `replay` and `explain` share."""

from functools import partial
from math import inf

from muster.scheduler.config import SchedulerConfig
from muster.scheduler.virtual_time import VirtualTime


def test_events_happen_in_order_and_a_later_one_replaces_its_subjects_earlier():
    time, seen = VirtualTime(SchedulerConfig()), []
    for subject, at in [("a", 5), ("c", 20), ("b", 20), ("a", 30), ("b2", 40), ("b2", 10)]:
        time.schedule(subject, at, partial(lambda name: seen.append((time.now, name)), subject))
    while time.next_event() < inf:
        time.advance()
    assert seen == [(10, "b2"), (20, "c"), (20, "b"), (30, "a")]


def test_an_overdue_event_does_not_turn_time_back():
    time, seen = VirtualTime(SchedulerConfig(), now=100), []
    time.schedule("late", 50, lambda: seen.append(time.now))
    time.advance()
    assert seen == [100]
