import pytest
from scripted import KeepEverything, code, episodes, lockers, run

from harness.core import arms as arms_module
from harness.core.arms import BUILT_IN, Route, arm
from harness.core.errors import InputError


@pytest.fixture
def new_arm():
    def five_newest(case):
        return case.history[-5:]

    yield lambda route: arm(route)(five_newest)
    del BUILT_IN["five-newest"], arms_module._ROUTES["five-newest"]


def test_a_new_arm_that_never_asks_the_agent_lets_it_be_mended(tmp_path, new_arm):
    def adapter(broken):
        class Mine(KeepEverything):
            def recall(self, query):
                return 1 / 0 if broken else super().recall(query)

        return Mine

    new_arm(Route.SHOWN)
    options = {"suite": lockers(1, 1), "arms": ["memory-on", "five-newest"]}
    assert [run(tmp_path, agents=adapter(b), **options).errors for b in (True, False)] == [1, 0]


def test_a_new_arm_that_writes_anew_shows_its_cost_and_keeps_its_sample(tmp_path, new_arm, capsys):
    new_arm(Route.CHANGED_HISTORY)
    run(tmp_path, arms="five-newest", sample=2)
    assert "The five-newest arm adds" in capsys.readouterr().err
    with pytest.raises(InputError, match="sample"):
        run(tmp_path, arms="five-newest", sample=3)


def moved_lockers():
    suite = lockers(3, 4)
    for scenario in suite:
        old = scenario["memories"][1]["text"].replace("key", "old")
        scenario["memories"].append({"id": "old", "text": old, "time": "2022-01-01"})
        scenario["tasks"][1]["stale"] = [old.split()[-1].rstrip(".")]
    return suite


def test_each_arm_shows_what_it_should(tmp_path):
    run(tmp_path, moved_lockers(), agents=KeepEverything, arms=list(BUILT_IN))
    arms = {e.arm: e for e in episodes(tmp_path, task="site0/q1")}

    def shown(name):
        return [id_ for hit in arms[name].hits for id_ in hit.sources]

    everything = ["old", "gold-0", "gold-1", "gold-2", "gold-3"]
    assert shown("memory-on") == shown("full-context") == everything
    assert shown("evidence-removed") == [id_ for id_ in everything if id_ != "gold-1"]
    assert (shown("oracle"), shown("stale"), shown("memory-off")) == (["gold-1"], ["old"], [])
    assert [name for name, episode in arms.items() if episode.grade.passed] == ["oracle"]
    placebo, real = arms["placebo"], arms["memory-on"]
    assert "L0x" not in placebo.prompt.rpartition("Question")[0]
    assert placebo.retrieval.injected_tokens == real.retrieval.injected_tokens


def test_a_task_that_an_arm_cannot_apply_to_is_skipped(tmp_path):
    suite = lockers(1, 2)
    del suite[0]["tasks"][0]["evidence"]
    report = run(tmp_path, suite, arms=["oracle", "placebo", "stale"])
    ran = [e.key[1:3] for e in episodes(tmp_path) if e.status != "skipped"]
    assert (ran, report.errors) == ([("oracle", "site0/q1")], 0)


def test_the_placebo_comes_from_a_history_that_lacks_the_answer(tmp_path):
    suite = lockers(3, 1)
    suite[1]["memories"].insert(0, {"id": "rumour", "text": f"They say it is {code(0, 0)}."})
    run(tmp_path, suite, arms="placebo")
    assert "L2x0" in episodes(tmp_path, task="site0/q0")[0].prompt


def test_evidence_is_removed_at_write_time_for_a_sample_whose_cost_is_printed(tmp_path, capsys):
    class Digest(KeepEverything):
        def recall(self, query):
            return [" ".join(memory.text for memory in self.kept)]

    run(tmp_path, agents=Digest, arms="evidence-removed", sample=5)
    ran = episodes(tmp_path, status="answered")
    assert len(ran) == 5
    assert all(e.spec.gold.answer not in e.prompt and "opens with" in e.prompt for e in ran)
    assert "5 ingests" in capsys.readouterr().err


def test_full_context_keeps_the_newest_part_and_reports_the_share(tmp_path):
    suite = lockers(1, 1)
    suite[0]["memories"] += [
        {"id": f"m{n}", "text": f"page {n} " + "text " * 2000, "time": "2024-01-01"}
        for n in range(80)
    ]
    run(tmp_path, suite, arms="full-context")
    [episode] = episodes(tmp_path)
    assert "page 79 " in episode.prompt
    assert not episode.grade.passed
    assert 0.45 < episode.retrieval.metrics["history_fitted"] < 0.5
