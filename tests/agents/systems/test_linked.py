from memory_rig import filled, ids, make_env, session

from harness.agents.systems.flat import Flat
from harness.agents.systems.linked import Linked
from harness.core.scenario import Query

OTHERS = [session(10 + n, f"The {tool} is kept in the shed.") for n, tool in enumerate("xyz")]


def test_recall_follows_rare_words_for_two_hops(tmp_path):
    history = [
        session(0, "Quillon plays for Harwick."),
        *OTHERS,
        session(20, "Harwick meets on Tuesdays."),
        session(21, "The vault key is with Quillon."),
    ]

    def recalled(agent):
        return set(ids(filled(agent, *history).recall(Query("Who has the vault key?"))))

    assert recalled(Linked(make_env(tmp_path))) == {"21.0", "0.0", "20.0"}
    assert recalled(Linked(make_env(tmp_path), hops=1)) >= {"21.0", "0.0"}
    assert recalled(Linked(make_env(tmp_path), hops=0)) == recalled(Flat(make_env(tmp_path)))
    assert "20.0" not in recalled(Linked(make_env(tmp_path), hops=1))


def test_a_question_brings_its_reply_but_not_the_next_session(tmp_path):
    history = session(0, "Where did you go on holiday?", "Lisbon."), session(1, "Bananas.")
    agent = filled(Linked(make_env(tmp_path), floor=0.4), *history)
    assert ids(agent.recall(Query("Where did you go on holiday?"))) == ["0.0", "0.1"]
