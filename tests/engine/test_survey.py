"""Text that a model's vocabulary lacks is refused or counted, never garbled in silence."""

import pytest
from scripted import KeepEverything, episodes, lockers, run

from harness import InputError

SMALL_READER = "hf:google/flan-t5-small"
CHINESE = [
    {
        "id": "家",
        "memories": [
            {"id": "猫", "text": "我养的那只猫叫糯米团，特别黏人。"},
            {"id": "车", "text": "上周把自行车送去修理了。"},
        ],
        "tasks": [
            {"id": "名字", "prompt": "我的猫叫什么？", "answer": "糯米团", "evidence": ["猫"]}
        ],
    }
]


def copies(prompt):
    return prompt.splitlines()[1]


def test_an_english_only_reader_is_refused_with_one_that_works(tmp_path):
    with pytest.raises(InputError, match=r"cannot read this suite.*--model hf:"):
        run(tmp_path / "run", CHINESE, model=SMALL_READER)
    assert not (tmp_path / "run").exists()


def test_an_english_only_embedder_is_refused_and_the_one_that_it_names_works(tmp_path):
    with pytest.raises(InputError, match=r"--embedder \S+$") as refusal:
        run(tmp_path, CHINESE, agents="flat", model=copies)
    named = str(refusal.value).split()[-1]
    report = run(tmp_path, CHINESE, agents="flat", model=copies, embedder=named, k=1)
    assert report.agents["flat"].utility.helpful == ["家/名字"]


def test_a_users_adapter_is_refused_only_if_it_embeds(tmp_path):
    class Embeds(KeepEverything):
        def remember(self, memories):
            self.env.embedder.documents([memory.text for memory in memories])

    with pytest.raises(InputError, match="--embedder"):
        run(tmp_path / "embeds", CHINESE, agents=Embeds, model=copies)
    assert run(tmp_path / "keeps", CHINESE, agents=KeepEverything, model=copies).errors == 0


def test_stray_characters_are_counted_and_an_unwritable_answer_is_not_a_fail(tmp_path):
    suite = lockers(1, 2)
    suite[0]["memories"][0]["text"] += " 🙂"
    suite[0]["tasks"][1]["answer"] = "{key}"
    report = run(tmp_path, suite, model=SMALL_READER, arms="memory-on")
    counted, unwritable = episodes(tmp_path)
    assert (counted.unreadable, unwritable.status) == ("🙂", "skipped")
    assert "vocabulary" in report.markdown()


def test_a_budget_beyond_the_readers_window_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not fit"):
        run(tmp_path, model=SMALL_READER, budget=4000)
