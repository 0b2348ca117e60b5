import pytest
from memory_rig import filled, ids, make_env, session, texts

from harness.agents.systems.extracting import Extracting
from harness.models import FunctionBackend

OLD, NEW = "Staging uses port 8080.", "Staging now uses port 8443."
TALK = session(0, "We spoke of many things that afternoon. " * 8, "Indeed.", speakers="AB")


def kept(tmp_path, model, *sessions):
    return filled(Extracting(make_env(tmp_path, model)), *sessions).dump()


@pytest.mark.parametrize(
    ("decision", "withdraws", "expected"),
    [
        ("adds to it", "yes", [OLD, NEW]),
        ("changes it", "yes", [NEW]),
        ("**Changes it.**\nIt does not cancel anything.", "yes", [NEW]),
        ("cancels it", "Yes.", []),
        ("cancels it", "no", [NEW]),
        ("cancels it", "perhaps", [NEW]),
        ("", "yes", [OLD, NEW]),
        ("purple", "yes", [OLD, NEW]),
        ("It changes it or cancels it", "yes", [OLD, NEW]),
        ("I don't think it cancels it", "yes", [OLD, NEW]),
    ],
)
def test_only_a_plain_decision_removes_a_fact(decision, withdraws, expected, tmp_path):
    def model(prompt):
        return decision if "OPTIONS" in prompt else withdraws

    assert texts(kept(tmp_path, model, session(0, OLD), session(1, NEW))) == expected


def test_the_default_model_adds_updates_and_deletes(tmp_path):
    said = [
        OLD,
        "Ann has a dog called Rex.",
        "The workshop is on 4 May.",
        "Staging moved to port 8443.",
        "Ann has a cat called Miso.",
        "The workshop has been cancelled.",
    ]
    facts = kept(tmp_path, "hf:google/flan-t5-base", *(session(*it) for it in enumerate(said)))
    assert texts(facts) == [said[1], said[3], said[4]]


def test_a_repeated_fact_is_kept_once_with_both_sources_and_no_call(tmp_path):
    (fact,) = kept(tmp_path, pytest.fail, session(0, OLD), session(1, OLD.upper()))
    assert (fact.sources, fact.time.day) == (("0.0", "1.0"), 2)


def test_one_scope_never_overwrites_another(tmp_path):
    both = session(0, OLD, scope="project"), session(1, NEW, scope="global")
    assert texts(kept(tmp_path, lambda prompt: "changes it", *both)) == [OLD, NEW]


def test_a_pair_too_long_for_the_model_is_kept(tmp_path):
    class Narrow(FunctionBackend):
        def room(self, max_tokens):
            return 70

    both = session(0, f"{OLD} " * 4), session(1, f"{NEW} " * 4)
    assert ids(kept(tmp_path, Narrow(lambda prompt: "changes it"), *both)) == ["0.0", "1.0"]


def test_a_reply_is_parted_into_facts_that_name_their_sources(tmp_path):
    reply = "Facts:\n- Dr. Rao is a vet. She lives in Pune.\n\n2. Milk costs $2.50. Owls hunt mice."
    facts = kept(tmp_path, lambda prompt: reply, TALK)
    assert texts(facts) == [
        "Dr. Rao is a vet. She lives in Pune.",
        "Milk costs $2.50.",
        "Owls hunt mice.",
    ]
    assert {(fact.sources, fact.time) for fact in facts} == {(("0.0", "0.1"), TALK[0].time)}


def test_a_reply_without_facts_keeps_what_was_said(tmp_path):
    assert kept(tmp_path, lambda prompt: "...", TALK) == TALK


def test_facts_from_one_reply_are_not_held_against_each_other(tmp_path):
    def model(prompt):
        return "changes it" if "OPTIONS" in prompt else f"{OLD}\n{NEW}"

    assert texts(kept(tmp_path, model, TALK)) == [OLD, NEW]
