"""`rescore --sample`: a second judge, or a person, corrects the delta."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
from made_runs import OFF, ON, episode, write_run
from scripted import episodes, run

import harness
from harness.core.errors import InputError, RunStopped
from harness.core.scenario import Gold, Task

TASKS = 100


def knows_words(task, answer):
    """The better judge, which also takes the answer that `match` misses."""
    return answer in (task.answer, "the usual one")


@pytest.fixture
def folder(tmp_path):
    """Memory helps on 80 of 100 tasks, and the first judge sees 60 of them."""
    answers = ["8443"] * 60 + ["the usual one"] * 20 + ["8080"] * 20
    made = [episode(f"t{n:03}", ON, n < 60, answer=text) for n, text in enumerate(answers)]
    made += [episode(f"t{n:03}", OFF, False, answer="unknown") for n in range(TASKS)]
    return write_run(tmp_path / "run", made)


def corrected(report, agent="flat"):
    return report.agents[agent].utility.corrected


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, **dialect):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0], **dialect)
        writer.writeheader()
        writer.writerows(rows)


def labelled(path, yes="yes", no="no"):
    right = ("'8443", "the usual one")
    return [row | {"passes": yes if row["response"] in right else no} for row in read_rows(path)]


def test_a_sample_corrects_the_delta_and_leaves_the_grades(folder):
    grades, asked = (folder / "episodes.jsonl").read_bytes(), []
    report = harness.rescore(folder, lambda t, a: asked.append(t) or knows_words(t, a), sample=40)
    flat = report.to_dict()["agents"]["flat"]
    found = flat["utility"]["corrected"]
    assert (flat["utility"]["delta_pp"], found["sampled"], len(asked)) == (60, 40, 80)
    assert 60 < found["ci95_pp"][0] < 80 < found["ci95_pp"][1]
    assert flat["verdict"].startswith("Memory helped, with a corrected delta of")
    on, off = (flat["arms"][arm]["disagreement"] for arm in (ON, OFF))
    assert (on["compared"], on["only_first_passed"], off["only_second_passed"]) == (40, 0, 0)
    assert on["only_second_passed"] == sum("t060" <= task.id < "t080" for task in asked) / 2
    assert (folder / "episodes.jsonl").read_bytes() == grades
    assert json.loads((folder / "report.json").read_text()) == harness.load_report(folder).to_dict()


@pytest.mark.parametrize("size", [TASKS, 1000])
def test_a_sample_of_everything_is_a_full_rescore(folder, tmp_path, size):
    whole = harness.rescore(folder, knows_words, tmp_path / "whole").agents["flat"].utility
    found = corrected(harness.rescore(folder, knows_words, sample=size))
    assert (found.delta_pp, found.sampled) == (80, TASKS)
    assert found.ci95_pp == pytest.approx(whole.ci95_pp)


def test_the_conclusion_says_whose_rates_and_whose_change_it_gives(folder):
    rates, whose, change = harness.rescore(folder, knows_words, sample=50).conclusion.reasons[:3]
    assert "with memory" in rates and "run's own judge" in whose
    assert change.startswith("The change as corrected by function knows_words")


def test_a_sample_without_disagreement_allows_for_some(folder):
    reports = [harness.rescore(folder, "match", sample=size) for size in (10, 30, 100)]
    assert [corrected(report).delta_pp for report in reports] == [60] * 3
    small, larger, whole = (corrected(r).ci95_pp[1] - corrected(r).ci95_pp[0] for r in reports)
    assert small > 2 * whole > larger > whole


def test_out_leaves_the_run_alone_and_can_be_repeated(folder, tmp_path):
    for size in (20, 50):
        report = harness.rescore(folder, knows_words, tmp_path / "checked", sample=size)
        assert corrected(report).sampled == size
    assert corrected(harness.load_report(folder)) is None


def test_repeats_crashes_and_ungraded_tasks(tmp_path):
    made = []
    for repeat in range(2):
        fields = {"repeat": repeat, "answer": "8443"}
        made += [episode(task, OFF, False, **fields | {"answer": "no"}) for task in "ab"]
        made += [episode("a", ON, False, **fields | {"answer": ["the usual one", "no"][repeat]})]
        made += [episode("b", ON, False, status="crashed", **fields)]
        made += [episode("c", ON, None, status="ungraded", **fields)]
        made += [episode("c", OFF, None, status="ungraded", **fields | {"answer": "no"})]
    folder = write_run(tmp_path / "run", made, settings={"repeats": 2})
    utility = harness.rescore(folder, knows_words, sample=3).agents["flat"].utility
    assert (utility.pairs, utility.corrected.pairs, utility.corrected.delta_pp) == (2, 3, 50)


def test_a_second_judge_that_fails(folder):
    def fails_on_words(task, answer):
        return answer == task.answer or 1 / (answer != "the usual one") < 0

    with pytest.raises(RunStopped, match="graded nothing"):
        harness.rescore(folder, lambda task, answer: 1 / 0, sample=50)
    assert corrected(harness.load_report(folder)) is None
    report = harness.rescore(folder, fails_on_words, sample=TASKS)
    low, high = corrected(report).ci95_pp
    assert (report.trusted, corrected(report).sampled, low < 60, high > 80) == (False, 80, 1, 1)


def test_a_sample_is_not_used_once_the_run_has_changed(tmp_path):
    def sampled():
        return corrected(harness.rescore(tmp_path, knows_words, sample=5), "Lookup")

    run(tmp_path, limit=6)
    assert sampled().pairs == 6
    assert corrected(run(tmp_path, limit=6), "Lookup")
    extended = run(tmp_path)
    assert (corrected(extended, "Lookup"), extended.warnings[0].kind) == (None, "sample")
    assert sampled().pairs == 12
    assert corrected(harness.rescore(tmp_path, lambda task, answer: True), "Lookup") is None


def test_arms_in_two_folders_are_corrected_together(folder, tmp_path):
    parts = [write_run(tmp_path / arm, episodes(folder, arm=arm)) for arm in (ON, OFF)]
    for each, size in zip([folder, *parts], (30, 30, 50), strict=True):
        harness.rescore(each, knows_words, sample=size)
    assert corrected(harness.load_report(*parts)) == corrected(harness.load_report(folder))
    harness.rescore(parts[0], "match", sample=30)
    assert corrected(harness.load_report(*parts)) is None


def test_a_person_labels_a_file_with_one_command(folder, tmp_path, cli):
    command, path = ("rescore", folder, "--judge", "l.csv", "--sample", 30), tmp_path / "l.csv"
    first = cli(*command)
    assert (first.returncode, first.stdout, "60 rows to label" in first.stderr) == (0, "", True)
    assert not any(word in path.read_text() for word in ("flat", "memory-o", "match", "t0"))
    assert {row["response"] == "unknown" for row in read_rows(path)[::2]} == {True, False}
    write_rows(path, labelled(path))
    second = cli(*command)
    assert (second.returncode, "That is by l.csv, which graded 30" in second.stdout) == (0, True)


@pytest.mark.parametrize(
    ("yes", "no", "delimiter"), [("Yes ", "NO", ";"), ("TRUE", "FALSE", "\t"), ("1.0", "0", ",")]
)
def test_labels_as_people_save_them(folder, tmp_path, yes, no, delimiter):
    path, wanted = tmp_path / "l.csv", corrected(harness.rescore(folder, knows_words, sample=30))
    harness.rescore(folder, path, sample=30)
    rows = [{"my notes": "a; b"} | row for row in labelled(path, yes, no)]
    random.Random(0).shuffle(rows)
    write_rows(path, rows, delimiter=delimiter)
    found = corrected(harness.rescore(folder, path, sample=30))
    assert (found.delta_pp, found.ci95_pp) == (wanted.delta_pp, wanted.ci95_pp)


def test_stopping_early_skipping_a_row_and_going_on(folder, tmp_path):
    path, wanted = tmp_path / "l.csv", corrected(harness.rescore(folder, knows_words, sample=20))
    harness.rescore(folder, path, sample=30)
    rows = [row | {"note": "mine"} for row in labelled(path)]
    rows[40:] = [row | {"passes": ""} for row in rows[40:]]
    write_rows(path, rows)
    assert corrected(harness.rescore(folder, path, sample=30)).ci95_pp == wanted.ci95_pp

    rows[3]["passes"] = ""
    write_rows(path, rows)
    report = harness.rescore(folder, path, sample=50)
    (low, high), (whole_low, whole_high) = corrected(report).ci95_pp, wanted.ci95_pp
    assert (corrected(report).sampled, low <= whole_low, high >= whole_high) == (19, True, True)
    assert "lacks a label for 1 episode" in report.warnings[0].text
    assert (read_rows(path)[:60], len(read_rows(path))) == (rows, 100)


def test_a_file_that_cannot_be_read_as_labels_is_refused_and_kept(folder, tmp_path):
    path = tmp_path / "l.csv"
    harness.rescore(folder, path, sample=2)
    rows = labelled(path)
    for words, bad in {
        "line 2: passes is 'maybe'": [rows[0] | {"passes": "maybe"}],
        "both yes and no": [rows[0] | {"passes": "yes"}, rows[0] | {"passes": "no"}],
        "none of this run's": [rows[0] | {"row": "r-0"}],
        "column named 'row'": [{"question": "Which port?", "answer": "8443"}],
    }.items():
        write_rows(path, bad)
        with pytest.raises(InputError, match=words):
            harness.rescore(folder, path, sample=2)
        assert read_rows(path) == bad
    with pytest.raises(InputError, match="--sample"):
        harness.rescore(folder, path)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    answers = {"=1+1": "'=1+1", "0417": "'0417", "3/4": "'3/4", "true": "'true", "a, é": "a, é"}
    spec = Task(id="a", prompt="@cmd", gold=Gold(answer="May 3"))
    made = [episode(f"t{n}", ON, False, answer=text, spec=spec) for n, text in enumerate(answers)]
    harness.rescore(write_run(tmp_path / "run", made), tmp_path / "l.csv", sample=9)
    rows = read_rows(tmp_path / "l.csv")
    assert {row["response"] for row in rows} == set(answers.values())
    assert (rows[0]["question"], rows[0]["expected"]) == ("'@cmd", "'May 3")


def test_out_keeps_the_texts_that_are_too_long_for_a_line(tmp_path):
    made = [episode("a", ON, True, answer="8443", prompt="A long prompt. " * 10_000)]
    harness.rescore(write_run(tmp_path / "run", made), "match", tmp_path / "checked", sample=1)
    assert episodes(tmp_path / "checked") == made


def test_out_can_be_repeated_on_a_released_folder(tmp_path):
    released = shutil.copytree(Path(__file__).parents[1] / "runs" / "format-1", tmp_path / "run")
    for size in (1, 2):
        harness.rescore(released, "match", tmp_path / "checked", sample=size)
    assert len(json.loads((tmp_path / "checked" / "sample.json").read_text())["drawn"]) == 2


def test_out_refuses_a_folder_with_another_run(folder, tmp_path):
    other = write_run(tmp_path / "other", episodes(folder)[1:], selected=TASKS)
    with pytest.raises(InputError, match="in the way"):
        harness.rescore(folder, "match", other, sample=5)


def test_a_tsv_file_has_tabs(folder, tmp_path):
    harness.rescore(folder, tmp_path / "l.TSV", sample=2)
    assert (tmp_path / "l.TSV").read_text("utf-8-sig").startswith("row\tquestion\t")
