"""Every figure of a report in one long list, with its denominator and interval, and as CSV."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from harness.reports.figures import (
    OFF,
    ON,
    PASS_RATE,
    AgentFigures,
    ArmFigures,
    Difference,
    Figures,
    Mean,
)
from harness.reports.stats import weighted_interval
from harness.reports.tally import WEIGHTS
from harness.reports.wording import spreadsheet

_WHOLE = "", ""  # as a grouping and a group
_Where = tuple[str, str, str, str, str]  # the fields before the measure


class Statistic(NamedTuple):
    """A mean out of 100 or, with `minus`, a paired difference in points, over `n` tasks."""

    agent: str
    arm: str
    minus: str
    grouping: str
    group: str
    measure: str
    n: int
    value: float
    ci95_low: float
    ci95_high: float
    p: float | None = None


def report_csv(report: Figures) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Statistic._fields)
    writer.writerows(map(_cell, estimate) for estimate in estimates(report))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet(value)
    return f"{value:.6g}" if isinstance(value, float) else value


def estimates(report: Figures) -> Iterator[Statistic]:
    scale = cache(report.scale)
    for each in _in_points(report):
        unit = scale(each.measure) / 100
        yield each._replace(
            value=each.value * unit, ci95_low=each.ci95_low * unit, ci95_high=each.ci95_high * unit
        )


def _in_points(report: Figures) -> Iterator[Statistic]:
    for name, agent in report.agents.items():
        yield from _differences(name, agent)
        for arm_name, arm in agent.arms.items():
            yield from _means(name, arm_name, arm)
    for each in report.comparisons:
        sides = each.name, ON, f"agent {each.baseline}"
        yield _gap((*sides, *_WHOLE), each.measure, replace(each.difference, p=each.p_holm))


def _differences(name: str, agent: AgentFigures) -> Iterator[Statistic]:
    whole = name, ON, OFF, *_WHOLE
    for measure, gap in agent.effects.items():
        if measure != PASS_RATE or agent.passes:
            yield _gap(whole, measure, gap)
    if found := agent.corrected:
        yield Statistic(*whole, "corrected_pass_rate", found.pairs, found.delta_pp, *found.ci95_pp)
    if (apart := agent.abstention) and apart.delta_pp is not None and apart.ci95_pp:
        yield Statistic(*whole, "abstention", apart.pairs, apart.delta_pp, *apart.ci95_pp, apart.p)
    for each in agent.contrasts:
        yield _gap((name, each.name, each.baseline, *_WHOLE), each.measure, each.difference)
    for grouping, groups in agent.effects_by.items():
        for label, effects in groups.items():
            yield from (_gap((name, ON, OFF, grouping, label), *each) for each in effects.items())


def _gap(where: _Where, measure: str, gap: Difference) -> Statistic:
    return Statistic(*where, measure, gap.pairs, gap.delta_pp, *gap.ci95_pp, gap.p)


def _means(agent: str, name: str, arm: ArmFigures) -> Iterator[Statistic]:
    whole = agent, name, "", *_WHOLE
    yield from (_mean(whole, *each) for each in arm.means.items())
    if "cogmem" in arm.metrics:
        axes = [(WEIGHTS[axis], arm.by_tag["axis"][axis].means[PASS_RATE]) for axis in WEIGHTS]
        n = sum(mean.n for _, mean in axes)
        yield Statistic(*whole, "cogmem", n, arm.metrics["cogmem"], *weighted_interval(axes))
    for grouping, groups in arm.groups.items():
        for label, group in groups.items():
            where = agent, name, "", grouping, label
            yield from (_mean(where, *each) for each in group.means.items())


def _mean(where: _Where, measure: str, mean: Mean) -> Statistic:
    return Statistic(*where, measure, mean.n, *(100 * share for share in (mean.value, *mean.ci95)))
