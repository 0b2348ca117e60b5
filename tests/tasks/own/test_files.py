import json
from datetime import datetime
from pathlib import Path

import jsonschema
import pytest
import yaml
from task_files import ops, refusal, scenarios, write

from harness.core.scenario import Gold
from harness.tasks.own.schema import json_schema

AS_TYPED = """\
# Written by hand.
ID: ops
_note: keys that start with an underscore are comments
Memories:
  - {Id: m0, Text: "Staging uses port 8080, says Zoë.", Time: 14 Feb 2026, speaker: }
  - {id: m1, text: Staging moved to port 8443., time: "March 21, 2026 9am"}
TASKS:
  - id: port
    prompt: >
      Which port does
      staging use?
    answer: 8443
    stale: 8080
    evidence: m1
    Class: update
    time: 15/04/2026
"""


def gold(**task):
    return scenarios([ops(task=task)])[0].tasks[0].gold


def test_a_scenario_in_full():
    [scenario] = scenarios([ops(memory={"pinned": True, "speaker": "Al"}, task={"markers": 8443})])
    memory, [task] = scenario.memories[1], scenario.tasks
    assert (memory.time, memory.pinned, memory.speaker) == (datetime(2026, 3, 21, 9), True, "Al")
    assert (scenario.full_id(task), task.category) == ("ops/port", "update")
    assert task.gold == Gold(
        answer="8443", stale=("8080",), evidence=("m1",), stale_evidence=("m0",), markers=("8443",)
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", f"\ufeff\r\n{json.dumps(ops(task={'answer': 8443}))}\r\n\r\n"),
        ("a.json", ops()),
        ("a.JSON", [ops()]),
        ("a.yml", yaml.safe_dump([ops()])),
        ("a.yaml", "\ufeff" + AS_TYPED.replace("\n", "\r\n")),
    ],
    ids=range(5),
)
def test_every_form_gives_the_clean_result(tmp_path, name, content):
    assert scenarios(write(tmp_path / name, content)) == scenarios([ops()])


@pytest.mark.parametrize("typed", ["no", "08", "1.10", "1e3", "true"])
def test_an_answer_stays_as_typed(tmp_path, typed):
    paths = [write(tmp_path / "a.yaml", AS_TYPED.replace("answer: 8443", f"answer: {typed}"))]
    if typed not in ("no", "08"):
        paths.append(write(tmp_path / "a.jsonl", json.dumps(ops()).replace('"8443"', typed)))
    assert {scenarios(path)[0].tasks[0].gold.answer for path in paths} == {typed}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("evidence:", "evidance:", "line 14: unknown key 'evidance'. Did you mean 'evidence'?"),
        ("prompt:", "question:", "line 9: unknown key 'question'. Did you mean 'prompt'?"),
        ("Class:", "zzz:", "line 15: unknown key 'zzz'. Use one of id, prompt"),
        ("Class:", "Stale:", "line 15: the key 'stale' is given twice"),
        ("answer: 8443", "answer:", "line 12: tasks[0].answer: it is empty. Write null"),
        ("    answer: 8443\n", "", "line 8: tasks[0].answer is missing"),
        ("14 Feb 2026", "03/02/2026", "line 5: memories[0].time: the date '03/02/2026' is ambig"),
        ("evidence: m1", "evidence: m7", "line 14: task 'ops/port': evidence 'm7' names no"),
        ("{id: m1", "{id: m0", "line 6: scenario 'ops': duplicate memory id"),
    ],
)
def test_yaml_errors_name_the_very_line(tmp_path, old, new, message):
    path = write(tmp_path / "a.yaml", AS_TYPED.replace(old, new))
    assert refusal(path).startswith(f"{path}, {message}")


def test_json_errors_name_the_very_line(tmp_path):
    text = json.dumps([ops(id="😀"), ops(task={"anwser": 1})], indent="\t")
    line = text.count("\n", 0, text.index("anwser")) + 1
    assert f"line {line}: unknown key 'anwser'" in refusal(write(tmp_path / "a.json", text))


def test_the_order_of_day_and_month_can_be_given(tmp_path):
    path = write(tmp_path / "a.jsonl", [ops(memory={"time": "03/04/2026"})])
    assert "?day_first=true" in refusal(path)
    assert scenarios(f"{path}?day_first=true")[0].memories[1].time == datetime(2026, 4, 3)


def test_text_that_cannot_be_encoded_is_refused(tmp_path):
    assert "surrogate" in refusal(write(tmp_path / "a.jsonl", [ops(memory={"text": "a\ud83d"})]))


def test_kinds_of_answer():
    assert gold(answer=None).unanswerable
    assert gold(answer=["8443", "TLS"]).parts == ("8443", "TLS")
    for answer in ("b", 8443):
        chosen = gold(answer=answer, choices=[80, 8443])
        assert (chosen.choice, chosen.answer) == ("B", "8443")
    assert "key or text of one of A, B" in refusal([ops(task={"choices": [1, 2]})])


def test_a_memory_that_tells_of_the_change_is_not_stale():
    scenario = ops(task={"evidence": []})
    scenario["memories"] += [
        {"id": "change", "text": "8080 is now 8443."},
        {"id": "other", "text": "Order 18080 shipped."},
    ]
    assert scenarios([scenario])[0].tasks[0].gold.stale_evidence == ("m0",)
    assert gold(stale_evidence=[]).stale_evidence == ()


@pytest.mark.parametrize("typed", ["8,080", "8\xa0080", "8080.0", "8.08E+03"])
def test_a_number_that_a_spreadsheet_formatted_still_matches(typed):
    [scenario] = scenarios([ops(task={"stale": typed})])
    assert scenario.tasks[0].gold.stale == ("8080",)
    assert [repair.where for repair in scenario.repairs] == [f"ops/port: {typed} as 8080"]


def test_the_published_schema_is_current(cli):
    published = Path(__file__).parents[3] / "docs" / "tasks.schema.json"
    assert cli("schema").stdout == published.read_text(), "run: harness schema > " + str(published)


def test_the_schema_agrees_with_the_loader():
    validator = jsonschema.Draft202012Validator(json_schema())
    rich = {"answer": ["a", 1.5], "stale": 8080, "choices": ["a, 1.5", "b"], "_why": "a comment"}
    good = [ops(), ops(task=rich), ops(task={"answer": None, "tags": {"difficulty": "easy"}})]
    for scenario in good:
        assert validator.is_valid(scenario) and validator.is_valid([scenario])
        assert scenarios([scenario])
    for scenario in [ops(task={"anwser": 1}), ops(tasks=[]), ops(memory={"text": []})]:
        assert not validator.is_valid(scenario) and refusal([scenario])


def test_a_folder_stands_for_its_only_jsonl_file(tmp_path):
    write(tmp_path / "a.jsonl", [ops()])
    assert scenarios(tmp_path)[0].id == "ops"
    write(tmp_path / "b.jsonl", [ops()])
    assert "holds 2 JSONL files. Name one" in refusal(tmp_path)


def test_a_comment_on_the_memories_is_no_path():
    assert scenarios([ops(_memories="from the wiki")]) == scenarios([ops()])
