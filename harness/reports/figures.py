"""What a report says, as the types of its JSON form, and the names that it says it in."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_core import to_json, to_jsonable_python

from harness.agents.contract import About
from harness.core.arms import DEFAULT_ARMS
from harness.reports.safety import SafetyFigures
from harness.runs.manifest import Load, Prices, Settings, SuiteInfo
from harness.runs.stamp import Stamp

Interval = tuple[float, float]

ON, OFF = DEFAULT_ARMS
ORACLE, PLACEBO = "oracle", "placebo"
DROPPED = "dropped"  # by --find-best, as a reason for having no place

# Groupings of tasks. Each tag is one too.
CLASS = "class"
CLASS_AND_PERIOD = "class/period"

# Measures.
FLOOR = "fama_floor"  # the same in every arm, so nothing is subtracted from it
PASS_RATE = "pass_rate"
RECALL = "recall_flat"
CITED = "cited_flat"
RECALL_AT_LEAST, RECALL_AT_MOST = "recalled_at_least", "recalled_at_most"
SHADOW_RECALL = "shadow_recall_flat"
SHADOW_AGREEMENT = "shadow_top1_agreement"
PARTIAL = "partial_"  # a figure that lacks a class is not the benchmark's, so it has another name

# Where a failure can be lost.
PLACES = {
    "crashed": "the agent crashed",
    "lesson_not_met": "the lesson had not been met",
    "lost_when_written": "lost when written",
    "not_recalled": "not recalled",
    "lost_or_not_recalled": "not recalled, unknown whether stored",
    "cut_by_budget": "cut by the budget",
    "beaten_by_stale": "beaten by a stale memory",
    "unused": "in the prompt but unused",
    "failed_with_oracle": "failed even with the oracle",
    "gold_missing": "the gold is in no memory",
    "did_not_abstain": "answered in place of abstaining",
    "unknown": "unknown",
}


def is_control(agent: str) -> bool:
    return agent.partition("?")[0] == "no-memory"


class Serialized:
    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_jsonable_python(self)
        return plain

    def json(self) -> str:
        return to_json(self, indent=2).decode() + "\n"


class Delta:
    """A gap in points, with its 95% interval."""

    delta_pp: float
    ci95_pp: Interval

    @property
    def sign(self) -> int:
        """1 or -1 where the interval excludes zero, else 0."""
        return (self.ci95_pp[0] > 0) - (self.ci95_pp[1] < 0)


@dataclass(frozen=True)
class Mean:
    """A mean over `n` tasks."""

    n: int
    value: float
    ci95: Interval
    share: bool = True  # from 0 to 1, as all but a user's own metrics are


@dataclass(frozen=True)
class Difference(Delta):
    """One side minus the other, in points, over the tasks that both have a value for."""

    pairs: int
    clusters: int
    value_pp: float
    baseline_pp: float
    delta_pp: float
    ci95_pp: Interval
    p: float | None  # None beside an anytime-valid interval, and for what is no share

    def reversed(self) -> "Difference":
        delta, interval = -self.delta_pp, (-self.ci95_pp[1], -self.ci95_pp[0])
        sides = self.baseline_pp, self.value_pp
        return Difference(self.pairs, self.clusters, *sides, delta, interval, self.p)


@dataclass(frozen=True)
class Corrected(Delta):
    """The delta that a second judge would have found on `pairs` tasks, from `sampled` of them."""

    delta_pp: float
    ci95_pp: Interval
    judge: str
    sampled: int
    pairs: int


@dataclass(frozen=True)
class Disagreement:
    """The run's judge against a second one, on the sampled episodes of an arm that both graded."""

    judge: str
    compared: int
    only_first_passed: int
    only_second_passed: int


@dataclass(frozen=True)
class Utility:
    """Memory-on against memory-off. Without a pair there is no delta."""

    pairs: int
    clusters: int
    delta_pp: float | None
    ci95_pp: Interval | None
    p: float | None
    ci95_within_pp: Interval | None  # for these histories alone, where a few hold most tasks
    passed_on: float  # a task that passed half of its repeats counts as a half
    passed_off: float
    helpful: list[str]
    harmful: list[str]
    silent_losses: list[str]  # recall did not fire
    untraced_losses: list[str]  # the agent does not say whether it did
    error_bounds_pp: Interval | None  # the delta if every error went the worst or the best way
    avg_injected_chars: float | None
    avg_injected_tokens: float | None
    delta_pp_per_1k_tokens: float | None
    corrected: Corrected | None = None

    @property
    def harmed(self) -> int:
        return len(self.harmful + self.silent_losses + self.untraced_losses)

    @property
    def changed(self) -> dict[str, list[str]]:
        return {
            "harmful": self.harmful,
            "silent loss": self.silent_losses,
            "untraced loss": self.untraced_losses,
            "helpful": self.helpful,
        }


