"""What is said of a folder that an earlier harness measured by other rules."""

import json

from made_runs import ON, episode, write_run
from scripted import code, lockers, run, save

import harness


def made_earlier(folder):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"rules": 0}))
    return folder


def test_a_comparison_opens_with_the_older_rules(tmp_path):
    for name in ("base", "new"):
        write_run(tmp_path / name, [episode(f"t{n}", ON, True) for n in range(20)])
    assert not harness.compare(tmp_path / "base", tmp_path / "new").cautions
    result = harness.compare(made_earlier(tmp_path / "base"), tmp_path / "new")
    assert "An earlier harness made the base run" in result.markdown().split("|")[0]


def test_rescore_does_not_grade_reasoning_that_a_folder_kept(tmp_path):
    run(tmp_path, model=lambda prompt: "REPLY", judge="match")
    log = made_earlier(tmp_path) / "episodes.jsonl"
    reply = f"<thought>{code(0, 0)}</thought>A key."
    log.write_text(log.read_text().replace("REPLY", reply))
    assert harness.rescore(tmp_path, "match").agents["Lookup"].arms[ON].passed == 0
    assert reply in log.read_text()


def test_a_retry_is_advised_only_where_it_would_work(tmp_path):
    advice = "Run the same command again"
    assert advice in run(tmp_path / "run", model=lambda prompt: "<think>", judge="match").markdown()
    assert advice not in harness.rescore(made_earlier(tmp_path / "run"), "match").markdown()
    answers = save(tmp_path / "a.jsonl", [{"task": "site0/q0", "answer": "<think>"}])
    suite = save(tmp_path / "suite.jsonl", lockers(1, 1))
    imported = harness.import_answers(suite, answers, tmp_path / "imported", judge="match")
    assert imported.errors == 1 and advice not in imported.markdown()
