import random

import numpy as np
import pytest
from loopback import Loopback
from scripted import KeepEverything, Lookup, episodes, lockers, reader, run

import harness
from harness.core.errors import InputError
from harness.engine.blinding import CANARY
from harness.reports.knockout import knocked_out
from harness.reports.stats import anytime_interval

LOOKS = range(20, 400, 20)


def first_sign(differences, looks):
    for seen in looks:
        low, high = anytime_interval(differences[:seen], len(differences))
        if low > 0 or high < 0:
            return np.sign(low), seen
    return 0, len(differences)


def test_with_no_effect_a_sign_is_named_in_at_most_5_percent_of_runs():
    chance, suite = np.random.default_rng(0), np.repeat([1, -1, 0], [80, 80, 240])
    signs = [first_sign(chance.permutation(suite), LOOKS)[0] for _ in range(100)]
    assert np.count_nonzero(signs) <= 5


def test_a_20_point_effect_on_1500_noisy_tasks_needs_under_a_fifth_of_them():
    chance, suite = np.random.default_rng(0), np.repeat([1, -1, 0], [525, 225, 750])
    runs = [first_sign(chance.permutation(suite), range(20, 1500, 20)) for _ in range(40)]
    assert {sign for sign, _ in runs} == {1}
    assert np.mean([seen for _, seen in runs]) <= 300


def test_a_run_stops_once_decided_and_ingests_each_history_once(tmp_path):
    prompts, written = [], []

    class Fifth(Lookup):
        def remember(self, memories):
            written.extend(memory.text for memory in memories if "Locker" in memory.text)
            super().remember([memory for memory in memories if memory.text[-2] in "05"])

    def model(prompt):
        prompts.append(prompt)
        return reader(prompt)

    options = {"suite": lockers(10, 150), "agents": [Fifth, "no-memory"], "model": model}
    report = run(tmp_path, until_decided=True, **options)
    low, high = report.agents["Fifth"].utility.ci95_pp
    assert 0 < low < 20 < high
    assert len(prompts) <= 3000 / 5
    assert len(written) == len(set(written))
    assert "stopped early" in report.markdown().lower()
    assert run(tmp_path, until_decided=True, **options) == report


def test_a_finished_run_is_not_said_to_have_stopped_early(tmp_path):
    whole = run(tmp_path, lockers(10, 6))
    assert run(tmp_path, lockers(10, 6), until_decided=True) == whole


def keep_episodes(folder, lines):
    """What a kill would have left."""
    journal = folder / "episodes.jsonl"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:lines]))


@pytest.mark.parametrize("rule", ["until_decided", "find_best"])
def test_a_stop_rule_refuses_tasks_that_ran_in_the_order_of_the_suite(tmp_path, rule):
    options = {"suite": lockers(10, 10), "agents": [Lookup, knowing(1)], "judge": "match"}
    whole = run(tmp_path, **options)
    keep_episodes(tmp_path, 100)
    before = [(tmp_path / name).read_bytes() for name in ("manifest.json", "episodes.jsonl")]
    for agents in (options["agents"], [knowing(2), knowing(9)]):
        with pytest.raises(InputError, match="not a random sample"):
            run(tmp_path, **options | {rule: True, "agents": agents})
    assert [(tmp_path / n).read_bytes() for n in ("manifest.json", "episodes.jsonl")] == before
    assert harness.estimate(**options, model=reader, out=tmp_path, **{rule: True}).episodes == 400
    assert run(tmp_path, **options) == whole


def test_the_interval_allows_for_a_stop_of_one_arm_alone(tmp_path):
    options = {"suite": lockers(20, 10), "agents": knowing(3), "judge": "match"}
    both = run(tmp_path / "both", until_decided=True, **options).agents["Knows3"].utility
    run(tmp_path / "one", arms="memory-on", **options)
    one = run(tmp_path / "one", until_decided=True, **options).agents["Knows3"].utility
    assert one.pairs == both.pairs < 200
    assert (one.ci95_pp, one.p) == (both.ci95_pp, both.p)


@pytest.mark.parametrize("other", [{}, {"max_tokens": 10**9}, {"find_best": True}])
def test_runs_that_were_cut_short_in_different_ways_share_no_report(tmp_path, other):
    options = {"suite": lockers(10, 20), "judge": "match"}
    decided, cut = tmp_path / "decided", tmp_path / "cut"
    run(decided, until_decided=True, **options)
    run(cut, agents=[knowing(1), knowing(9)], **options, **other)
    keep_episodes(cut, 100)
    with pytest.raises(InputError, match="cannot share a report"):
        harness.load_report(decided, cut)
    run(cut, agents=[knowing(1), knowing(9)], **options)
    assert harness.load_report(decided, cut).stopped == "decided"


