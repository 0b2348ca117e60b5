"""How numbers and names are spelled, the same in every format."""

from collections.abc import Sequence

from harness.reports.results import Corrected, Difference, Interval

NOTHING = "-"

_MEASURES = {
    "pass_rate": "pass rate",
    "recall_flat": "evidence recall",
    "cited_flat": "evidence cited",
    "recalled_at_least": "evidence recall, at least",
    "recalled_at_most": "evidence recall, at most",
    "f1": "F1",
    "overall_f1": "overall F1",
    "partial_overall_f1": "partial overall F1",
    "adversarial_f1": "adversarial F1",
    "fama": "FAMA",
    "fama_floor": "FAMA floor",
    "mpa": "MPA",
    "faa": "FAA",
    "qa_consistency": "QA consistency",
    "cogmem": "CogMem",
}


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


def with_interval(gap: Difference | Corrected | None) -> str:
    return f"{signed(gap.delta_pp)} ({span(gap.ci95_pp)})" if gap else NOTHING


def p_value(p: float | None) -> str:
    if p is None:
        return NOTHING
    return "under 0.001" if p < 0.001 else f"{p:.3f}"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def some_of(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
