import grading_rig
import pytest
from benchmark_files import memora_session, write_memora
from task_files import refusal, scenarios, visible, write

from harness.tasks import load_suite


@pytest.fixture
def persona(tmp_path):
    return write_memora(tmp_path / "monthly" / "dancer")


def test_sessions_follow_their_numbers_and_carry_no_labels(persona):
    [scenario] = scenarios(f"memora:{persona}")
    assert [memory.session for memory in scenario.memories[::2]] == ["1", "2", "10", "11"]
    assert scenario.memories[1].line == "[6 January 2025] user: I can't stand polka."
    assert "LABEL" not in visible(scenario)
    [task] = scenario.tasks
    assert (scenario.full_id(task), task.tags) == ("monthly-dancer/music", {"period": "monthly"})


def test_evidence_is_the_last_word_and_stale_is_what_stated_the_old(persona):
    [scenario] = scenarios(f"memora:{persona}")
    gold = scenario.tasks[0].gold
    assert (gold.evidence, gold.evidence_sessions) == (("11:2",), ("11",))
    assert (gold.stale, gold.stale_evidence) == (("tango",), ("1:2", "2:2"))
    assert [criterion.values for criterion in gold.criteria] == [("polka",), ("tango",)]
    assert [repair.where[-3:] for repair in scenario.repairs] == [": 1", ": 7"]


def test_a_period_a_tree_and_a_persona_on_its_own(tmp_path, persona):
    write_memora(tmp_path / "weekly" / "dancer")
    assert load_suite(f"memora:{persona.parent}").name == "memora-monthly-dancer"
    assert len(scenarios(f"memora:{tmp_path}")) == 2
    assert len(scenarios(f"memora:{tmp_path}?period=weekly")) == 1
    assert "holds no Memora persona" in refusal(f"memora:{tmp_path}?persona=nobody")
    assert scenarios(f"memora:{persona.rename(tmp_path / 'copy')}")[0].id == "weekly-copy"


def test_a_damaged_or_repeated_session_is_named(persona):
    path = write(persona / "conversations/session_3.json", memora_session(2, *["x"] * 4))
    assert refusal(f"memora:{persona}") == f"{path}: duplicate session id 2"
    write(path, '{\n"session_id": ')
    assert refusal(f"memora:{persona}").startswith(f"{path}, line 2")


def test_the_public_personas(shared_data):
    loaded = scenarios(f"memora:{shared_data}/memora")
    tasks = [task for one in loaded for task in one.tasks]
    criteria = [criterion for task in tasks for criterion in task.gold.criteria]
    assert (len(loaded), len(tasks), len(criteria)) == (5, 90, 753)
    assert all(one.values or "indicate" in one.question for one in criteria)
    judge = grading_rig.judge("match")
    for task in tasks:
        if task.id.startswith("activity_todos"):
            current = [c.values[0] for c in task.gold.criteria if c.kind == "presence"]
            assert judge.grade(task, "; ".join(current)).metrics["fama"] == 1
            assert judge.grade(task, "; ".join([*current, *task.gold.stale])).metrics["faa"] == 0


def test_what_has_no_text_or_no_marked_turn_is_counted(persona):
    write(persona / "conversations/session_3.json", memora_session(3, *"xxx", None))
    empty = memora_session(4, *"xxxx") | {"conversation": []}
    write(persona / "conversations/session_4.json", empty)
    write(persona / "conversations/session_7.json", memora_session(7, *"xyz", ""))
    [scenario] = scenarios(f"memora:{persona}")
    kinds = {repair.where.rpartition(" ")[2]: repair.kind for repair in scenario.repairs}
    assert (kinds["3:2"], kinds["4"]) == ("empty turn left out", "empty session left out")
    assert "no marked turn" in kinds["7"]
