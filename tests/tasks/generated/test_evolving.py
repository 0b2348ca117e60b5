import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.core.scenario import Timeline
from harness.tasks.generated import evolving, wording

LIFE = wording()
STRANDS = LIFE.slots | LIFE.lists | LIFE.tastes | LIFE.ledgers


def lives(length="month", seed=0, count=2):
    return list(evolving.load(seed, length=length, lives=count).scenarios())


def read(wordings, text):
    """The fields of whichever wording stands in the text."""
    for form in wordings:
        pattern = re.sub(r"\\{(\w+)\\}", r"(?P<\1>\\w+)", re.escape(form))
        if found := re.search(pattern, text):
            return found.groupdict()
    return None


def solve(life, task):
    """The answer, worked out from the text that was visible, with no use of the gold."""
    name = task.id.partition("-")[0]
    strand, held, days = STRANDS[name], {}, []
    timeline = Timeline(life)
    for memory in timeline.memories[: timeline.known_at(task)]:
        added, ended = read(strand.adds, memory.text), read(strand.ends, memory.text)
        if read([strand.aside], memory.text) or not (added or ended):
            continue
        days.append(memory.time.date())
        if ended and name not in LIFE.slots:
            del held[ended["value"]]
        else:
            held[(ended or added)["value"]] = int((ended or added).get("amount", 0))
    assert len(days) == len(set(days)), "a prompt shows no order within a day"
    first_question = task.prompt.startswith(strand.asks[0])
    if name in LIFE.slots:
        return [*held][-1 if first_question else -2] if held else "unknown"
    if name in LIFE.ledgers:
        return str(sum(held.values())) if first_question else max(held, key=held.get)
    return ", ".join(reversed(held))


@settings(max_examples=8)
@given(st.sampled_from(["week", "month", "quarter"]), st.integers())
def test_a_careful_reader_gets_every_answer(grade, length, seed):
    [life] = lives(length, seed, 1)
    for task in life.tasks:
        assert grade(task, solve(life, task)).passed, task


@pytest.mark.parametrize(("length", "days"), [("week", 7), ("month", 30), ("quarter", 91)])
def test_a_life_fills_its_period_and_is_asked_along_the_way(length, days):
    for life in lives(length):
        assert len({memory.time.date() for memory in life.memories}) == days
        assert life.hide_later and len({task.time for task in life.tasks}) == 3
        assert {task.tags["period"] for task in life.tasks} == {length}
        classes = {task.category for task in life.tasks}
        assert classes == {"remembering", "reasoning", "recommending", "unanswerable"}
        assert {"Diary", "Post:", "Email"} <= {memory.text[:5] for memory in life.memories}


def test_an_unanswerable_question_is_answered_only_later():
    [life] = lives(count=1)
    task = next(task for task in life.tasks if task.gold.unanswerable)
    assert solve(life, task) == "unknown"
    assert solve(life, task.model_copy(update={"time": life.tasks[-1].time})) != "unknown"


def test_fama_falls_by_the_share_of_checks_that_a_deleted_item_breaks(grade):
    tasks = [task for life in lives() for task in life.tasks if task.gold.parts and task.gold.stale]
    assert tasks
    for task in tasks:
        gold = task.gold
        assert grade(task, gold.answer).metrics["fama"] == 1
        fama = grade(task, f"{gold.answer}, {gold.stale[0]}").metrics["fama"]
        assert fama == pytest.approx(1 - 1 / len(gold.parts + gold.stale))
