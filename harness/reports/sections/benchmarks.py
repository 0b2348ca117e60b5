"""The tables that the benchmarks' papers print, each with memory-off subtracted."""

from collections.abc import Iterable, Sequence

from harness.reports.cogmem import WEIGHTS
from harness.reports.columns import (
    CLASS,
    CLASS_AND_PERIOD,
    PASS_RATE,
    RECALL,
    SHADOW_AGREEMENT,
    SHADOW_RECALL,
)
from harness.reports.document import Point, Section, Table, plot, section, table
from harness.reports.reading import OFF, ON, natural
from harness.reports.results import Agent, Arm, Group, Report
from harness.reports.tally import axis_rates
from harness.reports.wording import NOTHING, amount, heading, measure_name, signed, with_interval

_FLOOR = "fama_floor"  # the same in every arm, so nothing is subtracted from it
_FAMA = ("fama", "mpa", "faa", _FLOOR, "stale_recalled", "stale_used")
_CLONEMEM = (
    "choice_accuracy",
    "memory_recall",
    "memory_helpfulness",
    "qa_consistency",
    "perfect_rate",
    "hallucination_rate",
)
_SHOWN_ELSEWHERE = ("history_fitted", SHADOW_RECALL, SHADOW_AGREEMENT)
_RISING = ["easy", "medium", "hard", "week", "weekly", "month", "monthly", "quarter", "quarterly"]


def metrics(report: Report) -> Section | None:
    rows = (
        {"Agent": name, "Metric": measure_name(measure)} | _metric_row(agent, measure)
        for name, agent in report.agents.items()
        for measure in sorted(_main(agent).means, key=lambda each: natural(measure_name(each)))
        if measure not in (PASS_RATE, *_SHOWN_ELSEWHERE)
    )
    return section("Metrics", "Each is out of 100.", table(rows, labels=2))


def _metric_row(agent: Agent, measure: str) -> dict[str, str]:
    gap = None if measure == _FLOOR else agent.effects.get(measure)
    return {
        "Tasks": amount(_main(agent).means[measure].n),
        **{name: _value(arm, measure) for name, arm in agent.arms.items()},
        "On minus off": with_interval(gap),
    }


def groups(report: Report) -> Section | None:
    measure = RECALL if report.settings.retrieval_only else PASS_RATE
    groupings = [name for name in _groupings(report) if name not in ("axis", CLASS_AND_PERIOD)]
    return section(
        "Results by class",
        f"{heading(measure_name(measure))}. {_key(report)}",
        *(_agents_across(report, grouping, measure) for grouping in groupings),
    )


def cogmem(report: Report) -> Section | None:
    rows, bars = [], []
    for agent, name, arm in report.arms:
        rates = {axis: rate for axis, rate in axis_rates(arm.by_tag).items() if axis in WEIGHTS}
        if not rates:
            continue
        axes = {axis: 100 * rates[axis] for axis in WEIGHTS if axis in rates}
        score = arm.metrics.get("cogmem")
        rows.append(
            {"Agent": agent, "Arm": name}
            | {heading(axis): f"{rate:.1f}" for axis, rate in axes.items()}
            | {
                "Score": NOTHING if score is None else f"{score:.1f}",
                "Minus memory-off": signed(_gain(report.agents[agent], name)),
            }
        )
        if arm is _main(report.agents[agent]):
            bars += [Point(axis, rate, f"{rate:.0f}", agent) for axis, rate in axes.items()]
    weights = ", ".join(f"{axis} {weight}%" for axis, weight in WEIGHTS.items())
    return section(
        "CogMem axes",
        f"Pass rates out of 100. The score weighs them: {weights}.",
        table(rows, labels=2),
        plot("cogmem", "bars", "Pass rate on each CogMem axis", bars),
    )


def _gain(agent: Agent, arm: str) -> float | None:
    if arm == OFF or OFF not in agent.arms:
        return None
    ours, off = (agent.arms[name].metrics.get("cogmem") for name in (arm, OFF))
    return None if ours is None or off is None else ours - off


