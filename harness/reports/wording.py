"""How numbers, names and users' text are written and sorted, the same in every format."""

import re
from collections.abc import Sequence

from harness.core.arms import BUILT_IN
from harness.reports.figures import (
    CITED,
    FLOOR,
    ON,
    RECALL,
    RECALL_AT_LEAST,
    RECALL_AT_MOST,
    ArmFigures,
    Delta,
    Interval,
    Mean,
    is_control,
)

NOTHING = "-"

_MEASURES = {
    "beam_score": "BEAM score",
    RECALL: "evidence recall",
    CITED: "evidence cited",
    RECALL_AT_LEAST: "evidence recall, at least",
    RECALL_AT_MOST: "evidence recall, at most",
    "f1": "F1",
    "overall_f1": "overall F1",
    "partial_overall_f1": "partial overall F1",
    "adversarial_f1": "adversarial F1",
    "fama": "FAMA",
    FLOOR: "FAMA floor",
    "mpa": "MPA",
    "faa": "FAA",
    "qa_consistency": "QA consistency",
    "cogmem": "CogMem",
}
_ARMS = list(dict.fromkeys([ON, *BUILT_IN]))  # an agent's first arm is taken for its main one

# Terminal escapes, and the marks that reorder text on screen.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_MARKDOWN = re.compile(
    r"""[\\`*\[\]|~$#]
    | (?<![^\W_])_ | _(?![^\W_])  # inside a word, an underscore is plain
    | &(?=\#?\w+;)                # an entity
    | :(?=//|\w+:) | (?<=www)\.   # links and emoji that need no brackets
    | ^[-+=](?!\d)                # lists and underlined headings
    """,
    re.VERBOSE,
)
_NUMBERED = re.compile(r"^(\d+)([.)] )")
_MENTION = re.compile(r"(?<!\w)@|@(?!\d)")  # in a pull request, it would notify someone
_ENTITIES = str.maketrans({"<": "&lt;", ">": "&gt;"})


def order(agent: str = "", arm: str = ON) -> tuple[object, ...]:
    """The one order of agents and arms, whichever was run first. The control comes last."""
    place = _ARMS.index(arm) if arm in _ARMS else len(_ARMS)
    return is_control(agent), natural(agent), agent, place, arm


def natural(name: str) -> str:
    """A sort key under which k=5 comes before k=10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def measure_name(measure: str) -> str:
    return _MEASURES.get(measure) or measure.replace("_", " ")


def heading(name: str) -> str:
    return name[:1].upper() + name[1:]


def count(number: float, noun: str, plural: str = "") -> str:
    return f"{amount(number)} {noun if number == 1 else plural or noun + 's'}"


def amount(number: float | None) -> str:
    return NOTHING if number is None else f"{number:,.1f}".removesuffix(".0")


def signed(points: float | None) -> str:
    if points is None:
        return NOTHING
    if abs(points) >= 0.05:
        return f"{points:+.1f}"
    # Neither "+0.0" beside "helped", nor an interval that looks as if it had no width.
    return f"{points:+.1g}" if abs(points) >= 1e-4 else "0.0"


def span(interval: Interval | None) -> str:
    return " to ".join(map(signed, interval)) if interval else NOTHING


def with_interval(gap: Delta | None) -> str:
    return f"{signed(gap.delta_pp)} ({span(gap.ci95_pp)})" if gap else NOTHING


def in_words(gap: Delta) -> str:
    return f"{signed(gap.delta_pp)} points (95% interval {span(gap.ci95_pp)})"


def p_value(p: float | None) -> str:
    if p is None:
        return NOTHING
    return "under 0.001" if p < 0.001 else f"{p:.3f}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def percent_span(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else NOTHING


def percent_with_interval(mean: Mean) -> str:
    return f"{percent(mean.value)} ({percent_span(mean.ci95)})"


def money(sum_: float | None) -> str:
    return NOTHING if sum_ is None else f"{sum_:,.4f}"


def evidence_recall(arm: ArmFigures, with_interval: bool = False) -> str:
    low, high = arm.metrics.get(RECALL_AT_LEAST), arm.metrics.get(RECALL_AT_MOST)
    if arm.recall and arm.recall.no_source_ids:
        return "not available"
    if low != high:
        return f"not available ({percent(low)} to {percent(high)})"
    if with_interval and (mean := arm.means.get(RECALL)):
        return percent_with_interval(mean)
    return percent(arm.metrics.get(RECALL, low))


def some_of(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def all_of(names: Sequence[str], most: int = 4) -> str:
    if len(names) > most:
        return some_of(names, most - 1)
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def printable(text: str) -> str:
    """The text with control characters spelled out, line breaks and tabs excepted."""
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shortened(name: str, most: int = 36) -> str:
    """The middle goes, since a sweep's names differ at the end."""
    text, half = one_line(name), most // 2
    return text if len(text) <= most else f"{text[: half - 1]}…{text[-half:]}"


def markdown(text: str) -> str:
    """One line that renders as `text` in a paragraph, a list or a table's cell."""
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return _MENTION.sub("@&NoBreak;", _NUMBERED.sub(r"\1\\\2", escaped)).translate(_ENTITIES)


def spreadsheet(text: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    line = one_line(text)
    return f"'{line}" if line.startswith(("=", "+", "-", "@")) else line


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))
