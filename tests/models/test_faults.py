import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.models.faults import asked_wait


@pytest.mark.parametrize(
    ("headers", "said", "seconds"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "-3"}, "", 0),
        ({}, "{'retryDelay': '41s'}", 41),
        ({"retry-after": "soon"}, "", None),
        ({"retry-after": "nan"}, "", None),
        ({}, "", None),
    ],
)
def test_each_way_of_asking_for_a_wait(headers, said, seconds):
    assert asked_wait(headers, said) == seconds


def test_a_wait_may_be_given_as_a_date():
    assert 25 < asked_wait({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30


@given(st.text() | st.from_regex(r"\w{3}, \d{1,3} Jan \d{1,12} \d\d:\d\d:\d\d GMT"), st.text())
def test_any_header_gives_a_usable_wait_or_none(header, said):
    seconds = asked_wait({"retry-after": header}, said)
    assert seconds is None or 0 <= seconds < float("inf")
