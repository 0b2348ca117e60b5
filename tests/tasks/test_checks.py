from datetime import UTC, datetime

import pytest
from task_files import ops, refusal, scenarios, write

from harness.core import limits
from harness.core.scenario import Gold, Memory, Scenario, Suite, Task


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (ops(id="first"), "duplicate scenario id 'first'"),
        (ops(memory={"id": "m0"}), "duplicate memory id 'm0'"),
        (ops(tasks=ops()["tasks"] * 2), "duplicate task id 'ops/port'"),
        (ops(id="a\nb"), "control character"),
        (ops(id="x" * 1001), "over the limit of 1,000 characters"),
        (ops(task={"evidence": ["m9"]}), "evidence 'm9' names no memory"),
        (ops(task={"stale_evidence": "m9"}), "stale_evidence 'm9' names no memory"),
        (ops(task={"stale_evidence": "m1"}), "both evidence and stale_evidence"),
        (ops(task={"markers": ["844"]}), "the marker '844' is in no memory"),
        (ops(task={"stale": ["8443"]}), "both the answer and in stale"),
        (ops(task={"aliases": "TLS", "rivals": "tls"}), "both the answer and in rivals"),
        (ops(task={"time": "2026-03-21T08:59"}), "evidence 'm1' comes after the task"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, second, cause):
    path = write(tmp_path / "a.jsonl", [ops(id="first"), second])
    message = refusal(path)
    assert message.startswith(f"{path}, line 2: ") and cause in message


def test_full_ids_cannot_collide():
    assert "duplicate task id 'a/b/c'" in refusal(
        [ops(id="a/b", task={"id": "c"}), ops(id="a", task={"id": "b/c"})]
    )


def test_later_evidence_is_allowed_on_the_same_day_or_when_not_hidden():
    same_day = ops(task={"time": "2026-03-21"})
    shown = ops(id="shown", task={"time": "2026-03-01"}, hide_later=False)
    assert [one.hide_later for one in scenarios([same_day, shown])] == [True, False]


def test_a_suite_with_no_tasks_is_refused(tmp_path):
    for name in ("a.jsonl", "a.yaml"):
        assert "has no tasks" in refusal(write(tmp_path / name, "\n"))


@pytest.mark.parametrize("limit", ["MEMORIES_IN_A_SCENARIO", "TASKS_IN_A_SUITE"])
def test_counts_are_limited(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert "over the limit of 1 " in refusal([ops(), ops(id="more")])


def test_objects_are_checked_too():
    def suite(memory, gold):
        task = Task(id="t", prompt="?", gold=gold)
        made = Scenario(id="s", memories=[memory], tasks=[task], origin="here")
        return Suite(name="mine", scenarios=lambda: iter([made]))

    plain = Memory(id="m", text="x")
    zoned = Memory(id="m", text="x", time=datetime(2026, 1, 1, tzinfo=UTC))
    assert refusal(suite(plain, Gold(evidence_sessions=("s9",)))).startswith("here: task 's/t'")
    assert "is in the prompt" in refusal(suite(plain, Gold(markers=("?",))))
    assert "not among the choices" in refusal(suite(plain, Gold(choice="A")))
    assert "without a zone" in refusal(suite(zoned, Gold(answer="x")))
