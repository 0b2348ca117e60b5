"""Golds as spreadsheets spell them, and golds that no memory holds."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from task_files import scenarios, write


def scenario(memory, answer, prompt="Which is it?", **task):
    memories = [{"id": "m", "text": memory, "time": "2026-01-05"}]
    task |= {"id": "t", "prompt": prompt, "answer": answer}
    return {"id": "s", "memories": memories, "tasks": [task]}


def gold(*given, **task):
    return scenarios([scenario(*given, **task)])[0].tasks[0].gold


@pytest.mark.parametrize(
    ("spelled", "typed", "clean"),
    [
        *(("1250.5", it, "1250.5") for it in ("1250,5", "1250.50", "1.250,50 €", "$1,250.50")),
        *(("2026-03-14", it, "2026-03-14") for it in ("3/14/2026", "14.03.2026", "46095")),
        *(("March 4, 2026", it, "2026-03-04") for it in ("3/4/26", "04-Mar-26", "4/3/2026 0:00")),
        *(("0417", it, "0417") for it in ("417", "'0417", '="0417"', "417.0")),
        *((it, "4-Mar", it) for it in ("March 4", "4 March", "March 4th")),
        ("March 2026", "Mar-26", "March 2026"),
        ("1,200", "1200", "1200"),
        ("-5.5", "(5,50)", "-5.5"),
        ("15%", "0.15", "15%"),
        ("1.10", "1.1", "1.10"),
        ("14:30", "2:30:00 PM", "14:30"),
    ],
)
def test_a_gold_is_read_as_in_a_clean_file(spelled, typed, clean):
    got = gold(f"It is {spelled}, they say.", typed)
    assert (got.answer, got.missing) == (clean, False)
    assert {spelled, typed} <= {got.answer, *got.aliases}


@given(st.decimals("0.01", "9999999", places=2), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_is_found_in_any_format(amount, marks):
    typed = f"{amount:,}".translate(str.maketrans(",.", marks))
    got = gold(f"It cost {amount.normalize():f} euros.", typed)
    assert f"{amount.normalize():f}" == got.answer and not got.missing


def test_an_id_that_became_a_number_still_names_its_memory(tmp_path):
    write(tmp_path / "memories.csv", "id,text\n007,a\n1,b")
    write(tmp_path / "questions.csv", "prompt,answer,evidence\nA?,a,7\nB?,b,1.0")
    assert [task.gold.evidence for task in scenarios(tmp_path)[0].tasks] == [("007",), ("1",)]


def test_a_worked_out_gold_is_made_plain_too():
    assert gold("1000 and 250.5", "1250,5", "What is the total?").answer == "1250.5"
    assert gold("It is due tomorrow.", "1/26/2026").answer == "2026-01-26"


def test_values_that_differ_stay_apart():
    both = gold("From 1.1 to 1.10.", "1.10", stale="1.1")
    assert (both.answer, both.aliases, both.stale) == ("1.10", (), ("1.1",))
    assert gold("It is 1.10.", "1.10", stale="1.1").stale == ("1.1",)
    assert gold("On 2026-03-04 or 2026-04-03.", "3/4/2026").aliases == ()
    assert gold("On 2026-03-05.", "5").answer == "5"


@pytest.mark.parametrize("answer", ["8444", "Porto", "Ana Silva", "room 8444", ["8443", "Porto"]])
def test_a_value_in_no_memory_is_missing(answer):
    assert gold("Ana Sousa set port 8443 in Lisbon.", answer).missing


@pytest.mark.parametrize(
    ("answer", "task"),
    [
        ("Yes", {}),
        ("No, it moved", {}),
        (None, {}),
        ("4", {}),
        ("Twice", {}),
        ("她改了端口", {}),
        ("35", {"prompt": "How many seats are there in total?"}),
        ("35", {"prompt": "How many days did it take?"}),
        ("Porto", {"choices": ["Porto", "Faro"]}),
        ("Porto", {"prompt": "Porto or Faro?"}),
        ("Lisboa", {"aliases": "Lisbon"}),
        ("4 January 2026", {}),
        ("January 2026", {}),
        ("Sunday", {}),
        ("port 8443", {}),
        ("setting", {}),
        ("network work", {}),
        ("She changed where the server listens", {}),
    ],
)
def test_what_is_worked_out_or_reworded_is_not(answer, task):
    assert not gold("Yesterday Ana set 8443 in Lisbon.", answer, **task).missing


def test_a_wrong_or_unclear_date_is_missing():
    assert gold("It is due on 14 March 2026.", "2026-03-15").missing
    assert gold("On 2026-03-04 or 2026-04-03.", "3/4/2026").missing
    assert not gold("It is due on 14 March 2026.", "2026-01-05", "When was I told?").missing


def test_a_gold_that_only_a_later_memory_holds_is_missing():
    assert gold("Port 8443.", "8443", time="2026-01-04").missing


def test_it_is_named_before_the_run_and_in_the_report(cli, tmp_path):
    write(
        tmp_path / "a.json", [scenario("Code 0417.", "418"), scenario("0417", "417") | {"id": "z"}]
    )
    result = cli("run", "a.json", "--agent", "no-memory", "--retrieval-only", "--out", "out")
    notices = json.dumps(json.loads((tmp_path / "out/report.json").read_text())["notices"])
    for told in (result.stderr, notices):
        assert "in no memory that its task can see (s/t: 418)" in told
        assert "z/t: 417 as 0417" in told
