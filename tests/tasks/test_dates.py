from datetime import date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.tasks.dates import parse_time


@pytest.mark.parametrize(
    "typed",
    [
        "2026-03-01T09:00:00",
        "2026-03-01T09:00:00Z",
        "2026-03-01 10:00 +01:00",
        "2026/03/01 (Sun) 09:00",
        "9:00 am on 1 March, 2026",
        "March 1st, 2026 9am",
        "Sun, 01 Mar 2026 09:00:00 GMT",
        "Sun Mar 01 2026 11:00:00 GMT+0200",
        "2026年3月1日 9:00",
        1772355600,
        "1772355600000",
        datetime(2026, 3, 1, 4, tzinfo=timezone(timedelta(hours=-5))),
    ],
)
def test_spellings_of_one_moment(typed):
    assert parse_time(typed) == datetime(2026, 3, 1, 9)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("03/04/2026", "ambiguous. Write 2026-03-04 or 2026-04-03"),
        ("March 2026", "needs a day"),
        ("3 March", "needs a day"),
        ("Monday", "needs a day"),
        ("1 Mar 26", "four-digit year"),
        ("1 March 2026 9:00 EST", "time zone"),
        ("yesterday", "cannot read"),
        ("2026-13-01", "cannot read"),
        ("2026-02-30", "cannot read"),
        ("0001-01-01T00:00+05:00", "cannot read"),
    ],
)
def test_nothing_is_guessed(typed, cause):
    with pytest.raises(ValueError, match=cause):
        parse_time(typed)


@pytest.mark.parametrize(
    "typed", ["2026-03-14 21.45", "2026-03-14T21.45Z", "14.3.2026 21.45", "9.45pm 14 March 2026"]
)
def test_a_dot_after_the_hour_is_no_decimal_point(typed):
    assert parse_time(typed) == datetime(2026, 3, 14, 21, 45)


def test_a_run_of_digits_is_read_whole_or_refused():
    assert parse_time("20260314123000") == datetime(2026, 3, 14, 12, 30)
    with pytest.raises(ValueError, match="cannot read"):
        parse_time("20260314123000123")


def test_day_first_settles_only_what_is_open():
    assert parse_time("03/04/2026", day_first=True).month == 4
    assert parse_time("03/04/2026", day_first=False).month == 3
    assert parse_time("2026/03/04", day_first=True).month == 3
    assert parse_time("13/04/2026") == parse_time("04/13/2026") == parse_time(date(2026, 4, 13))


@given(
    st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%A %B %d, %Y"]),
)
def test_a_date_is_read_right_or_called_ambiguous(day, spelling):
    try:
        assert parse_time(day.strftime(spelling)).date() == day
    except ValueError as error:
        assert "ambiguous" in str(error) and day.isoformat() in str(error)
