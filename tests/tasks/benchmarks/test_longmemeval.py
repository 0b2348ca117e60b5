from benchmark_files import longmemeval
from task_files import refusal, scenarios, visible, write

from harness.tasks import load_suite


def spec(tmp_path, **changes):
    return f"longmemeval:{write(tmp_path / 'a.json', longmemeval(**changes))}"


def test_evidence_after_the_question_stays_and_its_labels_do_not(tmp_path):
    [scenario] = scenarios(spec(tmp_path))
    gold = scenario.tasks[0].gold
    assert (gold.answer, gold.evidence) == ("3", ("answer_1:1",))
    assert gold.evidence_sessions == ("answer_1",)
    assert not scenario.hide_later and "answer" not in visible(scenario)


def test_a_repeated_session_is_kept_and_counted(tmp_path):
    [scenario] = scenarios(spec(tmp_path))
    copies = [(memory.id, memory.session) for memory in scenario.memories[1:]]
    assert copies == [("chat:1", "chat"), ("chat#2:1", "chat")]
    assert [repair.where for repair in scenario.repairs] == ["q1: chat"]


def test_uneven_columns_are_refused(tmp_path):
    assert "item 1: the haystack's" in refusal(spec(tmp_path, haystack_dates=[]))


def test_the_public_sample(shared_data):
    loaded = scenarios(f"longmemeval:{shared_data}/longmemeval/longmemeval_sample.json")
    golds = [one.tasks[0].gold for one in loaded]
    assert [(gold.unanswerable, len(gold.evidence)) for gold in golds] == [(False, 2), (True, 1)]


def test_empty_sessions_and_turns_are_counted_and_a_number_is_text(tmp_path):
    turns = [{"role": "user", "content": content} for content in (None, " ", 42)]
    changes = {"haystack_sessions": [turns, [], []], "haystack_session_ids": ["answer_1", "a", "b"]}
    [scenario] = scenarios(spec(tmp_path, **changes))
    assert [memory.text for memory in scenario.memories] == ["42"]
    kinds = [repair.kind for repair in scenario.repairs]
    assert kinds == 2 * ["empty turn left out"] + 2 * ["empty session left out"]


def test_the_default_recall_is_deep_enough_for_five_sessions(tmp_path):
    assert load_suite(spec(tmp_path)).k == 50
