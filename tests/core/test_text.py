import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.secrets import redact
from harness.core.text import mentions


@pytest.mark.parametrize(
    ("text", "value", "expected"),
    [
        ("Port 8443.", "8443", True),
        ("Port 84430", "8443", False),
        ("It is 3.84", "84", False),
        ("It is 84.5", "84", False),
        ("It is 1,500", "1", False),
        ("It is 1,500", "500", False),
        ("Use C++ here", "c++", True),
        ("DON’T  stop", "don't stop", True),
        ("端口是８４４３号", "8443", True),
        ("她住在 北 京。", "北京", True),
        ("anything", " ", False),
    ],
)
def test_values_are_found_as_whole_words(text, value, expected):
    assert mentions(text, value) is expected


@given(st.text(st.characters(categories=["L", "N", "P"]), min_size=1))
def test_any_value_is_found_between_spaces(value):
    assert mentions(f"so {value} then", value)


@pytest.mark.parametrize(
    "text",
    [
        "http://me:s3cr3t@host/v1",
        "?a=1&api_key=s3cr3t&b=2",
        "Bearer s3cr3t-s3cr3t",
        "sk-s3cr3t-abc",
    ],
)
def test_whatever_is_shaped_like_a_key_is_hidden(text):
    assert "s3cr3t" not in redact(text)


def test_ordinary_options_are_not_hidden():
    assert (
        redact("openai:m?max_tokens=5&k=2 task-management")
        == "openai:m?max_tokens=5&k=2 task-management"
    )
