import json

import pytest
from loopback import FATAL, Loopback
from made_runs import ON, episode, write_run
from scripted import code, episodes, lockers, run, save

import harness
from harness.core.errors import InputError, RunStopped
from harness.core.scenario import Gold, Task
from harness.runs.folder import Journal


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

    before = run(tmp_path / "run", model=lambda prompt: "Perhaps key0z0.", judge="match")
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


def test_a_rescore_that_is_stopped_keeps_the_old_grades(tmp_path):
    before = run(tmp_path).to_dict()
    with Loopback(FATAL["no_quota"]) as server, pytest.raises(RunStopped):
        harness.rescore(tmp_path, server.spec())
    assert harness.load_report(tmp_path).to_dict() == before


def test_a_rescore_killed_between_its_two_files_names_no_wrong_judge(tmp_path, monkeypatch):
    def replace_and_die(journal, records):
        replace(journal, records)
        raise KeyboardInterrupt

    run(tmp_path)
    replace = Journal.replace
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Journal, "replace", replace_and_die)
        harness.rescore(tmp_path, lambda prompt: json.dumps({"reason": "no", "1": "no"}))
    with pytest.raises(InputError, match="run rescore again"):
        run(tmp_path)
    harness.rescore(tmp_path, "match")
    assert run(tmp_path, judge="match").agents["Lookup"].utility.delta_pp == 100


def test_rescore_refuses_a_judge_that_cannot_read_the_run(tmp_path):
    suite = lockers(1, 1)
    suite[0]["tasks"][0]["prompt"] = "储物柜的密码是什么"
    run(tmp_path, suite)
    with pytest.raises(InputError, match="cannot read"):
        harness.rescore(tmp_path, "hf:google/flan-t5-small")


@pytest.mark.parametrize("answered", ["", "L0x1"])
def test_a_judge_that_cannot_answer_replaces_no_grade(tmp_path, answered):
    def judge(prompt):
        return json.dumps({"reason": "no", "1": "no"}) if answered and answered in prompt else "?"

    folder = tmp_path / "run"
    before = run(folder).to_dict()
    with pytest.raises(RunStopped, match="old grades are all kept"):
        harness.rescore(folder, judge)
    assert harness.load_report(folder).to_dict() == before
    apart = harness.rescore(folder, judge, out=tmp_path / "apart")
    assert (apart.trusted, set(apart.judges) & set(before["judges"])) == (False, set())


def test_limits_and_crashes_stay_fails_and_ungraded_answers_get_a_grade(tmp_path):
    rubric = Task(id="a", prompt="Any tips?", gold=Gold(answer="Suggests tea.", rubric=True))
    made = [
        episode(s, ON, False, status=s, answer="8443", spec=rubric) for s in ("limit", "crashed")
    ]
    made += [episode("rubric", ON, None, status="ungraded", answer="Tea.", spec=rubric)]
    folder = write_run(tmp_path / "run", [*made, episode("plain", ON, True, answer="8443")])

    def counts(report):
        arm = report.agents["flat"].arms[ON]
        return arm.tasks, arm.passed, arm.ungraded, arm.over_limit, arm.crashed

    with pytest.raises(RunStopped, match="old grades"):
        harness.rescore(folder, "match")
    assert counts(harness.rescore(folder, "match", tmp_path / "keyless")) == (1, 1, 3, 1, 1)
    for each in (folder, tmp_path / "keyless"):
        assert counts(harness.rescore(each, lambda task, answer: True)) == (4, 2, 0, 1, 1)


def test_a_limit_stays_a_fail_when_the_judge_gives_no_verdict(tmp_path):
    folder = write_run(tmp_path / "run", [episode("a", ON, False, status="limit", answer="8443")])
    harness.rescore(folder, lambda prompt: "?")
    [kept] = episodes(folder)
    assert (kept.status, kept.grade.passed) == ("limit", False)
