"""Faults planted in a scripted agent and reader, which the funnel and `explain` must find."""

import json
import random
import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import Loopback
from scripted import KeepEverything, episodes, lockers, reader, run

import harness
from harness.core.errors import InputError, RunStopped
from harness.tools.explain import RemovalSearch

K = 10


def planted(kind, number, chance):
    """A scenario of K memories in random order, and the ids whose removal flips its outcome."""
    locker, right = f"L{number}x0", f"key{number}"
    memories = {
        "one fact": {"a": right},
        "two copies": {"a": right, "b": right},
        "one lie": {"a": right, "lie": "LOUD"},
        "two lies": {"a": right, "lie": "LOUD", "lie2": "LOUD"},
    }[kind]
    texts = {id_: f"Note {id_}: {locker} opens with {value}." for id_, value in memories.items()}
    texts |= {f"n{n}": f"Filler number {n}." for n in range(K - len(texts))}
    order = chance.sample(sorted(texts), K)
    task = {"id": "q", "prompt": f"What opens {locker}?", "answer": right}
    scenario = {"id": f"s{number}", "memories": [{"id": i, "text": texts[i]} for i in order]}
    culprits = {id_ for id_ in memories if "lie" in id_} or set(memories)
    return scenario | {"tasks": [task | ({"evidence": ["a"]} if number % 8 < 4 else {})]}, culprits


def gullible(prompt):
    return "LOUD" if "LOUD" in prompt else reader(prompt)


def test_explain_names_the_planted_culprits_within_2k_calls_on_average(tmp_path):
    chance, kinds = random.Random(0), ["one fact", "two copies", "one lie", "two lies"]
    cases = [planted(kinds[number % 4], number, chance) for number in range(80)]
    run(tmp_path, [scenario for scenario, _ in cases], agents=KeepEverything, model=gullible)
    found = [harness.explain(tmp_path, f"{case['id']}/q", model=gullible) for case, _ in cases]
    assert [set(each.culprits) for each in found] == [culprits for _, culprits in cases]
    calls = sum(each.reader_calls for each in found) / len(found)
    assert calls <= 2 * K

    ledger = harness.explain(tmp_path, model=gullible, limit=80)
    assert {id_ for entry in ledger.hurt for id_ in entry.ids} == {"lie", "lie2"}
    assert {id_ for entry in ledger.helped for id_ in entry.ids} == {"a", "b"}
    assert "Filler" in ledger.markdown().partition("without ever mattering")[2]


@given(st.lists(st.frozensets(st.integers(0, 6), min_size=1, max_size=3), min_size=1, max_size=3))
def test_the_removal_flips_and_no_item_of_it_can_be_spared(sufficient):
    everything = frozenset(range(7))

    def flips(kept):
        return not any(support <= kept for support in sufficient)

    removal = set(RemovalSearch(7, flips).smallest_removal())
    assert flips(everything - removal)
    assert not any(flips(everything - (removal - {item})) for item in removal)
    if len(removal) > 1:
        assert not any(flips(everything - set(one)) for one in combinations(everything, 1))


PLACES = {
    "dropped": "lost_when_written",
    "garbled": "lost_when_written",
    "hidden": "not_recalled",
    "buried": "cut_by_budget",
    "outvoted": "beaten_by_stale",
    "ignored": "unused",
    "impossible": "failed_with_oracle",
}


class Faulty(KeepEverything):
    def remember(self, memories):
        for memory in memories:
            if "garbled" in memory.text:
                self.kept.append(harness.Memory(text="A locker.", sources=(memory.id,)))
            elif "dropped" not in memory.text:
                self.kept.append(memory)

    def recall(self, query):
        found = [memory for memory in self.kept if "hidden" not in memory.text]
        return ["padding " * 500] * ("buried" in query.text) + found

    def dump(self):
        return self.kept


def fickle(prompt):
    distracted = "ignored" in prompt and prompt.count("\n- ") > 1
    return "no idea" if distracted or "impossible" in prompt else reader(prompt)


def test_the_funnel_puts_each_of_210_failures_in_its_place(tmp_path):
    suite = lockers(210, 1)
    for number, scenario in enumerate(suite):
        fault, [fact], [task] = list(PLACES)[number % 7], scenario["memories"], scenario["tasks"]
        other = re.sub(r"key\w+", "old7", fact["text"]) if fault == "outvoted" else "Nice day."
        scenario["memories"].append({"id": "other", "text": other, "time": "2020-01-01"})
        fact["text"] += f" ({fault})"
        task |= {"prompt": f"{task['prompt']} ({fault})", "stale": ["old7"], "class": fault}
    arms = ["memory-on", "memory-off", "oracle"]
    report = run(tmp_path, suite, agents=Faulty, model=fickle, arms=arms, budget=100)
    funnel = report.to_dict()["agents"]["Faulty"]["funnel"]["tasks"]
    placed = {task: place for place, tasks in funnel.items() for task in tasks}
    assert placed == {e.task: PLACES[e.category] for e in episodes(tmp_path, arm="memory-on")}


def test_a_reader_that_fails_stops_explain_with_a_message(tmp_path):
    def model(prompt):
        return reader(prompt) if "opens with" in prompt else None

    run(tmp_path, model=model, arms="memory-on")
    for task in ("site0/q0", None):
        with pytest.raises(RunStopped, match="cannot explain site"):
            harness.explain(tmp_path, task, model=model)


def test_explain_calls_the_servers_that_the_run_named_and_no_other_judge(tmp_path):
    def verdict(asked):
        return json.dumps({"reason": "-", "1": "no" if "unknown" in asked.prompt[-300:] else "yes"})

    with Loopback(lambda asked: reader(asked.prompt)) as model, Loopback(verdict) as judge:
        run(tmp_path, lockers(1, 1), model=model.spec(), judge=judge.spec(), arms="memory-on")
        assert harness.explain(tmp_path, "site0/q0").culprits == ["gold-0"]
        assert (len(model.requests), len(judge.requests)) == (2, 2)
        with pytest.raises(InputError, match="the judge is not the one"):
            harness.explain(tmp_path, "site0/q0", judge="match")


def test_an_explanation_names_the_memory_and_its_cost(tmp_path):
    run(tmp_path, lockers(1, 1), model=reader, arms="memory-on")
    text = harness.explain(tmp_path, "site0/q0", model=reader).markdown()
    assert re.search(r"It passed.*it fails.*\n- gold-0: .*\nReader calls: 1\.$", text, re.DOTALL)
    ledger = harness.explain(tmp_path, model=reader).markdown()
    assert re.search(
        r"## Helped most \(1\)\n.*\| site0 \| gold-0: .* \| 1 \| 0 \| 1 \|", ledger, re.S
    )


def test_the_ledger_counts_a_memory_over_its_tasks_in_a_sweep_of_seeds(tmp_path):
    run(tmp_path, lockers(1, 3), agents=KeepEverything, seed=[0, 1])
    helped = harness.explain(tmp_path, agent="KeepEverything?seed=1", model=reader).helped
    assert [(entry.scenario, entry.injected) for entry in helped] == [("site0", 3)] * 3


def test_one_keyless_judge_does_not_pass_for_another(tmp_path):
    run(tmp_path, lockers(1, 1), judge="match")
    with pytest.raises(InputError, match="the judge is not the one"):
        harness.explain(tmp_path, "site0/q0", model=reader, judge="stance")