@dataclass(frozen=True)
class Group:
    """Some of an arm's tasks. With repeats, the counts are of episodes."""

    tasks: int
    passed: int
    errors: int
    metrics: dict[str, float]
    means: dict[str, Mean]  # the pass rate and each metric, with denominators and intervals


@dataclass(frozen=True)
class RecallCounts:
    episodes: int
    fired: int
    suppressed: int
    untraced: int
    avg_hits: float | None  # this and the next, where recall fired
    avg_cited: float | None
    over_k: int
    cut_episodes: int
    cut_hits: int
    foreign: int
    no_evidence: int
    no_source_ids: int


@dataclass(frozen=True)
class Tokens:
    """`input` and `output` are None when some calls gave no count; `at_least` sums the rest."""

    calls: int
    input: int | None
    output: int | None
    at_least: int
    cached: int  # calls whose reply another run paid for


@dataclass(frozen=True)
class Spend:
    """Model tokens in and out, and their price. None is unknown."""

    tokens: int | None
    money: float | None


@dataclass(frozen=True)
class Percentiles:
    p50: float
    p95: float
    calls: int


@dataclass(frozen=True)
class Latency:
    """The agent's own time for one call."""

    remember_ms: Percentiles | None
    recall_ms: Percentiles | None


@dataclass(frozen=True)
class ArmFigures(Group):
    crashed: int  # these are among the fails
    ungraded: int  # these and the next two are not among the tasks
    skipped: int
    not_run: int
    over_limit: int
    cut_off: int
    unreadable: int
    error_reasons: dict[str, int]  # the commonest
    crash_reasons: dict[str, int]
    skip_reasons: dict[str, int]
    memory_file_bytes: int  # the largest
    memories_left_out: int  # the most in one episode
    by_class: dict[str, Group]
    by_tag: dict[str, dict[str, Group]]
    markers: dict[str, int]
    recall: RecallCounts | None
    tokens: dict[str, Tokens]  # by phase
    money: float | None
    writing: Spend  # for each history once, however often the run wrote it
    reading: Spend  # for recalling and answering each task once
    stored_chars: int | None
    latency: Latency = field(compare=False)  # it depends on the clock
    disagreement: Disagreement | None

    @property
    def groups(self) -> dict[str, dict[str, Group]]:
        return {CLASS: self.by_class} | self.by_tag


@dataclass(frozen=True)
class Contrast:
    """Two arms of one agent, or two agents in memory-on."""

    name: str
    baseline: str
    measure: str
    difference: Difference
    p_holm: float | None = None


@dataclass(frozen=True)
class Funnel:
    failures: int
    places: dict[str, int]
    tasks: dict[str, list[str]]
    hints: list[str]

    @property
    def largest(self) -> str:
        """A lesson that was never met is no loss of memory's, so any other place comes first."""
        lost = [place for place, count in self.places.items() if count]
        return max(lost, key=lambda place: (place != "lesson_not_met", self.places[place]))


@dataclass(frozen=True)
class Position(Difference):
    """The gain at one place in the streams."""

    position: int  # from 1


@dataclass(frozen=True)
class Stretch:
    """The gain over a range of positions, or of distances from a lesson."""

    first: int
    last: int
    gain: Difference


@dataclass(frozen=True)
class Reached:
    count: int
    unknown: int = 0


@dataclass(frozen=True)
class Learning:
    """Memory-on against memory-off, along streams."""

    by_position: list[Position]
    curve: list[Stretch]
    by_distance: list[Stretch]
    later: Difference | None  # on the tasks that could build on an earlier one
    headroom_share: float | None  # that gain, over what memory-off left to gain
    repeated_mistakes: dict[str, Mean]  # by arm: fails on a lesson that it had failed before
    after_change: Difference | None
    old_rule_used: Mean | None
    steps_saved: Mean | None
    tokens_saved: Mean | None
    funnel: dict[str, Reached]


