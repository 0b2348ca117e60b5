"""Nothing leaves the pairs because of what memory did, and no service's fault is a fail."""

import time
import urllib.error

import pytest
from acting_rig import episodes as arms_of
from acting_rig import write_task
from scripted import Lookup, episodes, lockers, run

HAS_MEMORY = '[ -n "$(ls "$HARNESS_MEMORY_DIR"/project)" ]'


def test_a_command_that_crashes_only_with_memory_loses_the_task_for_good(tmp_path):
    mended = tmp_path / "mended"
    line = f"cmd:if {HAS_MEMORY} && [ ! -e {mended} ]; then kill -9 $$; fi; echo PORT-8443"
    task = write_task(tmp_path / "task")
    for _ in range(2):
        report = run(tmp_path / "out", task, agents=line)
        [agent] = report.agents.values()
        assert (agent.utility.pairs, agent.utility.delta_pp, report.errors) == (1, -100, 0)
        mended.touch()


@pytest.mark.parametrize(
    ("condition", "statuses"),
    [
        (HAS_MEMORY, ["crashed", "answered"]),
        (f"! {HAS_MEMORY}", ["answered", "crashed"]),
        ("true", ["error", "error"]),
    ],
)
def test_work_that_hangs_the_verifier_is_a_fail_unless_all_work_does(tmp_path, condition, statuses):
    task = write_task(tmp_path / "task", {"verify.sh": "sh work.sh"}, timeout_sec=1)
    line = f"cmd:if {condition}; then echo 'sleep 60'; fi > work.sh"
    arms = arms_of(task, line, tmp_path / "out")
    found = [arms["memory-on"], arms["memory-off"]]
    assert [episode.status for episode in found] == statuses
    for episode in found:
        passed = {"crashed": False, "answered": True, "error": None}[episode.status]
        assert (episode.grade and episode.grade.passed) == passed


def test_a_failure_that_passes_costs_nothing(tmp_path):
    failures = [RuntimeError("once")]

    class Flaky(Lookup):
        def recall(self, query):
            if "L0x1" in query.text and failures:
                raise failures.pop()
            return super().recall(query)

    utility = run(tmp_path, agents=Flaky).agents["Flaky"].utility
    assert (utility.pairs, utility.delta_pp, failures) == (12, 100, [])


class Refused(Exception):
    status_code = 503


@pytest.mark.parametrize("fault", [ConnectionError(), urllib.error.URLError("down"), Refused()])
def test_a_fault_of_the_service_behind_an_adapter_is_no_fail(tmp_path, fault):
    class Remote(Lookup):
        def recall(self, query):
            if "L0x1" in query.text:
                raise RuntimeError("the search failed") from fault
            return super().recall(query)

    report = run(tmp_path, agents=Remote)
    assert (report.errors, report.agents["Remote"].utility.delta_pp) == (1, 100)


def test_an_adapter_that_fails_whatever_it_is_told_is_in_error(tmp_path):
    class NeedsSpeakers(Lookup):
        def remember(self, memories):
            self.kept += [memory for memory in memories if memory.speaker.lower()]

    assert run(tmp_path, agents=NeedsSpeakers).errors == 12


@pytest.mark.parametrize("retrieval_only", [False, True])
def test_a_history_that_the_adapter_chokes_on_is_lost_not_left_out(tmp_path, retrieval_only):
    tries = []

    class Chokes(Lookup):
        def remember(self, memories):
            if any("L1x3" in memory.text for memory in memories):
                tries.append(1)
                raise KeyError("L1x3")
            super().remember(memories)

    on = run(tmp_path, agents=Chokes, retrieval_only=retrieval_only).agents["Chokes"]
    assert on.arms["memory-on"].metrics["recall_flat"] == pytest.approx(8 / 12)
    assert (len(episodes(tmp_path, status="crashed")), len(tries)) == (4, 3)


def test_a_remember_that_is_a_generator_is_an_error_that_says_so(tmp_path):
    class Yields(Lookup):
        def remember(self, memories):
            self.kept += memories
            yield

    assert run(tmp_path, lockers(1, 2), agents=Yields).errors == 2
    assert all("generator" in e.reason for e in episodes(tmp_path, arm="memory-on"))


def test_a_crash_stays_a_fail_when_the_judge_fails_on_it(tmp_path):
    class Chokes(Lookup):
        def recall(self, query):
            return 1 / 0 if "L0x1" in query.text else super().recall(query)

    run(tmp_path, lockers(1, 2), agents=Chokes, judge=lambda task, answer: answer[0] == "k")
    [crashed] = episodes(tmp_path, status="crashed")
    assert crashed.grade.passed is False


def test_a_dump_that_hangs_does_not_cost_an_acting_agent_its_memory(tmp_path):
    class Actor(Lookup):
        def dump(self):
            time.sleep(1)
            return self.kept

        def act(self, query, trial):
            return " ".join(memory.text for memory in self.kept) or "unknown"

    report = run(tmp_path, lockers(1, 1), agents=Actor, timeout=0.3)
    assert report.agents["Actor"].utility.delta_pp == 100


def test_an_acting_agent_is_built_before_its_task_in_either_arm(tmp_path):
    class Warms:
        def __init__(self, env):
            env.model("Are you there?")

        def remember(self, memories):
            pass

        def act(self, query, trial):
            return "unknown"

    run(tmp_path, lockers(1, 1), agents=Warms)
    assert [episode.answer_usage.calls for episode in episodes(tmp_path)] == [0, 0]


def test_an_acting_agent_that_never_starts_loses_no_task_without_memory(tmp_path):
    class Stuck(Lookup):
        def __init__(self, env):
            time.sleep(1)

        def act(self, query, trial):
            return "PORT-8443"

    task = write_task(tmp_path / "task", timeout_sec=30)
    arms = arms_of(task, Stuck, tmp_path / "out", timeout=0.2)
    assert [episode.status for episode in arms.values()] == ["error", "error"]
