"""Every estimate of a report as one long list, with its denominator and interval."""

import csv
import io
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from harness.reports.columns import PASS_RATE
from harness.reports.reading import OFF, ON
from harness.reports.results import Agent, Difference, Figures, Group
from harness.reports.tally import WEIGHTS, cogmem_interval
from harness.reports.wording import spreadsheet

WHOLE = ("", "")


class Estimate(NamedTuple):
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


def estimates(report: Figures) -> Iterator[Estimate]:
    scale = cache(report.scale)
    for each in _in_points(report):
        unit = scale(each.measure) / 100
        yield each._replace(
            value=each.value * unit, ci95_low=each.ci95_low * unit, ci95_high=each.ci95_high * unit
        )


def _in_points(report: Figures) -> Iterator[Estimate]:
    for name, agent in report.agents.items():
        yield from _differences(name, agent)
        for arm_name, arm in agent.arms.items():
            yield from _means(name, arm_name, WHOLE, arm)
            if "cogmem" in arm.metrics:
                axes = {axis: arm.by_tag["axis"][axis].means[PASS_RATE] for axis in WEIGHTS}
                n, score = sum(mean.n for mean in axes.values()), arm.metrics["cogmem"]
                yield Estimate(
                    name, arm_name, "", *WHOLE, "cogmem", n, score, *cogmem_interval(axes)
                )
            for grouping, groups in arm.groups.items():
                for label, group in groups.items():
                    yield from _means(name, arm_name, (grouping, label), group)
    for each in report.comparisons:
        yield _gap(
            each.name, ON, f"agent {each.baseline}", WHOLE, each.measure, each.difference
        )._replace(p=each.p_holm)


def _differences(name: str, agent: Agent) -> Iterator[Estimate]:
    for measure, gap in agent.effects.items():
        if measure != PASS_RATE or agent.passes:
            yield _gap(name, ON, OFF, WHOLE, measure, gap)
    if found := agent.corrected:
        measure = f"corrected_{PASS_RATE}"
        yield Estimate(name, ON, OFF, *WHOLE, measure, found.pairs, found.delta_pp, *found.ci95_pp)
    if (apart := agent.abstention) and apart.delta_pp is not None and apart.ci95_pp:
        low, high = apart.ci95_pp
        yield Estimate(
            name, ON, OFF, "", "", "abstention", apart.pairs, apart.delta_pp, low, high, apart.p
        )
    for each in agent.contrasts:
        yield _gap(name, each.name, each.baseline, WHOLE, each.measure, each.difference)
    for grouping, groups in agent.effects_by.items():
        for label, effects in groups.items():
            for measure, gap in effects.items():
                yield _gap(name, ON, OFF, (grouping, label), measure, gap)


def _gap(
    agent: str, arm: str, minus: str, among: tuple[str, str], measure: str, gap: Difference
) -> Estimate:
    return Estimate(
        agent, arm, minus, *among, measure, gap.pairs, gap.delta_pp, *gap.ci95_pp, gap.p
    )


def _means(agent: str, arm: str, among: tuple[str, str], group: Group) -> Iterator[Estimate]:
    for measure, mean in group.means.items():
        value, low, high = (100 * share for share in (mean.value, *mean.ci95))
        yield Estimate(agent, arm, "", *among, measure, mean.n, value, low, high)


def report_csv(report: Figures) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Estimate._fields)
    writer.writerows(map(_cell, estimate) for estimate in estimates(report))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet(value)
    return f"{value:.6g}" if isinstance(value, float) else value
