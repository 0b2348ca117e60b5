import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.models.snapshot import find_snapshot
from harness.models.tokenizer import tokenizer_of

T5 = "google/flan-t5-small"
BERT = "sentence-transformers/all-MiniLM-L6-v2"
BYTES = "HuggingFaceTB/SmolLM2-135M-Instruct"

PIECES = [
    "Tea. ",
    "unbelievably",
    " ",
    "\n",
    "我住在成都。",
    "猫",
    "é",
    "🙂",
    "ﷺ",
    "x9q" * 50,
    "[SEP]",
]


def tokenizer(name):
    return tokenizer_of(find_snapshot(name))


@pytest.mark.parametrize(
    ("name", "text", "lost"),
    [
        (T5, "Café at 9:30,\n\tdon’t be late!", ""),
        (T5, "{a} 你好你", "{}你好"),
        (BERT, "Cafe\u0301 {a}\u200b", ""),
        (BERT, "猫 🙂\ufe0f", "猫🙂"),
        (BERT, "a\ufffd\ue000", "\ufffd\ue000"),  # these vanish, with no unknown token
        (BYTES, "猫 🙂 {a}", ""),
        (BYTES, "a\ud83d", "\ud83d"),
    ],
)
def test_unreadable_names_what_would_be_lost(name, text, lost):
    assert tokenizer(name).unreadable(text) == lost


@pytest.mark.parametrize("name", [T5, BERT, BYTES])
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=30), st.integers(24, 60))
def test_passages_fit_and_add_up_to_the_text(name, pieces, room):
    text = "".join(pieces)
    passages = tokenizer(name).split(text, room)
    assert "".join(passages) == text
    assert all(tokenizer(name).count(passage) <= room for passage in passages)
    assert len(passages) == 1 or tokenizer(name).count(text) > room


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("The ferry costs 3.50 a head. ", "head. "),
        ("天上有三只小鸟。", "。"),
        ("unbelievably ", "bly "),
    ],
)
def test_passages_end_with_a_sentence_or_else_a_word(text, ending):
    passages = tokenizer(BERT).split(text * 40, 30)
    assert 1 < len(passages) < 30
    assert all(passage.endswith(ending) for passage in passages)


def test_the_cut_that_a_tokenizer_file_asks_for_is_not_made():
    assert tokenizer(BERT).count("tea " * 1000) == 1000


def test_text_that_spells_a_control_token_stays_text():
    assert tokenizer(BERT).encode("a [SEP] b").tokens.count("[SEP]") == 1