def fama(report: Report) -> Section | None:
    """Memora's grid. Without periods, FAMA is among the metrics."""
    if CLASS_AND_PERIOD not in _groupings(report) or not _has(report, ["fama"]):
        return None
    grid = (
        {"Agent": name, "Task": kind}
        | {
            heading(period): _cell(agent, CLASS_AND_PERIOD, f"{kind}/{period}", "fama")
            for period in _names(report, "period")
        }
        for name, agent in report.agents.items()
        for kind in _names(report, CLASS)
    )
    return section(
        "FAMA by task and period",
        f"{_key(report)} The floor is the FAMA of an empty answer. Stale recalled and stale used "
        "are how often an invalidated memory was recalled, and how often the answer relied on one.",
        table(grid, labels=2),
        _measures_across(report, CLASS_AND_PERIOD, _FAMA),
    )


def clonemem(report: Report) -> Section | None:
    if "dimension" not in _groupings(report):
        return None
    found = {measure for _, _, arm in report.arms for measure in arm.means}
    recalls = sorted((name for name in found if name.startswith("recall_")), key=natural)
    return section(
        "By question type and dimension",
        _key(report),
        *(
            _measures_across(report, grouping, measures)
            for measures in (_CLONEMEM, recalls)
            for grouping in (CLASS, "dimension")
            if _has(report, measures)
        ),
    )


def _agents_across(report: Report, grouping: str, measure: str) -> Table | None:
    """A row for each group and a column for each agent."""
    names = _names(report, grouping)
    if len(names) < 2:
        return None
    return table(
        {
            heading(grouping): group,
            "Tasks": _size(report.agents.values(), grouping, group, [measure]),
        }
        | {name: _cell(agent, grouping, group, measure) for name, agent in report.agents.items()}
        for group in names
    )


def _measures_across(report: Report, grouping: str, measures: Sequence[str]) -> Table | None:
    """A row for each agent and group, and a column for each measure."""
    rows = (
        {
            "Agent": name,
            heading(grouping): group,
            "Tasks": _size([agent], grouping, group, measures),
        }
        | {heading(measure_name(each)): _cell(agent, grouping, group, each) for each in measures}
        for name, agent in report.agents.items()
        for group in _names(report, grouping)
    )
    return table(rows, labels=2)


def _cell(agent: Agent, grouping: str, group: str, measure: str) -> str:
    value = _value(_main(agent).groups[grouping].get(group), measure)
    gap = agent.effects_by.get(grouping, {}).get(group, {}).get(measure)
    return f"{value} ({signed(gap.delta_pp)})" if gap and measure != _FLOOR else value


def _value(group: Group | None, measure: str) -> str:
    mean = group.means.get(measure) if group else None
    return f"{100 * mean.value:.1f}" if mean else NOTHING


def _main(agent: Agent) -> Arm:
    return agent.arms.get(ON) or next(iter(agent.arms.values()))


def _groupings(report: Report) -> list[str]:
    return list(report.arms[0][2].groups) if report.arms else []


def _names(report: Report, grouping: str) -> list[str]:
    def place(name: str) -> list[tuple[int, str]]:
        parts = name.split("/")
        return [(_RISING.index(part) if part in _RISING else -1, natural(part)) for part in parts]

    return sorted(report.arms[0][2].groups[grouping], key=place)


def _size(agents: Iterable[Agent], grouping: str, group: str, measures: Sequence[str]) -> str:
    """The largest denominator in a row."""
    means = (_main(agent).groups[grouping][group].means for agent in agents)
    sizes = (found[name].n for found in means for name in measures if name in found)
    return amount(max(sizes, default=None))


def _key(report: Report) -> str:
    if any(agent.effects for agent in report.agents.values()):
        return "Values are memory-on, out of 100; in brackets is the paired gain over memory-off."
    return "Values are out of 100."


def _has(report: Report, measures: Sequence[str]) -> bool:
    return any(measure in arm.means for _, _, arm in report.arms for measure in measures)
