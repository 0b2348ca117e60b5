import json

import pytest
from scripted import code, episodes, lockers, run, save

import harness
from harness import InputError


def answers(path, rows):
    return save(
        path, [{"task": f"site0/q{task}", "answer": text, **more} for task, text, more in rows]
    )


def test_imported_answers_are_paired_and_missing_ones_left_out(tmp_path):
    suite, off = save(tmp_path / "suite.jsonl", lockers(1, 4)), {"arm": "memory-off"}
    given = answers(
        tmp_path / "a.jsonl", [(0, code(0, 0), {"extra": 1}), (1, 7, {}), (0, "?", off)]
    )
    agent = harness.import_answers(suite, given, tmp_path / "run").agents["imported"]
    assert (agent.arms["memory-on"].tasks, agent.arms["memory-on"].passed) == (2, 1)
    assert (agent.utility.pairs, agent.utility.helpful) == (1, ["site0/q0"])

    with pytest.raises(InputError, match="differs"):
        harness.import_answers(suite, answers(given, [(0, "other", {})]), tmp_path / "run")
    with pytest.raises(InputError, match=r"line 1: the suite has no task 'site0/q9'"):
        harness.import_answers(suite, answers(given, [(9, "x", {})]), tmp_path / "other")


def test_rescore_changes_the_grades_and_nothing_else(tmp_path):
    def harsh(prompt):
        return json.dumps({"reason": "no", "1": "no"})

    before = run(tmp_path / "run", model=lambda prompt: "Perhaps key0z0.")
    after = harness.rescore(tmp_path / "run", harsh, out=tmp_path / "harsh")
    assert [r.agents["Lookup"].arms["memory-on"].passed for r in (before, after)] == [1, 0]
    assert after.errors == 0
    assert "harsh" in after.markdown()
    harness.rescore(tmp_path / "harsh", "match")
    old, new = (
        [e.model_dump(exclude={"seconds"}) for e in episodes(tmp_path / f)]
        for f in ("run", "harsh")
    )
    assert old == new
