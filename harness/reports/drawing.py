"""Plots as SVG, and the templates behind them and the HTML page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from harness.reports.document import Plot
from harness.reports.escaping import printable

_COLOURS = ("#2f7ed8", "#e08214", "#1b9e77", "#b05cc9", "#d6455d", "#8c8c2b", "#17a2b8", "#7f8794")
_NAME_CHARS = 36


@dataclass(frozen=True)
class Axis:
    """Round ticks that cover some values and zero, and where a value lies between two pixels."""

    ticks: list[float]
    start: float
    end: float

    @classmethod
    def over(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        low, high = min(0, *values), max(0, *values)
        reach = (high - low) or 1
        power = 10 ** math.floor(math.log10(reach / 6))
        step = next(power * each for each in (1, 2, 5, 10) if reach / (power * each) <= 6)
        first, last = math.floor(low / step), math.ceil((low + reach) / step)
        return cls([tick * step for tick in range(first, last + 1)], start, end)

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def svg(plot: Plot) -> str:
    series = dict.fromkeys(point.series for point in plot.points)
    colours = {name: _COLOURS[number % len(_COLOURS)] for number, name in enumerate(series)}
    template = templates().get_template(f"{plot.kind}.svg")
    return template.render(plot=plot, colours=colours, axis=Axis.over) + "\n"


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"name": _name, "tick": lambda value: f"{value:,.10g}"}
    return environment


def _name(text: str) -> str:
    """Short enough for a plot. The middle goes, since a sweep's names differ at the end."""
    text, half = printable(text), _NAME_CHARS // 2
    return text if len(text) <= _NAME_CHARS else f"{text[: half - 1]}…{text[-half:]}"
