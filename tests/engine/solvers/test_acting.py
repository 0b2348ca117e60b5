"""An agent that answers by itself is held to the same rules as one that the reader answers for."""

import pytest
from acting_rig import episodes as arms_of
from acting_rig import write_task
from scripted import Lookup, episodes, lockers, reader, run, save

SHARED = """
notes = []


class Shared:
    def __init__(self, env):
        pass

    def remember(self, memories):
        notes.extend(memory.text for memory in memories)

    def act(self, query, trial):
        return " ".join(notes)
"""


def without_markers(suite):
    for scenario in suite:
        for task in scenario["tasks"]:
            del task["markers"]
    return suite


def test_the_budget_is_the_episodes_however_often_it_injects(tmp_path):
    class Insists(Lookup):
        def act(self, query, trial):
            return "".join(trial.inject(query, ["Locker L0x0 opens."]) for _ in range(8))

    run(tmp_path, lockers(1, 1), agents=Insists, budget=12, arms="memory-on")
    [episode] = episodes(tmp_path)
    assert 0 < episode.retrieval.injected_tokens <= 12
    assert episode.answer.count("opens") <= 2


@pytest.mark.parametrize(
    "agent", ["shared.py", 'cmd:cat "$HARNESS_MEMORY_DIR"/*/* >> {at}; cat {at}']
)
def test_a_store_that_all_instances_share_is_caught_and_exits_1(tmp_path, cli, agent):
    (tmp_path / "shared.py").write_text(SHARED)
    suite = save(tmp_path / "tasks.jsonl", without_markers(lockers(1, 2)))
    done = cli("run", suite, "--agent", agent.format(at=tmp_path / "notes"))
    assert done.returncode == 1, done.stderr
    assert "shares state" in done.stdout


def test_reasoning_and_keys_reach_no_trajectory(tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_API_KEY", "tok-7f3a9c1e5b")

    class Thinks(Lookup):
        def act(self, query, trial):
            found = reader(f"{trial.inject('', self.recall(query))}Question:{query.text}")
            trial.said(f"<think>{found}</think>Looking, with tok-7f3a9c1e5b.")
            trial.tool("get", "tok-7f3a9c1e5b")
            return f"<think>{found}</think>No idea, even with tok-7f3a9c1e5b."

    run(tmp_path, lockers(1, 1), agents=Thinks, arms="memory-on")
    [episode] = episodes(tmp_path)
    assert (episode.grade.passed, episode.markers.used) == (False, 0)
    assert "tok-7f3a" not in (tmp_path / "episodes.jsonl").read_text()


def test_a_prompt_that_is_an_argument_is_not_also_on_standard_input(tmp_path):
    arms = arms_of(write_task(tmp_path / "task"), "cmd:echo {prompt}; cat", tmp_path / "out")
    assert arms["memory-on"].answer == "Which port does staging use?"


def test_the_size_of_the_memory_file_is_reported_and_a_limit_keeps_the_newest(tmp_path):
    options = {"suite": lockers(1, 20), "agents": "cmd:cat AGENTS.md", "memory_at": "AGENTS.md"}
    report = run(tmp_path / "whole", limit=1, **options)
    [whole] = episodes(tmp_path / "whole", arm="memory-on")
    assert whole.memory_file_bytes == len(whole.answer) + 1
    assert f"{whole.memory_file_bytes:,} bytes" in report.markdown()
    run(tmp_path / "limited", limit=1, memory_limit=200, **options)
    [limited] = episodes(tmp_path / "limited", arm="memory-on")
    assert 150 < limited.memory_file_bytes <= 200
    assert whole.answer.endswith(limited.answer)
    assert limited.memories_left_out == 20 - limited.answer.count("Locker")
