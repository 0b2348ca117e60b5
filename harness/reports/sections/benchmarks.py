"""The tables that benchmarks' papers print, each with memory-off subtracted.

None asks for a benchmark by name. The averages are those of the suite's `Protocol`, and any other
table appears where a run has the tags and the measures that it shows.
"""

from collections.abc import Iterable, Sequence

from harness.reports.document import Datum, Plot, Section, Table, link, section, table
from harness.reports.figures import (
    CLASS,
    CLASS_AND_PERIOD,
    FLOOR,
    ON,
    PARTIAL,
    PASS_RATE,
    RECALL,
    SHADOW_AGREEMENT,
    SHADOW_RECALL,
    AgentFigures,
    Difference,
    Figures,
    Group,
)
from harness.reports.tally import WEIGHTS, averages_of, axis_rates, cogmem_score
from harness.reports.wording import (
    NOTHING,
    amount,
    heading,
    measure_name,
    natural,
    signed,
    with_interval,
)
from harness.tasks.benchmarks import protocol_of

_FAMA = ("fama", "mpa", "faa", FLOOR, "stale_recalled", "stale_used")
_OF_MEMORY_ALONE = ("recall_", "recalled_at_", "cited_", "stale_recalled", FLOOR)
_SHOWN_ELSEWHERE = ("history_fitted", SHADOW_RECALL, SHADOW_AGREEMENT)
_RISING = ["easy", "medium", "hard", "week", "weekly", "month", "monthly", "quarter", "quarterly"]


def metrics(report: Figures) -> Section | None:
    """What is measured on answers, arm by arm; then what memory-off has no counterpart for."""
    found = {measure for agent in report.studied.values() for measure in agent.main.means}
    found -= {PASS_RATE, *_SHOWN_ELSEWHERE, *_own_measures(report), *_averages(report)}
    names = sorted(found, key=lambda measure: natural(measure_name(measure)))
    unpaired = [name for name in names if name.startswith(_OF_MEMORY_ALONE)]
    by_arm = (
        {"Agent": name, "Metric": measure_name(measure), "Tasks": _size([agent.main], [measure])}
        | {arm_name: _value(arm, measure) for arm_name, arm in agent.arms.items()}
        | {"On minus off": with_interval(agent.effects.get(measure))}
        for name, agent in report.studied.items()
        for measure in names
        if measure not in unpaired
    )
    mains = {name: agent.main for name, agent in report.studied.items()}
    by_agent = (
        {"Metric": measure_name(measure), "Tasks": _size(mains.values(), [measure])}
        | {name: _value(arm, measure) for name, arm in mains.items()}
        for measure in unpaired
    )
    key = "Each is out of 100." + " The floor is the FAMA of an empty answer." * (FLOOR in found)
    return section("Metrics", key, table(by_arm, labels=2), table(by_agent))


def own_metrics(report: Figures) -> Section | None:
    rows = (
        {"Agent": name, "Metric": measure, "Tasks": _size(agent.arms.values(), [measure])}
        | {arm_name: _value(arm, measure, own_units=True) for arm_name, arm in agent.arms.items()}
        | {"On minus off": _gap_in_own_units(agent.effects.get(measure))}
        for name, agent in report.studied.items()
        for measure in _own_measures(report)
    )
    return section("The grader's metrics", "Means, in their own units.", table(rows, labels=2))


def averages(report: Figures) -> Section | None:
    """The figures that the benchmark's own tables lead with."""
    meanings = _averages(report)
    rows = (
        {"Agent": name, "Measure": measure_name(measure)}
        | {"Tasks": _size(agent.arms.values(), [measure])}
        | {arm_name: _value(arm, measure) for arm_name, arm in agent.arms.items()}
        for name, agent in report.studied.items()
        for measure in meanings
    )
    whole = {measure.removeprefix(PARTIAL): text for measure, text in meanings.items()}
    key = " ".join(f"{heading(measure_name(name))} is {text}." for name, text in whole.items())
    if any(measure.startswith(PARTIAL) for measure in meanings):
        key += " A partial figure lacks some classes, so it cannot be set beside a published one."
    judged = f"Pass rates are by {', '.join(report.judges)}, and differ from judge to judge."
    return section("The benchmark's averages", f"{key} {judged}", table(rows, labels=2))


def _averages(report: Figures) -> dict[str, str]:
    return {
        measure: average.meaning
        for name, average in averages_of(report.suite.name).items()
        for measure in (name, PARTIAL + name)
        if measure in report.measures
    }


def _own_measures(report: Figures) -> list[str]:
    if not any(key.endswith(" grader") for key in report.settings.judge_identity):
        return []
    from harness.grading.judge import RESERVED  # slow to import, and seldom needed

    ours = {*protocol_of(report.suite.name).metrics, *_averages(report)}
    found = report.measures - ours
    return sorted((measure for measure in found if not RESERVED.fullmatch(measure)), key=natural)


def _in_own_units(value: float, sign: str = "") -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}.4g}"


def _gap_in_own_units(gap: Difference | None) -> str:
    if gap is None:
        return NOTHING
    delta, low, high = (_in_own_units(pp / 100, "+") for pp in (gap.delta_pp, *gap.ci95_pp))
    return f"{delta} ({low} to {high})"


def groups(report: Figures) -> Section | None:
    measure = RECALL if report.settings.retrieval_only else PASS_RATE
    groupings = [name for name in _groupings(report) if name not in ("axis", CLASS_AND_PERIOD)]
    return section(
        "Results by class",
        f"{heading(measure_name(measure))}. {_key(report)}",
        *(_agents_across(report, grouping, measure) for grouping in groupings),
    )


