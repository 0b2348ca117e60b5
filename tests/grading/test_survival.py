"""Evidence recall needs the fact, not a citation of it."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import KeepEverything, Lookup, episodes, lockers, run

import harness
from harness import Memory
from harness.core.episode import Hit, Recall
from harness.core.scenario import Criterion, EvidenceSet, Gold, Scenario, Task, Timeline
from harness.grading.evidence import Evidence
from harness.tasks.benchmarks import protocol_of

ON = "memory-on"
PORT = "After the outage we moved the Atlas service to port 8443."
HIKE = "I went hiking with my sister yesterday. We both got soaked."
FILLER = " ".join(f"Remark number {n} is about nothing much at all." for n in range(30))


def measure(texts, items, prompt="Which port does Atlas use?", **gold):
    """Every item cites every memory, and every memory is evidence."""
    memories = [Memory(id=f"m{n}", text=text, session="s") for n, text in enumerate(texts)]
    ids = tuple(memory.id for memory in memories)
    task = Task(id="t", prompt=prompt, gold=Gold(**{"evidence": ids} | gold))
    timeline = Timeline(Scenario(id="s", memories=memories, tasks=[task]))
    hits = [Hit(text=item, sources=list(ids)) for item in items]
    recall = Recall(kind="recall", hits=hits, shadow_hits=hits)
    return Evidence(task, timeline, protocol_of).measure([recall], [1])


def recall_of(*arguments, **gold):
    return measure(*arguments, **gold).metrics.get("recall_flat")


@pytest.mark.parametrize(
    ("item", "kept"),
    [
        (PORT, True),
        (f"[3 May 2023] Ann: {PORT.upper()}".replace(" ", "  "), True),
        ("Atlas listens on 8443.", True),
        ("Atlas was moved. It now listens on 8443.", True),
        ("Atlas: port 8,443", True),
        (PORT[:-3], False),
        ("Atlas was moved to another port.", False),
        ("…", False),
        (PORT.replace("8443", "8080"), False),
        ("We moved Atlas to port 8080. We moved Boreas to port 8443.", False),
    ],
)
def test_every_metric_follows_the_value(item, kept):
    sets = (EvidenceSet(statement="", ids=("m0",)),)
    found = measure([PORT], [item], answer="8443", evidence_sessions=("s",), evidence_sets=sets)
    recalls = {name: value for name, value in found.metrics.items() if "recall" in name}
    assert {"recall_session@1", "recall_all_any", "shadow_recall_flat"} < recalls.keys()
    assert set(recalls.values()) == {kept}
    assert (found.evidence_shown, found.metrics["cited_flat"]) == (kept, 1)


@pytest.mark.parametrize(
    ("item", "recall"),
    [
        (f"2023-05-08 Ann: {HIKE}", 1),
        ("Both got soaked: she went hiking with her sister yesterday.", 1),
        (HIKE[:21], 0),
        (f"[8 May 2023] Ann: {HIKE[:20]}...", 0),
        ("We both got soaked.", None),
        ("Ann took a walk in the hills on 7 May.", None),
    ],
)
def test_a_gold_that_the_evidence_does_not_state(item, recall):
    found = measure([HIKE], [item], "When did Ann hike?", answer="7 May 2023")
    assert found.metrics.get("recall_flat") == found.evidence_shown == recall
    assert found.unmeasured == ("rewritten" if recall is None else None)


def test_a_passage_stands_for_a_long_memory_unless_the_value_is_elsewhere():
    long = f"{FILLER} {PORT}"
    passages = [FILLER[: FILLER.index("Remark number 9")], long[600:1000], PORT]
    assert [recall_of([long], [it], answer="a secure one") for it in passages] == [1, 1, 1]
    assert [recall_of([long], [it], answer="8443") for it in passages] == [0, 0, 1]
    assert recall_of([long], [long[:250]], answer="a secure one") == 0
    # A clip, or the first of some equal chunks.
    assert recall_of([long], [long[:504]], answer="a secure one") is None


@pytest.mark.parametrize(
    ("items", "recall"),
    [
        (["Ann reports to Bob.", "Bob is in 412."], 1),
        (["Ann has a manager.", "Someone is in 412."], 0.5),
        (["Ann has a boss. Bob is in 412."], None),
    ],
)
def test_a_link_to_the_answer_has_to_survive_too(items, recall):
    texts = ["Ann's manager is Bob.", "Bob sits in room 412."]
    found = measure(texts, items, "Where does Ann's manager sit?", answer="412")
    assert found.metrics.get("recall_flat") == recall
    assert found.evidence_shown is (recall and recall == 1)


def test_aliases_parts_criteria_and_markers_are_followed():
    trip = ["We flew to New York City."]
    assert recall_of(trip, ["Trip: NYC"], answer="NYC", aliases=("New York City",)) == 1
    pets = ["I like cats.", "I like dogs."]
    assert recall_of(pets, ["Is fond of cats"], answer="cats", aliases=("dogs",)) == 0.5
    assert recall_of(pets, ["Is fond of a dog"], answer="both", parts=("cats", "dogs")) == 0.5
    asks = Criterion(kind="presence", question="", expected=True, values=("cats", "dogs"))
    assert recall_of(pets, ["Is fond of cats"], criteria=(asks,)) == 0.5
    assert recall_of([PORT], ["Atlas was given a port"], markers=("8443",)) == 0
    assert recall_of(["It is key1z2."], ["The key is key2z1"], answer="key1z2") == 0


@pytest.mark.parametrize(
    ("value", "same", "other"),
    [
        ("2026-03-14", "14 March 2026", "15 March 2026"),
        ("$1,200", "1200 dollars", "$1,250"),
        ("8GB", "8 GB", "16 GB"),
        ("three", "3", "30"),
        ("-5", "-5.", "5"),
        ("q-ruby", "Q-Ruby", "q-amber, not ruby"),
        ("adoption agencies", "an agency for adoptions", "travel agencies"),
        ("北京", "在北京", "南京以北"),
    ],
)
def test_a_value_may_be_spelled_another_way(value, same, other):
    found = [
        recall_of([f"It is {value} now."], [f"Noted as {it}"], answer=value) for it in (same, other)
    ]
    assert found == [1, 0]


def test_a_word_that_any_answer_might_hold_proves_nothing():
    assert recall_of(["No, Ann sold it."], ["Ann has no plans."], answer="no") is None
    prompt = "Which came first, the kettle or the lamp?"
    items = ["Owns a kettle and a lamp."]
    assert recall_of(["The lamp arrived on Monday."], items, prompt, answer="lamp") is None


def test_keywords_scattered_over_a_long_summary_prove_nothing():
    summary = "Ann bought a van. Bob sold his bike. Eve paints. Tom moved to Oslo on Monday."
    assert recall_of(["Ann sold the bike."], [summary], answer="yes") is None


def test_a_stale_memory_is_recalled_only_with_its_value():
    texts, gold = ["Atlas is on 8080.", PORT], {"stale": ("8080",), "stale_evidence": ("m0",)}
    found = [
        measure(texts, [item], answer="8443", evidence=("m1",), **gold).stale_recalled
        for item in ("Atlas uses 8443.", "Atlas went from 8080 to 8443.")
    ]
    assert found == [False, True]


@given(st.integers(0, len(PORT)), st.integers(0, len(PORT)))
def test_a_clip_earns_recall_only_with_the_value(start, end):
    holds = bool(re.search(r"\b8443\b", PORT[start:end]))
    assert recall_of([PORT], [PORT[start:end] or "-"], answer="8443") == holds


@given(st.text(min_size=1), st.text(), st.text())
def test_a_whole_memory_always_earns_recall(text, label, answer):
    assert recall_of([text], [f"{label}: {text}"], answer=answer) == 1


class Clips(Lookup):
    def remember(self, memories):
        self.kept += [replace(memory, text=memory.text[:18]) for memory in memories]


class Rewords(Lookup):
    def remember(self, memories):
        self.kept += [
            replace(memory, text=memory.text.replace("opens with", "takes")) for memory in memories
        ]


def test_the_gate_fails_an_adapter_that_clips_and_passes_one_that_rewords(tmp_path):
    for agent in (Lookup, Clips, Rewords):
        run(tmp_path / agent.__name__, lockers(12, 2), agents=agent, retrieval_only=True)
    assert harness.compare(tmp_path / "Lookup", tmp_path / "Clips").status == "regression"
    assert harness.compare(tmp_path / "Lookup", tmp_path / "Rewords").status == "ok"


def test_the_budget_counts_without_a_reader_too(tmp_path):
    report = run(tmp_path, lockers(1, 4), agents=KeepEverything, retrieval_only=True, budget=30)
    metrics = report.agents["KeepEverything"].arms[ON].metrics
    assert (metrics["recall_flat"], metrics["cited_flat"]) == (0.5, 1)


def test_no_mean_is_given_over_only_the_tasks_that_can_be_told(tmp_path):
    suite = lockers(1, 4)
    suite[0]["tasks"][0] |= {"answer": "yes", "markers": []}
    report = run(tmp_path, suite, agents=Rewords, retrieval_only=True)
    assert "recall_flat" not in report.agents["Rewords"].arms[ON].metrics
    assert "not available (75.0% to 100.0%)" in report.markdown()


def test_recall_agrees_with_the_funnel_for_a_summarizer_that_loses_facts(tmp_path):
    def model(prompt):
        if prompt.startswith("Summarize"):
            return re.search(r"Locker \w+ opens with \w+\.", prompt)[0]
        locker = re.findall(r"L\d+x\d+", prompt)[-1]
        found = re.search(rf"{locker} opens with (\w+)", prompt)
        return found[1] if found else "unknown"

    suite = lockers(2, 4)
    for memory in (memory for scenario in suite for memory in scenario["memories"]):
        memory |= {"session": "one", "time": "2023-05-01T09:00:00"}
    report = run(tmp_path, suite, agents="summarizing?length=16", model=model, store="exact")
    (agent,) = report.agents.values()
    metrics = agent.arms[ON].metrics
    assert (metrics["recall_flat"], metrics["cited_flat"]) == (0.25, 1)
    missed = [e.task for e in episodes(tmp_path, arm=ON) if not e.retrieval.metrics["recall_all"]]
    assert agent.funnel.tasks["lost_when_written"] == missed


def test_an_agent_that_logs_ids_but_fewer_characters_may_have_lost_the_fact(tmp_path):
    class Logs(Lookup):
        used_chars = None

        def act(self, query, trial):
            trial.log_recall([memory.id for memory in self.recall(query)], self.used_chars)
            return "unknown"

    class Abridges(Logs):
        used_chars = 10

    agents = run(tmp_path, lockers(1, 2), agents=[Logs, Abridges]).agents
    found = {name: agent.arms[ON].metrics.get("recall_flat") for name, agent in agents.items()}
    assert found == {"Logs": 1, "Abridges": None}


def test_a_gold_that_is_in_no_memory_is_not_blamed_on_the_reader(tmp_path):
    suite = lockers(1, 2)
    suite[0]["tasks"][0] |= {"answer": "9417", "markers": []}
    places = run(tmp_path, suite).agents["Lookup"].funnel.places
    assert {place: n for place, n in places.items() if n} == {"gold_missing": 1}