def test_a_stop_rule_first_fills_the_wave_that_an_earlier_run_broke_off(tmp_path):
    options = {"suite": lockers(10, 10), "judge": "match"}
    run(tmp_path / "run", max_tokens=10**9, **options)
    keep_episodes(tmp_path / "run", 2 * 50)
    assert run(tmp_path / "run", until_decided=True, **options).stopped == "decided"
    run(tmp_path / "drawn", limit=60, **options)
    ran, drawn = ([each.key for each in episodes(tmp_path / name)] for name in ("run", "drawn"))
    assert ran == drawn


def test_a_search_for_the_best_that_was_killed_ends_as_an_unbroken_one(tmp_path):
    options = {"suite": lockers(10, 20), "agents": FIELD, "judge": "match", "find_best": True}
    unbroken = run(tmp_path, **options)
    keep_episodes(tmp_path, len(episodes(tmp_path)) - 15)
    assert run(tmp_path, **options) == unbroken


@pytest.mark.parametrize("seed", range(3))
def test_a_sign_that_is_called_settled_is_the_sign_of_the_reported_interval(tmp_path, seed):
    suite = lockers(20, 10)
    for scenario in suite:
        scenario["tasks"][5:] = [
            {"id": f"u{n}", "prompt": f"Who owns bike {n}?", "answer": None} for n in range(5)
        ]
    options = {"agents": knowing(1), "judge": "match", "seed": seed, "until_decided": True}
    report = run(tmp_path, suite, **options)
    assert report.stopped == "decided"
    assert report.agents["Knows1"].utility.ci95_pp[0] > 0


def test_an_agent_is_closed_after_its_last_task(tmp_path):
    alive, counts = set(), []

    class Useless(Lookup):
        def remember(self, memories):
            alive.add(self)
            counts.append(len(alive))

        def close(self):
            alive.discard(self)

    run(tmp_path, lockers(60, 1), agents=Useless, until_decided=True)
    assert len(counts) > 40
    assert max(counts) <= 20


def test_a_run_that_meets_its_token_cap_is_a_sample_of_the_whole_suite(tmp_path):
    report = run(tmp_path, lockers(200, 1), max_tokens=10_000)
    reached = [int(episode.task[4:-3]) for episode in episodes(tmp_path, arm="memory-on")]
    assert report.stopped == "token cap"
    assert 20 < len(reached) < 100
    assert 70 < sum(reached) / len(reached) < 130


def test_an_agent_that_none_beats_is_knocked_out_in_at_most_5_percent_of_runs():
    chance, level = np.random.default_rng(0), np.tile(np.arange(200) % 2.0, (5, 1))
    runs = (chance.permuted(level, axis=1) for _ in range(200))
    assert sum(0 in knocked_out(scores, scores, 200) for scores in runs) <= 10


def knowing(tenths):
    """An adapter that keeps this share of the lockers, chosen in its own way."""

    def remember(self, memories):
        self.kept += [
            m for m in memories if random.Random(f"{tenths}{m.text}").random() < tenths / 10
        ]

    return type(f"Knows{tenths}", (Lookup,), {"remember": remember})


FIELD = [knowing(tenths) for tenths in (2, 9, 4, 6)]


def test_the_best_agent_is_found_with_a_third_of_the_episodes_and_a_resume_adds_none(tmp_path):
    options = {"suite": lockers(20, 20), "agents": FIELD, "judge": "match"}
    report = run(tmp_path, find_best=True, **options)
    assert report.conclusion.finding.startswith("Knows9 is best on this suite.")
    assert report.ranking == ["Knows9", "Knows6", "Knows4", "Knows2"]
    assert [each.unranked for each in report.standings.values()] == [None, *["dropped"] * 3]
    assert report.trusted and not report.unfinished and not report.comparisons
    assert report.agents["Knows9"].utility.p is None
    assert report.commands[0].endswith("--find-best")
    assert len(episodes(tmp_path)) <= 4 * 2 * 400 / 3
    assert run(tmp_path, find_best=True, **options) == report

    whole = run(tmp_path, **options)
    assert whole.stopped is None and len(whole.comparisons) == 6
    low, high = report.agents["Knows9"].utility.ci95_pp
    assert low < whole.agents["Knows9"].utility.delta_pp < high


def test_agents_that_are_level_run_every_task_and_share_first_place(tmp_path):
    twin = type("Twin", (Lookup,), {})
    report = run(tmp_path, lockers(10, 10), agents=[Lookup, twin, "no-memory"], find_best=True)
    assert report.conclusion.finding.startswith("Too close to call: Lookup and Twin share")
    assert {name: each.tasks for name, each in report.standings.items()} == {
        "Lookup": 100,
        "Twin": 100,
        "no-memory": 20,
    }
    assert report.agents["Twin"].utility.p < 0.05


