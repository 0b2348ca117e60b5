from harness import Memory
from harness.core.episode import Hit, Recall
from harness.core.scenario import EvidenceSet, Gold, Scenario, Task, Timeline
from harness.grading.evidence import Evidence
from harness.tasks.benchmarks import protocol_of

MEMORIES = {id_: Memory(id=id_, text=f"text {id_}", session=f"s-{id_ in 'ab'}") for id_ in "abcde"}


def measure(gold, recalled, cut=(), recall_at=()):
    task = Task(id="t", prompt="?", gold=gold)
    timeline = Timeline(Scenario(id="s", memories=list(MEMORIES.values()), tasks=[task]))
    hits = [
        Hit.of(MEMORIES[id_]).model_copy(update={"cut_chars": 6 * (id_ in cut)}) for id_ in recalled
    ]
    return Evidence(task, timeline, protocol_of).measure(
        [Recall(kind="recall", hits=hits)], recall_at
    )


def test_the_five_recall_variants_at_each_k():
    sets = (EvidenceSet(statement="x", ids=("a", "b")), EvidenceSet(statement="y", ids=("c", "d")))
    gold = Gold(evidence=tuple("abcd"), evidence_sets=sets, evidence_sessions=("s-True", "s-False"))
    metrics = measure(gold, "abc", recall_at=[1]).metrics
    names = ["flat", "all_all", "all_any", "any_all", "any_any", "session"]
    assert [metrics[f"recall_{name}"] for name in names] == [0.75, 0, 1, 1, 1, 1]
    assert [metrics[f"recall_{name}@1"] for name in names] == [0.25, 0, 0, 0, 1, 0.5]


def test_what_the_budget_cut_is_cited_but_not_recalled():
    retrieval = measure(Gold(answer="other words", evidence=("b",)), "ab", cut="b")
    assert [retrieval.metrics[name] for name in ("recall_flat", "cited_flat")] == [0, 1]
    assert (retrieval.evidence_recalled, retrieval.evidence_shown) == (True, False)


def test_a_task_to_abstain_on_has_no_recall():
    assert measure(Gold(unanswerable=True, evidence=("a",)), "a").metrics == {}


def test_the_answer_without_the_evidence_that_leads_to_it_is_not_recalled():
    gold = Gold(answer="b", evidence=("a", "b"))
    assert [measure(gold, found).evidence_recalled for found in ("b", "ab")] == [False, True]
    copies = Gold(answer="text", evidence=("a", "b"))
    assert measure(copies, "b").evidence_recalled


def test_an_item_without_sources_can_carry_the_evidence():
    for answer in ("b", "other words"):
        task = Task(id="t", prompt="?", gold=Gold(answer=answer, evidence=("b",)))
        timeline = Timeline(Scenario(id="s", memories=list(MEMORIES.values()), tasks=[task]))
        recall = Recall(kind="recall", hits=[Hit.of(MEMORIES["a"]), Hit(text="Noted: text b")])
        assert Evidence(task, timeline, protocol_of).measure([recall]).evidence_shown
