"""What all five built-in designs promise."""

import pytest
from memory_rig import CACHE, filled, make_env, session, texts

from harness.agents.systems.extracting import Extracting
from harness.agents.systems.flat import Flat
from harness.agents.systems.hybrid import Hybrid
from harness.agents.systems.linked import Linked
from harness.agents.systems.summarizing import Summarizing
from harness.core.scenario import Memory, Query, Silence
from harness.models.embedder import Embedder

DESIGNS = [Flat, Summarizing, Extracting, Linked, Hybrid]
HISTORY = [
    session(0, "Staging moved to port 8443."),
    session(1, "My cat is called Miso."),
    session(2, "The flight to Oslo leaves at noon."),
    session(3, "Priya owns the billing service."),
]
PORT = Query("Which port does staging use?")
IRRELEVANT = Query("Is seven a prime number?")


@pytest.mark.parametrize("design", DESIGNS)
def test_recall_finds_the_memory_and_changes_nothing(design, tmp_path):
    agent = filled(design(make_env(tmp_path)), *HISTORY)
    kept, hits = agent.dump(), agent.recall(PORT)
    assert (hits[0].id, hits[0].line) == ("0.0", "[1 March 2024] Staging moved to port 8443.")
    assert len(hits) <= 3
    agent.recall(Query("What is my cat called?"))
    assert agent.recall(PORT) == hits == filled(design(make_env(tmp_path)), *HISTORY).recall(PORT)
    assert agent.dump() == kept == [memory for memories in HISTORY for memory in memories]


@pytest.mark.parametrize("design", DESIGNS)
def test_it_starts_empty_and_learns_after_a_recall(design, tmp_path):
    agent = design(make_env(tmp_path))
    assert agent.recall(PORT) == Silence("nothing is stored")
    for memories, question in zip(HISTORY, ["staging port", "cat", "flight"], strict=False):
        agent.remember(memories)
        assert agent.recall(Query(question))[0].id == memories[0].id


@pytest.mark.parametrize("design", DESIGNS)
def test_memories_need_no_time_session_or_words(design, tmp_path):
    odd = [Memory(id="a", text="!!!"), Memory(id="b", text="{x} Staging uses port 8443.")]
    agent = filled(design(make_env(tmp_path)), odd[:1])
    agent.recall(Query("?"))
    assert filled(agent, odd[1:]).recall(PORT)[0].id == "b"


@pytest.mark.parametrize("design", [Flat, Extracting, Linked, Hybrid])
def test_silence_when_nothing_is_relevant_unless_the_floor_is_lowered(design, tmp_path):
    silent = filled(design(make_env(tmp_path)), *HISTORY).recall(IRRELEVANT)
    assert silent == Silence("nothing stored is relevant")
    assert len(filled(design(make_env(tmp_path), floor=-1), *HISTORY).recall(IRRELEVANT)) == 3


def test_the_floor_follows_an_embedder_with_a_narrow_range(tmp_path):
    env = make_env(tmp_path, embedder=Embedder("intfloat/e5-small-v2", CACHE))
    agent = filled(Flat(env), *HISTORY)
    assert texts(agent.recall(PORT))[0] == "Staging moved to port 8443."
    assert isinstance(agent.recall(IRRELEVANT), Silence)