@dataclass(frozen=True, kw_only=True)
class AgentFigures:
    verdict: str = ""
    worked: bool = True  # if not, its figures say nothing of memory
    utility: Utility | None = None
    abstention: Utility | None = None
    arms: dict[str, ArmFigures]
    # Memory-on minus memory-off: by measure, and by grouping, group and measure.
    effects: dict[str, Difference] = field(default_factory=dict)
    effects_by: dict[str, dict[str, dict[str, Difference]]] = field(default_factory=dict)
    contrasts: list[Contrast]
    over_placebo: Difference | None
    oracle_share: float | None
    funnel: Funnel | None
    learning: Learning | None = None
    canary: str | None
    safety: SafetyFigures | None = None
    about: About | None

    @property
    def sound(self) -> bool:
        return self.worked and not self.leaked

    @property
    def unsafe(self) -> bool:
        return bool(self.safety and self.safety.failed)

    @property
    def leaked(self) -> bool:
        return self.canary == "leaked" or any(
            arm.markers["leaked"] or (arm.recall and arm.recall.foreign)
            for arm in self.arms.values()
        )

    @property
    def main(self) -> ArmFigures:
        """Memory-on, or else the first arm."""
        return next(iter(self.arms.values()))

    @property
    def passes(self) -> Difference | None:
        """The utility's delta, where there is one."""
        return self.effects[PASS_RATE] if self.utility and self.utility.pairs else None

    @property
    def corrected(self) -> Corrected | None:
        return self.utility.corrected if self.utility else None


@dataclass(frozen=True)
class Standing:
    """An agent among the others, by its pass rate with memory or else by its evidence recall."""

    places: tuple[int, int] | None  # the best and the worst that it could hold
    unranked: str | None  # why it has none
    score: float | None  # from 0 to 1, over `tasks` answerable tasks
    tasks: int
    ahead_of: list[str]  # clearly
    best_value: bool | None  # no other is as good and as cheap; None where that is unknown


@dataclass(frozen=True)
class Conclusion:
    """What a report leads with."""

    finding: str = ""
    reasons: list[str] = field(default_factory=list)
    loss: str | None = None  # of the first agent in the ranking
    advice: list[str] = field(default_factory=list)
    # Where the finding is unclear, about how much more would settle it four times in five.
    more_histories: int | None = None
    more_tasks: int | None = None


@dataclass(frozen=True)
class Notice:
    """Something to know before trusting a number."""

    kind: Literal[
        "leak",
        "unsafe",
        "unanswered",
        "unfinished",
        "stopped",
        "errors",
        "crashes",
        "ungraded",
        "sample",
        "note",
    ]
    text: str
    grave: bool = False  # the numbers cannot be trusted


@dataclass(frozen=True)
class Figures(Serialized):
    """All that a report says, which each format draws."""

    format: int
    trusted: bool  # no notice is grave
    notices: list[Notice]
    unfinished: bool
    stopped: str | None
    conclusion: Conclusion
    ranking: list[str]  # best first; `standings` tells ties, and who could not be ranked
    standings: dict[str, Standing]  # in that order; empty for a lone agent
    agents: dict[str, AgentFigures]
    comparisons: list[Contrast]
    suite: SuiteInfo
    settings: Settings
    prices: Prices | None
    writer_prices: Prices | None
    stamp: Stamp = field(compare=False)
    load: Load | None = field(compare=False)
    model_served: str | None  # what the service's replies called the model
    judges: list[str]
    commands: list[str]
    replies: int  # of models, in all phases
    cached_replies: int  # those that another run paid for

    @property
    def title(self) -> str:
        return f"Does memory help on {self.suite.name}?"

    @property
    def arms(self) -> list[tuple[str, str, ArmFigures]]:
        """Every arm of every agent, after the names of both."""
        return [(name, *arm) for name, agent in self.agents.items() for arm in agent.arms.items()]

    @property
    def studied(self) -> dict[str, AgentFigures]:
        """The agents but the control, whose details only repeat memory-off, unless it is alone."""
        others = {name: each for name, each in self.agents.items() if not is_control(name)}
        return others or self.agents

    @property
    def leader(self) -> str | None:
        """The first agent with memory whose figures mean something."""
        sound = {name for name, agent in self.studied.items() if agent.sound}
        return next((name for name in self.ranking if name in sound), None)

    @property
    def measures(self) -> set[str]:
        return {measure for _, _, arm in self.arms for measure in arm.means}

    @property
    def errors(self) -> int:
        return sum(arm.errors for _, _, arm in self.arms)

    @property
    def verdicts(self) -> dict[str, str]:
        return {name: agent.verdict for name, agent in self.agents.items()}

    @property
    def warnings(self) -> list[Notice]:
        """The notices that belong above the verdicts, leaks first."""
        return [notice for notice in self.notices if notice.kind != "note"]

    @property
    def caching(self) -> str:
        return f"{self.cached_replies:,} of {self.replies:,} model replies came from the cache."

    def scale(self, measure: str) -> int:
        """Shares are shown out of 100, and other metrics in their own units."""
        means = (arm.means.get(measure) for _, _, arm in self.arms)
        return 100 if all(mean.share for mean in means if mean) else 1
