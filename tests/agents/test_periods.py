from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.agents.periods import named_periods
from harness.core.scenario import Query


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *(
            (text, "2023-05-08 2023-05-09")
            for text in ("on 8 May, 2023", "May 8th 2023", "2023-05-08", "在2023年5月8日")
        ),
        ("the 8th of May", "2024-05-08 2024-05-09"),
        ("in December 2023", "2023-12-01 2024-01-01"),
        ("in Sept", "2024-09-01 2024-10-01"),
        ("during 2021", "2021-01-01 2022-01-01"),
        ("yesterday", "2024-06-09 2024-06-11"),
        ("this week", "2024-06-03 2024-06-11"),
        ("May I march on port 2020, or on 31 February?", ""),
    ],
)
def test_named_periods(text, expected):
    periods = named_periods(Query(text, datetime(2024, 6, 10)), [2024])
    ends = [date.fromordinal(day) for days in periods for day in (days.start, days.stop)]
    assert " ".join(map(str, ends)) == expected


@given(
    st.lists(st.sampled_from(["in", "May", "0", "31", "2023", "-", "月", "last year"])),
    st.sampled_from(["", " "]),
    st.sampled_from([None, datetime.min, datetime(2024, 2, 29), datetime.max]),
)
def test_any_query_gives_only_proper_periods(words, gap, time):
    periods = named_periods(Query(gap.join(words), time), [1, 2024, date.max.year])
    assert all(1 <= len(days) <= 733 for days in periods)
