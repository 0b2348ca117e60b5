import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import ON, episode, write_run

import harness
from harness.core.episode import Markers, Retrieval
from harness.reports.summary import load_report

FACTS = ("evidence_kept", "evidence_recalled", "evidence_shown", "stale_shown")


def failure(task, *facts, stale_used=None, **fields):
    retrieval = Retrieval(**dict(zip(FACTS, facts, strict=False)), **fields)
    return episode(task, ON, False, retrieval=retrieval, stale_used=stale_used)


@pytest.mark.parametrize(
    ("episodes", "place", "hint"),
    [
        ([failure("a", False, False, False)], "lost_when_written", ""),
        ([failure("a", True, False, False)], "not_recalled", ""),
        ([failure("a", None, False, False)], "lost_or_not_recalled", "dump()"),
        ([failure("a", True, True, False)], "cut_by_budget", ""),
        ([failure("a", True, True, True, True, stale_used=True)], "beaten_by_stale", ""),
        ([failure("a", True, True, True, True, stale_used=False)], "unused", "oracle"),
        ([failure("a", True, True, True, False, stale_used=True)], "unused", "oracle"),
        ([failure("a", True, True, True), episode("a", "oracle", True)], "unused", ""),
        ([failure("a", True, False), episode("a", "oracle", False)], "failed_with_oracle", ""),
        ([failure("a", True, False), episode("a", "oracle", None)], "not_recalled", ""),
        ([episode("a", ON, False, unanswerable=True)], "did_not_abstain", ""),
        ([failure("a", True, True, True, gold_missing=True)], "gold_missing", "golds"),
        (
            [failure("a").model_copy(update={"status": "crashed"}), episode("b", ON, True)],
            "crashed",
            "",
        ),
        ([failure("a", unmeasured="no source ids")], "unknown", "Source ids"),
    ],
)
def test_places(tmp_path, episodes, place, hint):
    funnel = load_report(write_run(tmp_path / "run", episodes)).agents["flat"].funnel
    assert (funnel.places[place], funnel.tasks[place]) == (1, ["a"])
    assert hint in funnel.hints[0] if hint else not funnel.hints


@given(st.lists(st.tuples(*[st.none() | st.booleans()] * 5), min_size=1, max_size=20))
def test_each_failure_is_in_exactly_one_place(tmp_path_factory, facts):
    episodes = [failure(f"t{n}", *each[:4], stale_used=each[4]) for n, each in enumerate(facts)]
    episodes += [episode("passed", ON, True), episode("error", ON, None)]
    run = write_run(tmp_path_factory.mktemp("funnel") / "run", episodes)
    funnel = load_report(run).agents["flat"].funnel
    placed = [task for tasks in funnel.tasks.values() for task in tasks]
    assert sorted(placed) == sorted(f"t{n}" for n in range(len(facts)))


def test_the_verdict_names_the_largest_loss(tmp_path):
    episodes = [
        failure("a", True, True, False),
        failure("b", True, True, False),
        failure("c", False),
    ]
    verdict = load_report(write_run(tmp_path / "run", episodes)).verdicts["flat"]
    assert verdict.endswith("Largest loss: cut by the budget (2 of 3 failures).")


def test_what_an_agent_does_not_show_is_not_counted_as_stored(tmp_path):
    hidden = failure("a").model_copy(update={"markers": Markers(planted=7, maybe_stored=7)})
    text = load_report(write_run(tmp_path / "run", [hidden])).markdown()
    assert "| flat | memory-on | 7 | unknown | 0 |" in text


PLANTED = (
    "lost_when_written",
    "not_recalled",
    "cut_by_budget",
    "beaten_by_stale",
    "unused",
    "failed_with_oracle",
)


def fault_of(text):
    """Each locker's number says which fault it meets."""
    return PLANTED[int(re.findall(r"L(\d+)", text)[-1]) % len(PLANTED)]


class Faulty:
    def __init__(self, env):
        self.kept = []

    def remember(self, memories):
        lost = "lost_when_written"
        self.kept += [m for m in memories if "now" not in m.text or fault_of(m.text) != lost]

    def dump(self):
        return self.kept

    def recall(self, query):
        if not re.search(r"L\d+", query.text):  # the canary
            return self.kept
        wanted = {
            "not_recalled": ["Chatter"],
            "cut_by_budget": ["Rambling", "now"],
            "beaten_by_stale": ["once", "now"],
        }.get(fault_of(query.text), ["Chatter", "now"])
        return [memory for word in wanted for memory in self.kept if word in memory.text]


def faulty_reader(prompt):
    code, fault = re.search(r"opens with (\w+)", prompt), fault_of(prompt)
    distracted = fault == "unused" and "Chatter" in prompt
    return "unknown" if not code or distracted or fault == "failed_with_oracle" else code[1]


def test_faults_planted_in_an_agent_and_a_reader_are_found(tmp_path):
    def scenario(n):
        texts = [f"L{n} once opens with old{n}.", f"L{n} now opens with new{n}.", "Chatter."]
        texts.append("Rambling on. " * 200)
        task = {"prompt": f"What opens L{n}?", "answer": f"new{n}", "stale": [f"old{n}"]}
        return {
            "id": f"s{n}",
            "memories": [{"id": f"m{i}", "text": text} for i, text in enumerate(texts)],
            "tasks": [task | {"id": "q", "evidence": ["m1"]}],
        }

    report = harness.run(
        [scenario(n) for n in range(204)],
        agents=[Faulty],
        arms=[ON, "oracle"],
        model=faulty_reader,
        budget=100,
        out=tmp_path / "run",
    )
    (agent,) = report.agents.values()
    found = {task: place for place, tasks in agent.funnel.tasks.items() for task in tasks}
    assert found == {f"s{n}/q": fault_of(f"L{n}") for n in range(204)}
