"""The result of `harness compare`, as types and as a pull-request comment."""

from dataclasses import dataclass
from typing import Literal

from harness.reports.document import Block, bullets, table
from harness.reports.escaping import markdown
from harness.reports.markdown import block_markdown
from harness.reports.results import Interval, Serialized
from harness.reports.wording import amount, measure_name, p_value, signed, some_of, span

ALPHA = 0.04  # one-sided, and under 5% so that the gate keeps its promise on noisy small runs
_IDS_SHOWN = 20

Status = Literal["ok", "regression", "inconclusive"]


@dataclass(frozen=True)
class Change:
    """One agent's memory-on arm, NEW minus BASE."""

    pairs: int
    unpaired: int  # tasks with a result in one run only, as after an error
    base_pp: float
    new_pp: float
    delta_pp: float
    ci95_pp: Interval
    p_drop: float  # one-sided, and corrected for the number of agents
    regression: bool
    broke: list[str]
    fixed: list[str]


@dataclass(frozen=True, repr=False)
class Comparison(Serialized):
    status: Status
    measure: str
    max_drop: float | None
    agents: dict[str, Change]  # on answerable tasks
    abstention: dict[str, Change]
    problems: list[str]  # why the runs cannot show that nothing got worse
    differences: list[str]
    cautions: list[str]  # where a run's figures meant something else

    @property
    def passed(self) -> bool:
        return self.status == "ok"

    def __bool__(self) -> bool:
        """So that `assert harness.compare(base, new)` cannot pass on a regression."""
        return self.passed

    def __repr__(self) -> str:
        return self.markdown()

    def markdown(self) -> str:
        title = {"ok": "No regression found"}.get(self.status, self.status.capitalize())
        changes = self.agents | {
            f"{name}, abstention": each for name, each in self.abstention.items()
        }
        blocks: list[Block | None] = [
            bullets(("", problem) for problem in [*self.problems, *self.cautions]),
            table(_row(name, change) for name, change in changes.items()),
            self._rule(),
            bullets(
                (f"{name}, {kind}", some_of(ids, _IDS_SHOWN))
                for name, change in changes.items()
                for kind, ids in (("broke", change.broke), ("fixed", change.fixed))
                if ids
            ),
            f"What differs: {'; '.join(self.differences) or 'nothing in the settings'}.",
        ]
        parts = [f"### Memory check: {markdown(title)}", *map(block_markdown, filter(None, blocks))]
        return "\n\n".join(parts) + "\n"

    def _rule(self) -> str:
        rule = f"a drop with a one-sided p below {ALPHA}"
        if self.max_drop is not None:
            rule = f"a drop of more than {self.max_drop:g} points"
        text = f"Memory-on {measure_name(self.measure)}, task by task. A regression is {rule}."
        lowest = min((change.ci95_pp[0] for change in self.agents.values()), default=0)
        if self.passed and lowest < 0:
            text += f" These runs cannot rule out a drop of up to {-lowest:.1f} points."
        return text


def _row(agent: str, change: Change) -> dict[str, str]:
    return {
        "Agent": agent,
        "Pairs": amount(change.pairs),
        "Unpaired": amount(change.unpaired or None),
        "Base": f"{change.base_pp:.1f}",
        "New": f"{change.new_pp:.1f}",
        "Change": signed(change.delta_pp),
        "95% interval": span(change.ci95_pp),
        "p of a drop": p_value(change.p_drop),
        "Broke": amount(len(change.broke)),
        "Fixed": amount(len(change.fixed)),
        "Regression": "yes" if change.regression else "no",
    }
