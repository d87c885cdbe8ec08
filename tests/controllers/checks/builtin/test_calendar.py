import pytest

from muster.api.duration import format_time, parse_time
from muster.api.wire import BadInputError
from muster.controllers.checks.builtin.calendar import Recurrence, period_around, read_zone

OSLO = read_zone("Europe/Oslo", "")  # In 2027 it skips 02:00-03:00 on 28 March, and repeats it on 31 October.


@pytest.mark.parametrize(
    ("cron", "hours", "now", "start", "end"),
    [
        ("0 4 * * SUN", 2, "03-20T00:00", "03-21T03:00", "03-21T05:00"),
        ("0 4 * * SUN", 2, "03-21T04:59", "03-21T03:00", "03-21T05:00"),
        ("0 4 * * SUN", 2, "03-21T05:00", "03-28T02:00", "03-28T04:00"),
        ("30 2 * * *", 1, "03-27T12:00", "03-28T01:00", "03-28T02:00"),  # a skipped time opens at the jump
        ("30 2 * * *", 1, "03-28T01:45", "03-28T01:00", "03-28T02:00"),
        ("0 1 * * *", 4, "03-28T03:30", "03-28T00:00", "03-28T04:00"),  # a duration is elapsed time
        ("0 1 * * *", 4, "10-31T02:30", "10-30T23:00", "10-31T03:00"),
        ("30 2 * * *", 0.25, "10-31T00:00", "10-31T00:30", "10-31T00:45"),  # a repeated time opens once
        ("30 2 * * *", 0.25, "10-31T01:20", "11-01T01:30", "11-01T01:45"),
        ("30 * * * *", 0.25, "10-31T01:20", "10-31T01:30", "10-31T01:45"),  # but an hourly one keeps its beat
    ],
)
def test_recurrence_follows_the_wall_clock(cron, hours, now, start, end):
    span = Recurrence(cron, hours * 3600, OSLO, "cron").upcoming(parse_time(f"2027-{now}:00Z"))
    assert [format_time(time) for time in span] == [f"2027-{start}:00Z", f"2027-{end}:00Z"]


def test_a_remembered_occurrence_is_the_one_a_search_would_find():
    remembering, first = Recurrence("30 2 * * *", 5400, OSLO, ""), int(parse_time("2027-10-30T00:00:00Z"))
    times = range(first, first + 3 * 86400, 900)
    for now in (*times, *reversed(times)):
        assert remembering.upcoming(now) == Recurrence("30 2 * * *", 5400, OSLO, "").upcoming(now)


@pytest.mark.parametrize("cron", ["", "@daily", "61 * * * *", "* * * * * *", "0 0 31 2 *", "*/0 * * * *", "² * * * *"])
def test_a_bad_cron_line_names_its_field(cron):
    with pytest.raises(BadInputError, match=r"^the\.field: .* is not a cron line"):
        Recurrence(cron, 60, OSLO, "the.field")


@pytest.mark.parametrize("zone", ["", "Mars/Olympus", "Europe", "../Oslo", "localtime"])
def test_a_bad_zone_names_its_field(zone):
    with pytest.raises(BadInputError, match=r"^the\.field: .* is not a time zone"):
        read_zone(zone, "the.field")


@pytest.mark.parametrize(
    ("period", "now", "start", "end"),
    [
        ("Day", "2027-03-28T12", "2027-03-27T23", "2027-03-28T22"),
        ("Day", "2027-10-31T01", "2027-10-30T22", "2027-10-31T23"),
        ("Week", "2027-03-28T21", "2027-03-21T23", "2027-03-28T22"),
        ("Month", "2027-12-31T22", "2027-11-30T23", "2027-12-31T23"),
        ("Month", "2027-12-31T23", "2027-12-31T23", "2028-01-31T23"),
    ],
)
def test_periods_run_from_local_midnight(period, now, start, end):
    span = period_around(parse_time(f"{now}:00:00Z"), period, OSLO)
    assert [format_time(time) for time in span] == [f"{start}:00:00Z", f"{end}:00:00Z"]
