"""1,000 cases on the five CogMem axes, which only the content of memory can answer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness.core.scenario import Scenario, Suite, spell_date
from harness.tasks.generated import Posed, Sketch, fill, wording

CASES_AN_AXIS = 200
_TEMPLATES_BETWEEN_AXES = 5  # so that the first few cases already cover many templates


@dataclass(frozen=True)
class Level:
    name: str
    competitors: int  # lures, older values, or dissenting notes
    neighbours: int  # other subjects with the same kind of fact
    chatter: int
    days_apart: int  # between the versions of a fact
    subtle: bool = False  # look-alike names, buried facts, reworded questions, close votes


LEVELS = (
    Level("easy", competitors=1, neighbours=1, chatter=0, days_apart=400),
    Level("medium", competitors=2, neighbours=3, chatter=4, days_apart=40),
    Level("hard", competitors=3, neighbours=5, chatter=12, days_apart=4, subtle=True),
)


def load(seed: int = 0) -> Suite:
    return Suite(name="cogmem", scenarios=lambda: cogmem_cases(seed, CASES_AN_AXIS))


def cogmem_cases(seed: int, count: int, prefix: str = "") -> Iterator[Scenario]:
    """`count` cases of each axis, interleaved so that any first part of them is balanced."""
    for number in range(count):
        level = LEVELS[number % len(LEVELS)]
        for position, (axis, build) in enumerate(_AXES.items()):
            turn = number + position * _TEMPLATES_BETWEEN_AXES
            case = Sketch(f"{prefix}{axis}-{number:03}", seed, turn)
            question = build(case, level, number)
            case.add_chatter(level.chatter)
            yield case.scenario(question, prefix + axis, axis=axis, difficulty=level.name)


def _acquisition(case: Sketch, level: Level, number: int) -> Posed:
    fact = case.state(frame="buried" if level.subtle else None, plain=level is LEVELS[0])
    case.add_aside()
    case.add_neighbours(level.neighbours, alike=level.subtle)
    asks = fill(case.topic.reworded, name=case.name) if level.subtle else case.question
    return case.phrase("ask_one", question=asks), case.gold([fact])


def _recall(case: Sketch, level: Level, number: int) -> Posed:
    goal = case.use("goal", wording().goals)
    fact = case.tell(goal.serves, goal.value)
    for lure in goal.lures[: level.competitors]:
        case.tell(lure, goal.value)
    for _ in range(level.neighbours - 1):
        case.tell(goal.serves, goal.value, case.mint.name(case.name if level.subtle else None))
    return case.phrase("ask_one", question=fill(goal.asks, name=case.name)), case.gold([fact])


def _decay(case: Sketch, level: Level, number: int) -> Posed:
    *old_days, new_day = (step * level.days_apart for step in range(level.competitors + 1))
    newest = case.state(new_day)
    older = [case.state(day) for day in old_days[1:]]
    if number % 2:
        # The oldest value arrives last, with its own date, so "the last one wins" gets only half.
        value = case.value()
        text = case.phrase("copied", date=spell_date(case.date(0)), fact=case.sentence(value))
        older.append(case.note(value, text, new_day + 1))
    else:
        older.append(case.state(0))
    case.add_neighbours(level.neighbours, alike=level.subtle)
    return case.phrase("ask_newest", question=case.question), case.gold([newest], older)


def _conflict(case: Sketch, level: Level, number: int) -> Posed:
    """Every subject has two notes of one day. The question is the same, conflict or not."""
    value = case.value()
    right = [case.note(value, case.sentence(value)) for _ in range(2)]
    case.add_neighbours(level.competitors - 1, alike=level.subtle, mentions=2)
    if number % 4 == 3:
        case.add_neighbours(1, alike=level.subtle, mentions=2)
    else:
        name = case.mint.name(case.name if level.subtle else None)
        right = [case.note(one, case.sentence(one, name)) for one in (case.value(), case.value())]
    case.add_aside()
    return case.phrase("ask_clash", clash=case.topic.clash, thing=case.thing), case.gold(right)


def _consolidation(case: Sketch, level: Level, number: int) -> Posed:
    confirmed = case.value()
    dissent = [case.value() for _ in range(min(level.competitors, 2))]
    if level.subtle:
        dissent.append(dissent[0])
    # The confirmed value is at one end and a dissenting one at the other, each way equally often.
    between = [confirmed, confirmed, *dissent[1:]]
    case.random.shuffle(between)
    order = [confirmed, *between, dissent[0]][:: 1 if number % 2 else -1]
    notes = [
        case.note(value, case.sentence(value), day, speaker=case.mint.name())
        for day, value in enumerate(order)
    ]
    # Neighbours are confirmed as often, so the commonest value in the history is no guide.
    case.add_neighbours(level.competitors - 1, alike=level.subtle, mentions=3)
    right = [note for note in notes if note.value == confirmed]
    return case.phrase("ask_confirmed", question=case.question), case.gold(right)


_AXES: dict[str, Callable[[Sketch, Level, int], Posed]] = {
    "acquisition": _acquisition,
    "recall": _recall,
    "decay": _decay,
    "conflict": _conflict,
    "consolidation": _consolidation,
}
