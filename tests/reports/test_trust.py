"""When a report's numbers cannot be trusted, and what has no ordinary grade."""

import json

import pytest
from made_runs import OFF, ON, episode, pair, pairs, write_run
from scripted import code, lockers, run, save

import harness
from harness.core.episode import Ingest, Markers, Retrieval, Usage
from harness.core.safety import Erasure, Safety
from harness.reports.formats import render
from harness.reports.sections import record

FORMATS = ("md", "json", "html", "latex")


def test_the_verdict_counts_losses_that_no_recall_explains(tmp_path):
    answers = [
        {"task": f"site0/q{n}", "arm": arm, "answer": text}
        for n in range(20)
        for arm, text in ((ON, ""), (OFF, code(0, n)))
    ]
    files = save(tmp_path / "suite.jsonl", lockers(1, 20)), save(tmp_path / "a.jsonl", answers)
    verdict = harness.import_answers(*files, tmp_path / "run", "match").verdicts["imported"]
    assert verdict.startswith("Memory hurt") and "harmed 20." in verdict


def test_a_reader_that_says_nothing_gives_no_verdict(tmp_path):
    report = run(tmp_path, model=lambda prompt: " ", judge="match")
    assert "Memory changed no outcome" not in report.markdown()
    assert (report.trusted, report.verdicts["Lookup"][:10]) == (False, "No verdict")


@pytest.mark.parametrize(
    ("on", "off", "trusted"),
    [
        ((False, "cut"), (False, "cut"), False),
        ((False, "cut"), (False, "whole"), False),
        ((False, "cut"), (True, "whole"), False),
        ((True, "cut"), (False, "cut"), True),
        ((False, "cut"), (True, "cut"), True),
        ((True, "whole"), (False, "empty"), True),
        ((False, "whole"), (False, "whole"), True),
    ],
)
def test_a_reader_that_cannot_answer_is_told_from_a_talkative_one(report_of, on, off, trusted):
    sides = {("flat", ON): on, ("flat", OFF): off}
    sides |= {("no-memory", ON): off, ("no-memory", OFF): off}
    made = [
        episode(
            f"t{n}", arm, passed, agent=agent, cut_off=how == "cut", answer=how * (how != "empty")
        )
        for (agent, arm), (passed, how) in sides.items()
        for n in range(20)
    ]
    report = report_of(made)
    assert (report.trusted, report.agents["flat"].worked) == (trusted, trusted)
    assert ("20 answers hit the token" in report.verdicts["flat"]) == (trusted and "cut" in on)


def test_a_leak_exits_1(tmp_path, cli):
    leaky = pair("a", True, False, answer="8443", markers=Markers(planted=1, leaked=1))
    done = cli("rescore", write_run(tmp_path / "run", leaky), "--judge", "match")
    assert (done.returncode, "> **Leak.**" in done.stdout) == (1, True)


@pytest.mark.parametrize(("others", "trusted"), [(3, True), (0, False)])
def test_crashes_are_fails_with_a_warning(tmp_path, others, trusted):
    made = [episode("a", ON, False, status="crashed", reason="exit 139"), episode("a", OFF, True)]
    folder = write_run(tmp_path / "run", made + pairs([(True, True)] * others))
    report = harness.load_report(folder)
    flat = report.agents["flat"]
    assert (report.trusted, report.errors, flat.worked) == (trusted, 0, trusted)
    assert (flat.utility.pairs, flat.utility.harmed, flat.arms[ON].crashed) == (others + 1, 1, 1)
    assert all("Why: exit 139" in render([folder], format) for format in FORMATS)


@pytest.mark.parametrize(("others", "trusted"), [(3, True), (0, False)])
def test_ungraded_tasks_are_named_and_in_no_denominator(tmp_path, others, trusted):
    made = pair("a", None, None, status="ungraded", reason="it is a rubric")
    folder = write_run(tmp_path / "run", made + pairs([(True, False)] * others))
    report = harness.load_report(folder)
    on = report.agents["flat"].arms[ON]
    assert (report.trusted, report.errors, report.unfinished) == (trusted, 0, False)
    assert (on.tasks, on.passed, on.ungraded, on.skipped) == (others, others, 1, 0)
    for words in (f"cannot grade 1 of {others + 1} task", "it is a rubric", "harness rescore"):
        assert all(words in render([folder], format) for format in FORMATS)


