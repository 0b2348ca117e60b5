import pytest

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
