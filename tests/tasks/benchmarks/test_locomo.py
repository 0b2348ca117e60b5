from collections import Counter

from benchmark_files import locomo
from task_files import refusal, scenarios, visible, write


def load(tmp_path, *qa):
    return scenarios(f"locomo:{write(tmp_path / 'a.json', locomo(*qa))}")[0]


def test_turns_come_in_order_with_photos_and_without_labels(tmp_path):
    scenario = load(tmp_path)
    assert [memory.line for memory in scenario.memories[1:]] == [
        "[3 April 2024] Omar: Look! [shares a photo of a lake]",
        "[2 June 2024] Ines: I sold it.",
    ]
    assert "LABEL" not in visible(scenario)


def test_evidence_is_repaired_or_counted(tmp_path):
    evidence = ["D1:01; D:10:1", "(D1:2)", "D1:1", "D9:9", "D"]
    scenario = load(tmp_path, {"question": "?", "answer": 2, "category": 1, "evidence": evidence})
    gold = scenario.tasks[0].gold
    assert (gold.answer, gold.scoring) == ("2", "locomo-list")
    assert gold.evidence == ("D1:1", "D10:1", "D1:2")
    assert [r.where for r in scenario.repairs if "left out" in r.kind] == ["c/0: D9:9", "c/0: D"]


def test_the_trap_is_never_the_gold(tmp_path):
    question = {"question": "What did Omar buy?", "adversarial_answer": "a kayak", "category": 5}
    gold = load(tmp_path, question).tasks[0].gold
    assert (gold.unanswerable, gold.answer, gold.rivals) == (True, None, ("a kayak",))


def test_an_unreadable_date_is_an_error(tmp_path):
    samples = locomo()
    samples[0]["conversation"]["session_2_date_time"] = "last spring"
    path = write(tmp_path / "a.json", samples)
    line = path.read_text().partition("last spring")[0].count("\n") + 1
    assert refusal(f"locomo:{path}").startswith(f"{path}, line {line}: cannot read the date")


def test_the_public_file(shared_data):
    loaded = scenarios(f"locomo:{shared_data}/locomo/locomo6.json")
    assert sum(len(one.memories) for one in loaded) == 3435
    assert Counter(task.category for one in loaded for task in one.tasks) == {
        "multi-hop": 172,
        "temporal": 180,
        "open-domain": 53,
        "single-hop": 480,
        "adversarial": 272,
    }