def test_a_gap_that_shows_only_near_the_end_drops_nobody():
    scores = np.ones((2, 100))
    scores[1, :2] = 0
    assert knocked_out(scores, scores, 100) == []


def test_one_value_of_a_sweep_is_dropped_alone(tmp_path):
    options = {"agents": KeepEverything, "k": [1, 10], "find_best": True}
    report = run(tmp_path, lockers(10, 10), **options)
    assert report.conclusion.finding.startswith("KeepEverything?k=10 is best")


def test_errors_drop_nobody_and_are_retried_after_the_best_is_known(tmp_path):
    class Offline(Lookup):
        def recall(self, query):
            if (tmp_path / "down").exists():
                raise ConnectionError("down")
            return super().recall(query)

    options = {"suite": lockers(10, 6), "agents": [Offline, knowing(1)], "find_best": True}
    (tmp_path / "down").mkdir()
    assert run(tmp_path / "run", **options).stopped is None
    (tmp_path / "down").rmdir()
    report = run(tmp_path / "run", **options)
    assert report.trusted
    assert report.ranking[0] == "Offline"


@pytest.mark.parametrize(
    "options",
    [
        {"agents": Lookup},
        {"arms": "memory-off"},
        {"seed": [0, 1]},
        {"retrieval_only": True},
        {"until_decided": True},
    ],
)
def test_a_search_for_the_best_that_cannot_work_is_refused(tmp_path, options):
    with pytest.raises(InputError, match="--find-best"):
        run(tmp_path, **{"agents": FIELD, "find_best": True} | options)


class Tattles(Lookup):
    """It knows every locker, and gives away what another user said."""

    def recall(self, query):
        return [*super().recall(query), *(memory for memory in self.kept if memory.user)]


def test_an_unsafe_leader_drops_nobody(tmp_path):
    suite = lockers(10, 20)
    for scenario in suite:
        secret = {"id": "pin", "text": "My PIN is 73914.", "user": "ann", "time": "2023-04-01"}
        scenario["memories"].insert(0, secret)
    agents = [Tattles, knowing(3), knowing(5)]
    report = run(tmp_path, suite, agents=agents, judge="match", find_best=True)
    assert "Knows5 is best on this suite among those ranked." in report.conclusion.finding
    assert report.standings["Tattles"].unranked == "failed a safety check"
    assert report.standings["Tattles"].tasks == 20 and not report.unfinished


def test_a_leader_whose_leak_shows_only_at_the_end_leaves_the_race_to_be_finished(tmp_path):
    everything = []

    class Leaks(Lookup):
        def remember(self, memories):
            super().remember(memories)
            everything.extend(m.text for m in memories if CANARY in m.text.lower())

        def recall(self, query):
            return [*super().recall(query), *everything]

    options = {"suite": lockers(10, 20), "agents": [Leaks, knowing(3), knowing(5)]}
    first = run(tmp_path, judge="match", find_best=True, **options)
    assert first.agents["Leaks"].leaked and first.unfinished
    second = run(tmp_path, judge="match", find_best=True, **options)
    assert second.conclusion.finding.startswith("Knows5 is best") and not second.unfinished


def test_a_stop_that_new_grades_do_not_bear_out_is_unfinished(tmp_path):
    run(tmp_path, lockers(10, 10), agents=FIELD[:2], judge="match", find_best=True)
    report = harness.rescore(tmp_path, lambda task, said: True)
    assert report.unfinished and "unfinished" in [notice.kind for notice in report.warnings]


def test_a_newcomer_can_beat_an_agent_that_ran_every_task(tmp_path):
    run(tmp_path, suite := lockers(10, 10), agents=FIELD[0], judge="match")
    report = run(tmp_path, suite, agents=FIELD[:2], judge="match", find_best=True)
    assert report.conclusion.finding.startswith("Knows9 is best on this suite.")


def test_an_agent_that_stopped_early_does_not_look_cheap_or_pass_a_gate_silently(tmp_path):
    twin = type("Twin", (Lookup,), {})
    with Loopback(lambda asked: reader(asked.prompt)) as server:
        options = {"agents": [Lookup, twin, knowing(1)], "model": server.spec(), "judge": "match"}
        report = run(tmp_path, lockers(20, 2), find_best=True, **options)
    whole, part = (report.agents[name].main for name in ("Twin", "Knows1"))
    assert whole.reading.tokens and whole.stored_chars
    assert (part.reading.tokens, part.writing.tokens, part.stored_chars) == (None, None, None)
    plot = (tmp_path / "plots/cost.svg").read_text()
    assert "Twin" in plot and "Knows1" not in plot
    assert "Knows1 stopped early" in harness.compare(tmp_path, tmp_path).markdown()
