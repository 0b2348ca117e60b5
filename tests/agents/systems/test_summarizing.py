import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from memory_rig import filled, ids, make_env, session

from harness.agents.notes import NoteWriter
from harness.agents.systems.summarizing import Summarizing
from harness.cache import Cache
from harness.core.errors import ModelError
from harness.core.scenario import Memory, Query
from harness.core.text import estimate_tokens
from harness.models import FunctionBackend
from harness.models.model import Calls, Model

CHAT = "We talked for a long while about the garden and the weather. " * 3


class Narrow(FunctionBackend):
    """Reads 200 tokens, and replies with the codes in its prompt, or as `reply` says."""

    def __init__(self, reply=lambda prompt: " ".join(re.findall(r"X\d+", prompt)[:9]) or "Chat."):
        self.prompts = []
        super().__init__(lambda prompt: self.prompts.append(prompt) or reply(prompt))

    def room(self, max_tokens):
        return 200


def talks(days, **fields):
    return [session(day, CHAT, f"The code is X{day}.", CHAT, **fields) for day in days]


def test_a_real_model_keeps_the_fact_with_its_sources_and_time(tmp_path):
    talk = session(
        4,
        "Hi Tom, how was your weekend? I have not heard from you in ages.",
        "Great! I adopted a puppy called Biscuit on Saturday.",
        "That is lovely news. Is he settling in well at home?",
        "Yes, he sleeps all day and chews on everything that he can find.",
        "Puppies do that. Send me a photo when you get the chance!",
        speakers=["Ann", "Tom"],
    )
    env = make_env(tmp_path, "hf:google/flan-t5-small")
    (summary,) = filled(Summarizing(env, length=48), talk).recall(Query("Tom's puppy"))
    assert "Biscuit" in summary.text
    assert (list(summary.sources), summary.time) == (ids(talk), talk[0].time)
    assert env.model.usage.calls == 1


def test_the_oldest_are_folded_into_the_capacity_and_no_source_is_lost(tmp_path):
    backend, history = Narrow(), talks(range(40))
    agent = Summarizing(make_env(tmp_path, backend), capacity=150, length=16)
    kept = filled(filled(agent, *history[:30]), *history[30:]).dump()
    assert sum(estimate_tokens(summary.line) for summary in kept) <= 150
    assert [id_ for it in kept for id_ in it.sources] == [m.id for talk in history for m in talk]
    assert len(kept[0].sources) > 3 and kept[-1].text == "X39"
    assert max(map(estimate_tokens, backend.prompts)) <= 200
    assert any("[1 March 2024] X0" in prompt for prompt in backend.prompts)


def test_scopes_are_never_folded_together(tmp_path):
    history = [talks([day], scope=("project", "global")[day % 2])[0] for day in range(20)]
    agent = Summarizing(make_env(tmp_path, Narrow()), capacity=60, length=16)
    kept = filled(agent, *history).dump()
    assert len(kept) < 10
    for summary in kept:
        assert {int(float(id_)) % 2 for id_ in summary.sources} == {summary.scope == "global"}


@pytest.mark.parametrize("reply", [lambda prompt: "", lambda prompt: prompt])
def test_an_empty_or_longer_reply_loses_nothing(reply, tmp_path):
    agent = filled(Summarizing(make_env(tmp_path, Narrow(reply)), capacity=50), *talks([0, 1]))
    assert ids(agent.dump()) == ["0.0", "0.1", "0.2", "1.0", "1.1", "1.2"]


def test_a_window_too_small_for_any_memory_is_an_error(tmp_path):
    with pytest.raises(ModelError, match="no room for memories"):
        filled(Summarizing(make_env(tmp_path, Narrow()), window=5), *talks([0]))


@given(st.lists(st.tuples(st.text("ab .\n{}猫。", min_size=1), st.integers(1, 200)), max_size=4))
def test_every_prompt_fits_and_every_character_is_in_one(parts):
    backend = Narrow()
    writer = NoteWriter(Model(Calls(backend, Cache())), "Shorten:\n{text}", 16, 3000)
    memories = [
        Memory(id=str(n), text=text * times, speaker="Ann") for n, (text, times) in enumerate(parts)
    ]
    groups = writer.groups(memories)
    pieces = writer.rewrite(groups, range(len(groups)), lambda reply, group: None)
    assert all(estimate_tokens(prompt) <= 200 for prompt in backend.prompts)
    whole, split = ("".join("".join(it.text.split()) for it in its) for its in (memories, pieces))
    assert split == whole