def scores_by_class(report: Figures) -> Section | None:
    """What a benchmark averages over its classes, where that is not the pass rate."""
    averaged = (each for each in averages_of(report.suite.name).values() if each.of_classes)
    measures = {measure for each in averaged for measure in each.measures} - {PASS_RATE}
    tables = (_agents_across(report, CLASS, each) for each in sorted(measures & report.measures))
    return section("The benchmark's score by class", _key(report), *tables)


def cogmem(report: Figures) -> Section | None:
    rows, bars = [], []
    for agent, name, arm in report.arms:
        rates, score = axis_rates(arm.by_tag), arm.metrics.get("cogmem")
        if not (axes := {axis: 100 * rates[axis] for axis in WEIGHTS if axis in rates}):
            continue
        rows.append(
            {"Agent": agent, "Arm": name}
            | {heading(axis): f"{rate:.1f}" for axis, rate in axes.items()}
            | {"Score": NOTHING if score is None else f"{score:.1f}"}
            | {"Minus memory-off": signed(_gain(report.agents[agent]) if name == ON else None)}
        )
        if agent in report.studied and arm is report.agents[agent].main:
            bars += [Datum(axis, rate, f"{rate:.0f}", agent) for axis, rate in axes.items()]
    weights = ", ".join(f"{axis} {weight}%" for axis, weight in WEIGHTS.items())
    return section(
        "CogMem axes",
        f"Pass rates out of 100. The score weighs them: {weights}.",
        table(rows, labels=2),
        Plot("cogmem", "bars", "Pass rate on each CogMem axis", bars),
    )


def _gain(agent: AgentFigures) -> float | None:
    """Paired: the two scores cover different tasks once an episode has no grade."""
    axes = agent.effects_by.get("axis", {}).items()
    return cogmem_score(
        {axis: gaps[PASS_RATE].delta_pp / 100 for axis, gaps in axes if PASS_RATE in gaps}
    )


def fama(report: Figures) -> Section | None:
    """Memora's grid. Without periods, FAMA is among the metrics."""
    if CLASS_AND_PERIOD not in _groupings(report) or "fama" not in report.measures:
        return None
    grid = (
        {"Agent": name, "Task": kind}
        | {
            heading(period): _cell(agent, CLASS_AND_PERIOD, f"{kind}/{period}", "fama")
            for period in _names(report, "period")
        }
        for name, agent in report.studied.items()
        for kind in _names(report, CLASS)
    )
    return section(
        "FAMA by task and period",
        f"{_key(report)} The floor is the FAMA of an empty answer. Stale recalled and stale used "
        "are how often an invalidated memory was recalled, and how often the answer relied on one.",
        table(grid, labels=2),
        _measures_across(report, CLASS_AND_PERIOD, _FAMA),
    )


def dimensions(report: Figures) -> Section | None:
    """The benchmark's own metrics, where its tasks have a tag "dimension"."""
    if "dimension" not in _groupings(report):
        return None
    scores = ["choice_accuracy", *protocol_of(report.suite.name).metrics]
    recalls = sorted((name for name in report.measures if name.startswith("recall_")), key=natural)
    return section(
        "By question type and dimension",
        _key(report),
        *(
            _measures_across(report, grouping, measures)
            for measures in (scores, recalls)
            for grouping in (CLASS, "dimension")
        ),
    )


def _agents_across(report: Figures, grouping: str, measure: str) -> Table | None:
    """A row for each group and a column for each agent."""
    names = _names(report, grouping)
    mains = [agent.main.groups[grouping] for agent in report.studied.values()]
    return table(
        {heading(grouping): link(group, kind=group) if grouping == CLASS else group}
        | {"Tasks": _size((each[group] for each in mains), [measure])}
        | {name: _cell(agent, grouping, group, measure) for name, agent in report.studied.items()}
        for group in names
        if len(names) > 1
    )


def _measures_across(report: Figures, grouping: str, measures: Sequence[str]) -> Table | None:
    """A row for each agent and group, and a column for each measure."""
    rows = (
        {"Agent": name, heading(grouping): group}
        | {"Tasks": _size([agent.main.groups[grouping][group]], measures)}
        | {heading(measure_name(each)): _cell(agent, grouping, group, each) for each in measures}
        for name, agent in report.studied.items()
        for group in _names(report, grouping)
    )
    return table(rows, labels=2)


def _cell(agent: AgentFigures, grouping: str, group: str, measure: str) -> str:
    value = _value(agent.main.groups[grouping].get(group), measure)
    gap = agent.effects_by.get(grouping, {}).get(group, {}).get(measure)
    return f"{value} ({signed(gap.delta_pp)})" if gap else value


def _value(group: Group | None, measure: str, own_units: bool = False) -> str:
    if not (mean := group and group.means.get(measure)):
        return NOTHING
    return _in_own_units(mean.value) if own_units else f"{100 * mean.value:.1f}"


def _groupings(report: Figures) -> list[str]:
    return list(report.arms[0][2].groups) if report.arms else []


def _names(report: Figures, grouping: str) -> list[str]:
    def place(name: str) -> list[tuple[int, str]]:
        parts = name.split("/")
        return [(_RISING.index(part) if part in _RISING else -1, natural(part)) for part in parts]

    return sorted(report.arms[0][2].groups[grouping], key=place)


def _size(groups: Iterable[Group], measures: Sequence[str]) -> str:
    """The largest denominator in a row."""
    sizes = (group.means[name].n for group in groups for name in measures if name in group.means)
    return amount(max(sizes, default=None))


def _key(report: Figures) -> str:
    if not any(agent.effects for agent in report.agents.values()):
        return "Values are out of 100."
    key = "Values are memory-on, out of 100; in brackets is the paired gain over memory-off"
    mixed = any(agent.abstention for agent in report.agents.values())
    return key + (", on a row's answerable tasks if it has any." if mixed else ".")
