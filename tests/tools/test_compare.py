import json

import pytest
import scripted
from made_runs import OFF, ON, episode, write_run
from typer.testing import CliRunner

import harness
from harness.cli.commands import app
from harness.core.episode import Markers, Retrieval


@pytest.fixture
def run(tmp_path):
    """A run of 100 tasks, or `tasks`, in which the first `passed` pass."""

    def make(name, passed, tasks=100, errors=0, agents=("flat",), markers=None, **fields):
        grades = [n < passed for n in range(tasks - errors)] + [None] * errors
        episodes = [
            episode(f"t{n:03}", ON, grade, agent=agent, markers=markers)
            for agent in agents
            for n, grade in enumerate(grades)
        ]
        return write_run(tmp_path / name, episodes, **fields)

    return make


def test_a_significant_drop_fails_and_lists_what_broke(run):
    result = harness.compare(run("base", 80), run("new", 72, entry={"source_hash": "edited"}))
    flat = result.agents["flat"]
    assert (result.status, bool(result), flat.delta_pp) == ("regression", False, -8)
    assert (flat.broke, flat.fixed) == ([f"t{n:03}" for n in range(72, 80)], [])
    assert "the adapter's source" in result.markdown()


@pytest.mark.parametrize(
    ("passed", "max_drop", "status"),
    [
        (80, None, "ok"),
        (95, None, "ok"),
        (78, None, "ok"),
        (78, 1, "regression"),
        (78, 2, "ok"),
        (60, 25, "ok"),
        (80, 0, "ok"),
    ],
)
def test_the_rule(run, passed, max_drop, status):
    assert harness.compare(run("base", 80), run("new", passed), max_drop).status == status


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"errors": 10}, "too many errors"),
        ({"tasks": 50}, "only one of the runs"),
        ({"tasks": 99, "selected": 100}, "unfinished"),
        ({"markers": Markers(leaked=1)}, "Leak"),
    ],
)
def test_what_cannot_be_judged_does_not_pass(run, new, words):
    result = harness.compare(run("base", 40), run("new", 40, **new), max_drop=5)
    assert (result.status, words in result.markdown()) == ("inconclusive", True)


def test_errors_that_the_gate_lets_by_are_still_shown(run):
    result = harness.compare(run("base", 40), run("new", 40, errors=3))
    assert (result.passed, result.agents["flat"].unpaired) == (True, 3)
    assert "| flat | 97 | 3 |" in result.markdown()


def test_too_few_pairs_do_not_pass(run):
    result = harness.compare(run("base", 3, tasks=4), run("new", 3, tasks=4))
    assert (result.passed, "too few pairs" in result.problems[0]) == (False, True)


@pytest.mark.parametrize(
    ("sizes", "base", "new"),
    [
        ([100, 100], [80, 80], [70, 30]),
        ([20, 20], [16, 16], [12, 12]),
        ([100] * 6, [80] * 6, [0] + [80] * 5),
        ([400] + [5] * 9, [300] + [3] * 9, [200] + [4, 2, 3] * 3),
    ],
)
def test_a_large_drop_in_few_histories_does_not_pass(tmp_path, sizes, base, new):
    def histories(name, passed):
        tasks = [(h, n) for h, size in enumerate(sizes) for n in range(size)]
        return write_run(
            tmp_path / name, [episode(f"{h}/{n}", ON, n < passed[h]) for h, n in tasks]
        )

    result = harness.compare(histories("base", base), histories("new", new))
    assert (result.status, "too few histories" in result.problems[0]) == ("inconclusive", True)


def test_abstaining_more_does_not_hide_forgetting(tmp_path):
    def agent(name, remembers):
        episodes = [episode(f"q{n}", ON, remembers) for n in range(20)]
        episodes += [episode(f"trap{n}", ON, not remembers, unanswerable=True) for n in range(20)]
        return write_run(tmp_path / name, episodes)

    eager, amnesic = agent("eager", True), agent("amnesic", False)
    assert harness.compare(eager, amnesic).agents["flat"].regression
    assert harness.compare(amnesic, eager).abstention["flat"].regression


def test_single_agents_pair_under_different_names(run):
    result = harness.compare(run("base", 80), run("new", 80, agents=["hybrid"], entry={"k": 5}))
    assert result.passed
    assert result.differences == ["agent (flat → hybrid)", "agent hybrid: k (not set → 5)"]


def test_an_agent_that_vanished_does_not_pass(run):
    result = harness.compare(run("base", 80, agents=["flat", "mine"]), run("new", 80))
    assert (result.passed, result.problems) == (False, ["mine is not in the new run."])


@pytest.mark.parametrize(
    ("settings", "words"), [({"data_hash": "other"}, "suite's data"), ({"judge": "local"}, "judge")]
)
def test_other_data_or_another_judge_is_refused(run, settings, words):
    with pytest.raises(harness.InputError, match=words):
        harness.compare(run("base", 80), run("new", 80, settings=settings))


def test_bad_usage_is_refused(run, tmp_path):
    base, off = run("base", 80), write_run(tmp_path / "off", [episode("t000", OFF, True)])
    with pytest.raises(harness.InputError, match="memory-on"):
        harness.compare(base, off)
    with pytest.raises(harness.InputError, match="from 0 to 100"):
        harness.compare(base, base, max_drop=float("nan"))