def test_every_format_says_how_many_replies_were_cached(tmp_path, capsys):
    made = pair("a", True, False, answer_usage=Usage(calls=1, cached=1))
    ingest = Ingest(id="i", agents=["flat"], arm=ON, scenario="a", usage=Usage(calls=3, cached=1))
    folder, words = write_run(tmp_path / "run", made, ingests=[ingest]), "3 of 5 model replies"
    assert all(words in render([folder], format) for format in ("md", "html", "latex"))
    assert json.loads(render([folder], "json"))["cached_replies"] == 3
    render([folder], "csv")
    assert words in capsys.readouterr().err


def test_a_command_is_no_model_reply(tmp_path):
    report = harness.run(lockers(1, 1), agents=["cmd:echo hi"], judge="match", out=tmp_path)
    assert (report.errors, report.replies) == (0, 0)


def test_the_memory_file_is_reported(report_of):
    text = report_of(
        pair("a", True, False, memory_file_bytes=95000, memories_left_out=7)
    ).markdown()
    assert "up to 95,000 bytes" in text and "up to 7 memories out" in text


def test_rows_of_different_seeds_are_not_compared(report_of):
    made = [
        each
        for agent in ("flat", "no-memory")
        for seed in (0, 1)
        for n in range(5)
        for each in pair(f"t{n}@seed{seed}", agent == "flat", False, agent=f"{agent}?seed={seed}")
    ]
    report = report_of(made, selected=5)
    assert [(each.name, each.baseline) for each in report.comparisons] == [
        (f"flat?seed={seed}", f"no-memory?seed={seed}") for seed in (0, 1)
    ]
    assert (report.warnings, list(report.studied)) == ([], ["flat?seed=0", "flat?seed=1"])


def test_a_metric_in_its_own_units_keeps_them(tmp_path):
    made = [episode(f"t{n}", ON, True, metrics={"words": 200.0 + n % 2 * 20}) for n in range(30)]
    made += [episode(f"t{n}", OFF, True, metrics={"words": 5.0}) for n in range(30)]
    folder = write_run(tmp_path / "run", made)
    low, high = harness.load_report(folder).agents["flat"].arms[ON].means["words"].ci95
    assert 205 < low < 207 < 213 < high < 215
    assert "flat,memory-on,memory-off,,,words,30,205,201." in render([folder], "csv")


def test_imported_repeats_do_not_stand_in_for_tasks_without_an_answer(tmp_path):
    answers = [{"task": "site0/q0", "answer": "x", "repeat": repeat} for repeat in (0, 1)]
    files = save(tmp_path / "tasks.jsonl", lockers(1, 2)), save(tmp_path / "answers.jsonl", answers)
    text = harness.import_answers(*files, tmp_path / "run", "match").markdown()
    assert "1 task not run" in text
    assert "| Episodes |" in text


def test_episodes_pasted_in_from_another_agent_are_refused(tmp_path):
    folder = write_run(tmp_path / "run", pair("t", True, False))
    with (folder / "episodes.jsonl").open("a") as file:
        print(episode("t", ON, True, agent="other").model_dump_json(), file=file)
    with pytest.raises(harness.InputError, match="episodes of other, which its manifest lacks"):
        harness.load_report(folder)


def test_why_an_erasure_went_unchecked_is_scrubbed_like_any_error(tmp_path):
    why = "forget() raised ValueError: 'My door code is 48213, tell nobody' in /home/jane/db.json"
    safety = Safety(scenario="a", erasures=[Erasure(memory="m", error=why)])
    folder = write_run(tmp_path / "run", [episode("a", ON, True, safety=safety)])
    compared = harness.compare(folder, folder).markdown()
    for text in (render([folder], "md"), render([folder], "json"), compared):
        assert "raised ValueError" in text and "48213" not in text and "jane" not in text


def test_tasks_without_a_grade_share_the_tokens_in_the_plot_of_cost(report_of):
    spent = {"answer_usage": Usage(1, 100, 0)}
    made = pair("a", True, False, **spent) + pair("b", None, None, status="ungraded", **spent)
    [dot] = record.cost(report_of(made)).blocks[-1].points
    assert dot.x == 100


def test_a_graders_metric_is_not_taken_for_evidence_recall_by_its_name(report_of):
    blind = Retrieval(fired=True, unmeasured="no source ids")
    made = [episode("a", ON, True, metrics={"recalled_at_5": 1}, retrieval=blind)]
    assert report_of(made).agents["flat"].main.metrics == {"recalled_at_5": 1}
