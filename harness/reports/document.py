"""What a report shows, apart from how a format draws it. Every string here is plain text."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness.reports.wording import NOTHING


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # how many columns on the left are names; the rest are numbers


@dataclass(frozen=True)
class Bullets:
    items: Sequence[tuple[str, str]]  # a lead-in, which may be empty, and the text after it


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Point:
    """A forest plot's row, a bar or a dot: `value`, within `low` to `high` or against `x`."""

    label: str
    value: float
    text: str = ""
    series: str = ""
    low: float = 0
    high: float = 0
    x: float = 0


@dataclass(frozen=True)
class Plot:
    name: str
    kind: Literal["forest", "bars", "scatter"]
    title: str
    points: Sequence[Point]


Block = str | Table | Bullets | Code | Plot


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def table(rows: Iterable[dict[str, str]], labels: int = 1) -> Table | None:
    """A table of rows keyed by heading, without the rows and columns that hold nothing."""
    filled = [row for row in rows if set(list(row.values())[labels:]) - {NOTHING}]
    if not filled:
        return None
    headings = list(dict.fromkeys(heading for row in filled for heading in row))
    header = headings[:labels] + [
        heading
        for heading in headings[labels:]
        if any(row.get(heading, NOTHING) != NOTHING for row in filled)
    ]
    return Table(header, [[row.get(name, NOTHING) for name in header] for row in filled], labels)


def bullets(items: Iterable[tuple[str, str]]) -> Bullets | None:
    listed = list(items)
    return Bullets(listed) if listed else None


def plot(
    name: str, kind: Literal["forest", "bars", "scatter"], title: str, points: Iterable[Point]
) -> Plot | None:
    drawn = list(points)
    return Plot(name, kind, title, drawn) if drawn else None


def section(title: str, *blocks: Block | None) -> Section | None:
    """The section, unless all that is left of it is prose."""
    kept = [block for block in blocks if block]
    return Section(title, kept) if any(not isinstance(block, str) for block in kept) else None