def test_retrieval_only_runs_are_gated_on_recall(tmp_path):
    def retrieved(name, recall):
        found = Retrieval(fired=True, metrics={"recall_flat": recall})
        episodes = [
            episode(f"t{n}", ON, None, status="retrieved", retrieval=found) for n in range(40)
        ]
        return write_run(
            tmp_path / name, episodes, settings={"retrieval_only": True, "judge": None}
        )

    result = harness.compare(retrieved("base", 1), retrieved("new", 0.5))
    assert (result.measure, result.status) == ("recall_flat", "regression")
    assert result.agents["flat"].delta_pp == -50


def test_the_command_exits_1_on_a_regression_and_fits_a_comment(run):
    base, new = str(run("base", 5000, tasks=5000)), str(run("new", 0, tasks=5000))
    worse = CliRunner().invoke(app, ["compare", base, new])
    better = CliRunner().invoke(app, ["compare", new, base, "--format", "json"])
    assert (worse.exit_code, better.exit_code) == (1, 0)
    assert len(worse.stdout) < 2000
    assert len(json.loads(better.stdout)["agents"]["flat"]["fixed"]) == 5000


@pytest.mark.parametrize("status", ["error", "skipped", "crashed", "absent"])
@pytest.mark.parametrize(("max_drop", "passes"), [(0, False), (None, False), (5, True)])
def test_tasks_that_used_to_pass_cannot_just_vanish(run, tmp_path, status, max_drop, passes):
    grade = False if status == "crashed" else None
    made = [episode(f"t{n:03}", ON, True) for n in range(10, 200)]
    if status != "absent":
        made += [episode(f"t{n:03}", ON, grade, status=status) for n in range(10)]
    result = harness.compare(
        run("base", 200, tasks=200), write_run(tmp_path / "new", made), max_drop
    )
    assert (result.passed, passes or "t000" in result.markdown()) == (passes, True)


def test_an_error_in_one_repeat_is_not_averaged_away(tmp_path):
    def repeated(name, second):
        made = [episode(f"t{n}", ON, True) for n in range(40)]
        made += [episode(f"t{n}", ON, True if n else second, repeat=1) for n in range(40)]
        return write_run(tmp_path / name, made, settings={"repeats": 2})

    assert not harness.compare(repeated("base", True), repeated("new", None), max_drop=0)


def test_tasks_that_the_judge_cannot_grade_do_not_stop_the_gate(tmp_path):
    made = [episode(f"t{n}", ON, True) for n in range(20)]
    made += [episode(f"rubric{n}", ON, None, status="ungraded") for n in range(20)]
    folder = write_run(tmp_path / "run", made)
    assert harness.compare(folder, folder, max_drop=0)


def test_two_runs_without_answers_do_not_pass(tmp_path):
    folder = write_run(
        tmp_path / "run", [episode(f"t{n}", ON, False, answer="") for n in range(20)]
    )
    assert "Unanswered in the new run" in harness.compare(folder, folder).problems[1]


def told(recall):
    bounds = {"recalled_at_least": recall, "recalled_at_most": recall}
    return Retrieval(metrics={"recall_flat": recall, "cited_flat": 1} | bounds)


CITED_ONLY = Retrieval(metrics={"recall_flat": 1})  # as earlier versions measured it
REWRITTEN = Retrieval(
    unmeasured="rewritten", metrics={"cited_flat": 1, "recalled_at_least": 0, "recalled_at_most": 1}
)


@pytest.mark.parametrize(
    ("base", "new", "status", "words"),
    [
        ([told(1)] * 40, [told(1)] * 39 + [REWRITTEN], "inconclusive", "hides the result of 1"),
        ([told(1)] * 39 + [REWRITTEN], [told(1)] * 39 + [told(0)], "inconclusive", "hides"),
        ([told(1)] * 39 + [REWRITTEN], [told(1)] * 39 + [REWRITTEN], "ok", ""),
        ([told(1), REWRITTEN] * 20, [told(1), REWRITTEN] * 20, "inconclusive", "rewrites"),
        ([CITED_ONLY] * 40, [told(1)] * 40, "ok", "a citation was enough"),
        ([CITED_ONLY] * 40, [CITED_ONLY] * 40, "ok", "a citation was enough"),
        ([CITED_ONLY] * 40, [told(0)] * 40, "inconclusive", "earlier harness made the base"),
        ([told(1)] * 40, [CITED_ONLY] * 40, "inconclusive", "earlier harness made the new"),
    ],
)
def test_recall_that_cannot_be_told_or_meant_something_else(tmp_path, base, new, status, words):
    def retrieved(name, recalls):
        made = [
            episode(f"t{n}", ON, None, status="retrieved", retrieval=found)
            for n, found in enumerate(recalls)
        ]
        return write_run(tmp_path / name, made, settings={"retrieval_only": True, "judge": None})

    result = harness.compare(retrieved("base", base), retrieved("new", new), max_drop=0)
    assert (result.status, words in result.markdown()) == (status, True)


@pytest.mark.parametrize("retrieval_only", [False, True])
def test_a_new_version_that_raises_on_ten_of_200_tasks_does_not_pass(tmp_path, retrieval_only):
    class Raises(scripted.Lookup):
        def recall(self, query):
            if "x3?" in query.text:
                raise KeyError("locker")
            return super().recall(query)

    options = {"arms": [ON], "judge": "match", "retrieval_only": retrieval_only}
    for name, agent in {"base": scripted.Lookup, "new": Raises}.items():
        scripted.run(tmp_path / name, scripted.lockers(10, 20), agents=agent, **options)
    result = harness.compare(tmp_path / "base", tmp_path / "new", max_drop=0)
    assert (result.passed, "site0/q3" in result.markdown()) == (False, True)
