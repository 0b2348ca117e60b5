import pytest

from harness.runs.manifest import as_typed
from harness.secrets import hide_known_secrets, redact


@pytest.mark.parametrize(
    "text",
    ["cmd:bot --api-key s3cretvalue", "http?api_key=s3c", "x?key=s3cretvalue", "x?password=s3c"],
)
def test_a_key_in_a_spec_is_hidden(text):
    assert "s3c" not in redact(text)


@pytest.mark.parametrize(
    "text",
    ["mine?sort_key=time&k=3", "cmd:python -c 'max(x, key=len)'", "cmd:bot --auth --verbose"],
)
def test_an_ordinary_option_stays_as_typed(text):
    assert redact(text) == text


def test_only_variables_that_are_named_like_keys_are_hidden(monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Ada Lovelace")
    monkeypatch.setenv("SERVICE_APIKEY_2", "s3cretvalue")
    assert hide_known_secrets("Ada Lovelace, s3cretvalue") == "Ada Lovelace, [hidden]"


def test_a_spec_with_a_key_is_not_saved_even_if_it_is_percent_encoded():
    assert as_typed("openai:m?base_url=http%3A%2F%2Fme%3Apw%40host") is None
    assert as_typed("openai:m?api_key_env=MY_KEY") == "openai:m?api_key_env=MY_KEY"
